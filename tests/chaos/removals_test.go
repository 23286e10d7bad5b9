//go:build chaos && linux

package chaos

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/testkit/history"
)

// Retention and tombstones have topics of their own, because a group that fell behind in those would rightly miss records.

const (
	expiringTopic, deletingTopic = "expiring", "deleting"
	retention                    = 15 * time.Second
)

var removingTopics = map[string]map[string]*string{
	expiringTopic: {"retention.ms": new(fmt.Sprint(retention.Milliseconds()))},
	deletingTopic: topicConfigs[compactedTopic],
}

// startRemovals starts a writer for both topics, and a reader that watches where the expiring one starts.
func (w *workload) startRemovals() {
	for topic, configs := range removingTopics {
		_, err := w.admin.CreateTopic(w.t.Context(), 1, -1, configs, topic)
		must(w.t, err)
	}
	w.hire(&w.writers, "removals", 1, (*worker).writeForRemoval)
	w.hire(&w.readers, "retention", 1, (*worker).watchStart)
}

func idempotentTo(topic string) history.Write {
	return history.Write{Place: history.Place{Partition: history.Partition{Topic: topic}}, Idempotent: true}
}

func (w *worker) writeForRemoval() {
	client := w.client(w.name, kgo.MaxBufferedRecords(200))
	defer client.Close()
	for w.rest(100 * time.Millisecond) {
		keyed := idempotentTo(deletingTopic)
		keyed.Tombstone = w.luck.IntN(3) == 0
		w.send(client, keyed, nil)
		w.send(client, idempotentTo(expiringTopic), nil)
	}
	_ = client.Flush(w.lasting) // It fails only if the crew is abandoned, which is an anomaly of its own.
}

func (w *worker) watchStart() {
	ctx, cancel := context.WithTimeout(w.lasting, requestTimeout)
	defer cancel()
	if _, err := w.expiringStart(ctx); err == nil {
		w.done.Add(1)
	}
	w.rest(300 * time.Millisecond)
}

// expiringStart returns where the expiring topic starts, and puts that into the history.
func (w *workload) expiringStart(ctx context.Context) (int64, error) {
	starts, err := w.admin.ListStartOffsets(ctx, expiringTopic)
	start, listed := starts.Lookup(expiringTopic, 0)
	if err = errors.Join(err, start.Err); err != nil || !listed {
		return 0, errors.Join(errors.New("the log has no start"), err)
	}
	// A record's timestamp is cut down to a whole millisecond.
	look := history.Expiry{Partition: history.Partition{Topic: expiringTopic}, Start: start.Offset, OldEnough: w.now() - retention + time.Millisecond}
	w.record(func(h *history.History) { h.Expiries = append(h.Expiries, look) })
	return start.Offset, nil
}

// finishRemovals stops retention and the removal of tombstones, and then reads both logs. The writers must have ended.
func (w *workload) finishRemovals() {
	ctx, cancel := context.WithTimeout(w.t.Context(), recovery)
	defer cancel()
	err := w.stopRemovals(ctx)
	if err == nil {
		// A removal that was already under way may still move the start while the log is being read.
		eventually(recovery, func() bool { err = w.readExpiring(ctx); return err == nil })
	}
	if err = errors.Join(err, w.readLogs(ctx, deletingTopic, 1)); err != nil {
		w.anomaly(history.Stuck, "reading the topics with retention and tombstones: %v", err)
	}
}

// stopRemovals also ends each log with a record that stays, by which a reader knows that it has reached the end.
func (w *workload) stopRemovals(ctx context.Context) error {
	day := new(fmt.Sprint((24 * time.Hour).Milliseconds()))
	keep := []kadm.AlterConfig{{Name: "retention.ms", Value: day}, {Name: "delete.retention.ms", Value: day}}
	altered, err := w.admin.AlterTopicConfigs(ctx, keep, expiringTopic, deletingTopic)
	for _, answer := range altered {
		err = errors.Join(err, answer.Err)
	}
	last := &worker{workload: w, crew: &crew{lasting: ctx}, name: "last-of-removals", luck: w.luck}
	client := w.client(last.name)
	defer client.Close()
	for topic := range removingTopics {
		last.send(client, idempotentTo(topic), nil)
	}
	return errors.Join(err, client.Flush(ctx))
}

func (w *workload) readExpiring(ctx context.Context) error {
	before, errBefore := w.expiringStart(ctx)
	err := w.readLogs(ctx, expiringTopic, 1)
	after, errAfter := w.expiringStart(ctx)
	if err = errors.Join(errBefore, err, errAfter); err != nil {
		return err
	}
	if before != after {
		return fmt.Errorf("the start moved from %d to %d", before, after)
	}
	w.record(func(h *history.History) { h.Logs[history.Partition{Topic: expiringTopic}].Start = after })
	return nil
}

// checkSomethingWasRemoved is for a long run, which would prove nothing about removals if there were none.
func (r *recorder) checkSomethingWasRemoved() {
	logOf := func(topic string) *history.Log { return r.history.Logs[history.Partition{Topic: topic}] }
	if log := logOf(compactedTopic); int64(len(log.All)) == log.End {
		r.anomaly(history.Stuck, "key compaction has removed nothing")
	}
	if logOf(expiringTopic).Start == 0 {
		r.anomaly(history.Stuck, "retention has removed nothing")
	}
	// A key that was written and has no record left must have lost its tombstone.
	gone := map[string]bool{}
	for _, write := range r.history.Writes {
		if write.Topic == deletingTopic {
			gone[write.Key] = true
		}
	}
	for _, e := range logOf(deletingTopic).Committed {
		delete(gone, r.history.Writes[e.ID].Key)
	}
	if len(gone) == 0 {
		r.anomaly(history.Stuck, "no tombstone has been removed")
	}
	r.note("retention removed %d records, and tombstones removed %d keys", logOf(expiringTopic).Start, len(gone))
}
