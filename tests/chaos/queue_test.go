//go:build chaos && linux

package chaos

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/groupadmin"
	"github.com/silt/silt/internal/testkit/history"
)

// A share group works through one of the topics that the other clients write, so it meets their transactions too.

const (
	queueGroup, queueTopic, deadLetterTopic = "queue", quorumTopic, "dlq.queue"
	// queueMembers is more than there are partitions, so that members in different zones share a partition.
	queueMembers = partitions + 2
)

var ackStatuses = map[history.Verdict]kgo.AckStatus{history.Accepted: kgo.AckAccept, history.Released: kgo.AckRelease, history.Rejected: kgo.AckReject}

func (w *workload) startQueue() {
	_, err := w.admin.CreateTopic(w.t.Context(), 1, -1, map[string]*string{"errors.deadletterqueue.group.enable": new("true")}, deadLetterTopic)
	must(w.t, err)
	client := w.client("one-off")
	defer client.Close()
	must(w.t, groupadmin.Configure(w.t.Context(), client, queueGroup, map[string]string{
		"share.auto.offset.reset": "earliest", "share.isolation.level": "read_committed",
		"share.session.timeout.ms": fmt.Sprint(sessionTimeout.Milliseconds()), "share.heartbeat.interval.ms": "1000",
		"share.record.lock.duration.ms":     "5000",
		"errors.deadletterqueue.topic.name": deadLetterTopic, "errors.deadletterqueue.copy.record.enable": "true",
	}))
	w.record(func(h *history.History) {
		h.Queue = &history.Queue{Topic: queueTopic, Deliveries: map[history.Place][]*history.Delivery{}, DeadLetters: map[history.Place]history.ID{}}
	})
	w.hire(&w.readers, queueGroup, queueMembers, (*worker).takeJobs)
}

// A taker is one member of the share group. Its client has one fetch under way at a time, so the hooks know which fetch a record
// came from.
type taker struct {
	*worker
	mu      sync.Mutex
	asked   time.Duration // When the latest fetch was sent.
	held    map[*kgo.Record]*history.Delivery
	answers map[int32]error // To the latest acknowledgements, by partition.
}

func (t *taker) OnBrokerWrite(_ kgo.BrokerMetadata, key int16, _ int, waited, took time.Duration, err error) {
	began := t.now() - waited - took
	if key == kmsg.ShareFetch.Int16() && err == nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.asked = began
	}
}

// OnFetchRecordBuffered also sees the records that the member never polls.
func (t *taker) OnFetchRecordBuffered(record *kgo.Record) {
	t.mu.Lock()
	defer t.mu.Unlock()
	at := history.Place{Partition: partitionOf(record), Offset: record.Offset}
	d := &history.Delivery{Member: t.name, ID: entryOf(record).ID, Asked: t.asked, Got: t.now()}
	t.held[record] = d
	t.record(func(h *history.History) { h.Queue.Deliveries[at] = append(h.Queue.Deliveries[at], d) })
}

func (t *taker) answered(_ *kgo.Client, results kgo.ShareAckResults) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, result := range results {
		t.answers[result.Partition] = errors.Join(t.answers[result.Partition], result.Err)
	}
}

// takeJobs joins the share group in some zone, works for a while, and leaves.
func (w *worker) takeJobs() {
	t := &taker{worker: w, held: map[*kgo.Record]*history.Delivery{}, answers: map[int32]error{}}
	client := w.client(fmt.Sprintf("%s,silt_zone=zone-%d", w.name, w.luck.IntN(3)), kgo.ShareGroup(queueGroup), kgo.ConsumeTopics(queueTopic),
		kgo.ShareMaxRecordsStrict(), kgo.FetchMaxWait(200*time.Millisecond), kgo.WithHooks(t), kgo.ShareAckCallback(t.answered))
	defer client.Close()
	life, cancel := w.life()
	defer cancel()
	for life.Err() == nil {
		records := w.poll(life, client).Records()
		// The member holds its records for a while, so that faults and other members' fetches find them acquired. The while is short
		// for a few records, because those whose deliveries keep failing come one at a time, and a fault can leave hundreds of them.
		w.rest(time.Duration(w.luck.IntN(1+min(200, 20*len(records)))) * time.Millisecond)
		if life.Err() != nil || !t.acknowledge(client, records) {
			return
		}
	}
}

// verdictOn has every member reject the same few records, and release a few others until the group gives them up.
func (w *worker) verdictOn(id history.ID) history.Verdict {
	switch {
	case id.Number%50 == 1:
		return history.Rejected
	case id.Number%200 == 2, w.luck.IntN(100) == 0:
		return history.Released
	}
	return history.Accepted
}

// acknowledge reports whether every verdict has had an answer. If not, a late answer could be taken for that of the next verdicts.
func (t *taker) acknowledge(client *kgo.Client, records []*kgo.Record) (answered bool) {
	t.mu.Lock()
	clear(t.answers)
	for _, record := range records {
		d := t.held[record]
		t.record(func(*history.History) { d.Verdict, d.Sent = t.verdictOn(d.ID), t.now() })
		record.Ack(ackStatuses[d.Verdict])
	}
	t.mu.Unlock()

	ctx, cancel := context.WithTimeout(t.lasting, 2*sessionTimeout)
	defer cancel()
	if !t.excuse(t.name, client.FlushAcks(ctx)) {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, err := range t.answers {
		t.excuse(t.name, err)
	}
	for _, record := range records {
		if err, ok := t.answers[record.Partition]; ok && err == nil {
			t.record(func(*history.History) { t.held[record].Confirmed = t.now() })
			t.done.Add(1)
		}
		delete(t.held, record)
	}
	return true
}

// queueLag names a partition that the share group has not finished, if the run has one.
func (w *workload) queueLag(ctx context.Context) error {
	if w.history.Queue == nil {
		return nil
	}
	return groupadmin.CheckDrained(ctx, w.admin, queueGroup, queueTopic)
}

// finishQueue puts the dead letters into the history. The members must have ended.
func (w *workload) finishQueue() {
	q := w.history.Queue
	if q == nil {
		return
	}
	ends, err := w.ends(w.t.Context(), []string{deadLetterTopic})
	logs := map[int32]*history.Log{}
	ends.Each(func(end kadm.ListedOffset) { logs[end.Partition] = &history.Log{End: end.Offset} })
	if err == nil {
		err = w.scan(w.t.Context(), deadLetterTopic, logs, kgo.ReadCommitted(), func(_ *history.Log, letter *kgo.Record) {
			q.DeadLetters[sourceOf(letter)] = entryOf(letter).ID
		})
	}
	if err != nil {
		w.anomaly(history.Stuck, "reading the dead letters: %v", err)
	}
	w.note("the share group got %d records, and wrote dead letters for %d", len(q.Deliveries), len(q.DeadLetters))
}

// sourceOf returns the place that a dead letter names. If its headers are wrong, the checker finds its record at the wrong place.
func sourceOf(letter *kgo.Record) history.Place {
	headers := map[string]string{}
	for _, h := range letter.Headers {
		headers[h.Key] = string(h.Value)
	}
	index, _ := strconv.ParseInt(headers["__dlq.errors.partition"], 10, 32)
	offset, _ := strconv.ParseInt(headers["__dlq.errors.offset"], 10, 64)
	return history.Place{Partition: history.Partition{Topic: headers["__dlq.errors.topic"], Index: int32(index)}, Offset: offset}
}
