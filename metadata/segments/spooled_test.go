package segments_test

import (
	"errors"
	"sync"
	"testing"

	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/internal/dbtest"
	"github.com/silt/silt/metadata/internal/storetest"
	"github.com/silt/silt/metadata/segments"
)

type spools = []segment.SpoolID

func wantUnwilling(tb testing.TB, what string, err error, spool segment.SpoolID) {
	tb.Helper()
	if unwilling, ok := errors.AsType[*segments.UnwillingError](err); !ok || unwilling.Spool != spool {
		tb.Fatalf("%s: got %v, want spool %s to be unwilling", what, err, spool)
	}
}

func TestSealWaitsForACommitInFlight(t *testing.T) {
	db := dbtest.New(t)
	writer, holder := storetest.Start(db), storetest.Start(db)
	orders, id := writer.NewPartition(), writer.OpenSegment()
	var sealing sync.WaitGroup
	var sealed segments.Segment
	var sealErr error
	_, err := writer.Commits.Commit(t.Context(), storetest.SpooledChunk(id, 200, storetest.Plain(orders)), func() {
		sealing.Go(func() { sealed, sealErr = holder.Segments.Seal(t.Context(), id) })
		db.AwaitBackend(`wait_event_type = 'Lock'`)
	})
	sealing.Wait()
	dbtest.Check(t, errors.Join(err, sealErr))
	dbtest.WantEqual(t, "the length to upload", sealed.Bytes, 200)
}

func TestSegmentIsFinishedOnceAndOnlyAtItsSealedLength(t *testing.T) {
	db := dbtest.New(t)
	p := storetest.Start(db)
	orders, id := p.NewPartition(), p.OpenSegment()
	early := p.Segment(id)
	dbtest.WantError(t, "while open", p.Segments.Finish(t.Context(), early, segments.Stored), metadata.ErrConflict)
	dbtest.Check(t, p.TrySpooled(id, 200, storetest.Plain(orders)))
	sealed := p.Seal(id)
	dbtest.WantError(t, "at an older length", p.Segments.Finish(t.Context(), early, segments.Stored), metadata.ErrConflict)
	dbtest.WantEqual(t, "holders", p.Segment(id).Holders, spools{1, 2})

	dbtest.Check(t, p.Segments.Finish(t.Context(), sealed, segments.Stored))
	dbtest.WantError(t, "abandoning what is stored", p.Segments.Finish(t.Context(), sealed, segments.Abandoned), metadata.ErrConflict)
	dbtest.WantEqual(t, "state after another seal", p.Seal(id).State, segments.Stored)
	dbtest.WantEqual(t, "rows of holders", db.Number(`SELECT count(*) FROM spooled`), 0)
}

func TestOnlySegmentsWithoutSlicesAreForgotten(t *testing.T) {
	db := dbtest.New(t)
	p := storetest.Start(db)
	used, sealed, old := p.OpenSegment(), p.OpenSegment(), p.OpenSegment()
	dbtest.Check(t, p.TrySpooled(used, 200, storetest.Plain(p.NewPartition())))
	p.Seal(used)
	p.Seal(sealed)
	for _, id := range []segment.ID{used, sealed, old} {
		dbtest.Check(t, p.Segments.ForgetUnused(t.Context(), id))
	}
	states := func(ids ...segment.ID) (all []segments.State) {
		for _, id := range ids {
			all = append(all, p.Segment(id).State)
		}
		return all
	}
	dbtest.WantEqual(t, "on request", states(used, sealed, old), []segments.State{segments.Sealed, segments.Forgotten, segments.Unsealed})

	deserted := p.Seal(p.OpenSegment()).ID
	db.Exec(`UPDATE segments SET created_at = now() - interval '1 hour'`)
	young := p.OpenSegment()
	db.Exec(`DELETE FROM gateways`)
	dbtest.Check(t, p.ExpireRows(t.Context()))
	dbtest.WantEqual(t, "by age, with no holder left", states(used, old, deserted, young), []segments.State{segments.Sealed, segments.Forgotten, segments.Forgotten, segments.Unsealed})
	dbtest.WantEqual(t, "rows of holders", db.Number(`SELECT count(*) FROM spooled`), 2)
}

func TestSpoolThatDrainsOrHasLeftIsGivenNoSegment(t *testing.T) {
	p := storetest.Start(dbtest.New(t))
	held, refused := p.Seal(p.OpenSegment()), p.Segments.NextSegment()
	p.Lease(3, true)
	for _, spool := range (spools{3, 4}) {
		wantUnwilling(t, "opening", p.Segments.OpenSegment(t.Context(), refused, spools{1, spool}), spool)
		wantUnwilling(t, "handing over", p.Segments.ChangeHolders(t.Context(), held, spools{1, spool}, spools{spool}), spool)
	}
	dbtest.WantEqual(t, "state", p.Segment(refused).State, segments.Forgotten)
	dbtest.WantEqual(t, "holders", p.Segment(held.ID).Holders, spools{1, 2})
}

func TestNamingAHolderWaitsForADrainThatIsBeingMarked(t *testing.T) {
	db := dbtest.New(t)
	p := storetest.Start(db)
	p.OpenSegment()
	drainer := db.Connect()
	_, err := drainer.Exec(t.Context(), `BEGIN; UPDATE gateways SET draining = true, expires_at = 'infinity' WHERE spool = 2`)
	dbtest.Check(t, err)
	opened := make(chan error)
	go func() { opened <- p.Segments.OpenSegment(t.Context(), p.Segments.NextSegment(), spools{1, 2}) }()
	db.AwaitBackend(`wait_event_type = 'Lock'`)
	_, err = drainer.Exec(t.Context(), `COMMIT`)
	dbtest.Check(t, err)
	wantUnwilling(t, "opening", <-opened, 2)
}

func TestHoldersChangeOnlyFromThoseThatWereSeen(t *testing.T) {
	p := storetest.Start(dbtest.New(t))
	seen := p.Seal(p.OpenSegment())
	p.Lease(3, false)
	dbtest.Check(t, p.Segments.ChangeHolders(t.Context(), seen, spools{1, 3}, spools{3}))
	dbtest.WantError(t, "a second change", p.Segments.ChangeHolders(t.Context(), seen, spools{2, 3}, spools{3}), metadata.ErrConflict)
	dbtest.WantEqual(t, "holders", p.Segment(seen.ID).Holders, spools{1, 3})
}

func TestSpooledListsWhatAGatewayHoldsOrWrote(t *testing.T) {
	db := dbtest.New(t)
	writer, other := storetest.Start(db), storetest.Start(db)
	id := writer.OpenSegment()
	listed := func(p *storetest.Process, holder segment.SpoolID) int {
		found, err := p.Segments.Spooled(t.Context(), holder)
		dbtest.Check(t, err)
		return len(found)
	}
	dbtest.WantEqual(t, "for all, a holder, the writer and a stranger",
		[]int{listed(other, 0), listed(other, 2), listed(writer, 3), listed(other, 3)}, []int{1, 1, 1, 0})

	db.Exec(`UPDATE gateways SET expires_at = 'infinity'`)
	dbtest.WantEqual(t, "gone with a lease", other.Segment(id).WriterGone, false)
	db.Exec(`UPDATE gateways SET expires_at = now()`)
	dbtest.WantEqual(t, "gone without", other.Segment(id).WriterGone, true)
}

func TestOldGrowingSegmentIsStoredByAnyProcessAndTakesNoMoreCommits(t *testing.T) {
	db := dbtest.New(t)
	writer, other := storetest.Start(db), storetest.Start(db)
	openGrowing := func() segment.ID {
		id := writer.Segments.NextSegment()
		dbtest.Check(t, writer.Segments.OpenSegment(t.Context(), id, spools{}))
		return id
	}
	orders, old, spooled := writer.NewPartition(), openGrowing(), writer.OpenSegment()
	dbtest.Check(t, writer.TrySpooled(old, 200, storetest.Plain(orders)))
	dbtest.Check(t, writer.TrySpooled(spooled, 200, storetest.Plain(orders)))
	db.Exec(`UPDATE segments SET created_at = now() - interval '1 hour'`)
	young := openGrowing()

	dbtest.Check(t, other.ExpireRows(t.Context()))
	dbtest.WantEqual(t, "states", []segments.State{other.Segment(old).State, other.Segment(spooled).State, other.Segment(young).State},
		[]segments.State{segments.Stored, segments.Unsealed, segments.Unsealed})
	dbtest.WantError(t, "a late commit", writer.TrySpooled(old, 400, storetest.Plain(orders)), metadata.ErrSealed)
	toUpload, err := writer.Segments.Spooled(t.Context(), 3)
	dbtest.Check(t, err)
	dbtest.WantEqual(t, "segments for the writer to upload", len(toUpload), 1)
}
