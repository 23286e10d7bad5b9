package gateway

import (
	"cmp"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// maxProduceParts is the most topics and partitions in a Produce, each of which costs far more than its bytes.
	maxProduceParts = 1 << 18
	// minFrame holds a key, a version, a correlation id and a null client id.
	minFrame = 10
)

// A call is one request and what its response needs of it.
type call struct {
	key           kmsg.Key
	api           api
	correlationID int32
	clientID      string
	request       kmsg.Request
	size          int
	arrived       time.Time
	// release gives a Produce's frame back for reuse, which its batches point into. served does for any other's memory.
	release, served func()
}

func (c *call) decode(frame []byte) error {
	r := kbin.Reader{Src: frame}
	version := r.Int16()
	c.correlationID = r.Int32()
	c.request = c.key.Request()
	c.request.SetVersion(version)
	if version < c.api.min || version > c.api.max {
		if c.key == kmsg.ApiVersions {
			return nil // A newer client has to be told which versions there are.
		}
		return fmt.Errorf("%w: %s v%d is not served", errBadFrame, c.key.Name(), version)
	}
	c.clientID = *cmp.Or(r.NullableString(), new(string))
	if c.request.IsFlexible() {
		kmsg.SkipTags(&r)
	}
	if produce, ok := c.request.(*kmsg.ProduceRequest); ok && !fewPartitions(r, produce) {
		return fmt.Errorf("%w: more than %d topics and partitions", errBadFrame, maxProduceParts)
	}
	if !r.Ok() || c.request.ReadFrom(r.Src) != nil {
		return fmt.Errorf("%w: %s v%d is malformed", errBadFrame, c.key.Name(), version)
	}
	return nil
}

// fewPartitions counts a Produce body's topics and partitions before any memory is spent on them.
func fewPartitions(r kbin.Reader, req *kmsg.ProduceRequest) bool {
	if len(r.Src) <= maxProduceParts {
		return true
	}
	text, count, records, tags := r.UnsafeNullableString, r.ArrayLen, r.NullableBytes, func() {}
	if req.IsFlexible() {
		text, count, records = r.UnsafeCompactNullableString, r.CompactArrayLen, r.CompactNullableBytes
		tags = func() { kmsg.SkipTags(&r) }
	}
	if req.Version >= 3 {
		text() // The transactional id.
	}
	r.Span(2 + 4) // Acks and the timeout.
	topics := int(count())
	parts := topics
	for ; topics > 0 && parts <= maxProduceParts; topics-- {
		if req.Version >= 13 {
			r.Uuid()
		} else {
			text()
		}
		partitions := max(int(count()), 0)
		for parts += partitions; partitions > 0 && parts <= maxProduceParts; partitions-- {
			r.Int32()
			records()
			tags()
		}
		tags()
	}
	return parts <= maxProduceParts
}
