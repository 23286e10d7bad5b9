package journal_test

import (
	"testing"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/testkit/netfault"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/internal/dbtest"
	"github.com/silt/silt/metadata/internal/storetest"
	"github.com/silt/silt/metadata/segments"
)

func TestCommitsExtendASegmentOnlyWhileItIsOpen(t *testing.T) {
	p := storetest.Start(dbtest.New(t))
	orders, id := p.NewPartition(), p.OpenSegment()
	dbtest.Check(t, p.TrySpooled(id, 200, storetest.Sequenced(orders, 0)))
	dbtest.Check(t, p.TrySpooled(id, 400, storetest.Sequenced(orders, 0)))
	dbtest.Check(t, p.TrySpooled(id, 600, storetest.Sequenced(orders, 1)))
	s := p.Seal(id)
	dbtest.WantEqual(t, "state, bytes and live bytes", []any{s.State, s.Bytes, s.LiveBytes}, []any{segments.Sealed, int64(600), int64(2 * storetest.BatchBytes)})

	dbtest.WantError(t, "sealed", p.TrySpooled(id, 800, storetest.Plain(orders)), metadata.ErrSealed)
	dbtest.Check(t, p.Segments.Finish(t.Context(), s, segments.Stored))
	dbtest.WantError(t, "stored", p.TrySpooled(id, 800, storetest.Plain(orders)), metadata.ErrSealed)
	dbtest.WantError(t, "never opened", p.TrySpooled(p.Segments.NextSegment(), 200, storetest.Plain(orders)), metadata.ErrSealed)
	dbtest.WantEqual(t, "head", p.Confirmed(orders).Head, 2)
}

func TestLostReplyToASpooledCommitIsSettledAsCommitted(t *testing.T) {
	db := dbtest.New(t)
	p, proxy := storetest.StartBehindProxy(db)
	orders, id := p.NewPartition(), p.OpenSegment()
	commitLosingTheReply(db, p, proxy, storetest.SpooledChunk(id, 200, storetest.Plain(orders)))
	dbtest.WantEqual(t, "state", p.Segment(id).State, segments.Sealed)
	p.Want(storetest.Plain(orders), ledger.Stored, 1)
}

func TestSpooledCommitThatNeverArrivedCannotCommitLate(t *testing.T) {
	p, proxy := storetest.StartBehindProxy(dbtest.New(t))
	orders, id := p.NewPartition(), p.OpenSegment()
	dbtest.Check(t, p.TrySpooled(id, 200, storetest.Plain(orders)))
	_, err := commitWithFault(p, proxy, netfault.DropAndCut, storetest.SpooledChunk(id, 400, storetest.Plain(orders)))
	dbtest.WantError(t, "the lost commit", err, metadata.ErrSealed)
	dbtest.WantError(t, "a late one", p.TrySpooled(id, 400, storetest.Plain(orders)), metadata.ErrSealed)
	dbtest.WantEqual(t, "bytes", p.Segment(id).Bytes, 200)
	p.Want(storetest.Plain(orders), ledger.Stored, 1)
}

func TestOutcomeInAForgottenSegmentStaysUnknown(t *testing.T) {
	p := storetest.Start(dbtest.New(t))
	dbtest.WantError(t, "settling", p.Commits.Settle(t.Context(), storetest.SpooledChunk(p.Segments.NextSegment(), 200, storetest.Plain(p.NewPartition()))[0]), metadata.ErrUnknown)
}
