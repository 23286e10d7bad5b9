//go:build chaos && linux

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
	"github.com/silt/silt/internal/testkit/pgtest"
)

var (
	lossesFlag     = flag.Int("losses", 4, "how many faults TestLosingPostgres inflicts")
	archiveLagFlag = flag.Duration("archive-lag", 3*time.Second,
		"what was decided this long before a loss must come back exactly: the archive's interval, and the time of one write")
)

func TestLosingPostgres(t *testing.T) {
	if found := runLosses(t, build(t), *lossesFlag, *faultsFlag); len(found) > 0 {
		t.Errorf("anomalies:\n%s", found)
	}
}

// An ordeal is a cluster whose database is lost again and again.
type ordeal struct {
	*cluster
	w    *workload
	luck *rand.Rand

	founder  *worker         // It writes to the topics that are made just before a loss.
	strays   map[string]bool // The topics that recoveries have made, and that have been read.
	twins    []*member       // The processes that are started on a clone.
	old      *pgtest.Backup  // From an earlier round.
	reported map[string]bool // The lines of gateways' logs that have named an aborted transaction.

	restoreTakes time.Duration              // How long the last whole restore took.
	pauses       map[string][]time.Duration // For each disaster, the times from Postgres's return until a write was acknowledged.
}

// A trial is one disaster in one circumstance.
type trial struct {
	disaster     disaster
	circumstance circumstance
}

func (t trial) String() string { return t.disaster.name + "+" + t.circumstance.name }

// runLosses is like run, for the faults that take commits from Postgres or make a second database.
func runLosses(t *testing.T, binary string, count int, only string) history.Anomalies {
	seed := cmp.Or(*seedFlag, rand.Uint64())
	trials := chooseTrials(t, only)
	c := startCluster(t, binary, startDatabase(t, nil), seed)
	w := startWorkload(c, seed)
	w.hire(&w.writers, "once", 3, func(p *worker) { p.sendOnce(p.anyGateway(), p.anywhere()) })
	w.hire(&w.readers, "replay", 1, (*worker).replay)
	w.startRemovals()
	o := &ordeal{
		cluster: c, w: w, luck: rand.New(rand.NewPCG(seed, 0)),
		founder: &worker{workload: w, crew: &w.writers, name: "founder", luck: rand.New(rand.NewPCG(seed, 2))},
		strays:  map[string]bool{}, reported: map[string]bool{}, restoreTakes: time.Second, pauses: map[string][]time.Duration{},
	}

	w.awaitProgress(time.Now().Add(2 * setupTimeout))
	var stack []trial
	inflicted, began := 0, time.Now()
	for ; inflicted < count && c.sound(); inflicted++ {
		if len(stack) == 0 {
			stack = deal(trials, o.luck)
		}
		o.inflict(stack[0], inflicted+1)
		stack = stack[1:]
	}
	lasted := time.Since(began).Round(time.Second)
	if c.sound() {
		deadline := time.Now().Add(recovery)
		c.awaitUploads(deadline)
		w.awaitProgress(deadline)
	}
	o.readHealersLogs()
	for _, name := range slices.Sorted(maps.Keys(o.pauses)) {
		all := slices.Sorted(slices.Values(o.pauses[name]))
		c.note("%s: %d times; writes resumed after %.1fs at the median, and %.1fs at most", name, len(all), all[len(all)/2].Seconds(), slices.Max(all).Seconds())
	}
	return conclude(c, w, inflicted, lasted, 5*time.Minute)
}

// inflict runs one trial, and waits until the cluster works again.
func (o *ordeal) inflict(t trial, number int) {
	o.note("%d: %s", number, t)
	// A round has its own luck, so that how often it draws does not change the rounds after it.
	r := &round{ordeal: o, trial: t, luck: rand.New(rand.NewPCG(o.luck.Uint64(), 0))}
	t.disaster.strike(r)
	if !o.sound() {
		return
	}
	// If every round waited for every client, no loss would find one that is still recovering from the loss before.
	deadline := time.Now().Add(recovery)
	if number%2 == 0 {
		o.w.awaitProgress(deadline)
	}
	if number%8 == 0 {
		o.awaitUploads(deadline)
		o.w.awaitGroups(deadline)
	}
	for _, m := range o.members() {
		m.checkAlive()
	}
}

// chooseTrials takes names such as "rewind", which means that disaster in every circumstance, and "rewind+outage".
func chooseTrials(t *testing.T, only string) (chosen []trial) {
	var all []trial
	for _, d := range disasters {
		for _, c := range circumstances {
			all = append(all, trial{d, c})
		}
	}
	if only == "" {
		return all
	}
	for name := range strings.SplitSeq(only, ",") {
		name = strings.TrimSpace(name)
		matches := slices.DeleteFunc(slices.Clone(all), func(t trial) bool {
			return name != t.String() && name != t.disaster.name && name != "+"+t.circumstance.name
		})
		if len(matches) == 0 {
			t.Fatalf("there is no fault %q", name)
		}
		chosen = append(chosen, matches...)
	}
	return chosen
}

// deal shuffles the trials so that each disaster comes once before any comes again, which gives a short run some variety.
func deal(trials []trial, luck *rand.Rand) []trial {
	stack := slices.Clone(trials)
	luck.Shuffle(len(stack), func(i, j int) { stack[i], stack[j] = stack[j], stack[i] })
	seen, turn := map[string]int{}, map[string]int{}
	for _, t := range stack {
		seen[t.disaster.name]++
		turn[t.String()] = seen[t.disaster.name]
	}
	slices.SortStableFunc(stack, func(a, b trial) int { return turn[a.String()] - turn[b.String()] })
	return stack
}
