// Package topic finds places in a topic, reads it and writes to it, as a Kafka client.
package topic

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// stallTimeout is how long a cluster may fail to take or to give records before a command gives up.
	stallTimeout = 30 * time.Second
	creationWait = 2 * time.Second
)

// Offsets has an offset for each partition.
type Offsets map[int32]int64

// A Log is the offsets that a topic's partitions held at one moment, [Start, End).
type Log struct {
	Name       string
	Start, End Offsets
	narrowed   bool
}

// Describe returns the topic's log as it is now.
func Describe(ctx context.Context, admin *kadm.Client, name string) (log Log, err error) {
	if _, err := Lookup(ctx, admin, name); err != nil {
		return log, err
	}
	log.Name = name
	if log.Start, err = list(ctx, admin.ListStartOffsets, name); err != nil {
		return log, err
	}
	log.End, err = list(ctx, admin.ListEndOffsets, name)
	return log, err
}

// Stable returns where the first open transaction of each partition begins, or else its end.
func (l Log) Stable(ctx context.Context, admin *kadm.Client) (Offsets, error) {
	stable, err := list(ctx, admin.ListCommittedOffsets, l.Name)
	return l.clamp(func(p int32) int64 { return stable[p] }), err
}

// Only narrows the log to one partition. If partition is nil, it returns the whole log.
func (l Log) Only(partition *int32) (Log, error) {
	if partition == nil {
		return l, nil
	}
	p := *partition
	return Log{l.Name, Offsets{p: l.Start[p]}, Offsets{p: l.End[p]}, true}, CheckPartition(l.Name, len(l.End), p)
}

func (l Log) clamp(offset func(partition int32) int64) Offsets {
	clamped := Offsets{}
	for p, end := range l.End {
		clamped[p] = min(max(offset(p), l.Start[p]), end)
	}
	return clamped
}

func list(ctx context.Context, ask func(context.Context, ...string) (kadm.ListedOffsets, error), name string) (Offsets, error) {
	listed, err := ask(ctx, name)
	if err == nil {
		err = listed.Error()
	}
	if err != nil {
		return nil, Explain(name, err)
	}
	offsets := Offsets{}
	for p, o := range listed[name] {
		offsets[p] = o.Offset
	}
	return offsets, nil
}

// Lookup returns the topic's partitions and their leaders.
func Lookup(ctx context.Context, admin *kadm.Client, name string) (kadm.TopicDetail, error) {
	if name == "" { // Given no name, the client would look the topic up by its id.
		return kadm.TopicDetail{}, Explain(name, kerr.InvalidTopicException)
	}
	topics, err := admin.ListTopicsWithInternal(ctx, name)
	if err == nil {
		err = topics.Error()
	}
	return topics[name], Explain(name, err)
}

// AutoCreate asks the cluster to create a topic on first use, which the cluster may refuse. It returns the topic's number of
// partitions.
func AutoCreate(ctx context.Context, client *kgo.Client, name string) (partitions int, err error) {
	req := kmsg.NewPtrMetadataRequest()
	req.AllowAutoTopicCreation, req.Topics = true, []kmsg.MetadataRequestTopic{{Topic: &name}}
	// Kafka answers that the topic is unknown both while it is creating it and when it refuses to. So retry, but only briefly.
	for began := time.Now(); ; time.Sleep(pollWait) {
		resp, err := req.RequestWith(ctx, client)
		if err != nil {
			return 0, Explain(name, err)
		}
		for _, t := range resp.Topics {
			partitions, err = len(t.Partitions), kerr.ErrorForCode(t.ErrorCode)
		}
		if !kerr.IsRetriable(err) || time.Since(began) > creationWait {
			return partitions, Explain(name, err)
		}
	}
}

// CheckPartition fails unless a topic with so many partitions has partition p.
func CheckPartition(name string, partitions int, p int32) error {
	if p < 0 || int(p) >= partitions {
		return fmt.Errorf("topic %q has no partition %d; they go from 0 to %d", name, p, partitions-1)
	}
	return nil
}

var (
	// ErrMissing means that a topic does not exist.
	ErrMissing = errors.New("there is no topic")
	// ErrInterrupted means that the context ended before a read or a write had finished.
	ErrInterrupted = errors.New("interrupted before the end")
)

// Explain rewords a broker's error about a topic for the user. It returns nil for nil.
func Explain(name string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, context.Canceled):
		return ErrInterrupted
	case errors.Is(err, kerr.UnknownTopicOrPartition), errors.Is(err, kerr.UnknownTopicID):
		return fmt.Errorf("%w %q; silt topics lists them, and silt topics create makes one", ErrMissing, name)
	case errors.Is(err, kerr.InvalidTopicException):
		return fmt.Errorf("%q cannot be used as a topic; a name has up to 249 of a-z, A-Z, 0-9, '.', '_' and '-', and is not that of an internal topic", name)
	}
	return fmt.Errorf("topic %q: %w", name, err)
}
