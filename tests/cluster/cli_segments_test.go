package cluster

import (
	"strings"
	"syscall"
	"testing"
)

// awaitDown waits until silt segments says that the spools' leases have ended.
func (q *quorum) awaitDown(spools ...string) {
	q.t.Helper()
	for _, id := range spools {
		eventually(q.t, "a lease to end", func() bool { return strings.Contains(q.operate(0, "segments"), id+" (down)") })
	}
}

func TestAbandonRefusesWhileAHolderRunsAndWithoutTheBucket(t *testing.T) {
	q := newQuorum(t)
	a, b, l := q.startOutage()
	direct := "--bucket=" + q.s3.MinIOURL(q.name) // The gateways still cannot reach the bucket.
	id := q.listSegments()[0]
	wantText(t, q.operate(1, "segments", direct, "abandon", id, "--yes"), "the segment is kept", "node 1 and node 2")

	// The leases run out as in an outage of Postgres, and are renewed just after the command has read them.
	a.signal(syscall.SIGSTOP)
	b.signal(syscall.SIGSTOP)
	q.awaitDown(a.spoolID(), b.spoolID())
	hasty := shell{t: t, env: q.env}.onTerminal("segments", "--postgres", q.postgres, direct, "abandon", id, "--yes")
	hasty.await("lost for good")
	a.signal(syscall.SIGCONT)
	b.signal(syscall.SIGCONT)
	wantText(t, hasty.wantExit(1), "the segment is kept")

	a.Kill()
	b.Kill()
	q.awaitDown(a.spoolID(), b.spoolID())
	wantText(t, q.operate(0, "segments", direct, "abandon", id, "--yes", "--dry-run"), "lost for good", "nothing has changed")
	wantText(t, q.operate(0, "segments", "--json"), `[{"segment":"`+id+`","state":`, `{"spool":"`+a.spoolID()+`","node":null}`)
	wantText(t, q.operate(80, "segments", "--bucket=", "abandon", id, "--yes"), "abandon needs --bucket")

	asking := shell{t: t, env: q.env}.onTerminal("segments", "--postgres", q.postgres, direct, "abandon", id)
	asking.await("Type yes")
	q.startOn(b.dir, "--node-id=7")
	asking.press("yes\n")
	wantText(t, asking.wantExit(1), "the segment is kept", "node 7")
	q.wantInBucket(l)
}
