package coordinator

import (
	"context"

	"github.com/silt/silt/gateway/internal/group"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/groups"
)

// adopt takes in the empty groups that a mirror has created in a slot. Nothing rests on it: a write that finds a group which the
// coordinator did not expect, or misses one, is refused, and the slot is then read again.
func (c *Coordinator) adopt(ctx context.Context, id ledger.Shard) error {
	sl := &c.slots[id]
	sl.mu.Lock()
	loaded := sl.groups != nil
	sl.mu.Unlock()
	if !loaded {
		return nil // A takeover is about to read all the groups, and must not be slowed by reading them twice.
	}
	stored, err := c.cfg.Store.Groups.InSlots(ctx, id)
	if err != nil {
		return err
	}
	sl.mu.Lock()
	defer sl.mu.Unlock()
	for name, s := range stored {
		if sl.groups == nil || s.Generation != 0 || len(s.Members) > 0 || !sl.groups[name].vacant() {
			continue
		}
		if g, err := group.Restore(name, s.Header, nil); err == nil {
			sl.groups[name] = &entry{Group: g, id: name, existed: true, change: groups.Write{Generation: &s.Generation}}
		}
	}
	return nil
}

// vacant reports whether the entry, which may be nil, holds no group and awaits nothing.
func (e *entry) vacant() bool {
	return e == nil || !e.existed && e.unreadable == nil && !e.queued && len(e.waiting) == 0 && e.state.finished()
}
