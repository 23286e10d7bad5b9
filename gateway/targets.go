package gateway

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata"
)

// A target is a partition that a request names, with what it asks of it and what became of that.
type target[Ask any] struct {
	ref   topicRef
	index int32
	ask   *Ask

	topic     *metadata.Topic
	partition ledger.Partition
	err       error
}

type targetKey struct {
	ref   topicRef
	index int32
}

func (t target[Ask]) key() targetKey { return targetKey{t.ref, t.index} }

// appendTargets is for a request that only names partitions.
func appendTargets(targets []target[struct{}], topic string, partitions []int32) []target[struct{}] {
	for _, p := range partitions {
		targets = append(targets, target[struct{}]{ref: topicRef{name: topic}, index: p})
	}
	return targets
}

// resolve finds the targets' partitions. It looks at Postgres if one is missing, and the first time that the
// connection uses a topic, which another gateway may just have deleted and created again.
func resolve[Ask any](ctx context.Context, c *conn, targets []target[Ask]) {
	locate(c.knownTopics(ctx), targets)
	if !slices.ContainsFunc(targets, func(t target[Ask]) bool { return t.err != nil || !c.usedTopics[t.topic.ID] }) {
		return
	}
	l := c.confirmTopics(ctx)
	locate(l, targets)
	for _, t := range targets {
		if t.err == nil && l.err == nil {
			c.usedTopics[t.topic.ID] = true
		}
	}
}

func locate[Ask any](l lookup, targets []target[Ask]) {
	byTopic(targets, func(ref topicRef, from, to int) {
		topic, err := l.find(ref)
		for i := from; i < to; i++ {
			t := &targets[i]
			if t.topic, t.err = topic, err; err != nil {
				continue
			}
			if t.index >= 0 && int(t.index) < len(topic.Partitions) {
				t.partition = topic.Partitions[t.index]
			} else {
				t.err = cmp.Or(l.err, error(kerr.UnknownTopicOrPartition))
			}
		}
	})
}

// denyAll fails every target with a denial that concerns the whole request, which Kafka reports before any other fault.
func denyAll[Ask any](targets []target[Ask], denied error) {
	for i := range targets {
		targets[i].err = cmp.Or(denied, targets[i].err)
	}
}

// explainDeleted gives the right error to the targets whose partition turned out to be deleted.
// If a new topic has taken the name, the client is only asked to try again.
func explainDeleted[Ask any](ctx context.Context, c *conn, targets []target[Ask], deleted error) {
	var l lookup
	for i := range targets {
		if t := &targets[i]; errors.Is(t.err, deleted) {
			if l.store == nil {
				l = c.confirmTopics(ctx)
			}
			if _, t.err = l.find(t.ref); t.err == nil {
				t.err = kerr.NotLeaderForPartition
			}
		}
	}
}

// byTopic cuts the targets into runs of one topic each.
func byTopic[Ask any](targets []target[Ask], each func(ref topicRef, from, to int)) {
	for from, to := 0, 0; from < len(targets); from = to {
		for to < len(targets) && targets[to].ref == targets[from].ref {
			to++
		}
		each(targets[from].ref, from, to)
	}
}
