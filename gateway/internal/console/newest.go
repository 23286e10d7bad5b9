package console

import (
	"cmp"
	"context"
	"slices"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/journal"
)

const (
	newestRecords = 10
	// maxNewestReads bounds the search where markers, or gaps that key compaction left, outnumber the records.
	maxNewestReads = 6 * newestRecords
)

// A tail is a partition that is being read from its end.
type tail struct {
	partition
	unread ledger.Offset // The offsets before this one have not been read yet.
	stamp  int64         // No unread record is likely to be newer than this timestamp.
}

// newest returns a topic's newest records. It reads backwards, a batch at a time, always from the partition whose unread records
// look newest. So the number of reads does not grow with the number of partitions.
func (c *console) newest(ctx context.Context, r request, topic *journal.Topic, logs []ledger.Log) (found []record, _ error) {
	stamps, err := c.Store.Reports.LastTimestamps(ctx, topic.Partitions, logs)
	if err != nil {
		return nil, err
	}
	var tails []*tail
	for i, p := range topic.Partitions {
		if logs[i].Head > logs[i].Start {
			tails = append(tails, &tail{partition: partition{p, i, logs[i]}, unread: logs[i].Head, stamp: stamps[p.ID]})
		}
	}
	for reads := 0; reads < maxNewestReads && len(tails) > 0; reads++ {
		t := slices.MaxFunc(tails, func(a, b *tail) int { return cmp.Compare(a.stamp, b.stamp) })
		if len(found) == newestRecords && t.stamp <= found[newestRecords-1].Timestamp {
			break
		}
		records, err := c.readBack(ctx, r, t)
		if err != nil {
			return nil, err
		}
		found = append(found, records...)
		slices.SortFunc(found, func(a, b record) int {
			return cmp.Or(cmp.Compare(b.Timestamp, a.Timestamp), cmp.Compare(a.Partition, b.Partition), cmp.Compare(b.Offset, a.Offset))
		})
		found = found[:min(len(found), newestRecords)]
		tails = slices.DeleteFunc(tails, func(t *tail) bool { return t.unread <= t.log.Start })
	}
	return found, nil
}

// readBack reads the last unread batch of a partition, and returns up to newestRecords records from its end.
func (c *console) readBack(ctx context.Context, r request, t *tail) (records []record, err error) {
	end := t.unread
	t.unread--
	var gapEnd ledger.Offset
	err = c.eachBatch(ctx, r, t.partition, t.unread, 1, func(b placed) error {
		if b.Base >= end { // The offset is in a gap, so the fetch returned a later batch.
			if b.Count() == 0 && b.End() >= ledger.Leap { // That batch ends the gap of a jump.
				gapEnd = b.End()
			}
			return nil
		}
		t.unread = min(t.unread, b.Base)
		if b.Control() {
			return nil
		}
		records, err = b.records(t.log.Start, int(b.Count())-newestRecords, newestRecords, excerpt)
		if len(records) > 0 {
			t.stamp = records[0].Timestamp
		}
		return err
	})
	if err == nil && gapEnd != 0 {
		err = c.skipGap(ctx, r, t, gapEnd)
	}
	return records, err
}

// skipGap moves a tail to the start of a jump's gap. The batch that ends a gap does not tell its width, so a read finds that out.
func (c *console) skipGap(ctx context.Context, r request, t *tail, end ledger.Offset) error {
	t.unread = min(t.unread, end-ledger.Leap)
	if end < ledger.LongLeap || t.unread <= t.log.Start {
		return nil
	}
	start := max(end-ledger.LongLeap, t.log.Start)
	return c.eachBatch(ctx, r, t.partition, start, 1, func(b placed) error {
		if b.End() == end {
			t.unread = min(t.unread, start)
		}
		return nil
	})
}
