//go:build chaos && linux

// Package chaos runs a whole cluster under a seeded schedule of faults, and checks what its clients did and saw.
package chaos

import (
	"cmp"
	"flag"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/silt/silt/internal/testkit/history"
)

var (
	seedFlag   = flag.Uint64("seed", 0, "replay the schedule of faults that this seed gave (a new one)")
	lengthFlag = flag.Duration("length", 90*time.Second, "how long faults go on")
	faultsFlag = flag.String("faults", "", "only these faults, with commas between")
	javaFlag   = flag.Bool("java", true, "run the Java client's workloads too; without them a run starts sooner and needs less CPU")
)

const (
	// recovery is how soon after a fault everything must work again.
	recovery = 30 * time.Second
	// setupTimeout bounds a wait whose length says nothing about Silt.
	setupTimeout = time.Minute
)

func TestChaos(t *testing.T) {
	if found := run(t, build(t), *lengthFlag, *faultsFlag); len(found) > 0 {
		t.Errorf("anomalies:\n%s", found)
	}
}

// run inflicts faults and returns the anomalies. It stops the faults early if an anomaly shows before the history is checked.
func run(t *testing.T, binary string, length time.Duration, only string) history.Anomalies {
	seed := cmp.Or(*seedFlag, rand.Uint64())
	s := schedule{luck: rand.New(rand.NewPCG(seed, 0)), all: choose(t, only)}
	c := startCluster(t, binary, startReplicated(t), seed)
	w, r := startWorkload(c, seed), c.recorder
	w.hire(&w.writers, "topics", 1, (*worker).churnTopics)
	w.hire(&w.readers, "replay", 1, (*worker).replay)
	w.startRemovals()
	w.startQueue()

	w.awaitProgress(time.Now().Add(2 * setupTimeout))
	inflicted, began := 0, time.Now()
	for rounds := 1; time.Since(began) < length && r.sound(); rounds++ {
		round := s.next()
		c.inflict(round, s.luck)
		inflicted += len(round)
		r.note("healed")
		deadline := time.Now().Add(recovery)
		c.awaitUploads(deadline)
		// Were the groups awaited after every round, no fault would find one behind.
		w.awaitProgress(deadline)
		if rounds%4 == 0 {
			w.awaitGroups(deadline)
		}
	}
	return conclude(c, w, inflicted, time.Since(began).Round(time.Second), time.Minute)
}

// conclude ends the workload, checks its history and the bucket, and stops the cluster.
// If the faults have lasted for removalsTake, retention and key compaction must have removed something.
func conclude(c *cluster, w *workload, inflicted int, lasted, removalsTake time.Duration) history.Anomalies {
	r := c.recorder
	w.finish()
	w.finishRemovals()
	w.finishQueue()
	r.history.Check(r.anomalies)
	if r.sound() && lasted >= removalsTake {
		r.checkSomethingWasRemoved()
	}
	if r.sound() {
		c.audit()
	}
	for _, m := range c.members() {
		m.kill()
	}
	r.note("%d faults in %v; %d records sent; done by each workload: %v", inflicted, lasted, len(r.history.Writes), w.progress())
	for _, what := range slices.Sorted(maps.Keys(r.counts)) {
		r.note("%s: %d", what, r.counts[what])
	}
	return r.anomalies
}

func choose(t *testing.T, only string) (chosen []fault) {
	if only == "" {
		return faults
	}
	for name := range strings.SplitSeq(only, ",") {
		i := slices.IndexFunc(faults, func(f fault) bool { return f.name == strings.TrimSpace(name) })
		if i < 0 {
			t.Fatalf("there is no fault %q", name)
		}
		chosen = append(chosen, faults[i])
	}
	return chosen
}

// eventually reports whether a condition came true in time.
func eventually(within time.Duration, holds func() bool) bool {
	for deadline := time.Now().Add(within); !holds(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
