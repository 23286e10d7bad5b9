package cluster

import (
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"
)

const (
	opensSegment  = "INSERT INTO spooled"
	beginsACommit = "WHEN 'open' THEN bytes END FROM segments"

	longSegments = "--flush-interval=2s"
)

func TestNothingIsAppendedBeforePostgresKnowsTheSegment(t *testing.T) {
	q := newQuorum(t)
	a, postgres := q.startBehindProxy()
	b := q.startHolder()
	l, producer := a.newJournal("orders"), a.connect()
	q.link.Cut()
	release := q.holdStatements(postgres, opensSegment, func() { producer.send(produceRequest(l.partition, l.batch(0))) })
	throughout(time.Second, func() { want(t, "copies", len(a.copies())+len(b.copies()), 0) })
	release()
	producer.produced()
	l.write(a.gateway, 1)
	q.wantInBucket(l)
}

func TestAWipedGatewayIsANewHolderAndGetsItsCopiesAgain(t *testing.T) {
	q := newQuorum(t)
	a, b, l := q.startOutage()
	lost := a.spoolID()
	a.lose()
	l.wantServedBy(b.gateway)

	reborn := q.startOn(a.dir, "--node-id", strconv.Itoa(int(a.NodeID())))
	want(t, "it has the lost spool's id", reborn.spoolID() == lost, false)
	q.awaitHeldBy(b, reborn)
	b.lose()
	l.wantServedBy(reborn.gateway)
	q.wantInBucket(l)
}

func TestAHolderUploadsExactlyWhatALostWriterCommitted(t *testing.T) {
	q := newQuorum(t)
	a, postgres := q.startBehindProxy(longSegments)
	b := q.startHolder()
	l := a.newJournal("orders")
	q.link.Cut()
	l.write(a.gateway, 3)
	q.holdStatements(postgres, beginsACommit, func() { a.connect().send(produceRequest(l.partition, batchOf("never committed"))) })
	want(t, "the holder has the uncommitted chunk", len(b.copiesWith("never committed")) > 0, true)
	a.lose()
	postgres.Cut()

	q.link.Heal()
	q.awaitUploads()
	l.write(b.gateway, 1)
	q.wantInBucket(l)
}

func TestACommitThatComesAfterTheSealMovesToTheNextSegment(t *testing.T) {
	q := newQuorum(t)
	a, postgres := q.startBehindProxy(longSegments)
	b := q.startHolder()
	l, producer := a.newJournal("orders"), a.connect()
	q.link.Cut()
	l.write(a.gateway, 1)
	release := q.holdStatements(postgres, beginsACommit, func() { producer.send(produceRequest(l.partition, l.batch(1))) })
	producer.send(produceRequest(l.partition, l.batch(2)))

	// The writer is paused, and the other holder uploads its segment.
	a.signal(syscall.SIGSTOP)
	q.link.Heal()
	q.awaitUploads()
	eventually(t, "the holder to drop its copies", func() bool { return len(b.copiesWith(l.value(1))) == 0 })
	release()
	a.signal(syscall.SIGCONT)

	producer.produced()
	producer.produced()
	l.write(a.gateway, 3) // The first two are resends, if those batches were stored.
	must(t, a.Stop())
	q.wantInBucket(l)
}

func TestWritesGoOnWithoutAHolderAndItsCopiesAreReplaced(t *testing.T) {
	t.Parallel()
	for name, signal := range map[string]syscall.Signal{"paused": syscall.SIGSTOP, "killed": syscall.SIGKILL} {
		t.Run(name, func(t *testing.T) {
			q := newQuorum(t)
			a, b, l := q.startOutage()
			c := q.startHolder()
			l.write(a.gateway, 1)
			if all := q.holders(); !slices.Contains(all[len(all)-1], b.spoolID()) {
				b, c = c, b
			}

			b.signal(signal)
			l.write(a.gateway, 20)
			l.wantServedBy(c.gateway)
			q.awaitHeldBy(a, c)
			a.lose()
			if signal == syscall.SIGSTOP {
				b.signal(syscall.SIGCONT)
				q.awaitHeldBy(b, c)
				l.write(b.gateway, 1)
				c.lose()
			}
			q.wantInBucket(l)
		})
	}
}

func TestALoadSurvivesTheLossOfAGatewayAndItsDiskDuringAnOutage(t *testing.T) {
	q := newQuorum(t)
	a, b, c := q.startHolder(), q.startHolder(), q.startHolder()
	awaitMembers(a.gateway, b.gateway, c.gateway)
	l := a.startLoad()
	q.link.Cut()
	l.awaitProgress()
	b.lose()
	l.awaitProgress()
	wantText(t, q.check(), "No damage found.")
	q.link.Heal()
	l.finish()
	q.wantInBucket()
}
