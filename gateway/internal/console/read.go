package console

import (
	"bytes"
	"context"
	"slices"

	"github.com/silt/silt/gateway/reader"
	"github.com/silt/silt/internal/batch"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/journal"
)

// commitKey is the key of a marker that commits: a version and a type.
var commitKey = []byte{0, 0, 0, 1}

type partition struct {
	ledger.Partition
	index int
	log   ledger.Log
}

// placed is a batch with its offsets, its partition, and what has become of its transaction.
type placed struct {
	ledger.LogBatch
	partition int
	fate      string
}

type record struct {
	Partition   int
	Offset      ledger.Offset
	Timestamp   int64
	Fate        string // "commit" or "abort" for a marker, "open" or "aborted" for a record of such a transaction, or else empty.
	Marker      bool
	Key, Value  payload
	Headers     []header
	MoreHeaders int
}

type header struct{ Key, Value payload }

// eachBatch visits the batches of one fetch.
func (c *console) eachBatch(ctx context.Context, r request, p partition, from ledger.Offset, maxBytes int64, visit func(placed) error) error {
	results, release := c.Reader.Fetch(ctx, reader.Fetch{
		Arrived: r.arrived, MaxBytes: maxBytes, Wants: []reader.Want{{Partition: p.Partition, Offset: from, MaxBytes: maxBytes}},
	})
	defer release()
	batches := slices.DeleteFunc(results[0].Batches, func(b ledger.LogBatch) bool { return b.Base >= p.log.Head })
	if len(batches) == 0 {
		return results[0].Err
	}
	aborted, err := c.Store.Index.Aborted(ctx, []journal.Range{{Partition: p.ID, Log: p.log, From: from, To: batches[len(batches)-1].End()}})
	for _, b := range batches {
		if err == nil {
			err = visit(placed{b.Stamped(), p.index, fateOf(b, p.log.Open, aborted[0])})
		}
	}
	return err
}

func fateOf(b ledger.LogBatch, open []ledger.OpenTransaction, aborted []ledger.AbortedTransaction) string {
	has := func(t ledger.OpenTransaction) bool {
		return b.Transactional() && int64(t.Producer) == b.ProducerID() && t.First <= b.Base
	}
	switch {
	case slices.ContainsFunc(aborted, func(t ledger.AbortedTransaction) bool { return has(t.OpenTransaction) && b.Base < t.Marker }):
		return "aborted"
	case slices.ContainsFunc(open, has):
		return "open"
	}
	return ""
}

// records returns up to limit of the batch's records. It leaves out the first skip records, and any whose offset is before from.
func (b placed) records(from ledger.Offset, skip, limit int, v view) (records []record, _ error) {
	err := b.EachContents(func(c batch.Contents) {
		offset := b.Base + ledger.Offset(c.OffsetDelta)
		skip--
		if skip >= 0 || offset < from || len(records) == limit {
			return
		}
		r := record{Partition: b.partition, Offset: offset, Timestamp: c.Timestamp, Fate: b.fate, Marker: b.Control()}
		if r.Marker {
			r.Fate = "abort"
			if bytes.Equal(c.Key, commitKey) {
				r.Fate = "commit"
			}
		}
		r.Key, r.Value = v.keep(c.Key, v.keyBytes), v.keep(c.Value, v.valueBytes)
		for key, value := range c.Headers {
			if len(r.Headers) == v.headers {
				break
			}
			r.Headers = append(r.Headers, header{v.keep(key, v.keyBytes), v.keep(value, v.keyBytes)})
		}
		r.MoreHeaders = c.HeaderCount - len(r.Headers)
		records = append(records, r)
	})
	return records, err
}
