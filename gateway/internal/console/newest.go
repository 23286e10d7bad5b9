package console

import (
	"cmp"
	"context"
	"slices"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata"
)

const (
	newestRecords = 10
	// maxNewestReads bounds the search where markers, or gaps that key compaction left, outnumber the records.
	maxNewestReads = 6 * newestRecords
)

// A tail is a partition that is being read from its end.
type tail struct {
	partition
	unread ledger.Offset // What is before it has not been seen.
	stamp  int64         // None of that is likely to be newer.
}

// newest merges the partitions backwards, a batch at a time, so that it costs the same for any number of them.
func (c *console) newest(ctx context.Context, r request, topic *metadata.Topic, logs []ledger.Log) (found []record, _ error) {
	stamps, err := c.Store.LastTimestamps(ctx, topic.Partitions, logs)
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

// readBack returns the last records of the tail's next batch.
func (c *console) readBack(ctx context.Context, r request, t *tail) (records []record, err error) {
	end := t.unread
	t.unread--
	err = c.eachBatch(ctx, r, t.partition, t.unread, 1, func(b placed) error {
		if b.Base >= end { // The offset is in a gap.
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
	return records, err
}
