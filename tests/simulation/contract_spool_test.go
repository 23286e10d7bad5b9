package simulation

import (
	"errors"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/leases"
	"github.com/silt/silt/metadata/segments"
)

type spoolIDs = []segment.SpoolID

// spoolContract is what the spools rely on in a spool.Store.
var spoolContract = map[string]func(backend){
	"commits lengthen a segment until it is sealed": func(b backend) {
		writer, holder := b.gateway(1), b.gateway(2)
		want := segments.Segment{ID: b.open(writer, 1, 2), State: segments.Unsealed, Copies: 2, Holders: spoolIDs{1, 2}}
		b.wantSegment(holder, want)
		_, err := b.commit(writer, spooledChunk(want.ID, 200, b.sequenced(0)), spooledChunk(want.ID, 400, b.sequenced(0)))
		b.check(err)
		b.extend(writer, want.ID, 600)

		want.State, want.Bytes, want.LiveBytes = segments.Sealed, 600, 2*batchBytes
		b.want("the sealed segment", b.seal(holder, want.ID), want)
		b.wantRefused(writer, metadata.ErrSealed, spooledChunk(want.ID, 800, b.plain()))
		b.want("after a second seal", b.seal(writer, want.ID), want)
	},
	"a segment that was never opened has no state and takes no commit": func(b backend) {
		s := b.gateway(1)
		unknown := segments.Segment{ID: s.spool.NextSegment()}
		b.want("sealed", b.seal(s, unknown.ID), unknown)
		b.want("described", b.describe(s, unknown.ID), segments.Segment{})
		b.wantRefused(s, metadata.ErrSealed, spooledChunk(unknown.ID, 200, b.plain()))
		b.wantError("finishing", s.spool.Finish(b.Context(), unknown, segments.Stored), metadata.ErrConflict)
		b.check(s.spool.ForgetUnused(b.Context(), unknown.ID))
	},
	"a segment is finished once, and only at its sealed length": func(b backend) {
		s, _ := b.gateway(1), b.gateway(2)
		for _, state := range []segments.State{segments.Stored, segments.Abandoned} {
			id := b.open(s, 1, 2)
			empty := b.describe(s, id)
			b.wantError("while open", s.spool.Finish(b.Context(), empty, state), metadata.ErrConflict)
			b.extend(s, id, 200)
			sealed := b.seal(s, id)
			b.wantError("at an older length", s.spool.Finish(b.Context(), empty, state), metadata.ErrConflict)
			b.check(s.spool.Finish(b.Context(), sealed, state))
			b.wantError("again", s.spool.Finish(b.Context(), sealed, segments.Stored), metadata.ErrConflict)
			b.want("after another seal", b.seal(s, id), segments.Segment{ID: id, State: state, Bytes: 200, LiveBytes: batchBytes})
			b.wantError("a change of holders", s.spool.ChangeHolders(b.Context(), sealed, spoolIDs{1}, spoolIDs{1}), metadata.ErrConflict)
			b.wantRefused(s, metadata.ErrSealed, spooledChunk(id, 400, b.plain()))
		}
	},
	"only a sealed segment without slices is forgotten": func(b backend) {
		s, _ := b.gateway(1), b.gateway(2)
		used, unused, open := b.open(s, 1, 2), b.open(s, 1, 2), b.open(s, 1, 2)
		b.extend(s, used, 200)
		b.seal(s, used)
		b.seal(s, unused)
		for id, want := range map[segment.ID]segments.State{used: segments.Sealed, unused: segments.Forgotten, open: segments.Unsealed} {
			b.check(s.spool.ForgetUnused(b.Context(), id))
			b.want("state", b.describe(s, id).State, want)
		}
	},
	"fencing orphans does not stop commits to an open segment": func(b backend) {
		s, other := b.gateway(1), b.gateway(2)
		id, orphan := b.open(s, 1, 2), s.spool.NextSegment()
		b.want("orphans", other.fenceOrphans(id, orphan), []segment.ID{orphan})
		b.extend(s, id, 200)
	},
	"a spool that drains or has no lease is given no segment": func(b backend) {
		s, _ := b.gateway(1), b.gateway(2)
		b.start().renew(leaseOf(3, 3, true))
		held, refused := b.seal(s, b.open(s, 1, 2)), s.spool.NextSegment()
		for _, id := range (spoolIDs{3, 4}) {
			b.wantUnwilling(s.spool.OpenSegment(b.Context(), refused, spoolIDs{1, id}), id)
			b.wantUnwilling(s.spool.ChangeHolders(b.Context(), held, spoolIDs{1, id}, spoolIDs{id}), id)
		}
		b.want("the refused segment", b.describe(s, refused).State, segments.Forgotten)
		b.wantSegment(s, held)
	},
	"a restarted spool is given segments once its draining lease has run out": func(b backend) {
		s := b.gateway(1)
		b.start().renew(leaseOf(2, 2, true))
		b.start().renew(leaseOf(3, 2, false))
		b.wantUnwilling(s.spool.OpenSegment(b.Context(), s.spool.NextSegment(), spoolIDs{1, 2}), 2)
		b.expireLease(2)
		b.open(s, 1, 2)
	},
	"a lease that runs out marks its writer as gone, but does not bar its spool": func(b backend) {
		writer, holder := b.gateway(1), b.gateway(2)
		id := b.open(writer, 1, 2)
		b.want("gone with a lease", b.describe(holder, id).WriterGone, false)
		b.expireLease(1)
		b.want("gone without one", b.describe(holder, id).WriterGone, true)
		b.open(holder, 1, 2)
	},
	"holders change only from those that were seen, and copies stay as they were": func(b backend) {
		s, _, _ := b.gateway(1), b.gateway(2), b.gateway(3)
		seen := b.seal(s, b.open(s, 1, 2))
		b.check(s.spool.ChangeHolders(b.Context(), seen, spoolIDs{1, 2, 3}, spoolIDs{3}))
		b.wantError("a second change", s.spool.ChangeHolders(b.Context(), seen, spoolIDs{2, 3}, spoolIDs{3}), metadata.ErrConflict)
		seen.Holders = spoolIDs{1, 2, 3}
		b.wantSegment(s, seen)
	},
	"a gateway lists the spooled segments that it holds or wrote, oldest first": func(b backend) {
		one, two, three := b.gateway(1), b.gateway(2), b.gateway(3)
		first, second, stored := b.open(two, 1, 2), b.open(one, 2, 3), b.open(one, 1, 2)
		b.check(one.spool.Finish(b.Context(), b.seal(one, stored), segments.Stored))
		b.seal(one, first)
		b.want("held or written", b.spooled(one, 1), []segment.ID{first, second})
		b.want("held", b.spooled(three, 3), []segment.ID{second})
		b.want("neither", b.spooled(three, 4), []segment.ID(nil))
		b.want("of all spools", b.spooled(three, 0), []segment.ID{first, second})
	},
}

func leaseOf(node int32, id segment.SpoolID, draining bool) leases.Lease {
	return leases.Lease{NodeID: node, Process: int64(node), Addresses: []string{}, Spool: id, Draining: draining}
}

// gateway starts a process with a lease. Its node id and its spool's id are both n.
func (b backend) gateway(n int32) stores {
	s := b.start()
	s.renew(leaseOf(n, segment.SpoolID(n), false))
	return s
}

func (b backend) open(s stores, holders ...segment.SpoolID) segment.ID {
	b.Helper()
	time.Sleep(time.Millisecond) // No two segments have the same age.
	id := s.spool.NextSegment()
	b.check(s.spool.OpenSegment(b.Context(), id, holders))
	return id
}

// spooledChunk returns a chunk of one batch that ends at a position in an open segment.
func spooledChunk(id segment.ID, end int64, batch ledger.Batch) ledger.Chunk {
	batch.Position = end - batchBytes
	return ledger.Chunk{Segment: id, Bytes: end, Spooled: true, Batches: []ledger.Batch{batch}}
}

// extend commits one batch that ends at a position in an open segment.
func (b backend) extend(s stores, id segment.ID, end int64) {
	b.Helper()
	_, err := b.commit(s, spooledChunk(id, end, b.plain()))
	b.check(err)
}

// seal clears the segment's age, as describe does, so that the rest can be compared.
func (b backend) seal(s stores, id segment.ID) segments.Segment {
	b.Helper()
	sealed, err := s.spool.Seal(b.Context(), id)
	b.check(err)
	sealed.Age = 0
	return sealed
}

func (b backend) describe(s stores, id segment.ID) segments.Segment {
	b.Helper()
	known, err := s.spool.Describe(b.Context(), id)
	b.check(err)
	found := known[id]
	found.Age = 0
	return found
}

func (b backend) spooled(s stores, holder segment.SpoolID) (ids []segment.ID) {
	b.Helper()
	found, err := s.spool.Spooled(b.Context(), holder)
	b.check(err)
	for _, each := range found {
		ids = append(ids, each.ID)
	}
	return ids
}

func (b backend) wantSegment(s stores, want segments.Segment) {
	b.Helper()
	b.want("the segment", b.describe(s, want.ID), want)
}

func (b backend) wantUnwilling(err error, id segment.SpoolID) {
	b.Helper()
	if unwilling, ok := errors.AsType[*segments.UnwillingError](err); !ok || unwilling.Spool != id {
		b.Errorf("got %v, want spool %s to be unwilling", err, id)
	}
}
