package workloads

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/silt/silt/bench/report"
	"github.com/silt/silt/bench/rig"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/load"
)

// heal is the workload of a producer with default settings, whose cluster's Postgres loses its latest commits.
type heal struct {
	partitions  int32
	recordBytes int64
	lost        time.Duration // How far Postgres goes back.
	kill        bool          // A gateway dies at the same moment.
}

func (heal) String() string {
	return fmt.Sprintf("Postgres is put back by a few seconds while %d gateways take %d idempotent records a second", rig.Nodes, failoverPerSecond)
}

func (heal) layout() report.Layout {
	return report.Layout{
		Columns: []report.Column{{Title: "longest ack, s", Decimals: 2}, {Title: "Postgres down, s", Decimals: 2}},
		Notes: "The longest wait of any record is the time until writes to all partitions have resumed. It includes the time for which " +
			"Postgres is down. Each round checks that the topic then has as many records as were acknowledged.",
	}
}

func (heal) prepare(context.Context, rig.System) error { return nil }

func (h heal) run(ctx context.Context, sys rig.System, topic string) (report.Round, error) {
	fleet := sys.(*rig.Fleet)
	if err := beginFleetRound(ctx, fleet, topic, h.partitions); err != nil {
		return report.Round{}, err
	}
	client, err := newProducer(fleet.Addr(), topic)
	if err != nil {
		return report.Round{}, err
	}
	defer client.Close()

	var down time.Duration
	timings, err := pace{load.NewRecords(math.MaxInt64, h.recordBytes), failoverPerSecond}.sendDuring(ctx, client, func(ctx context.Context) (err error) {
		if down, err = h.strike(ctx, fleet); err != nil {
			return err
		}
		return rig.Sleep(ctx, failoverLength)
	})
	if err != nil {
		return report.Round{}, err
	}
	round := report.Round{Figures: []float64{longestAck(timings).Seconds(), down.Seconds()}}
	return round, h.checkLength(ctx, kadm.NewClient(client), topic, int64(len(timings)))
}

// strike makes Postgres lose commits, and returns how long it was down.
func (h heal) strike(ctx context.Context, fleet *rig.Fleet) (time.Duration, error) {
	if err := fleet.BackUp(ctx); err != nil {
		return 0, err
	}
	if err := rig.Sleep(ctx, h.lost); err != nil {
		return 0, err
	}
	began := time.Now()
	if err := fleet.CrashPostgres(); err != nil {
		return 0, err
	}
	if h.kill {
		fleet.KillNewest()
	}
	err := fleet.Rewind(ctx)
	return time.Since(began), err
}

// checkLength counts the topic's records. The heads may have jumped only if a gateway was killed.
func (h heal) checkLength(ctx context.Context, admin *kadm.Client, topic string, want int64) error {
	heads, err := admin.ListEndOffsets(ctx, topic)
	if err == nil {
		err = heads.Error()
	}
	if err != nil {
		return err
	}
	var got int64
	heads.Each(func(head kadm.ListedOffset) {
		if h.kill {
			head.Offset %= int64(ledger.Leap)
		}
		got += head.Offset
	})
	if got != want {
		return fmt.Errorf("%s has %d records, and %d were acknowledged", topic, got, want)
	}
	return nil
}
