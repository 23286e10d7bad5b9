package api

import (
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// MaxHold is how long a produce is held through an outage before it is refused. It is no longer because some clients
	// stop waiting at 10 s, and no shorter because others spend all their retries within a second if they are refused at once.
	MaxHold = 9 * time.Second
	// minHold gives a write the time to reach the bucket. On Kafka a produce's timeout bounds only the wait for followers,
	// so clients set it as low as 100 ms and still wait for the answer. A client that stops waiting closes its connection,
	// which withdraws its batches.
	minHold = 5 * time.Second
	// unacknowledgedHold is for acks=0. It is longer, because nobody will send those batches again.
	unacknowledgedHold = 30 * time.Second
)

// ProduceHold returns how long after its arrival a produce may still be committed.
func ProduceHold(req *kmsg.ProduceRequest) time.Duration {
	switch {
	case req.Acks == 0:
		return unacknowledgedHold
	case req.TimeoutMillis <= 0:
		return MaxHold
	}
	return min(max(time.Duration(req.TimeoutMillis)*time.Millisecond, minHold), MaxHold)
}
