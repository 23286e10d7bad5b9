package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/batch"
	"github.com/silt/silt/mirror/internal/source"
)

const fetchBytes = 4 << 20

// A record is what is compared of one. Its key, value and headers are hashes.
type record struct {
	offset, timestamp   int64
	key, value, headers uint64
	tombstone           bool
	marker              bool // It ends a transaction, and its key says how.
	aborted             bool // Consumers that read only committed records do not get it.
}

var seed = maphash.MakeSeed()

// hash keeps null apart from empty.
func hash(field []byte) uint64 {
	if field == nil {
		return 0
	}
	return maphash.Bytes(seed, field)
}

// A log reads the records of one partition in [next, end).
type log struct {
	*side
	partition source.Partition
	leader    source.Leader
	next, end int64
	expired   int64 // Retention has deleted all before this offset while the log was being read.
	advanced  func(offsets int64)

	batches  []batch.Batch
	aborts   []kmsg.FetchResponseTopicPartitionAbortedTransaction // Those of the last fetch that have not begun, oldest first.
	aborting map[int64]bool                                       // The producers that are within an aborted transaction.
	records  []record
}

func (s *side) read(p source.Partition, from, to int64) *log {
	return &log{side: s, partition: p, leader: s.cluster.Leader(p), next: from, end: to, advanced: func(int64) {}}
}

// peek returns the next record, or nil at the end.
func (l *log) peek(ctx context.Context) (*record, error) {
	for len(l.records) == 0 {
		var err error
		switch {
		case l.next >= l.end:
			return nil, nil
		case len(l.batches) == 0:
			err = l.retry(ctx, func() error { return l.fetch(ctx) })
		default:
			err = l.decode()
		}
		if err != nil {
			return nil, err
		}
	}
	return &l.records[0], nil
}

func (l *log) drop() { l.records = l.records[1:] }

func (l *log) fetch(ctx context.Context) error {
	want := source.Want{Partition: l.partition, TopicID: l.cluster.Topics[l.partition.Topic].ID, Epoch: -1, LastEpoch: -1, Offset: l.next}
	all, err := l.client.Fetch(ctx, source.Fetch{
		Node: l.leader.Node, Wants: []source.Want{want}, MaxBytes: fetchBytes, MaxPartitionBytes: fetchBytes, MaxWait: retryWait, Committed: true,
	})
	if err == nil {
		err = all[0].Err
	}
	if errors.Is(err, kerr.OffsetOutOfRange) {
		if starts, _ := l.client.Offsets(ctx, source.Start, l.partition.Topic); starts[l.partition] > l.next {
			l.next, l.expired = starts[l.partition], starts[l.partition]
			return nil
		}
	}
	if err != nil {
		if cluster, err := l.client.Survey(ctx); err == nil {
			l.leader = cluster.Leader(l.partition)
		}
		return err
	}
	batches, err := batch.SplitFetched(all[0].Records)
	if err != nil && len(batches) == 0 {
		return fmt.Errorf("%w, from offset %d: %w", source.ErrUnreadable, l.next, err)
	}
	l.batches = slices.DeleteFunc(batches, func(b batch.Batch) bool { return b.EndOffset() <= l.next })
	if len(l.batches) == 0 {
		return fmt.Errorf("a fetch at offset %d gets nothing, although the log goes on to %d", l.next, l.end)
	}
	l.aborts, l.aborting = all[0].Aborted, map[int64]bool{}
	slices.SortFunc(l.aborts, func(a, b kmsg.FetchResponseTopicPartitionAbortedTransaction) int {
		return cmp.Compare(a.FirstOffset, b.FirstOffset)
	})
	return nil
}

// decode turns the next batch into records. It finds those that were aborted in the way that consumers do.
func (l *log) decode() error {
	b := l.batches[0]
	l.batches = l.batches[1:]
	for ; len(l.aborts) > 0 && l.aborts[0].FirstOffset < b.EndOffset(); l.aborts = l.aborts[1:] {
		l.aborting[l.aborts[0].ProducerID] = true
	}
	err := b.EachContents(func(c batch.Contents) {
		r := record{offset: b.BaseOffset() + int64(c.OffsetDelta), key: hash(c.Key), marker: b.Control()}
		if !r.marker {
			r.timestamp, r.value, r.tombstone = c.Timestamp, hash(c.Value), c.Value == nil
			r.aborted = b.Transactional() && l.aborting[b.ProducerID()]
			for key, value := range c.Headers {
				r.headers = maphash.Comparable(seed, [3]uint64{r.headers, hash(key), hash(value)})
			}
		} else {
			delete(l.aborting, b.ProducerID())
		}
		if r.offset >= l.next && r.offset < l.end {
			l.records = append(l.records, r)
		}
	})
	if err != nil {
		return fmt.Errorf("%s has a batch at offset %d that cannot be read: %w", l.name, b.BaseOffset(), err)
	}
	l.advanced(min(b.EndOffset(), l.end) - l.next)
	l.next = b.EndOffset()
	return nil
}
