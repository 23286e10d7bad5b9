package coordinator

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/silt/silt/gateway/internal/group"
	"github.com/silt/silt/gateway/internal/group/queue"
	"github.com/silt/silt/internal/groupconfig"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/sharestate"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/journal"
	"github.com/silt/silt/metadata/shares"
)

// The coordinator of a share group is also the owner of the group's share partitions: it alone decides who gets which record.
// Their state is under the slot's lock, and is stored in the slot's writes.

const maxSharePartitionsPerSlot = 1 << 17

// A shareGroup is the share partitions of one group.
type shareGroup struct {
	partitions map[shares.Key]*sharePartition
	topics     map[[16]byte]int               // How many of each topic's partitions are in the map above.
	busy       map[shares.Key]*sharePartition // Those that tick must look at.
	gateways   map[int64]time.Time            // When each gateway process whose sessions may hold locks last took one.

	unsaved map[shares.Key]*sharePartition
	changes shares.Changes // Without the states, which are packed when they are written.
	stored  *write         // Carries the newest change.
}

// A sharePartition is a state machine, and the fetches that wait for its records.
type sharePartition struct {
	*queue.Partition
	key        shares.Key
	unreadable bool // Its stored state is damaged or of a newer version, so it is left alone.

	begun   *write        // Carries its start offset, if a fetch has chosen that.
	head    ledger.Offset // The highest that a fetch has seen.
	turn    turn
	waiters map[chan<- struct{}]struct{}

	posting bool      // Its dead letters are being written.
	postAt  time.Time // No dead letter is tried before then.
}

// shareGroup returns a group's share partitions, of which there may be none.
func (sl *slot) shareGroup(id string) *shareGroup {
	if sl.shares[id] == nil {
		sl.shares[id] = &shareGroup{
			partitions: map[shares.Key]*sharePartition{}, topics: map[[16]byte]int{}, busy: map[shares.Key]*sharePartition{},
			gateways: map[int64]time.Time{}, unsaved: map[shares.Key]*sharePartition{},
		}
	}
	return sl.shares[id]
}

// put gives a group a share partition, in place of any that it had with that key.
func (sl *slot) put(g *shareGroup, key shares.Key, state *queue.Partition) *sharePartition {
	if old := g.partitions[key]; old != nil {
		old.wake()
	} else {
		g.topics[key.Topic]++
		sl.sharePartitions++
	}
	p := &sharePartition{Partition: state, key: key}
	g.partitions[key] = p
	delete(g.busy, key)
	return p
}

func (sl *slot) loadShares(rows []shares.Row, now time.Time) {
	sl.shares, sl.sharePartitions = map[string]*shareGroup{}, 0
	for _, row := range rows {
		g := sl.shareGroup(row.Group)
		p := sl.put(g, row.Key, queue.Restore(row.State))
		p.unreadable = row.Err != nil
		for _, r := range row.Runs {
			g.busy[p.key] = p
			if r.Status == sharestate.Acquired {
				g.gateways[r.Holder.Gateway] = now
			}
		}
	}
}

// dropShares forgets a group's share partitions, and wakes the fetches that wait for them.
func (sl *slot) dropShares(id string) {
	if g := sl.shares[id]; g != nil {
		for _, p := range g.partitions {
			p.wake()
		}
		sl.sharePartitions -= len(g.partitions)
		delete(sl.shares, id)
	}
}

// takeShareChanges returns what must be written of a group's share partitions. Locks are written only when the slot is handed over.
func (sl *slot) takeShareChanges(id string) (changes shares.Changes) {
	g := sl.shares[id]
	if g == nil {
		return changes
	}
	changes, g.changes = g.changes, shares.Changes{}
	changes.States = make(map[shares.Key][]byte, len(g.unsaved))
	for key, p := range g.unsaved {
		changes.States[key] = p.State(sl.leaving).Pack()
	}
	g.unsaved = map[shares.Key]*sharePartition{}
	return changes
}

// An owned is a share group while its slot is locked.
type owned struct {
	*shareGroup
	c        *Coordinator
	slot     *slot
	entry    *entry
	now      time.Time
	settings groupconfig.Share
	rules    queue.Rules
}

func (c *Coordinator) own(sl *slot, e *entry, now time.Time) *owned {
	s := c.env(sl, e.id, now).Settings.Share
	return &owned{shareGroup: sl.shareGroup(e.id), c: c, slot: sl, entry: e, now: now, settings: s, rules: queue.Rules{
		LockDuration: s.LockDuration, DeliveryLimit: int16(s.DeliveryLimit), MaxLocks: int64(s.MaxLocks),
		Renewable: s.MayRenew, DeadLetters: s.DeadLetterTopic != "",
	}}
}

// withShares calls fn on a share group. It returns the write that must be stored before anyone is told what fn saw or changed.
func (c *Coordinator) withShares(ctx context.Context, id string, fn func(*owned)) (stored *write, err error) {
	var refused error
	err = c.withGroup(ctx, id, func(sl *slot, e *entry, env group.Env) {
		if e.Share() == nil {
			refused = kerr.GroupIDNotFound
			c.storeChanges(sl, e)
			return
		}
		o := c.own(sl, e, env.Now)
		fn(o)
		stored = o.stored
	})
	if err != nil {
		return nil, err
	}
	return stored, refused
}

// adopt gives the group a share partition for each of a topic's partitions. One that is added to a topic which the group already
// reads begins at its first record, since its records would otherwise be missed until the next fetch.
func (o *owned) adopt(topic *journal.Topic) {
	known := o.topics[topic.ID]
	if known >= len(topic.Partitions) || !o.hasRoom(len(topic.Partitions)-known) {
		return
	}
	start := ledger.NoOffset
	if known > 0 {
		start = 0
	}
	for i := range topic.Partitions {
		if key := (shares.Key{Topic: topic.ID, Partition: int32(i)}); o.partitions[key] == nil {
			o.restart(key, start)
		}
	}
}

// adoptSubscribed adopts the topics that the group's members subscribe to.
func (o *owned) adoptSubscribed() {
	for _, name := range o.entry.Share().Subscriptions() {
		if topic := o.c.cfg.Store.Topics.ByName(name); topic != nil {
			o.adopt(topic)
		}
	}
}

func (o *owned) hasRoom(partitions int) bool {
	return o.slot.sharePartitions+partitions <= maxSharePartitionsPerSlot
}

// restart makes a share partition begin again at an offset, with no record delivered.
func (o *owned) restart(key shares.Key, start ledger.Offset) {
	o.changes.Adds = true
	o.changed(o.slot.put(o.shareGroup, key, queue.New(start)))
}

// deleteTopic removes the share partitions of a topic.
func (o *owned) deleteTopic(id [16]byte) {
	for key, p := range o.partitions {
		if key.Topic == id {
			p.wake()
			delete(o.partitions, key)
			delete(o.busy, key)
			delete(o.unsaved, key)
		}
	}
	o.slot.sharePartitions -= o.topics[id]
	delete(o.topics, id)
	o.changes.DeletedTopics = append(o.changes.DeletedTopics, id)
	o.stored = o.c.schedule(o.slot, o.entry)
}

// changed must follow every call that may have changed a share partition. It schedules the write, and wakes the fetches that can
// now be served.
func (o *owned) changed(p *sharePartition) {
	dirty, tally := p.TakeChanges()
	o.c.shareMetrics.count(tally)
	if dirty {
		o.save(p)
	}
	if p.Idle() && !p.turn.taken() {
		delete(o.busy, p.key)
	} else {
		o.busy[p.key] = p
	}
	if len(p.waiters) > 0 && !p.turn.taken() && p.Offer(o.rules, p.head, 1).Records > 0 {
		p.wake()
	}
}

func (o *owned) save(p *sharePartition) {
	o.unsaved[p.key], o.stored = p, o.c.schedule(o.slot, o.entry)
}

func (p *sharePartition) wake() {
	for waiter := range p.waiters {
		select {
		case waiter <- struct{}{}:
		default:
		}
	}
	p.waiters = nil
}

// eachShareGroup calls fn on each of a locked slot's share groups that has share partitions.
func (c *Coordinator) eachShareGroup(sl *slot, now time.Time, fn func(*owned)) {
	for id := range sl.shares {
		if e := sl.groups[id]; e != nil && e.unreadable == nil && e.Share() != nil {
			fn(c.own(sl, e, now))
		}
	}
}

// tick ends the locks and turns that have run out, and the locks of gateways that have gone. It also starts to write dead letters.
func (o *owned) tick() {
	for process, heard := range o.gateways {
		// A gateway that has only just started may be missing from the list of live ones.
		if o.now.Sub(heard) > metadata.LeaseTerm && !o.c.cfg.Alive(process) {
			delete(o.gateways, process)
			for _, p := range o.busy {
				p.Forget(func(h sharestate.Holder) bool { return h.Gateway == process })
			}
		}
	}
	for _, p := range o.busy {
		p.Expire(o.now, o.rules)
		freed := p.turn.expire(o.now)
		o.post(p)
		if freed || p.Dirty() {
			o.changed(p)
		}
	}
}

func (o *owned) restartLocks() {
	for _, p := range o.busy {
		p.RestartLocks(o.now, o.rules)
	}
}

// saveLocks has the locks written, for the slot's next owner.
func (o *owned) saveLocks() {
	for _, p := range o.busy {
		if p.Locked() {
			o.save(p)
		}
	}
}

// sweep deletes the share partitions of topics that have been purged.
func (o *owned) sweep() {
	for id := range o.topics {
		if o.c.cfg.Store.Topics.LiveOrKept(id) == nil {
			o.deleteTopic(id)
		}
	}
}
