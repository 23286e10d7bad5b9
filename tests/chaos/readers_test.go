//go:build chaos && linux

package chaos

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/testkit/history"
)

func (w *worker) groupOptions(group string, more ...kgo.Opt) []kgo.Opt {
	return w.options(w.name, append(more,
		kgo.ConsumerGroup(group), kgo.ConsumeTopics(subscriptions()[group]...), kgo.ConsumeResetOffset(kgo.NoResetOffset().AtStart()),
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
		if _, lostSession := errors.AsType[*kgo.ErrGroupSession](err); lostSession {
			w.excuse(w.name, err)
		} else if ctx.Err() == nil {
			w.anomaly(history.ClientError, "%s cannot read %s[%d]: %v", w.name, topic, partition, err)
		}
	})
	return fetches
}

// consume joins a group as one member, reads for a while, and leaves. It commits all that it reads before it lets a rebalance go on.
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
	if w.luck.IntN(4) == 0 { // A static member says nothing when it goes, so only its session's end frees its partitions.
		opts = append(opts, kgo.InstanceID(fmt.Sprint(w.name, "-", w.luck.Uint64())))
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
		client.AllowRebalance()
		if !committed {
			return // The next life reads them again.
		}
	}
}

func (w *worker) commit(client *kgo.Client, records []*kgo.Record, reached map[*history.Tenure]int64) (ok bool) {
	ctx, cancel := context.WithTimeout(w.lasting, 2*sessionTimeout)
	defer cancel()
	began := w.now()
	if !w.excuse(w.name, client.CommitRecords(ctx, records...)) {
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

// copy runs a consume-transform-produce loop for a while. The second member speaks the older protocol.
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
		if len(records) > 0 && (!w.excuse(w.name, session.Begin()) || !w.excuse(w.name, w.copyOnce(session, records))) {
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
	committed, err := session.End(ctx, kgo.TransactionEndTry(w.excuse(w.name, failure.Err()) && w.luck.IntN(10) > 0))
	if committed && err == nil {
		w.done.Add(int64(len(records)))
	}
	return err
}

// watchOffsets asks for every group's offsets once.
func (w *worker) watchOffsets() {
	for group, topics := range subscriptions() {
		ctx, cancel := context.WithTimeout(w.lasting, requestTimeout)
		began := w.now()
		offsets, err := w.admin.FetchOffsets(ctx, group)
		cancel()
		if err != nil || offsets.Error() != nil {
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

// replay reads a little from anywhere in a log, so that what is merged, or is being merged, is read under faults too.
func (w *worker) replay() {
	ctx, cancel := context.WithTimeout(w.working, 2*requestTimeout)
	defer cancel()
	p := w.anywhere().Partition
	ends, err := w.admin.ListCommittedOffsets(ctx, p.Topic)
	end, _ := ends.Lookup(p.Topic, p.Index)
	if err != nil || end.Offset <= 0 {
		return
	}
	client := w.client(w.name, kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxPartitionBytes(32<<10),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{p.Topic: {p.Index: kgo.NoResetOffset().At(w.luck.Int64N(end.Offset))}}))
	defer client.Close()
	tenure := &history.Tenure{Group: w.name, Member: w.name, Partition: p}
	for range 3 {
		for record := range w.poll(ctx, client).RecordsAll() {
			tenure.Reads = append(tenure.Reads, entryOf(record))
		}
	}
	w.record(func(h *history.History) { h.Tenures = append(h.Tenures, tenure) })
	w.done.Add(int64(len(tenure.Reads)))
	w.rest(300 * time.Millisecond)
}
