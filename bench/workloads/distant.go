package workloads

import (
	"context"
	"fmt"
	"time"

	"github.com/silt/silt/bench/report"
	"github.com/silt/silt/bench/rig"
)

const (
	distantRoundTrip = 20 * time.Millisecond
	// At the first of these rates a record seldom finds a commit running, and at the second it always does.
	distantQuiet, distantBusy = 20, 1000
	// distantLeadIn is not measured. It is long enough for the quiet producer to write to most partitions once.
	distantLeadIn = 2 * time.Second
)

// distant is the workload of an idempotent producer whose gateways are far from Postgres, so that round trips outweigh all else.
type distant struct{ acks }

func distantContest(f Flags) contest {
	return contest{workload: distant{acks{f.Partitions, int64(f.RecordBytes), f.RoundTime, 0}}, entrants: []entrant{
		siltAs("1 gateway", rig.FleetConfig{Size: 1, PostgresRoundTrip: distantRoundTrip}),
		siltAs("quorum", rig.FleetConfig{Size: rig.Nodes, Spools: true, PostgresRoundTrip: distantRoundTrip}),
	}}
}

func (d distant) String() string {
	return fmt.Sprintf("Postgres is %v away. Keyed records go to %d partitions for %v at each rate", distantRoundTrip, d.partitions, d.length)
}

func (distant) layout() report.Layout {
	l := report.Layout{Notes: "The round trips are the median time divided by that of one round trip, so they include all other work."}
	for _, rate := range []int{distantQuiet, distantBusy} {
		l.Columns = append(l.Columns,
			report.Column{Title: fmt.Sprintf("%d a second: ack p50, ms", rate), Decimals: 1}, report.Column{Title: "in round trips", Decimals: 2})
	}
	return l
}

func (distant) prepare(context.Context, rig.System) error { return nil }

func (d distant) run(ctx context.Context, sys rig.System, topic string) (round report.Round, _ error) {
	// The round's own topic is deleted by its caller.
	for _, part := range []struct {
		topic string
		rate  int
	}{{topic + "-quiet", distantQuiet}, {topic, distantBusy}} {
		timings, _, err := d.transfer(ctx, sys.Addr(), part.topic, part.rate, distantLeadIn+d.length, func(context.Context) error { return nil })
		if err != nil {
			return report.Round{}, err
		}
		var acked []time.Duration
		for _, t := range timings[part.rate*int(distantLeadIn/time.Second):] {
			acked = append(acked, t.acknowledged.Sub(t.sent))
		}
		median := percentile(acked, 50)
		round.Figures = append(round.Figures, median, median/float64(distantRoundTrip.Milliseconds()))
	}
	return round, nil
}
