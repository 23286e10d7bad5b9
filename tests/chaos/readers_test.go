//go:build chaos && linux

package chaos

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/tests/chaos/history"
)

func (w *worker) groupOptions(group string, more ...kgo.Opt) []kgo.Opt {
	return w.options(w.name, append(more,
		kgo.ConsumerGroup(group), kgo.ConsumeTopics(subscriptions[group]...), kgo.ConsumeResetOffset(kgo.NoResetOffset().AtStart()),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.SessionTimeout(sessionTimeout), kgo.HeartbeatInterval(500*time.Millisecond),
		kgo.RebalanceTimeout(sessionTimeout))...)
}

// life is how long a member stays, so that its group rebalances now and then.
func (w *worker) life() (context.Context, context.CancelFunc) {
	return context.WithTimeout(w.working, time.Duration(20+w.luck.IntN(40))*time.Second)
}

func (w *worker) poll(ctx context.Context, from interface {
	PollFetches(context.Context) kgo.Fetches
},
) kgo.Fetches {
	fetches := from.PollFetches(ctx)
	fetches.EachError(func(topic string, partition int32, err error) {
		if _, lostSession := errors.AsType[*kgo.ErrGroupSession](err); !lostSession && ctx.Err() == nil {
			w.anomaly(history.ClientError, "%s cannot read %s[%d]: %v", w.name, topic, partition, err)
		}
	})
	return fetches
}

// consume is one member's life. It commits all that it reads before it lets a rebalance go on.
func (w *worker) consume(group string, opts ...kgo.Opt) {
	var mu sync.Mutex
	tenures := map[history.Partition]*history.Tenure{}
	end := func(_ context.Context, _ *kgo.Client, gone map[string][]int32) {
		mu.Lock()
		defer mu.Unlock()
		for topic, indexes := range gone {
			for _, index := range indexes {
				delete(tenures, history.Partition{Topic: topic, Index: index})
			}
		}
	}
	client, err := kgo.NewClient(w.groupOptions(group,
		append(opts, kgo.DisableAutoCommit(), kgo.BlockRebalanceOnPoll(), kgo.OnPartitionsRevoked(end), kgo.OnPartitionsLost(end))...)...)
	if err != nil {
		panic(err) // The options are wrong.
	}
	defer client.CloseAllowingRebalance()
	life, cancel := w.life()
	defer cancel()
	for ; life.Err() == nil; w.rest(100 * time.Millisecond) {
		records := w.poll(life, client).Records()
		reached := map[*history.Tenure]int64{}
		mu.Lock()
		w.record(func(h *history.History) {
			for _, record := range records {
				p := partitionOf(record)
				if tenures[p] == nil {
					tenures[p] = &history.Tenure{Group: group, Member: w.name, Partition: p}
					h.Tenures = append(h.Tenures, tenures[p])
				}
				tenures[p].Reads, reached[tenures[p]] = append(tenures[p].Reads, entryOf(record)), record.Offset+1
			}
		})
		mu.Unlock()
		committed := len(records) == 0 || w.commit(client, records, reached)
		if client.AllowRebalance(); !committed {
			return // The next life reads them again.
		}
	}
}

func (w *worker) commit(client *kgo.Client, records []*kgo.Record, reached map[*history.Tenure]int64) (ok bool) {
	ctx, cancel := context.WithTimeout(w.lasting, 2*sessionTimeout)
	defer cancel()
	began := w.now()
	if client.CommitRecords(ctx, records...) != nil {
		return false
	}
	w.record(func(*history.History) {
		for tenure, offset := range reached {
			tenure.Commits = append(tenure.Commits, history.Exchange{Offset: offset, Began: began, Ended: w.now()})
		}
	})
	w.done.Add(int64(len(records)))
	return true
}

// copy is one life of a consume-transform-produce loop. The second member speaks the older protocol.
func (w *worker) copy() {
	opts := []kgo.Opt{kgo.TransactionalID(w.name), kgo.TransactionTimeout(transactionTimeout)}
	if w.name != copyGroup {
		opts = append(opts, olderProtocol)
	}
	session, err := kgo.NewGroupTransactSession(w.groupOptions(copyGroup, opts...)...)
	if err != nil {
		panic(err) // The options are wrong.
	}
	defer session.Close()
	life, cancel := w.life()
	defer cancel()
	for life.Err() == nil {
		records := w.poll(life, session).Records()
		if len(records) > 0 && (session.Begin() != nil || w.copyOnce(session, records) != nil) {
			return
		}
	}
}

func (w *worker) copyOnce(session *kgo.GroupTransactSession, records []*kgo.Record) error {
	ctx, cancel := context.WithTimeout(w.lasting, transactionTimeout)
	defer cancel()
	failure := kgo.AbortingFirstErrPromise(session.Client())
	for _, r := range records {
		session.Produce(ctx, &kgo.Record{Topic: copyTopic, Partition: r.Partition, Value: r.Value}, failure.Promise())
	}
	if err := session.Client().Flush(ctx); err != nil {
		return err
	}
	committed, err := session.End(ctx, failure.Err() == nil && w.luck.IntN(10) > 0)
	if committed && err == nil {
		w.done.Add(int64(len(records)))
	}
	return err
}

// watchOffsets asks for every group's offsets once.
func (w *worker) watchOffsets() {
	for group, topics := range subscriptions {
		ctx, cancel := context.WithTimeout(w.lasting, requestPatience)
		began := w.now()
		offsets, err := w.admin.FetchOffsets(ctx, group)
		if cancel(); err != nil || offsets.Error() != nil {
			continue
		}
		w.done.Add(1)
		w.record(func(h *history.History) {
			for _, topic := range topics {
				for index := range int32(partitions) {
					cursor := history.Cursor{Group: group, Partition: history.Partition{Topic: topic, Index: index}}
					got := history.Exchange{Offset: -1, Began: began, Ended: w.now()}
					if offset, has := offsets.Lookup(topic, index); has {
						got.Offset = offset.At
					}
					h.Fetched[cursor] = append(h.Fetched[cursor], got)
				}
			}
		})
	}
	w.rest(300 * time.Millisecond)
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
	for group, topics := range subscriptions {
		ends, err := w.ends(ctx, topics)
		offsets, offsetsErr := w.admin.FetchOffsets(ctx, group)
		err = errors.Join(err, offsetsErr)
		ends.Each(func(end kadm.ListedOffset) {
			if at, _ := offsets.Lookup(end.Topic, end.Partition); err == nil && at.At != end.Offset {
				err = fmt.Errorf("group %s is at %d of %d in %s[%d]", group, at.At, end.Offset, end.Topic, end.Partition)
			}
		})
		if err != nil {
			return err
		}
	}
	return w.openTransaction(ctx, []string{copyTopic})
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
		logs[end.Partition] = &history.Log{End: end.Offset, Compacted: topic == compactedTopic}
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
		if cancel(); fetches.Err() != nil {
			return fetches.Err()
		}
		fetches.EachRecord(func(r *kgo.Record) {
			if each(logs[r.Partition], r); r.Offset+1 >= logs[r.Partition].End {
				delete(unread, r.Partition)
			}
		})
	}
	return nil
}
