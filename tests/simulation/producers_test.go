package simulation

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/silt/silt/internal/batch"
	"github.com/silt/silt/internal/batch/batchtest"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/testkit/history"
	"github.com/silt/silt/segmenter"
)

const transactionalID = "transactional"

// outOfSequence is the client error that says that a producer's sequence numbers have a hole.
const outOfSequence history.Kind = "out of sequence"

// A client talks to one gateway for a while, and then to another.
type client struct {
	*world
	name     string
	gateway  *gateway
	conn     *segmenter.Connection
	identity ledger.Identity // Zero for a plain producer.

	sent, transaction int
	sequences         map[ledger.PartitionID]int32
}

func newClient(w *world, name string) *client {
	return &client{world: w, name: name, sequences: map[ledger.PartitionID]int32{}}
}

// connect picks a running gateway, unless the client has one. It reports false if the run ends first.
func (c *client) connect() bool {
	for c.gateway == nil || c.gateway.ctx.Err() != nil {
		if !sleep(c.ctx, 10*time.Millisecond) {
			return false
		}
		c.gateway, c.conn = oneOf(c.luck, c.gateways).running.Load().serving.Load(), &segmenter.Connection{}
	}
	return true
}

// A parcel is a batch, and the history's entries for its records.
type parcel struct {
	to     partition
	data   batch.Batch
	writes []*history.Write
}

// pack makes from one to five batches. Five is the most that a producer may have in flight.
func (c *client) pack() (parcels []parcel) {
	to := oneOf(c.luck, partitions)
	for range 1 + c.luck.IntN(5) {
		if c.luck.IntN(4) == 0 {
			to = oneOf(c.luck, partitions)
		}
		p := parcel{to: to}
		spec := batchtest.Spec{
			ProducerID: int64(c.identity.Producer), Epoch: c.identity.Epoch, Sequence: c.sequences[to.ID], Transactional: c.transaction != 0,
		}
		for range 1 + c.luck.IntN(2) {
			c.sent++
			id := history.ID{Producer: c.name, Number: c.sent}
			write := &history.Write{
				Place: history.Place{Partition: to.named()}, Idempotent: spec.ProducerID != 0, Once: spec.ProducerID == 0,
				Transaction: c.transaction, Sent: c.now(),
			}
			c.record(func(h *history.History) { h.Writes[id] = write })
			record := batchtest.Record{Key: []byte(id.String()), Timestamp: time.Now().UnixMilli()}
			p.writes, spec.Records = append(p.writes, write), append(spec.Records, record)
			c.sequences[to.ID]++
		}
		p.data = batchtest.Build(spec)
		parcels = append(parcels, p)
	}
	return parcels
}

// send submits all the parcels, and then waits for their results. It returns the first parcel that was not
// acknowledged, and all after it.
func (c *client) send(parcels []parcel) (unacknowledged []parcel, _ error) {
	defer c.noteAnswer(c.now())
	var pendings []*segmenter.Pending
	for _, p := range parcels {
		// A producer without sequence numbers changes gateway only when it has nothing in flight, since
		// nothing else would keep its order.
		if mayMove := len(pendings) == 0 || c.identity.Producer != 0; mayMove && c.luck.IntN(10) == 0 {
			c.gateway = nil
		}
		if len(pendings) > 0 && c.identity.Producer == 0 && c.gateway.ctx.Err() != nil || !c.connect() {
			break
		}
		data := slices.Clone(p.data)
		pendings = append(pendings, c.gateway.segmenter.Submit(c.gateway.ctx, segmenter.Request{
			Connection: c.conn, Batches: []segmenter.Batch{{Partition: p.to.Partition, Data: data, Copies: oneOf(c.luck, p.to.copies)}},
			Deadline: time.Now().Add(time.Second + upTo(c.luck, 3*time.Second)), Release: func() { clear(data) },
			Transaction: &ledger.Membership{ID: transactionalID, Implicit: true},
		}))
		time.Sleep(upTo(c.luck, 4*time.Millisecond))
	}
	for i, pending := range pendings {
		result := pending.Wait()[0]
		if result.Err == nil && c.luck.IntN(20) == 0 {
			result.Err = errLost
		}
		if result.Err != nil {
			c.gateway = nil
			return parcels[i:], result.Err
		}
		c.record(func(*history.History) {
			for j, write := range parcels[i].writes {
				write.Offset, write.Acknowledged, write.Answered = int64(result.Offset)+int64(j), true, c.now()
			}
		})
	}
	return parcels[len(pendings):], nil
}

// insist sends the parcels until all are acknowledged, or one is refused with an error that is not retriable.
func (c *client) insist(parcels []parcel) (err error) {
	retriable := []error{nil, errLost, segmenter.ErrUnavailable, segmenter.ErrUnknown, segmenter.ErrEarly}
	for len(parcels) > 0 && sleep(c.ctx, 50*time.Millisecond) {
		if parcels, err = c.send(parcels); !slices.ContainsFunc(retriable, func(kind error) bool { return errors.Is(err, kind) }) {
			return err
		}
	}
	return c.ctx.Err()
}

func (c *client) rest(ctx context.Context) bool {
	return sleep(ctx, upTo(c.luck, 400*time.Millisecond))
}

func (c *client) producePlainly(ctx context.Context) {
	for c.rest(ctx) {
		_, _ = c.send(c.pack()) // What is not acknowledged may or may not be in the log.
	}
}

func (c *client) produce(ctx context.Context) {
	c.identity.Producer = ledger.ProducerID(c.names.Add(1))
	for c.rest(ctx) {
		if err := c.insist(c.pack()); err != nil && c.ctx.Err() == nil {
			kind := history.ClientError
			if errors.Is(err, segmenter.ErrOutOfOrder) {
				kind = outOfSequence
			}
			c.anomaly(kind, "%s was refused at %v: %v", c.name, c.now(), err)
			// Batches under the old id may still be on their way, and nothing orders them with the new one's. So it is another producer.
			c.name, c.identity.Producer = c.name+"+", ledger.ProducerID(c.names.Add(1))
			clear(c.sequences)
		}
	}
}

// transact runs transactions until ctx ends. It initializes its producer again after any failure, and once more at the end,
// which aborts the transaction that is open.
func (c *client) transact(ctx context.Context) {
	for sleep(c.ctx, 50*time.Millisecond) {
		if !c.change(func(t *ledger.Transaction, spare ledger.ProducerID) (*ledger.Ending, error) {
			return t.Init(ledger.Nobody, 0, spare)
		}) {
			continue
		}
		if ctx.Err() != nil {
			return
		}
		for c.rest(ctx) {
			if !c.transactOnce() {
				break
			}
		}
	}
}

func (c *client) change(change transactionChange) bool {
	defer c.noteAnswer(c.now())
	if !c.connect() {
		return false
	}
	identity, err := c.gateway.changeTransaction(change)
	if err != nil {
		c.gateway = nil
		return false
	}
	c.identity = identity
	clear(c.sequences)
	return true
}

func (c *client) transactOnce() (goOn bool) {
	c.transaction++
	timeline := &history.Transaction{Identity: identityOf(c.identity), Began: c.now()}
	conclude := func(outcome history.Outcome) {
		c.record(func(h *history.History) {
			h.Transactions[c.transaction], h.Timelines[c.transaction], timeline.Confirmed = outcome, timeline, c.now()
		})
	}
	conclude(history.Aborted)
	commit, sender := c.luck.IntN(3) > 0, ledger.Sender{Identity: c.identity, Implicit: true}
	switch {
	case !commit:
		_, _ = c.send(c.pack()) // Its batches may still be on their way at the abort.
	case c.insist(c.pack()) != nil:
		return false
	default:
		conclude(history.Unknown)
	}
	ended := c.change(func(t *ledger.Transaction, spare ledger.ProducerID) (*ledger.Ending, error) {
		return t.End(sender, commit, spare)
	})
	if ended && commit {
		conclude(history.Committed)
	}
	return ended
}
