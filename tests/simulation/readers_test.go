package simulation

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/silt/silt/internal/batch"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/testkit/history"
	"github.com/silt/silt/metadata"
)

// fetched is the result of a fetch: a partition's records from an offset, or from its start if that is later,
// up to its stable offset.
type fetched struct {
	history.Log
	head  ledger.Offset
	bytes int
}

// fetch reads a partition. As in a real gateway, it reads the view and the index at different moments.
func (p *process) fetch(ctx context.Context, from partition, offset ledger.Offset) (f fetched, _ error) {
	incarnation := p.entered.Load()
	whole, err := query(ctx, p, func(*database) (log ledger.Log, _ error) {
		p.withView(from.Shard, func(v *ledger.View) { log, _ = v.Log(from.ID) })
		return log, nil
	})
	if err != nil {
		return f, err
	}
	log := whole.Decided()
	offset = max(offset, log.Start)
	var indexed []ledger.Slice
	var aborted []ledger.AbortedTransaction
	if log.Folded(offset) {
		if err := update(ctx, p, func(db *database) error {
			if db.incarnation != incarnation {
				return metadata.ErrClosed
			}
			for _, row := range db.rows[from.ID] {
				indexed = append(indexed, row.Slices...)
			}
			aborted = slices.Clone(db.aborted[from.ID])
			return nil
		}); err != nil {
			return f, err
		}
	}
	aborted = log.AbortedIn(aborted, offset, log.Head)
	f.Start, f.End, f.head = int64(offset), int64(offset), whole.Head
	for _, s := range log.Join(indexed, offset) {
		batches, err := p.load(ctx, s)
		if err != nil {
			return f, err
		}
		for _, b := range batches {
			if b.End() > offset && b.Base < log.Head {
				f.add(b, aborted)
			}
		}
	}
	return f, nil
}

func (f *fetched) add(b ledger.LogBatch, aborted []ledger.AbortedTransaction) {
	f.End, f.bytes = int64(b.End()), f.bytes+len(b.Batch)
	if b.Control() {
		f.All = append(f.All, history.Entry{Offset: int64(b.Base)})
		return
	}
	dropped := b.Transactional() && slices.ContainsFunc(aborted, func(a ledger.AbortedTransaction) bool {
		return int64(a.Producer) == b.ProducerID() && a.First <= b.Base && b.Base < a.Marker
	})
	e := history.Entry{Offset: int64(b.Base)}
	must(0, b.EachRecord(func(r batch.Record) {
		producer, number, _ := strings.Cut(string(r.Key), "/")
		e.ID = history.ID{Producer: producer, Number: must(strconv.Atoi(number))}
		f.All = append(f.All, e)
		if !dropped {
			f.Committed = append(f.Committed, e)
		}
		e.Offset++
	}))
}

// follow reads at read_committed, through one gateway after another.
func (c *client) follow(ctx context.Context) {
	tenures, offsets := make([]*history.Tenure, len(partitions)), make([]ledger.Offset, len(partitions))
	for ; c.rest(ctx) && c.connect(); c.gateway = nil {
		p := oneOf(c.luck, partitions)
		f, _ := c.gateway.fetch(ctx, p, offsets[p.ID]) // The records that were read before an error still count.
		c.record(func(h *history.History) {
			// A reader that retention has overtaken begins afresh, because the records that it missed come back if the trim is lost.
			if tenures[p.ID] == nil || f.Start > int64(offsets[p.ID]) {
				tenures[p.ID] = &history.Tenure{Member: c.name, Partition: p.named()}
				h.Tenures = append(h.Tenures, tenures[p.ID])
			}
			tenures[p.ID].Reads = append(tenures[p.ID].Reads, f.Committed...)
		})
		offsets[p.ID] = max(offsets[p.ID], ledger.Offset(f.End))
	}
}

// scan reads a whole partition into the history, once nobody writes to it any more.
func (c *client) scan(ctx context.Context, p partition) {
	var f fetched
	err := errLost
	for ; (err != nil || f.End < int64(f.head)) && sleep(ctx, 100*time.Millisecond) && c.connect(); c.gateway = nil {
		f, err = c.gateway.fetch(c.ctx, p, 0)
	}
	switch {
	case err != nil || f.End < int64(f.head):
		c.anomaly(history.Stuck, "%s can be read up to %d of %d: %v", p.topic, f.End, f.head, err)
	case f.Start > 0 && (p.ID != expiring.ID || f.bytes < retainedBytes):
		c.anomaly(history.Lost, "%s starts at %d, and has only %d bytes", p.topic, f.Start, f.bytes)
	}
	c.record(func(h *history.History) { h.Logs[p.named()] = &f.Log })
}
