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
	"github.com/silt/silt/metadata/journal"
)

// A Target is a partition that a request names, with what the request asks of it. Locate or Resolve fills in the rest.
type Target[Ask any] struct {
	Ref   TopicRef
	Index int32
	Ask   *Ask

	Topic     *journal.Topic
	Partition ledger.Partition
	Err       error
}

// A TargetKey identifies a Target within a request.
type TargetKey struct {
	Ref   TopicRef
	Index int32
}

// Key returns what two targets share if they name the same partition in the same way.
func (t Target[Ask]) Key() TargetKey { return TargetKey{t.Ref, t.Index} }

// AppendTargets adds a target for each of a topic's partitions. It is for requests that only list partitions.
func AppendTargets(targets []Target[struct{}], topic string, partitions []int32) []Target[struct{}] {
	for _, p := range partitions {
		targets = append(targets, Target[struct{}]{Ref: TopicRef{Name: topic}, Index: p})
	}
	return targets
}

// Resolve finds the targets' partitions, from memory if it can. It asks Postgres if one is not found. It also asks the first
// time that the connection uses a topic, because another gateway may just have deleted that topic and created it again.
func Resolve[Ask any](ctx context.Context, topics *journal.Topics, r *Request, targets []Target[Ask]) {
	Locate(Lookup{topics: topics, Permit: r.Permit}, targets)
	if !slices.ContainsFunc(targets, func(t Target[Ask]) bool { return t.Err != nil || !r.Conn.usedTopics[t.Topic.ID] }) {
		return
	}
	l := ConfirmTopics(ctx, topics, r.Permit)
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

// Locate gives each target its topic and partition, or an error.
func Locate[Ask any](l Lookup, targets []Target[Ask]) {
	ByTopic(targets, func(ref TopicRef, from, to int) {
		topic, err := l.Find(ref)
		for i := from; i < to; i++ {
			t := &targets[i]
			t.Topic, t.Err = topic, err
			if err != nil {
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

// DenyAll fails every target with a denial of the whole request, unless that is nil. The denial replaces any other error,
// because Kafka reports it first.
func DenyAll[Ask any](targets []Target[Ask], denied error) {
	for i := range targets {
		targets[i].Err = cmp.Or(denied, targets[i].Err)
	}
}

// ExplainDeleted finds the targets that failed with the error deleted, and gives each the error that its client should get. That
// is "unknown topic", unless a new topic has taken the name. Then the client is only asked to try again.
func ExplainDeleted[Ask any](ctx context.Context, topics *journal.Topics, p Permit, targets []Target[Ask], deleted error) {
	var l Lookup
	for i := range targets {
		if t := &targets[i]; errors.Is(t.Err, deleted) {
			if l.topics == nil {
				l = ConfirmTopics(ctx, topics, p)
			}
			if _, t.Err = l.Find(t.Ref); t.Err == nil {
				t.Err = kerr.NotLeaderForPartition
			}
		}
	}
}

// ByTopic calls each for every run targets[from:to] of consecutive targets that name the same topic.
func ByTopic[Ask any](targets []Target[Ask], each func(ref TopicRef, from, to int)) {
	for from, to := 0, 0; from < len(targets); from = to {
		for to < len(targets) && targets[to].Ref == targets[from].Ref {
			to++
		}
		each(targets[from].Ref, from, to)
	}
}

// ConfirmedLogs returns the log of each resolved target, from a refresh that began after the request arrived. It skips the
// targets that have an error, and gives an error to those whose log cannot be had.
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
			t.Err = err
			if err == nil {
				logs[i], t.Err, states = states[0].Log, states[0].Err, states[1:]
			}
		}
	}
	return logs
}
