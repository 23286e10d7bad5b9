package coordinator

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/group"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/pause"
	"github.com/silt/silt/metadata/groups"
)

// Offsets holds changes to a group's committed offsets. A nil value deletes the partition's offset.
type Offsets = map[groups.TopicPartition]*groups.CommittedOffset

// Do calls fn on a group, and returns once everything that fn saw or changed is stored. If the group does not exist, fn is given a
// new one.
func (c *Coordinator) Do(ctx context.Context, id string, fn func(*group.Group, group.Env)) error {
	return c.ChangeOffsets(ctx, id, func(g *group.Group, env group.Env) Offsets {
		fn(g, env)
		return nil
	})
}

// ChangeOffsets is like Do, and also stores the offsets that fn returns. They are stored no later than whatever the group decides
// next. So the next owner of a partition cannot miss a commit that its last owner was allowed to make. fn must not keep the map.
func (c *Coordinator) ChangeOffsets(ctx context.Context, id string, fn func(*group.Group, group.Env) Offsets) error {
	stored, err := c.decide(ctx, id, fn)
	if err != nil {
		return err
	}
	return stored.await(ctx)
}

// DoEach is like Do for many groups, whose changes share transactions. It calls fn with the index of each id, and returns the
// errors in the same order.
func (c *Coordinator) DoEach(ctx context.Context, ids []string, fn func(int, *group.Group)) []error {
	writes, errs := make([]*write, len(ids)), make([]error, len(ids))
	for i, id := range ids {
		writes[i], errs[i] = c.decide(ctx, id, func(g *group.Group, _ group.Env) Offsets {
			fn(i, g)
			return nil
		})
	}
	for i, stored := range writes {
		errs[i] = cmp.Or(errs[i], stored.await(ctx))
	}
	return errs
}

// decide calls fn on a group, and returns the write that must be stored before anyone is told the outcome.
func (c *Coordinator) decide(ctx context.Context, id string, fn func(*group.Group, group.Env) Offsets) (stored *write, err error) {
	err = c.withGroup(ctx, id, func(sl *slot, e *entry, env group.Env) {
		offsets := fn(e.Group, env)
		c.storeChanges(sl, e)
		stored = e.state
		if len(offsets) == 0 || e.slotFull {
			return
		}
		if e.change.Offsets == nil {
			e.change.Offsets = offsets
		} else {
			maps.Copy(e.change.Offsets, offsets)
		}
		stored, e.offsetsAt = c.schedule(sl, e), env.Now
	})
	return stored, err
}

// Admit is like Do, for an offset commit that the caller stores itself. The caller's write uses the returned fence to check that
// the group still has the same coordinator and generation.
func (c *Coordinator) Admit(ctx context.Context, id string, fn func(*group.Group, group.Env)) (groups.Fence, error) {
	var fence groups.Fence
	var stored *write
	err := c.withGroup(ctx, id, func(sl *slot, e *entry, env group.Env) {
		fn(e.Group, env)
		c.storeChanges(sl, e)
		fence = groups.Fence{Group: id, Claim: groups.Claim{Slot: groups.SlotOf(id), Epoch: sl.epoch}, Generation: e.Generation()}
		stored, e.offsetsAt = e.state, env.Now
	})
	if err != nil {
		return fence, err
	}
	return fence, stored.await(ctx)
}

// Await calls fn on a group with a new ticket, and returns the group's answer to that ticket. The answer may have to wait for
// other members.
func (c *Coordinator) Await(ctx context.Context, id string, fn func(*group.Group, group.Env, group.Ticket)) (kmsg.Response, error) {
	answered := make(chan answer, 1)
	err := c.withGroup(ctx, id, func(sl *slot, e *entry, env group.Env) {
		e.lastTicket++
		if e.waiting == nil {
			e.waiting = map[group.Ticket]chan<- answer{}
		}
		e.waiting[e.lastTicket] = answered
		fn(e.Group, env, e.lastTicket)
		c.storeChanges(sl, e)
	})
	if err != nil {
		return nil, err
	}
	select {
	case a := <-answered:
		return a.response, a.after.await(ctx)
	case <-ctx.Done():
		return nil, ErrUnavailable
	}
}

// List returns the groups of some slots. The groups of a slot that is not routed here are read from Postgres.
func (c *Coordinator) List(ctx context.Context, slots []ledger.Shard) ([]kmsg.ListGroupsResponseGroup, error) {
	ctx, cancel := context.WithTimeout(ctx, hold)
	defer cancel()
	var listed []kmsg.ListGroupsResponseGroup
	var elsewhere []ledger.Shard
	for _, id := range slots {
		err := c.withSlot(ctx, id, func(sl *slot, _ time.Time) error {
			for _, e := range sl.groups {
				if e.existed {
					listed = append(listed, e.List())
				}
			}
			return nil
		})
		if errors.Is(err, ErrElsewhere) {
			elsewhere = append(elsewhere, id)
		} else if err != nil {
			return nil, err
		}
	}
	if len(elsewhere) == 0 {
		return listed, nil
	}
	stored, err := c.cfg.Store.Groups.InSlots(ctx, elsewhere...)
	if err != nil {
		return nil, err
	}
	for id, s := range stored {
		// A group that cannot be read is not listed by its coordinator either.
		if g, err := group.RestoreAt(id, s.Generation, s.Header, s.Members); err == nil {
			listed = append(listed, g.List())
		}
	}
	return listed, nil
}

func (c *Coordinator) withGroup(ctx context.Context, id string, fn func(*slot, *entry, group.Env)) error {
	return c.withSlot(ctx, groups.SlotOf(id), func(sl *slot, now time.Time) error {
		e := sl.groups[id]
		switch {
		case e == nil && len(sl.groups) >= maxGroupsPerSlot:
			e = &entry{Group: group.New(id), id: id, slotFull: true}
		case e == nil:
			e = &entry{Group: group.New(id), id: id}
			sl.groups[id] = e
		case e.unreadable != nil:
			return e.unreadable
		}
		fn(sl, e, c.env(sl, id, now))
		return nil
	})
}

// withSlot calls fn with the slot locked and its claim live. If the slot is routed here but not yet claimed and read, withSlot
// waits a while for that.
func (c *Coordinator) withSlot(ctx context.Context, id ledger.Shard, fn func(*slot, time.Time) error) error {
	sl := &c.slots[id]
	for began := time.Now(); c.cfg.RoutedHere(id); {
		sl.mu.Lock()
		if now := time.Now(); sl.serving(now) {
			defer sl.mu.Unlock()
			return fn(sl, now)
		}
		sl.mu.Unlock()
		if time.Since(began) > hold || !pause.For(ctx, holdPoll) {
			return ErrUnavailable
		}
	}
	return ErrElsewhere
}
