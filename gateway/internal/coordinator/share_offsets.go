package coordinator

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/silt/silt/gateway/internal/group"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/sharestate"
	"github.com/silt/silt/metadata/shares"
)

// ShareStates returns the progress of a share group in each of its partitions. A state that cannot be read is nil.
func (c *Coordinator) ShareStates(ctx context.Context, id string) (map[shares.Key]*sharestate.State, error) {
	states := map[shares.Key]*sharestate.State{}
	stored, err := c.withShares(ctx, id, func(o *owned) {
		for key, p := range o.partitions {
			states[key] = nil
			if !p.unreadable {
				states[key] = new(p.State(false))
			}
		}
	})
	return states, cmp.Or(err, stored.await(ctx))
}

// RestartShares makes an empty share group begin again at the given offsets. It creates the group if there is none.
func (c *Coordinator) RestartShares(ctx context.Context, id string, starts map[shares.Key]ledger.Offset) error {
	var refused error
	var stored *write
	err := c.withGroup(ctx, id, func(sl *slot, e *entry, env group.Env) {
		isShare := e.StartShare() != nil
		c.storeChanges(sl, e)
		stored = e.state
		if !isShare || e.slotFull {
			refused = kerr.GroupIDNotFound
			return
		}
		if !e.Empty() {
			refused = kerr.NonEmptyGroup
			return
		}
		o, added := c.own(sl, e, env.Now), 0
		for key := range starts {
			// Adopt the whole topic now. Later, its other partitions would be taken for added ones, and would begin at offset 0.
			if topic := c.cfg.Store.Topics.ByID(key.Topic); topic != nil {
				o.adopt(topic)
			}
			if o.partitions[key] == nil {
				added++
			}
		}
		if !o.hasRoom(added) {
			refused = kerr.GroupMaxSizeReached
			return
		}
		for key, start := range starts {
			o.restart(key, start)
		}
		stored = c.schedule(sl, e)
	})
	return cmp.Or(err, stored.await(ctx), refused)
}

// DeleteShares deletes the progress of an empty share group in some topics. It reports for each whether there was any.
func (c *Coordinator) DeleteShares(ctx context.Context, id string, topics [][16]byte) (map[[16]byte]bool, error) {
	deleted := map[[16]byte]bool{}
	var refused error
	stored, err := c.withShares(ctx, id, func(o *owned) {
		if !o.entry.Empty() {
			refused = kerr.NonEmptyGroup
			return
		}
		for _, topic := range topics {
			if o.topics[topic] > 0 {
				o.deleteTopic(topic)
				deleted[topic] = true
			}
		}
	})
	return deleted, cmp.Or(err, stored.await(ctx), refused)
}
