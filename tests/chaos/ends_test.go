//go:build chaos && linux

package chaos

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/testkit/history"
)

// awaitGroups expects every group to get as far as it could read now, in every partition.
func (w *workload) awaitGroups(deadline time.Time) {
	ctx, cancel := context.WithDeadline(w.t.Context(), deadline)
	defer cancel()
	var stable kadm.ListedOffsets
	var behind error
	if !eventually(time.Until(deadline), func() bool {
		if stable == nil || stable.Error() != nil {
			stable, behind = w.admin.ListCommittedOffsets(ctx, writtenTopics...)
			return false
		}
		behind = w.lagBehind(ctx, stable)
		return behind == nil
	}) {
		w.anomaly(history.Stuck, "%v after the faults: %v", recovery, errors.Join(behind, stable.Error()))
	}
}

func (w *workload) ends(ctx context.Context, topics []string) (kadm.ListedOffsets, error) {
	ends, err := w.admin.ListEndOffsets(ctx, topics...)
	return ends, errors.Join(err, ends.Error())
}

// openTransaction names a partition whose stable offset is not its end.
func (w *workload) openTransaction(ctx context.Context, topics []string) error {
	ends, err := w.ends(ctx, topics)
	stable, stableErr := w.admin.ListCommittedOffsets(ctx, topics...)
	err = errors.Join(err, stableErr, stable.Error())
	ends.Each(func(end kadm.ListedOffset) {
		if at, _ := stable.Lookup(end.Topic, end.Partition); err == nil && at.Offset < end.Offset {
			err = fmt.Errorf("%s[%d] is stable up to %d of %d", end.Topic, end.Partition, at.Offset, end.Offset)
		}
	})
	return err
}

// lag names a group that has not reached an end, or a transaction that is open.
func (w *workload) lag(ctx context.Context) error {
	ends, err := w.ends(ctx, writtenTopics)
	return errors.Join(err, w.lagBehind(ctx, ends), w.queueLag(ctx), w.openTransaction(ctx, []string{copyTopic}))
}

func (w *workload) lagBehind(ctx context.Context, ends kadm.ListedOffsets) error {
	for group, topics := range subscriptions() {
		offsets, err := w.admin.FetchOffsets(ctx, group)
		if err != nil {
			return err
		}
		for _, topic := range topics {
			for _, end := range ends[topic] {
				if at, _ := offsets.Lookup(topic, end.Partition); at.At < end.Offset {
					return fmt.Errorf("group %s is at %d of %d in %s[%d]", group, at.At, end.Offset, topic, end.Partition)
				}
			}
		}
	}
	return nil
}

// readLogs puts a topic that nobody writes to any more into the history.
func (w *workload) readLogs(ctx context.Context, topic string, partitions int) error {
	ends, err := w.ends(ctx, []string{topic})
	if err != nil {
		return err
	}
	if len(ends[topic]) != partitions {
		return fmt.Errorf("%d of %d partitions have an end", len(ends[topic]), partitions)
	}
	logs := map[int32]*history.Log{}
	ends.Each(func(end kadm.ListedOffset) {
		logs[end.Partition] = &history.Log{End: end.Offset, Compacted: topic == compactedTopic || topic == deletingTopic}
	})
	defer w.record(func(h *history.History) {
		for index, log := range logs {
			h.Logs[history.Partition{Topic: topic, Index: index}] = log
		}
	})
	return errors.Join(
		w.scan(ctx, topic, logs, kgo.ReadUncommitted(), func(log *history.Log, r *kgo.Record) { log.All = append(log.All, entryOf(r)) }),
		w.scan(ctx, topic, logs, kgo.ReadCommitted(), func(log *history.Log, r *kgo.Record) {
			if !r.Attrs.IsControl() {
				log.Committed = append(log.Committed, entryOf(r))
			}
		}))
}

func (w *workload) scan(
	ctx context.Context, topic string, logs map[int32]*history.Log, level kgo.IsolationLevel, each func(*history.Log, *kgo.Record),
) error {
	unread := map[int32]kgo.Offset{}
	for index, log := range logs {
		if log.End > 0 {
			unread[index] = kgo.NoResetOffset().AtStart()
		}
	}
	client := w.client("scanner",
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: maps.Clone(unread)}), kgo.FetchIsolationLevel(level), kgo.KeepControlRecords())
	defer client.Close()
	for len(unread) > 0 {
		polling, cancel := context.WithTimeout(ctx, recovery)
		fetches := client.PollFetches(polling)
		cancel()
		if fetches.Err() != nil {
			return fetches.Err()
		}
		fetches.EachRecord(func(r *kgo.Record) {
			each(logs[r.Partition], r)
			if r.Offset+1 >= logs[r.Partition].End {
				delete(unread, r.Partition)
			}
		})
	}
	return nil
}
