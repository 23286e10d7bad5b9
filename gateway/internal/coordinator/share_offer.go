package coordinator

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/silt/silt/gateway/internal/group/queue"
	"github.com/silt/silt/gateway/reader"
	"github.com/silt/silt/internal/groupconfig"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/sharestate"
	"github.com/silt/silt/metadata/groups"
	"github.com/silt/silt/metadata/journal"
	"github.com/silt/silt/metadata/shares"
)

// turnTerm is how long a turn lasts if its session does not come back.
const turnTerm = time.Second

// A turn keeps other sessions from being offered the records that one is reading. It only saves work: Acquire decides who gets them.
type turn struct {
	holder sharestate.Holder
	until  time.Time
}

func (t turn) taken() bool { return !t.until.IsZero() }

// expire ends the turn if it has run out, and reports whether it did.
func (t *turn) expire(now time.Time) bool {
	over := t.taken() && now.After(t.until)
	if over {
		*t = turn{}
	}
	return over
}

// An OfferAsk asks where a session should read. The partitions are tried in their order.
type OfferAsk struct {
	Group      string
	Holder     sharestate.Holder
	Partitions []shares.Key
	MaxRecords int64
	// The ask is answered once there are about MinBytes to read, or after MaxWait.
	MinBytes int64
	MaxWait  time.Duration
}

// Offers answers an OfferAsk. The session has the turn on each offered partition until it calls Acquire.
type Offers struct {
	Offered       []Offered
	Refused       map[shares.Key]int16 // Kafka's error codes.
	LockDuration  time.Duration
	ReadCommitted bool
}

// Offered is a range of offsets that has available records.
type Offered struct {
	shares.Key
	sharestate.Range
}

// Offer waits until some of the partitions have available records, and says where they are.
func (c *Coordinator) Offer(ctx context.Context, ask OfferAsk) (Offers, error) {
	s := &search{c: c, ask: ask, arrived: time.Now(), wake: make(chan struct{}, 1)}
	s.Refused = map[shares.Key]int16{}
	if err := s.prepare(ctx); err != nil {
		return Offers{}, err
	}
	watch := c.cfg.Store.Views.Watch(s.partitions)
	defer watch.Close()
	defer s.stopWaiting()
	deadline := time.NewTimer(time.Until(s.arrived.Add(ask.MaxWait)))
	defer deadline.Stop()
	for {
		if answered, err := s.try(ctx); answered || err != nil {
			return s.Offers, err
		}
		select {
		case <-s.wake:
		case <-watch.Changed():
		case <-deadline.C:
		case <-ctx.Done():
			return Offers{}, ErrUnavailable
		}
	}
}

// A search is one call of Offer.
type search struct {
	Offers
	c       *Coordinator
	ask     OfferAsk
	arrived time.Time

	keys       []shares.Key // Those that are not refused.
	partitions []ledger.Partition
	wake       chan struct{}
	waitsOn    []*sharePartition
}

// prepare finds the partitions, and gives a start offset to each that has none. That offset is stored before any fetch is
// answered. Otherwise the next owner would choose a later one, and the records between the two would be lost.
func (s *search) prepare(ctx context.Context) error {
	topics, err := s.c.topicsOf(ctx, s.ask.Partitions)
	if err != nil {
		return err
	}
	var unstarted []int
	var born *write
	_, err = s.c.withShares(ctx, s.ask.Group, func(o *owned) {
		s.LockDuration = o.rules.LockDuration
		for i, key := range s.ask.Partitions {
			p, refused := o.toFetch(topics[i], key)
			if refused != nil {
				s.Refused[key] = refused.Code
				continue
			}
			if !p.Started() {
				unstarted = append(unstarted, len(s.keys))
			} else if !p.begun.finished() {
				born = o.stored
			}
			s.keys, s.partitions = append(s.keys, key), append(s.partitions, topics[i].Partitions[key.Partition])
		}
	})
	if err == nil && len(unstarted) > 0 {
		born, err = s.begin(ctx, unstarted)
	}
	if err != nil {
		return err
	}
	return born.await(ctx)
}

// topicsOf returns the topic of each partition, or nil where there is no such partition.
func (c *Coordinator) topicsOf(ctx context.Context, keys []shares.Key) ([]*journal.Topic, error) {
	topics := make([]*journal.Topic, len(keys))
	find := func() (all bool) {
		for i, key := range keys {
			if t := c.cfg.Store.Topics.ByID(key.Topic); t != nil && key.Partition >= 0 && int(key.Partition) < len(t.Partitions) {
				topics[i] = t
			}
		}
		return !slices.Contains(topics, nil)
	}
	if find() {
		return topics, nil
	}
	err := c.cfg.Store.Topics.Confirm(ctx, time.Now())
	find()
	return topics, err
}

func (o *owned) toFetch(topic *journal.Topic, key shares.Key) (*sharePartition, *kerr.Error) {
	if topic == nil {
		return nil, kerr.UnknownTopicID
	}
	o.adopt(topic)
	switch p := o.partitions[key]; {
	case p == nil:
		return nil, kerr.GroupMaxSizeReached
	case p.unreadable:
		return nil, kerr.KafkaStorageError
	default:
		return p, nil
	}
}

// begin gives start offsets to the partitions with the given indexes, as the group's configs say.
func (s *search) begin(ctx context.Context, indexes []int) (*write, error) {
	// The configs may just have been set through another gateway. With the old ones, the group could skip records for good.
	if err := s.c.ReloadSettings(ctx, groups.SlotOf(s.ask.Group)); err != nil {
		return nil, err
	}
	var settings groupconfig.Share
	_, err := s.c.withShares(ctx, s.ask.Group, func(o *owned) { settings, s.LockDuration = o.settings, o.rules.LockDuration })
	if err != nil {
		return nil, err
	}
	logs, err := s.c.cfg.Reader.Logs(ctx, s.partitions, s.arrived)
	if err != nil {
		return nil, err
	}
	starts := map[shares.Key]ledger.Offset{}
	for _, i := range indexes {
		if logs[i].Err != nil {
			return nil, logs[i].Err
		}
		if starts[s.keys[i]], err = s.startOf(ctx, s.partitions[i], logs[i].Log, settings); err != nil {
			return nil, err
		}
	}
	return s.c.withShares(ctx, s.ask.Group, func(o *owned) {
		for key, start := range starts {
			if p := o.partitions[key]; p != nil && !p.unreadable {
				p.Begin(start)
				o.changed(p)
				p.begun = o.stored
			}
		}
	})
}

func (s *search) startOf(ctx context.Context, p ledger.Partition, log ledger.Log, settings groupconfig.Share) (ledger.Offset, error) {
	switch settings.Reset {
	case groupconfig.Earliest:
		return log.Start, nil
	case groupconfig.ByDuration:
		stamp, err := s.c.cfg.Reader.FirstAtOrAfter(ctx, p, s.arrived.Add(-settings.ResetAge).UnixMilli(), s.arrived)
		if stamp != reader.NoStamp || err != nil {
			return stamp.Offset, err
		}
	}
	return log.Head, nil
}

// try looks for records, and reports whether the ask is answered. Stale views can give a full answer, but any other needs logs that
// Postgres has confirmed. An idle fetch causes no refresh for that, because the regular poll has made one by the end of its wait.
func (s *search) try(ctx context.Context) (answered bool, _ error) {
	logs := s.c.cfg.Store.Views.Logs(s.partitions)
	for confirmed := false; ; confirmed = true {
		var due bool
		_, err := s.c.withShares(ctx, s.ask.Group, func(o *owned) {
			var full bool
			due, full = s.look(o, logs)
			if answered = due && (full || confirmed); answered {
				s.takeTurns(o, logs)
			} else if !due {
				s.wait(o)
			}
		})
		if answered || !due || err != nil {
			return answered, err
		}
		if logs, err = s.c.cfg.Reader.Logs(ctx, s.partitions, s.arrived); err != nil {
			return false, err
		}
	}
}

// look works out the offers. It reports whether it is time to answer, and whether newer logs could not improve the answer.
func (s *search) look(o *owned, logs []journal.LogState) (due, full bool) {
	s.Offered, s.ReadCommitted = nil, o.settings.ReadCommitted
	fetch := reader.Fetch{MinBytes: s.ask.MinBytes, ReadCommitted: s.ReadCommitted}
	var offeredLogs []journal.LogState
	room, atHead, failed := s.ask.MaxRecords, false, len(s.Refused) > 0 || len(s.keys) == 0
	for i := 0; i < len(s.keys) && room > 0; i++ {
		p := o.partitions[s.keys[i]]
		if p == nil || p.unreadable || logs[i].Err != nil {
			failed = true
			continue
		}
		offer := o.offer(p, logs[i].Log, s.ask.Holder, room)
		room, atHead = room-offer.Records, atHead || offer.AtHead
		if offer.Records > 0 {
			s.Offered, offeredLogs = append(s.Offered, Offered{p.key, offer.Range}), append(offeredLogs, logs[i])
			fetch.Wants = append(fetch.Wants, reader.Want{Offset: offer.From})
		}
	}
	enough := s.ask.MinBytes <= 0 || len(s.Offered) > 0 && (room == 0 || fetch.SatisfiedBy(offeredLogs))
	return failed || enough || time.Since(s.arrived) >= s.ask.MaxWait, !failed && (room == 0 || len(s.Offered) > 0 && !atHead)
}

func (o *owned) offer(p *sharePartition, log ledger.Log, to sharestate.Holder, most int64) queue.Offer {
	if o.settings.ReadCommitted {
		log.Head = log.Stable()
	}
	p.head = max(p.head, log.Head)
	p.Trim(log.Start)
	if p.Strand(to) || p.Dirty() {
		o.changed(p)
	}
	if p.turn.taken() && p.turn.holder != to {
		return queue.Offer{}
	}
	return p.Offer(o.rules, log.Head, most)
}

func (s *search) takeTurns(o *owned, logs []journal.LogState) {
	for _, offered := range s.Offered {
		p := o.partitions[offered.Key]
		p.turn, o.busy[p.key] = turn{s.ask.Holder, o.now.Add(turnTerm)}, p
	}
	for i, log := range logs {
		if log.Err != nil {
			s.Refused[s.keys[i]] = kerr.KafkaStorageError.Code // If its topic has gone, the next fetch is told so.
		}
	}
}

func (s *search) wait(o *owned) {
	s.leaveWaiters()
	for _, key := range s.keys {
		p := o.partitions[key]
		if p.waiters == nil {
			p.waiters = map[chan<- struct{}]struct{}{}
		}
		p.waiters[s.wake], s.waitsOn = struct{}{}, append(s.waitsOn, p)
	}
}

func (s *search) stopWaiting() {
	if len(s.waitsOn) > 0 {
		sl := &s.c.slots[groups.SlotOf(s.ask.Group)]
		sl.mu.Lock()
		defer sl.mu.Unlock()
		s.leaveWaiters()
	}
}

// leaveWaiters needs the slot's lock.
func (s *search) leaveWaiters() {
	for _, p := range s.waitsOn {
		delete(p.waiters, s.wake)
	}
	s.waitsOn = s.waitsOn[:0]
}
