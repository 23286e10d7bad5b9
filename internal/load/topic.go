package load

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/pause"
)

// AwaitTopic returns once every partition of a new topic answers. Kafka reports a topic as created before that, and a client that
// started too early would spend its first seconds backing off.
func AwaitTopic(ctx context.Context, admin *kadm.Client, topic string, partitions int32) error {
	ctx, cancel := context.WithTimeout(ctx, 2*stallTimeout)
	defer cancel()
	for {
		ends, err := admin.ListEndOffsets(ctx, topic)
		if err == nil {
			err = ends.Error()
		}
		if listed := len(ends[topic]); err == nil && listed != int(partitions) {
			err = fmt.Errorf("%d of %d partitions are listed", listed, partitions)
		}
		if err == nil || errors.Is(err, kerr.TopicAuthorizationFailed) {
			return err
		}
		if !pause.For(ctx, 100*time.Millisecond) {
			return fmt.Errorf("%w: %w", ctx.Err(), err)
		}
	}
}

// CheckLength checks that the topic holds exactly as many records as were sent. That finds duplicates at the very end of a
// partition, which a follower can miss because it stops once it has every record.
func CheckLength(ctx context.Context, client *kgo.Client, topic string, sent int64) error {
	ends, err := kadm.NewClient(client).ListEndOffsets(ctx, topic)
	if err != nil {
		return fmt.Errorf("list the end offsets: %w", err)
	}
	var stored int64
	for _, end := range ends[topic] {
		if end.Err != nil {
			return fmt.Errorf("list the end offset of partition %d: %w", end.Partition, end.Err)
		}
		stored += end.Offset
	}
	if stored != sent {
		return fmt.Errorf("the topic holds %d records, but %d were sent", stored, sent)
	}
	return nil
}
