package cluster

import (
	"slices"
	"testing"

	"golang.org/x/sys/unix"
)

// limitFiles makes every write past a size fail. Unlike a file's mode, this limit applies to root too.
func (h holder) limitFiles(size uint64) {
	h.t.Helper()
	must(h.t, unix.Prlimit(h.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: unix.RLIM_INFINITY}, nil))
}

func TestASpoolThatTakesNoWritesIsLeftOutAndStillGivesWhatItHas(t *testing.T) {
	q := newQuorum(t)
	a, b, l := q.startOutage()
	a.limitFiles(0)
	lost := b.spoolID()
	b.lose()
	c, d := q.startHolder(), q.startHolder()
	l.wantServedBy(c.gateway)
	l.write(a.gateway, 3)
	want(t, "copies of a new record on the broken disk", len(a.copiesWith(l.value(5))), 0)
	eventually(t, "the lost holder to be replaced", func() bool { return !slices.Contains(slices.Concat(q.holders()...), lost) })
	const failedAppends = `silt_spool_failures_total{kind="append"}`
	failed := a.metric(failedAppends)
	eventually(t, "the failures to go on counting, for the alert", func() bool { return a.metric(failedAppends) > failed })

	a.limitFiles(unix.RLIM_INFINITY)
	d.lose()
	l.write(a.gateway, 1)
	q.awaitHeldBy(a, c)
	c.lose()
	q.wantInBucket(l)
}
