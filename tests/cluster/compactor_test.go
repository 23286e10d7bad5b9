package cluster

import (
	"cmp"
	"math/rand/v2"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/silt/silt/internal/testkit/silttest"
)

// With this interval, a compactor merges five times a second.
const compactInterval = 20 * time.Millisecond

func (c *cluster) startCompactor() *silttest.Process {
	c.t.Helper()
	p, err := silttest.StartCompactor(c.t.Context(), silttest.Config{
		Binary: cmp.Or(c.binary, binary), Postgres: c.postgres, Bucket: c.bucket, Env: c.env,
		Args: []string{"--compact-interval", compactInterval.String(), "--delete-grace", "2s"},
	})
	must(c.t, err)
	c.t.Cleanup(func() {
		p.Kill()
		if c.t.Failed() {
			c.t.Logf("compactor %d logged:\n%s", p.PID(), p.Log())
		}
	})
	return p
}

func TestCompactorsThatAreKilledPausedAndAbsentLoseNothing(t *testing.T) {
	c := newCluster(t)
	seed := rand.Uint64()
	t.Log("seed", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	l, db := c.start().startLoad(), c.connectPostgres()
	await := func(what, query string, args ...any) {
		t.Helper()
		eventually(t, what, func() bool { return holds(t, db, query, args...) })
	}
	awaitMerge := func() {
		t.Helper()
		var since time.Time
		must(t, db.QueryRow(t.Context(), "SELECT now()").Scan(&since))
		await("a merge", "SELECT EXISTS (SELECT FROM segments WHERE merged AND created_at > $1)", since)
	}
	compactors := []*silttest.Process{c.startCompactor(), c.startCompactor()}
	victim := func() int {
		awaitMerge()
		time.Sleep(time.Duration(random.Int64N(int64(10 * compactInterval)))) // Anywhere in a round.
		return random.IntN(len(compactors))
	}

	for range 3 {
		i := victim()
		compactors[i].Kill()
		compactors[i] = c.startCompactor()
	}

	paused := compactors[victim()]
	must(t, syscall.Kill(paused.PID(), syscall.SIGSTOP))
	await("the other to be left alone", "SELECT count(*) = 1 FROM compactors WHERE expires_at > now()")
	awaitMerge()
	l.awaitProgress()
	must(t, syscall.Kill(paused.PID(), syscall.SIGCONT))
	await("the paused one to return", "SELECT count(*) = 2 FROM compactors WHERE expires_at > now()")
	awaitMerge()

	for _, p := range compactors {
		must(t, p.Stop())
	}
	l.finish()
	const backlog = "EXISTS (SELECT FROM segments WHERE NOT merged AND live_bytes > 0)"
	want(t, "a backlog", holds(t, db, "SELECT "+backlog), true)

	c.startCompactor()
	await("the backlog to be merged", "SELECT NOT "+backlog)
	eventually(t, "the bucket to hold only live segments", func() bool {
		files, err := filepath.Glob(filepath.Join(c.folder, "segments", "*", "*"))
		must(t, err)
		return holds(t, db, "SELECT count(*) = $1 AND min(live_bytes) > 0 FROM segments", len(files))
	})

	cold, read := c.start().connect(), int64(0) // A new gateway has nothing but the merged segments.
	for index := range int32(loadPartitions) {
		for offset, value := range cold.readAll(partition{loadTopic, index}) {
			want(t, "a record", value, strconv.Itoa(offset))
			read++
		}
	}
	want(t, "records", read, l.sent.Load())
}
