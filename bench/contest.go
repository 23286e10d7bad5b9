package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"os"

	"github.com/silt/silt/internal/load"
)

// An entrant is a system that is yet to be started.
type entrant struct {
	family string // What --only calls it.
	start  startFunc
}

// A contest is a workload and the systems that run it in turn. The first is compared with the others.
type contest struct {
	workload workload
	entrants []entrant
	warmups  int // Unless a flag says otherwise.
}

func newContests(f flags) map[string]contest {
	single := []entrant{{"silt", startSilt}, {"kafka", plainKafka.start}}
	quorum := entrant{"silt", fleetConfig{spools: true, slowBucket: true}.start}
	object := entrant{"silt", fleetConfig{slowBucket: true}.start}
	spooled := entrant{"silt", fleetConfig{spools: true, slowBucket: f.SlowBucket}.start}
	syncing, replicated := entrant{"kafka", syncingKafka.start}, entrant{"kafka", replicatedKafka.start}

	size := int64(f.RecordBytes)
	streamOf := func(bytes byteSize) stream {
		return stream{partitions: f.Partitions, records: load.NewRecords(int64(cmp.Or(f.RoundBytes, bytes))/size, size)}
	}
	return map[string]contest{
		"stream":       {streamOf(2 * gib), single, 4},
		"groups":       {groups{members: f.Members}, single, 4},
		"commits":      {commits{}, single, 4},
		"transactions": {transactions{}, single, 4},

		"replicated": {streamOf(gib / 2), []entrant{spooled, replicated}, 1},
		"acks":       {acks{f.Partitions, size, f.RoundTime}, []entrant{quorum, object, syncing, replicated}, 8},
		"java":       {&java{recordBytes: f.RecordBytes, length: f.RoundTime}, []entrant{quorum, object, replicated}, 3},
		"scale":      {scale{size, f.RoundTime}, []entrant{quorum}, 0},
		"failover":   {failover{f.Partitions, size, f.RoundTime}, []entrant{quorum}, 0},
	}
}

func (c contest) run(ctx context.Context, f flags) error {
	c.warmups = *cmp.Or(f.Warmups, &c.warmups)
	var results []result
	for i, e := range c.entrants {
		if f.Only != "" && f.Only != e.family {
			continue
		}
		log.Printf("starting %s, system %d of %d", e.family, i+1, len(c.entrants))
		r, err := c.measure(ctx, f, e.start)
		if err != nil {
			return fmt.Errorf("%s: %w", e.family, err)
		}
		results, f.Profile = append(results, r), "" // The next would overwrite it.
	}
	if len(results) == 0 {
		log.Printf("a workload is left out: it does not run on %s", f.Only)
		return nil
	}
	return report(os.Stdout, c.workload, results)
}
