package load

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/silt/silt/internal/pause"
)

// AwaitTopic returns once every partition of a new topic serves. Kafka answers its creation sooner, and a client that
// came too early would spend its first seconds backing off.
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
