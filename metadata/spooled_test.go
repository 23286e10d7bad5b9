package metadata

import (
	"errors"
	"sync"
	"testing"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/internal/testkit/netfault"
)

type spools = []segment.SpoolID

func wantError(tb testing.TB, what string, got, want error) {
	tb.Helper()
	if !errors.Is(got, want) {
		tb.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func wantUnwilling(tb testing.TB, what string, err error, spool segment.SpoolID) {
	tb.Helper()
	if unwilling, ok := errors.AsType[*UnwillingError](err); !ok || unwilling.Spool != spool {
		tb.Fatalf("%s: got %v, want spool %s to be unwilling", what, err, spool)
	}
}

// lease takes or renews that of a spool's gateway.
func (p *process) lease(spool segment.SpoolID, draining bool) {
	p.Helper()
	_, err := p.Leases(p.Context(), &Lease{NodeID: int32(spool), Holder: int64(spool), Addresses: []string{}, Spool: spool, Draining: draining})
	check(p, err)
}

// openSegment returns one that spools 1 and 2 hold.
func (p *process) openSegment() segment.ID {
	p.Helper()
	p.lease(1, false)
	p.lease(2, false)
	id := p.NextSegment()
	check(p, p.OpenSegment(p.Context(), id, spools{1, 2}))
	return id
}

// spooledChunk is one batch that ends at a position.
func spooledChunk(id segment.ID, end int64, b ledger.Batch) []ledger.Chunk {
	b.Position = end - batchBytes
	return []ledger.Chunk{{Segment: id, Bytes: end, Spooled: true, Batches: []ledger.Batch{b}}}
}

func (p *process) trySpooled(id segment.ID, end int64, b ledger.Batch) error {
	_, err := p.Commit(p.Context(), spooledChunk(id, end, b), func() {})
	return err
}

func (p *process) seal(id segment.ID) Segment {
	p.Helper()
	s, err := p.Seal(p.Context(), id)
	check(p, err)
	return s
}

func (p *process) segment(id segment.ID) Segment {
	p.Helper()
	known, err := p.Segments(p.Context(), id)
	check(p, err)
	return known[id]
}

func TestCommitsExtendASegmentOnlyWhileItIsOpen(t *testing.T) {
	p := newDatabase(t).start()
	orders, id := p.newPartition(), p.openSegment()
	check(t, p.trySpooled(id, 200, sequenced(orders, 0)))
	check(t, p.trySpooled(id, 400, sequenced(orders, 0)))
	check(t, p.trySpooled(id, 600, sequenced(orders, 1)))
	s := p.seal(id)
	wantEqual(t, "state, bytes and live bytes", []any{s.State, s.Bytes, s.LiveBytes}, []any{Sealed, int64(600), int64(2 * batchBytes)})

	wantError(t, "sealed", p.trySpooled(id, 800, plain(orders)), ErrSealed)
	check(t, p.Finish(t.Context(), s, Stored))
	wantError(t, "stored", p.trySpooled(id, 800, plain(orders)), ErrSealed)
	wantError(t, "never opened", p.trySpooled(p.NextSegment(), 200, plain(orders)), ErrSealed)
	wantEqual(t, "head", p.confirmed(orders).Head, 2)
}

func TestSealWaitsForACommitInFlight(t *testing.T) {
	db := newDatabase(t)
	writer, holder := db.start(), db.start()
	orders, id := writer.newPartition(), writer.openSegment()
	var sealing sync.WaitGroup
	var sealed Segment
	var sealErr error
	_, err := writer.Commit(t.Context(), spooledChunk(id, 200, plain(orders)), func() {
		sealing.Go(func() { sealed, sealErr = holder.Seal(t.Context(), id) })
		db.awaitBackend(`wait_event_type = 'Lock'`)
	})
	sealing.Wait()
	check(t, errors.Join(err, sealErr))
	wantEqual(t, "the length to upload", sealed.Bytes, 200)
}

func TestLostReplyToASpooledCommitIsSettledAsCommitted(t *testing.T) {
	db := newDatabase(t)
	p, proxy := db.startBehindProxy()
	orders, id := p.newPartition(), p.openSegment()
	commitLosingTheReply(db, p, proxy, spooledChunk(id, 200, plain(orders)))
	wantEqual(t, "state", p.segment(id).State, Sealed)
	p.want(plain(orders), ledger.Stored, 1)
}

func TestSpooledCommitThatNeverArrivedCannotCommitLate(t *testing.T) {
	p, proxy := newDatabase(t).startBehindProxy()
	orders, id := p.newPartition(), p.openSegment()
	check(t, p.trySpooled(id, 200, plain(orders)))
	_, err := commitWithFault(p, proxy, netfault.DropAndCut, spooledChunk(id, 400, plain(orders)))
	wantError(t, "the lost commit", err, ErrSealed)
	wantError(t, "a late one", p.trySpooled(id, 400, plain(orders)), ErrSealed)
	wantEqual(t, "bytes", p.segment(id).Bytes, 200)
	p.want(plain(orders), ledger.Stored, 1)
}

func TestOutcomeInAForgottenSegmentStaysUnknown(t *testing.T) {
	p := newDatabase(t).start()
	wantError(t, "settling", p.settle(t.Context(), spooledChunk(p.NextSegment(), 200, plain(p.newPartition()))[0]), ErrUnknown)
}

func TestSegmentIsFinishedOnceAndOnlyAtItsSealedLength(t *testing.T) {
	db := newDatabase(t)
	p := db.start()
	orders, id := p.newPartition(), p.openSegment()
	early := p.segment(id)
	wantError(t, "while open", p.Finish(t.Context(), early, Stored), ErrFenced)
	check(t, p.trySpooled(id, 200, plain(orders)))
	sealed := p.seal(id)
	wantError(t, "at an older length", p.Finish(t.Context(), early, Stored), ErrFenced)
	wantEqual(t, "holders", p.segment(id).Holders, spools{1, 2})

	check(t, p.Finish(t.Context(), sealed, Stored))
	wantError(t, "abandoning what is stored", p.Finish(t.Context(), sealed, Abandoned), ErrFenced)
	wantEqual(t, "state after another seal", p.seal(id).State, Stored)
	wantEqual(t, "rows of holders", db.number(`SELECT count(*) FROM spooled`), 0)
}

func TestOnlySegmentsWithoutSlicesAreForgotten(t *testing.T) {
	db := newDatabase(t)
	p := db.start()
	used, sealed, old := p.openSegment(), p.openSegment(), p.openSegment()
	check(t, p.trySpooled(used, 200, plain(p.newPartition())))
	p.seal(used)
	p.seal(sealed)
	for _, id := range []segment.ID{used, sealed, old} {
		check(t, p.ForgetUnused(t.Context(), id))
	}
	states := func(ids ...segment.ID) (all []SegmentState) {
		for _, id := range ids {
			all = append(all, p.segment(id).State)
		}
		return all
	}
	wantEqual(t, "on request", states(used, sealed, old), []SegmentState{Sealed, Forgotten, Unsealed})

	deserted := p.seal(p.openSegment()).ID
	db.exec(`UPDATE segments SET created_at = now() - interval '1 hour'`)
	young := p.openSegment()
	db.exec(`DELETE FROM gateways`)
	check(t, p.expireRows(t.Context()))
	wantEqual(t, "by age, with no holder left", states(used, old, deserted, young), []SegmentState{Sealed, Forgotten, Forgotten, Unsealed})
	wantEqual(t, "rows of holders", db.number(`SELECT count(*) FROM spooled`), 2)
}

func TestSpoolThatDrainsOrHasLeftIsGivenNoSegment(t *testing.T) {
	p := newDatabase(t).start()
	held, refused := p.seal(p.openSegment()), p.NextSegment()
	p.lease(3, true)
	for _, spool := range (spools{3, 4}) {
		wantUnwilling(t, "opening", p.OpenSegment(t.Context(), refused, spools{1, spool}), spool)
		wantUnwilling(t, "handing over", p.ChangeHolders(t.Context(), held, spools{1, spool}, spools{spool}), spool)
	}
	wantEqual(t, "state", p.segment(refused).State, Forgotten)
	wantEqual(t, "holders", p.segment(held.ID).Holders, spools{1, 2})
}

func TestNamingAHolderWaitsForADrainThatIsBeingMarked(t *testing.T) {
	db := newDatabase(t)
	p := db.start()
	p.openSegment()
	drainer := db.connect()
	_, err := drainer.Exec(t.Context(), `BEGIN; UPDATE gateways SET draining = true, expires_at = 'infinity' WHERE spool = 2`)
	check(t, err)
	opened := make(chan error)
	go func() { opened <- p.OpenSegment(t.Context(), p.NextSegment(), spools{1, 2}) }()
	db.awaitBackend(`wait_event_type = 'Lock'`)
	_, err = drainer.Exec(t.Context(), `COMMIT`)
	check(t, err)
	wantUnwilling(t, "opening", <-opened, 2)
}

func TestHoldersChangeOnlyFromThoseThatWereSeen(t *testing.T) {
	p := newDatabase(t).start()
	seen := p.seal(p.openSegment())
	p.lease(3, false)
	check(t, p.ChangeHolders(t.Context(), seen, spools{1, 3}, spools{3}))
	wantError(t, "a second change", p.ChangeHolders(t.Context(), seen, spools{2, 3}, spools{3}), ErrFenced)
	wantEqual(t, "holders", p.segment(seen.ID).Holders, spools{1, 3})
}

func TestSpooledListsWhatAGatewayHoldsOrWrote(t *testing.T) {
	db := newDatabase(t)
	writer, other := db.start(), db.start()
	id := writer.openSegment()
	listed := func(p *process, holder segment.SpoolID) int {
		found, err := p.Spooled(t.Context(), holder)
		check(t, err)
		return len(found)
	}
	wantEqual(t, "for all, a holder, the writer and a stranger",
		[]int{listed(other, 0), listed(other, 2), listed(writer, 3), listed(other, 3)}, []int{1, 1, 1, 0})

	db.exec(`UPDATE gateways SET expires_at = 'infinity'`)
	wantEqual(t, "gone with a lease", other.segment(id).WriterGone, false)
	db.exec(`UPDATE gateways SET expires_at = now()`)
	wantEqual(t, "gone without", other.segment(id).WriterGone, true)
}
