package cluster

import (
	"fmt"
	"testing"

	"github.com/silt/silt/internal/ledger"
)

func TestAFailoverUnderARunningMirrorMovesNoRecord(t *testing.T) {
	c, db := newLosableCluster(t)
	s := &standby{cluster: c, source: c.another().start(), target: c.start()}
	source, target := s.source.connect(), s.target.connect()
	p := source.createTopic("orders", 1)
	s.startMirror()
	s.awaitHead(p, 0)

	// The ordinary partition shares the mirrored one's journal, so its commits can be replayed only with the mirror's.
	book := &receiptBook{t: t, p: target.createTopic("ordinary", ledger.Shards), producerID: target.newProducer()(0).ProducerID}
	must(t, c.connectPostgres().QueryRow(t.Context(), `SELECT array_position(o.shards, m.shards[1]) - 1 FROM topics AS o, topics AS m
		WHERE o.name = 'ordinary' AND m.name = 'orders'`).Scan(&book.p.index))
	writeBoth := func(n int) {
		source.wantStored(p, batchOf(fmt.Sprint(n)), n)
		s.awaitHead(p, n+1)
		book.write(s.target, 1)
	}
	writeBoth(0)
	backup := db.Backup()
	writeBoth(1)
	writeBoth(2)
	db.Crash()
	db.Rewind(backup)
	s.target.awaitOneHealing()
	writeBoth(3)

	want(t, "the ordinary offsets", book.offsets, []int64{0, 1, 2, 3})
	s.target.connect().wantLog(p, "0", "1", "2", "3")
	s.operate(0, "check", "--deep")
	must(t, s.target.Stop())
	wantText(t, c.operate(1, "restore", "--yes"), "in use by running gateways, compactors or mirrors")
}
