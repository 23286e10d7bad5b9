package coordinator

import (
	"cmp"
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/silt/silt/gateway/internal/group/queue"
	"github.com/silt/silt/internal/sharestate"
	"github.com/silt/silt/metadata/shares"
)

// An AcquireAsk tells the owner what a session has read of the offered partitions, and ends the session's turns on them.
type AcquireAsk struct {
	Group    string
	Holder   sharestate.Holder
	Appetite queue.Appetite // For all of the partitions together.
	Reads    []Read
}

// A Read is what was found in one partition. It is empty if nothing could be read.
type Read struct {
	Key     shares.Key
	Reading queue.Reading
}

// Acquired has the deliveries of each of an AcquireAsk's reads.
type Acquired struct{ Deliveries [][]queue.Delivery }

// Acquire locks records for a session. It does not wait for Postgres, because locks are not stored.
func (c *Coordinator) Acquire(ctx context.Context, ask AcquireAsk) (Acquired, error) {
	acquired := Acquired{Deliveries: make([][]queue.Delivery, len(ask.Reads))}
	_, err := c.withShares(ctx, ask.Group, func(o *owned) {
		o.gateways[ask.Holder.Gateway] = o.now
		for i, read := range ask.Reads {
			p := o.partitions[read.Key]
			if p == nil || p.unreadable {
				continue
			}
			if p.turn.holder == ask.Holder {
				p.turn = turn{}
			}
			acquired.Deliveries[i] = p.Acquire(o.now, o.rules, ask.Holder, read.Reading, ask.Appetite)
			for _, d := range acquired.Deliveries[i] {
				ask.Appetite.MaxRecords -= d.Len()
			}
			o.changed(p)
		}
	})
	return acquired, err
}

// An Ending says what becomes of the records that a session holds.
type Ending int8

// The endings of a session.
const (
	GoesOn      Ending = iota
	Closed             // The records are released.
	GatewayGoes        // The records become available, and their delivery is not counted.
)

// An AcknowledgeAsk has a member's acknowledgements, and may end its session once they are applied.
type AcknowledgeAsk struct {
	Group  string
	Holder sharestate.Holder
	Acks   map[shares.Key][]queue.Acknowledgement
	Ending Ending
}

// Acknowledged answers an AcknowledgeAsk.
type Acknowledged struct {
	Refused      map[shares.Key]int16 // Kafka's error codes.
	LockDuration time.Duration
}

// Acknowledge applies a member's acknowledgements, and returns once they are stored. If it fails with ErrElsewhere, none was applied.
func (c *Coordinator) Acknowledge(ctx context.Context, ask AcknowledgeAsk) (Acknowledged, error) {
	answer := Acknowledged{Refused: map[shares.Key]int16{}}
	stored, err := c.withShares(ctx, ask.Group, func(o *owned) {
		answer.LockDuration = o.rules.LockDuration
		for key, acks := range ask.Acks {
			if refused := o.acknowledge(key, ask.Holder.Member, acks); refused != nil {
				answer.Refused[key] = refused.Code
			}
		}
		if ask.Ending != GoesOn {
			o.endSession(ask.Holder, ask.Ending)
		}
	})
	return answer, cmp.Or(err, stored.await(ctx))
}

func (o *owned) acknowledge(key shares.Key, member string, acks []queue.Acknowledgement) *kerr.Error {
	p := o.partitions[key]
	if p == nil || p.unreadable || !p.Started() {
		return kerr.UnknownTopicOrPartition
	}
	defer o.changed(p)
	return p.Acknowledge(o.now, o.rules, member, acks)
}

func (o *owned) endSession(holder sharestate.Holder, ending Ending) {
	for _, p := range o.busy {
		if ending == GatewayGoes {
			p.Forget(func(h sharestate.Holder) bool { return h == holder })
		} else {
			p.EndSession(o.rules, holder)
		}
		o.changed(p)
	}
}
