package coordinator

import (
	"context"
	"time"

	"github.com/silt/silt/gateway/internal/group"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/groups"
)

const renewInterval = time.Second

// withClaim calls fn with the slot locked, unless the claim has been dropped meanwhile.
func (c *Coordinator) withClaim(claim groups.Claim, fn func(*slot)) {
	sl := &c.slots[claim.Slot]
	sl.mu.Lock()
	defer sl.mu.Unlock()
	if sl.epoch == claim.Epoch {
		fn(sl)
	}
}

// claims calls epoch on each slot with the slot locked, and returns a claim for each result that is not 0.
func (c *Coordinator) claims(epoch func(ledger.Shard, *slot) int64) (claims []groups.Claim) {
	for id := range ledger.Shard(ledger.Shards) {
		sl := &c.slots[id]
		sl.mu.Lock()
		if e := epoch(id, sl); e != 0 {
			claims = append(claims, groups.Claim{Slot: id, Epoch: e})
		}
		sl.mu.Unlock()
	}
	return claims
}

func (c *Coordinator) held() []groups.Claim {
	return c.claims(func(_ ledger.Shard, sl *slot) int64 { return sl.epoch })
}

// takeOver claims the slots that are routed here, as soon as their last coordinators' claims are given up or run out.
func (c *Coordinator) takeOver(ctx context.Context) {
	var wanted []ledger.Shard
	for id := range ledger.Shard(ledger.Shards) {
		c.withClaim(groups.Claim{Slot: id}, func(*slot) {
			if c.cfg.RoutedHere(id) {
				wanted = append(wanted, id)
			}
		})
	}
	if len(wanted) == 0 {
		return
	}
	// Count the claim's term from before it is asked for, so that it ends here before it ends in Postgres.
	validUntil := time.Now().Add(metadata.LeaseTerm)
	claims, err := c.cfg.Store.Groups.TakeOver(ctx, wanted)
	if err != nil {
		c.warn(ctx, "cannot take groups over", err)
	}
	for _, claim := range claims {
		c.withClaim(groups.Claim{Slot: claim.Slot}, func(sl *slot) {
			sl.epoch, sl.validUntil, sl.settingsVersion = claim.Epoch, validUntil, -1
		})
	}
	for _, claim := range claims {
		if err == nil {
			err = c.load(ctx, claim)
		}
		if err != nil {
			c.warn(ctx, "cannot read groups", err)
			c.withClaim(claim, func(sl *slot) { sl.drop(ErrUnavailable) })
		}
	}
}

func (c *Coordinator) load(ctx context.Context, claim groups.Claim) error {
	// The settings come first. A mirror that creates a group after they were read raises their version, so the group is not missed.
	if err := c.ReloadSettings(ctx, claim.Slot); err != nil {
		return err
	}
	stored, err := c.cfg.Store.Groups.InSlots(ctx, claim.Slot)
	if err != nil {
		return err
	}
	shareRows, err := c.cfg.Store.Shares.InSlot(ctx, claim.Slot)
	if err != nil {
		return err
	}
	// Refresh the topics first. With stale ones, a group would take back partitions that its last coordinator had just given out.
	confirming, cancel := context.WithTimeout(ctx, hold)
	defer cancel()
	if len(stored) > 0 {
		if err := c.cfg.Store.Topics.Confirm(confirming, time.Now()); err != nil {
			return err
		}
	}
	entries := make(map[string]*entry, len(stored))
	for id, s := range stored {
		e := &entry{id: id, change: groups.Write{Generation: &s.Generation}}
		e.Group, e.unreadable = group.RestoreAt(id, s.Generation, s.Header, s.Members)
		entries[id], e.existed = e, e.unreadable == nil
		if !e.existed {
			c.cfg.Logger.Error("cannot serve a group", "group", id, "err", e.unreadable)
		}
	}
	for _, row := range shareRows {
		if row.Err != nil {
			c.cfg.Logger.Error("cannot serve a partition of a share group", "group", row.Group, "err", row.Err)
		}
	}
	c.withClaim(claim, func(sl *slot) {
		sl.groups = entries
		sl.loadShares(shareRows, time.Now())
		c.restartTimers(sl)
		c.takeovers.Inc()
	})
	return nil
}

// restartTimers gives every member a whole session timeout in which to find the coordinator again.
func (c *Coordinator) restartTimers(sl *slot) {
	now := time.Now()
	for _, e := range sl.groups {
		if e.existed {
			e.RestartTimers(c.env(sl, e.id, now))
		}
	}
	c.eachShareGroup(sl, now, (*owned).restartLocks)
}

// ReloadSettings reads the configs of a slot's groups again. Without this call, a changed config takes effect within a second,
// when the claim is next renewed. It also finds the groups that a mirror has created.
func (c *Coordinator) ReloadSettings(ctx context.Context, id ledger.Shard) error {
	settings, version, err := c.cfg.Store.Groups.SlotSettings(ctx, id)
	if err == nil && version > 0 {
		err = c.adopt(ctx, id)
	}
	if err != nil {
		return err
	}
	sl := &c.slots[id]
	sl.mu.Lock()
	defer sl.mu.Unlock()
	if version > sl.settingsVersion {
		sl.settings, sl.settingsVersion = settings, version
	}
	return nil
}

func (c *Coordinator) renew(ctx context.Context) {
	claims := c.held()
	if len(claims) == 0 {
		return
	}
	validUntil := time.Now().Add(metadata.LeaseTerm)
	versions, err := c.cfg.Store.Groups.RenewClaims(ctx, claims)
	if err != nil {
		return // The outage is logged elsewhere, and the claims run out by themselves.
	}
	var reconfigured []ledger.Shard
	for _, claim := range claims {
		c.withClaim(claim, func(sl *slot) {
			version, renewed := versions[claim.Slot]
			if !renewed {
				sl.drop(ErrElsewhere)
				return
			}
			if !sl.serving(time.Now()) {
				c.restartTimers(sl)
			}
			sl.validUntil = validUntil
			if sl.groups != nil && version > sl.settingsVersion {
				reconfigured = append(reconfigured, claim.Slot)
			}
		})
	}
	ctx, cancel := context.WithTimeout(ctx, renewInterval)
	defer cancel()
	for _, id := range reconfigured {
		_ = c.ReloadSettings(ctx, id) // The next renewal tries again.
	}
}

// Reset gives up every slot, so that its groups are read from Postgres again. It is for a database that may have lost commits.
func (c *Coordinator) Reset() {
	for _, claim := range c.held() {
		c.withClaim(claim, func(sl *slot) { sl.drop(ErrUnavailable) })
	}
}

// handOver gives up the slots that are routed elsewhere. It first stores their share groups' locks, so that members keep their
// records. If that takes too long, the next owner makes the records available again.
func (c *Coordinator) handOver(ctx context.Context) {
	var leaving [ledger.Shards]bool
	var writes []*write
	for _, claim := range c.held() {
		if c.cfg.RoutedHere(claim.Slot) {
			continue
		}
		c.withClaim(claim, func(sl *slot) {
			sl.leaving, leaving[claim.Slot] = true, true
			c.eachShareGroup(sl, time.Now(), func(o *owned) {
				o.saveLocks()
				writes = append(writes, o.stored)
			})
		})
	}
	storing, cancel := context.WithTimeout(ctx, stall)
	defer cancel()
	for _, w := range writes {
		_ = w.await(storing)
	}
	c.release(ctx, func(id ledger.Shard) bool { return !leaving[id] })
}

// release drops the slots for which keep is false. It then tells Postgres of every claim that has been dropped, for any reason.
func (c *Coordinator) release(ctx context.Context, keep func(ledger.Shard) bool) {
	dropped := c.claims(func(id ledger.Shard, sl *slot) int64 {
		if !keep(id) {
			sl.drop(ErrElsewhere)
		}
		return sl.dropped
	})
	if len(dropped) == 0 || c.cfg.Store.Groups.ReleaseClaims(ctx, dropped) != nil {
		return
	}
	for _, claim := range dropped {
		sl := &c.slots[claim.Slot]
		sl.mu.Lock()
		if sl.dropped == claim.Epoch {
			sl.dropped = 0
		}
		sl.mu.Unlock()
	}
}
