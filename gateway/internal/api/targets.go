package api

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/silt/silt/gateway/reader"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/journal"
)

// A target is a partition that a request names, with what it asks of it and what became of that.
type Target[Ask any] struct {
	Ref   TopicRef
	Index int32
	Ask   *Ask

	Topic     *journal.Topic
	Partition ledger.Partition
	Err       error
}

type TargetKey struct {
	Ref   TopicRef
	Index int32
}

func (t Target[Ask]) Key() TargetKey { return TargetKey{t.Ref, t.Index} }

// appendTargets is for a request that only names partitions.
func AppendTargets(targets []Target[struct{}], topic string, partitions []int32) []Target[struct{}] {
	for _, p := range partitions {
		targets = append(targets, Target[struct{}]{Ref: TopicRef{Name: topic}, Index: p})
	}
	return targets
}

// resolve finds the targets' partitions. It looks at Postgres if one is missing, and the first time that the
// connection uses a topic, which another gateway may just have deleted and created again.
func Resolve[Ask any](ctx context.Context, store *metadata.Store, r *Request, targets []Target[Ask]) {
	Locate(Lookup{store: store, Permit: r.Permit}, targets)
	if !slices.ContainsFunc(targets, func(t Target[Ask]) bool { return t.Err != nil || !r.Conn.usedTopics[t.Topic.ID] }) {
		return
	}
	l := ConfirmTopics(ctx, store, r.Permit)
	Locate(l, targets)
	if r.Conn.usedTopics == nil {
		r.Conn.usedTopics = map[[16]byte]bool{}
	}
	for _, t := range targets {
		if t.Err == nil && l.Err == nil {
			r.Conn.usedTopics[t.Topic.ID] = true
		}
	}
}

func Locate[Ask any](l Lookup, targets []Target[Ask]) {
	ByTopic(targets, func(ref TopicRef, from, to int) {
		topic, err := l.Find(ref)
		for i := from; i < to; i++ {
			t := &targets[i]
			if t.Topic, t.Err = topic, err; err != nil {
				continue
			}
			if t.Index >= 0 && int(t.Index) < len(topic.Partitions) {
				t.Partition = topic.Partitions[t.Index]
			} else {
				t.Err = cmp.Or(l.Err, error(kerr.UnknownTopicOrPartition))
			}
		}
	})
}

// denyAll fails every target with a denial that concerns the whole request, which Kafka reports before any other fault.
func DenyAll[Ask any](targets []Target[Ask], denied error) {
	for i := range targets {
		targets[i].Err = cmp.Or(denied, targets[i].Err)
	}
}

// explainDeleted gives the right error to the targets whose partition turned out to be deleted.
// If a new topic has taken the name, the client is only asked to try again.
func ExplainDeleted[Ask any](ctx context.Context, store *metadata.Store, p Permit, targets []Target[Ask], deleted error) {
	var l Lookup
	for i := range targets {
		if t := &targets[i]; errors.Is(t.Err, deleted) {
			if l.store == nil {
				l = ConfirmTopics(ctx, store, p)
			}
			if _, t.Err = l.Find(t.Ref); t.Err == nil {
				t.Err = kerr.NotLeaderForPartition
			}
		}
	}
}

// byTopic cuts the targets into runs of one topic each.
func ByTopic[Ask any](targets []Target[Ask], each func(ref TopicRef, from, to int)) {
	for from, to := 0, 0; from < len(targets); from = to {
		for to < len(targets) && targets[to].Ref == targets[from].Ref {
			to++
		}
		each(targets[from].Ref, from, to)
	}
}

// confirmedLogs resolves the targets, and returns the logs of those without an error as Postgres has them now.
func ConfirmedLogs[Ask any](ctx context.Context, from *reader.Reader, targets []Target[Ask], arrived time.Time) []ledger.Log {
	var partitions []ledger.Partition
	for _, t := range targets {
		if t.Err == nil {
			partitions = append(partitions, t.Partition)
		}
	}
	states, err := from.Logs(ctx, partitions, arrived)
	logs := make([]ledger.Log, len(targets))
	for i := range targets {
		if t := &targets[i]; t.Err == nil {
			if t.Err = err; err == nil {
				logs[i], t.Err, states = states[0].Log, states[0].Err, states[1:]
			}
		}
	}
	return logs
}
