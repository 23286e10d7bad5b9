package spool

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/leases"
	"github.com/silt/silt/metadata/segments"
)

const (
	// scrubInterval is how often a copy's checksums are verified while it waits for the bucket.
	scrubInterval = 10 * time.Minute
	repairTimeout = 5 * time.Second
)

var errNoCopy = errors.New("no holder that can be reached has a sound copy")

// assemble reads a sealed segment from its holders and verifies it. It also reports whether all of it came
// from this gateway's own copy. Where one copy is damaged it continues in the next, so it can succeed even if
// every copy is damaged somewhere.
func (q *Quorum) assemble(ctx context.Context, s segments.Segment) (data []byte, ownIsSound bool, _ error) {
	holders := q.reach(s.Holders)
	var failures error
	for i, stuck := 0, 0; stuck < len(holders); i++ {
		h := holders[i%len(holders)]
		rest := segment.Range{Segment: s.ID, Position: int64(len(data)), Length: s.Bytes - int64(len(data))}
		part, err := read(ctx, h, rest)
		sound, damage := segment.VerifyChunks(s.ID, rest.Position, part)
		if int64(sound) == rest.Length && i == 0 {
			return part, q.isOwn(h.id), nil
		}
		data = append(data, part[:sound]...)
		if int64(len(data)) == s.Bytes {
			return data, false, nil
		}
		if q.isOwn(h.id) {
			q.keeper.doubt(s.ID)
		}
		if err == nil {
			err = errors.Join(damage, fmt.Errorf("its sound bytes end at %d of %d", len(data), s.Bytes))
			q.fail(ctx, damaged, "a spooled copy is damaged", "segment", s.ID, "spool", h.id, "err", err)
		}
		failures = errors.Join(failures, fmt.Errorf("spool %s: %w", h.id, err))
		stuck++
		if sound > 0 {
			stuck = 1
		}
	}
	return nil, false, errors.Join(errNoCopy, failures)
}

// repair implements peer.Spool's Repair. It syncs this gateway's copy if that is sound, and otherwise fetches a new one.
func (q *Quorum) repair(ctx context.Context, id segment.ID) error {
	// Wait for any pass of the keeper that is running. It may not know that this spool is now a holder, and would delete the
	// copy after this call had reported it safe.
	q.keeper.dropping <- struct{}{}
	<-q.keeper.dropping

	known, err := q.cfg.Store.Describe(ctx, id)
	s := known[id]
	switch {
	case err != nil || !s.State.Spooled():
		return err
	case s.State != segments.Sealed || !slices.Contains(s.Holders, q.cfg.Folder.id):
		return fmt.Errorf("%s is open, or does not name this spool", id)
	}
	data, ownIsSound, err := q.assemble(ctx, s)
	switch {
	case err != nil:
		return q.unlessFinished(ctx, id, err)
	case ownIsSound:
		return q.cfg.Folder.confirm(id)
	}
	if err := q.mayDiscard(ctx); err != nil { // The new copy ends at the committed length.
		return err
	}
	return q.cfg.Folder.replace(id, data)
}

// needsCare reports whether maintain should run for a segment that the bucket has been slow to take.
func (q *Quorum) needsCare(s segments.Segment, t *task) bool {
	return slices.Contains(s.Holders, q.cfg.Folder.id) && (t.doubted.Load() || time.Since(t.scrubbed) > scrubInterval || q.lacksHolders(s))
}

// lacksHolders reports whether a segment's holders must change. They must if one is gone, two share a machine, this gateway
// is leaving, or an unfinished handover has left too many.
func (q *Quorum) lacksHolders(s segments.Segment) bool {
	var live []holder
	for _, g := range q.cfg.Gateways() {
		if slices.Contains(s.Holders, g.Spool) {
			live = append(live, q.holderAt(g))
		}
	}
	return q.keeper.leaving.Load() || len(s.Holders) > s.Copies || len(independent(live)) < len(s.Holders)
}

// maintain repairs this gateway's copy of a segment and replaces lost holders. It returns how long to wait before the next call.
func (q *Quorum) maintain(ctx context.Context, id segment.ID, t *task) time.Duration {
	s, err := q.cfg.Store.Seal(ctx, id)
	switch {
	case err != nil:
	case s.State != segments.Sealed:
		return never
	case s.LiveBytes == 0:
		err = q.cfg.Store.ForgetUnused(ctx, id)
	case slices.Contains(s.Holders, q.cfg.Folder.id):
		if t.doubted.Swap(false) || time.Since(t.scrubbed) > scrubInterval && !q.keeper.leaving.Load() {
			if err = q.repair(ctx, id); err != nil {
				t.doubted.Store(true)
			} else {
				t.scrubbed = time.Now()
			}
		}
		// If no holder has a sound copy, there is no handover: the new holders would fail to fetch one, and be shunned
		// although they are healthy. After any other failure to repair its own copy, this spool counts as lost.
		if !errors.Is(err, errNoCopy) && (err != nil || q.lacksHolders(s)) {
			err = q.handOver(ctx, s)
		}
	}
	if err != nil && !errors.Is(err, metadata.ErrConflict) {
		q.fail(ctx, repairing, "cannot give a spooled segment all its copies", "segment", id, "err", err)
	}
	return retryAfter
}

// handOver names new holders, has each fetch its copy, and only then releases the old ones.
// In any other order a new holder could drop its copy, or an old one go too soon.
func (q *Quorum) handOver(ctx context.Context, s segments.Segment) error {
	staying := q.staying(s.Holders)
	staying = q.choose(staying[:min(len(staying), s.Copies)], s.Copies)
	ids := idsOf(staying)
	added := slices.DeleteFunc(slices.Clone(ids), func(id segment.SpoolID) bool { return slices.Contains(s.Holders, id) })
	if len(added) > 0 {
		all := slices.Concat(s.Holders, added)
		if err := q.cfg.Store.ChangeHolders(ctx, s, all, added); err != nil {
			return err
		}
		s.Holders = all
	} else if len(staying) < s.Copies {
		return fmt.Errorf("%w: %d of %d", ErrTooFew, len(staying), s.Copies)
	}
	for _, h := range staying {
		if _, err := within(ctx, repairTimeout, func(ctx context.Context) (any, error) { return nil, h.Repair(ctx, s.ID) }); err != nil {
			q.suspect(h)
			return fmt.Errorf("spool %s: %w", h.id, err)
		}
	}
	if len(staying) < s.Copies {
		return fmt.Errorf("%w: %d of %d", ErrTooFew, len(staying), s.Copies)
	}
	return q.cfg.Store.ChangeHolders(ctx, s, ids, ids)
}

// staying returns the holders that can be relied on, in their order and one for each machine. A shunned holder is included
// only if no other spool could replace it. It may be shunned only for being full, and still have its copy.
func (q *Quorum) staying(ids []segment.SpoolID) (holders []holder) {
	usable, gateways := idsOf(q.usable(ids)), q.cfg.Gateways()
	spare := len(q.choose(nil, len(ids)+1)) > len(usable)
	for _, id := range ids {
		i := slices.IndexFunc(gateways, func(g leases.Lease) bool { return g.Spool == id && !g.Draining })
		if i >= 0 && (!spare || slices.Contains(usable, id)) {
			holders = append(holders, q.holderAt(gateways[i]))
		}
	}
	return independent(holders)
}
