package coordinator

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/pause"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/groups"
)

// writeChanges stores what the groups decide, one transaction at a time. Changes that are made during one transaction share the
// next.
func (c *Coordinator) writeChanges(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.toWrite:
		}
		var claims []groups.Claim
		var writes []*write
		var changes []groups.Write
		for id := range ledger.Shard(ledger.Shards) {
			sl := &c.slots[id]
			sl.mu.Lock()
			if sl.next != nil {
				claims, writes = append(claims, groups.Claim{Slot: id, Epoch: sl.epoch}), append(writes, sl.next)
				for _, e := range sl.unwritten {
					change := e.takeChange()
					change.Shares = sl.takeShareChanges(e.id)
					changes = append(changes, change)
				}
				sl.unwritten, sl.next = nil, nil
			}
			sl.mu.Unlock()
		}
		if len(claims) == 0 {
			continue
		}

		fenced, err := c.store(ctx, claims, changes)
		for i, claim := range claims {
			if err == nil && !slices.Contains(fenced, claim.Slot) {
				writes[i].finish(nil)
				continue
			}
			// The write failed here, but it may still commit in Postgres. Give up the slot: whoever takes it next waits for that
			// transaction to end, and reads the outcome.
			c.withClaim(claim, func(sl *slot) { sl.drop(ErrUnavailable) })
			writes[i].finish(ErrUnavailable)
		}
	}
}

func (e *entry) takeChange() groups.Write {
	change := e.change
	change.ID = e.id
	e.change, e.queued = groups.Write{Generation: change.Generation}, false
	if change.Deleted {
		e.change.Generation = nil
	}
	if e.Exists() && (e.Dirty() || e.change.Generation == nil) {
		changes := e.Changes()
		change.State = &groups.StoredGroup{Generation: changes.Generation, Header: changes.Header, Members: changes.Members}
		e.change.Generation = &changes.Generation
	}
	return change
}

// store writes the changes, and retries through a short outage of Postgres. It returns the slots whose changes were refused,
// because the slot was taken over or a group's stored generation was not the expected one.
func (c *Coordinator) store(ctx context.Context, claims []groups.Claim, changes []groups.Write) ([]ledger.Shard, error) {
	began := time.Now()
	c.writingSince.Store(&began)
	defer c.writingSince.Store(nil)
	for {
		fenced, err := c.cfg.Store.Groups.Write(ctx, claims, changes)
		if err == nil {
			c.writeSeconds.Observe(time.Since(began).Seconds())
			return fenced, nil
		}
		if !errors.Is(err, metadata.ErrUnavailable) || time.Since(began) > hold || !pause.For(ctx, tickInterval) {
			c.warn(ctx, "cannot store groups", err)
			return nil, err
		}
	}
}
