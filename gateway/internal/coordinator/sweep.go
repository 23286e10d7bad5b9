package coordinator

import (
	"context"
	"time"

	"github.com/silt/silt/metadata/groups"
)

const (
	sweepInterval = 10 * time.Minute
	// A group is deleted once it has had neither members nor offsets for emptyGrace. That is longer than any offset commit can be
	// on its way to Postgres.
	emptyGrace = time.Minute
)

// sweep deletes the offsets of purged topics, those that have expired, and the groups that have nothing left. The offsets of a
// deleted topic do not expire while it is kept.
func (c *Coordinator) sweep(ctx context.Context, now time.Time) {
	for _, claim := range c.held() {
		if err := c.sweepSlot(ctx, claim, now); err != nil {
			c.warn(ctx, "cannot expire offsets", err)
			return
		}
	}
}

func (c *Coordinator) sweepSlot(ctx context.Context, claim groups.Claim, now time.Time) error {
	ctx, cancel := context.WithTimeout(ctx, emptyGrace/2)
	defer cancel()
	ages, err := c.cfg.Store.Groups.OffsetAges(ctx, claim.Slot)
	if err != nil {
		return err
	}
	// Refresh the topics after reading the offsets. Otherwise a topic that was only just created could be taken for a deleted one.
	if err := c.cfg.Store.Topics.Confirm(ctx, time.Now()); err != nil {
		return err
	}
	c.withClaim(claim, func(sl *slot) {
		for _, e := range sl.groups {
			if e.existed {
				c.sweepGroup(sl, e, ages[e.id], now)
			}
		}
		c.eachShareGroup(sl, now, (*owned).sweep)
	})
	return nil
}

func (c *Coordinator) sweepGroup(sl *slot, e *entry, ages []groups.OffsetAge, now time.Time) {
	env := c.env(sl, e.id, now)
	for _, age := range ages {
		topic := c.cfg.Store.Topics.LiveOrKept(age.Topic)
		if topic == nil || age.Old && !topic.Kept() && e.OffsetsExpire(env, topic.Name, now.Add(-groups.OffsetRetention)) {
			e.change.Expired = append(e.change.Expired, groups.OffsetExpiry{Topic: age.Topic, All: topic == nil})
			c.schedule(sl, e)
		}
	}
	idleSince := now.Add(-emptyGrace)
	if len(ages) == 0 && e.offsetsAt.Before(idleSince) && e.Empty() && e.OffsetsExpire(env, "", idleSince) && e.Delete() == nil {
		c.storeChanges(sl, e)
	}
}
