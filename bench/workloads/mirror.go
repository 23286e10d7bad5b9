package workloads

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/bench/report"
	"github.com/silt/silt/bench/rig"
)

// mirroring is the workload of copying a backlog from Kafka into an empty Silt.
type mirroring struct {
	backlog stream
	copier  rig.Copier
}

func mirrorContest(f Flags) contest {
	var entrants []entrant
	for _, partitions := range []int32{16, 1000} {
		backlog, variant := stream{partitions: partitions, records: f.records(2 * gib)}, humanize.Comma(int64(partitions))+" partitions"
		entrants = append(entrants,
			entrant{family: "Silt", variant: "mirror, " + variant, start: rig.StartMigration, shares: variant, workload: mirroring{backlog, rig.SiltMirror}},
			entrant{family: "MirrorMaker 2", variant: variant, start: rig.StartMigration, shares: variant, workload: mirroring{backlog, rig.MirrorMaker}})
	}
	return contest{workload: entrants[0].workload, entrants: entrants, ratios: func(results []report.Result) (rows [][]string) {
		for i := range len(results) - 1 {
			if results[i].Family == "Silt" && results[i+1].Family != "Silt" {
				rows = append(rows, report.FirstOverOthers(results[i:i+2])...)
			}
		}
		return rows
	}}
}

func (m mirroring) String() string {
	return fmt.Sprintf("A backlog of %s in keyed records of %s is copied from one Kafka broker into an empty Silt",
		humanize.IBytes(uint64(m.backlog.records.Bytes())), humanize.IBytes(uint64(m.backlog.records.ValueBytes)))
}

func (mirroring) layout() report.Layout {
	return report.Layout{
		Columns: []report.Column{
			{Title: "seconds in all", Decimals: 1},
			{Title: "MiB/s", Decimals: 0},
			{Title: "in the last quarter", Decimals: 0},
			{Title: "CPU s/GiB", Decimals: 2},
			{Title: "the copier's peak memory, MiB", Decimals: 0},
		},
		Notes: "The rate and the CPU time are those of the backlog's second half, so they leave out the copier's start and warm-up. " +
			"A copier that is still warming up is faster in the last quarter. " +
			"CPU time is that of the copier, the gateway and Postgres.",
	}
}

func (m mirroring) prepare(ctx context.Context, sys rig.System) error {
	if err := createTopic(ctx, sys.Addr(), backlogTopic, m.backlog.partitions); err != nil {
		return err
	}
	if err := m.backlog.transfer(ctx, sys.Addr(), backlogTopic, false); err != nil {
		return err
	}
	// Kafka does not fsync. Without this, the kernel would write the backlog to the disk while the copy is being measured.
	syscall.Sync()
	return nil
}

func (m mirroring) run(ctx context.Context, sys rig.System, _ string) (r report.Round, err error) {
	records := m.backlog.records
	err = sys.(*rig.Migration).WithCopy(ctx, m.copier, backlogTopic, func(c rig.Copy) error {
		began := time.Now()
		half, err := awaitCopied(ctx, c, records.Count/2)
		if err != nil {
			return err
		}
		most, err := awaitCopied(ctx, c, records.Count/4*3)
		if err != nil {
			return err
		}
		if most.records >= records.Count {
			return errors.New("the last quarter was copied too soon to be timed; raise --round-bytes")
		}
		whole, err := awaitCopied(ctx, c, records.Count)
		if err != nil {
			return err
		}
		bytesSince := func(p copyProgress) float64 { return float64((whole.records - p.records) * records.ValueBytes) }
		rateSince := func(p copyProgress) float64 { return bytesSince(p) / mib / whole.at.Sub(p.at).Seconds() }
		r.Figures = []float64{
			whole.at.Sub(began).Seconds(), rateSince(half), rateSince(most),
			(whole.CPUSeconds - half.CPUSeconds) / (bytesSince(half) / gib), whole.PeakMiB,
		}
		return m.backlog.consume(ctx, c.Addr(), backlogTopic, func(int64) {})
	})
	return r, err
}

// A copyProgress is how many records a consumer of Silt could read at some time, and what they had cost by then.
type copyProgress struct {
	rig.Cost
	records int64
	at      time.Time
}

// awaitCopied returns once the backlog's topic on Silt has at least that many records.
func awaitCopied(ctx context.Context, c rig.Copy, records int64) (p copyProgress, err error) {
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(c.Addr()), kgo.MetadataMinAge(rig.PollInterval))
	if err != nil {
		return p, err
	}
	defer admin.Close()
	for moved := time.Now(); !c.Copier.Ended(); {
		before := p.records
		// The topic does not exist at first, so an error only means that nothing is copied yet.
		ends, _ := admin.ListEndOffsets(ctx, backlogTopic)
		p = copyProgress{at: time.Now()}
		ends.Each(func(end kadm.ListedOffset) { p.records += max(end.Offset, 0) })
		if p.records >= records {
			p.Cost, err = c.Cost()
			return p, err
		}
		if p.records > before {
			moved = p.at
		} else if p.at.Sub(moved) > stallTimeout {
			return p, fmt.Errorf("%d records are copied, and no more for %v", p.records, stallTimeout)
		}
		if err := rig.Sleep(ctx, rig.PollInterval); err != nil {
			return p, fmt.Errorf("%d records are copied: %w", p.records, err)
		}
	}
	return p, errors.New("the copier has exited")
}
