// Package simulation runs the ledger, the segmenter, the spools, the salvage and the compactor's plans through seeded
// schedules of faults, on a fake clock. Postgres, the bucket, the disks and the network are models in memory.
package simulation

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/testkit/history"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first schedule's seed")
	schedules = flag.Uint64("schedules", 40, "how many to run")
)

// recovery is how long the cluster has, after the last fault, to finish its writes and again to delete its garbage.
const recovery = 30 * time.Second

func TestNoScheduleOfFaultsHarmsTheLog(t *testing.T) {
	for i := range *schedules {
		seed := *firstSeed + i
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				if w := simulate(t.Context(), seed); len(w.anomalies) > 0 {
					t.Errorf("replay with -seed=%d -schedules=1\n%s\n%s", seed, &w.diary, w.anomalies)
				}
			})
		})
	}
}

func simulate(ctx context.Context, seed uint64) *world {
	ctx, end := context.WithCancel(ctx)
	defer time.Sleep(time.Minute) // Lets abandoned calls end, since synctest fails if goroutines are left.
	defer end()
	w := newWorld(ctx, seed)

	writing, stopWriting := context.WithCancel(ctx)
	var writers sync.WaitGroup
	for name, job := range map[string]func(*client, context.Context){
		"plain": (*client).producePlainly, "idempotent": (*client).produce, "idempotent-2": (*client).produce, "transactional": (*client).transact,
	} {
		writers.Go(func() { job(newClient(w, name), writing) })
	}
	go newClient(w, "follower").follow(writing)

	var faults sync.WaitGroup
	faults.Go(func() { w.losePostgres(rand.New(rand.NewPCG(seed, 2))) })
	w.inflictFaults()
	faults.Wait()
	stopWriting()
	written := make(chan struct{})
	go func() { writers.Wait(); close(written) }()
	select {
	case <-written:
	case <-time.After(recovery):
		w.anomaly(history.Stuck, "a producer has not finished %v after the faults", recovery)
	}
	w.audit()

	end()
	<-written
	synctest.Wait()
	w.limits.check(w.history, w.anomalies)
	return w
}

// audit waits until the garbage is gone and then reads every log, so that records that were deleted by mistake show up as lost.
func (w *world) audit() {
	left := w.garbage()
	for deadline := time.Now().Add(recovery); left != "" && time.Now().Before(deadline); left = w.garbage() {
		time.Sleep(time.Second)
	}
	if left != "" {
		w.anomaly(history.Leaked, "%v after the faults, %s", recovery, left)
	}
	ctx, cancel := context.WithTimeout(w.ctx, recovery)
	defer cancel()
	for _, p := range partitions {
		newClient(w, "scanner").scan(ctx, p)
	}
}

// garbage describes something that should have been stored, merged, dropped or deleted. It returns "" if there is nothing.
func (w *world) garbage() string {
	for _, m := range w.gateways {
		if copies := m.copies(); len(copies) > 0 {
			return fmt.Sprintf("%s still has %s", m.name, copies[0])
		}
	}
	w.db.mu.Lock()
	defer w.db.mu.Unlock()
	for id, s := range w.db.segments {
		if (s.LiveBytes <= 0 || s.State.Spooled()) && !w.db.leftToExpire(s.Segment) {
			return fmt.Sprintf("segment %s is %s with %d live bytes", id, s.State, s.LiveBytes)
		}
	}
	for id, rows := range w.db.rows {
		if slices.ContainsFunc(rows, func(row ledger.Row) bool { return row.Tier == 0 }) {
			return fmt.Sprintf("partition %d is not merged", id)
		}
	}
	for id := range w.bucket.list() {
		if w.db.segments[id] == nil {
			return fmt.Sprintf("%s is an orphan", id)
		}
	}
	return ""
}
