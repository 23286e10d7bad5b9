//go:build chaos && linux

package chaos

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/silt/silt/internal/pause"
	"github.com/silt/silt/internal/testkit/history"
)

// strayPrefix begins the name of a topic that a recovery makes for the records of a partition that it does not know.
const strayPrefix = "recovered-partition-"

// found waits for a while, creates a topic, and writes to it until ctx ends.
func (r *round) found(ctx context.Context, after time.Duration) {
	if !pause.For(ctx, after) {
		return
	}
	began, bytes := r.now(), fmt.Sprint(1<<30+r.founder.sent)
	name := fmt.Sprint("new-", began.Milliseconds())
	created, err := r.w.admin.CreateTopic(ctx, 1, -1, map[string]*string{"retention.bytes": &bytes}, name)
	if err != nil {
		return
	}
	r.topic = name
	r.record(func(h *history.History) {
		h.Topics[name] = &history.Topic{Began: began, Confirmed: r.now(), Created: fmt.Sprint(created.ID, " ", bytes)}
	})
	for to := (history.Place{Partition: history.Partition{Topic: name}}); pause.For(ctx, 50*time.Millisecond); {
		r.founder.sendOnce(r.founder.anyGateway(), to)
	}
}

// readNewTopics puts into the history what has become of the round's topic, and the records of topics that a recovery has made.
func (r *round) readNewTopics() {
	ctx, cancel := context.WithTimeout(r.t.Context(), recovery)
	defer cancel()
	var err error
	if r.topic != "" && !eventually(recovery, func() bool { err = r.readTopics(ctx); return err == nil }) {
		r.anomaly(history.Stuck, "reading the topic that was created before the loss: %v", err)
	}
}

func (r *round) readTopics(ctx context.Context) error {
	topics, err := r.w.admin.ListTopics(ctx)
	if err != nil {
		return err
	}
	for name, topic := range topics {
		switch {
		case name == r.topic:
			err = errors.Join(err, r.readSurvivor(ctx, topic.ID))
		case strings.HasPrefix(name, strayPrefix) && !r.strays[name]:
			err = errors.Join(err, r.readStray(ctx, name))
		}
	}
	return err
}

// readSurvivor reads the round's topic, and deletes it.
func (r *round) readSurvivor(ctx context.Context, id fmt.Stringer) error {
	described, err := r.w.admin.DescribeTopicConfigs(ctx, r.topic)
	if err != nil {
		return err
	}
	found := id.String()
	for _, config := range described[0].Configs {
		if config.Key == "retention.bytes" {
			found += " " + config.MaybeValue()
		}
	}
	// A reader knows that it has reached the end only by a record there.
	if !r.founder.sendOnce(r.founder.anyGateway(), history.Place{Partition: history.Partition{Topic: r.topic}}) {
		return errors.New("it takes no write")
	}
	if err := errors.Join(described[0].Err, r.w.readLogs(ctx, r.topic, 1)); err != nil {
		return err
	}
	r.record(func(h *history.History) { h.Topics[r.topic].Found = found })
	r.count("new topics that came back")
	if _, err := r.w.admin.DeleteTopic(ctx, r.topic); !errors.Is(err, kerr.UnknownTopicOrPartition) {
		r.excuse("admin", err)
	}
	r.topic = ""
	return nil
}

func (r *round) readStray(ctx context.Context, topic string) error {
	err := r.w.readLogs(ctx, topic, 1)
	r.record(func(h *history.History) {
		p := history.Partition{Topic: topic}
		if err == nil {
			for _, e := range h.Logs[p].Committed {
				h.Strays = append(h.Strays, e.ID)
			}
			r.strays[topic] = true
			r.counts["topics made for unknown partitions"]++
		}
		delete(h.Logs, p)
	})
	return err
}
