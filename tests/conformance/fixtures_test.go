package conformance

import (
	"crypto/rand"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/silt/silt/internal/testkit/wire"
)

// someTime is a timestamp of a day ago, in milliseconds. It must be within the default retention.ms
// and segment.ms, or Kafka would remove a case's records while the case runs.
var someTime = time.Now().Add(-24 * time.Hour).UnixMilli()

// keepForever stops retention from removing records that are dated in 1970 while a case runs.
const keepForever = "retention.ms=-1"

// oneSegment stops Kafka from starting a new segment at a batch that is years younger than the
// first. That matters because a fetch on Kafka stops at the end of a segment.
const oneSegment = "segment.ms=" + maxLong

type topicID = [16]byte

type topic struct {
	name string
	id   topicID
}

type partition struct {
	topic
	index int32
}

func (t topic) partition(index int32) partition { return partition{t, index} }

var namesUsed atomic.Int32

// newName returns a topic name that is not in use. Later names sort after earlier ones.
func newName() string {
	return fmt.Sprintf("topic-%06d", namesUsed.Add(1))
}

// unknownTopic returns a name and an id that belong to no topic.
func unknownTopic() topic { return topic{newName(), topicID(randomBytes(16))} }

// illegalNames break the rule: 1 to 249 of [a-zA-Z0-9._-], and neither "." nor "..".
var illegalNames = map[string]string{
	"empty":     "",
	"dot":       ".",
	"two dots":  "..",
	"space":     "a b",
	"slash":     "a/b",
	"NUL":       "a\x00b",
	"not ASCII": "café",
	"too long":  strings.Repeat("a", 250),
}

// newTopic creates a topic with configs of the form "name=value", and waits until it is served.
func (c *client) newTopic(partitions int32, configs ...string) topic {
	c.t.Helper()
	return c.newTopicNamed(newName(), partitions, configs...)
}

func (c *client) newTopicNamed(name string, partitions int32, configs ...string) topic {
	c.t.Helper()
	admin := connect(c.t) // Unpinned, since only the newest version returns the id.
	created := only(c.t, ask(admin, createRequest(topicSpec(name, partitions, configs...))).Topics)
	wantCode(c.t, created.ErrorCode, noError)
	made := topic{name, created.TopicID}
	if broker.isKafka { // Kafka acknowledges a topic before it leads its partitions.
		for index := range partitions {
			eventually(c.t, "a leader", func() bool { return admin.listOffset(made.partition(index), latest).ErrorCode == 0 })
		}
	}
	return made
}

// newPartition returns the only partition of a new topic, which keeps records of any date.
func (c *client) newPartition(configs ...string) partition {
	c.t.Helper()
	return c.newTopic(1, append([]string{keepForever, oneSegment}, configs...)...).partition(0)
}

// wantNoTopic checks that a name does not exist, and is not about to.
func (c *client) wantNoTopic(name string) {
	c.t.Helper()
	c.settle()
	wantCode(c.t, connect(c.t).describeTopic(name).ErrorCode, kerr.UnknownTopicOrPartition)
}

// recordsOf returns records with these values and no keys, dated someTime.
func recordsOf(values ...string) []wire.Record {
	return each(values, func(value string) wire.Record { return wire.Record{Timestamp: someTime, Value: []byte(value)} })
}

// recordsAt returns records with these timestamps.
func recordsAt(timestamps ...int64) []wire.Record {
	return each(timestamps, func(timestamp int64) wire.Record { return wire.Record{Timestamp: timestamp, Value: []byte("v")} })
}

func batchOf(values ...string) wire.Batch {
	return wire.NewBatch(wire.Uncompressed, recordsOf(values...)...)
}

// batchOfSize returns an uncompressed batch that is exactly size bytes long.
func batchOfSize(size int) wire.Batch {
	// The overhead grows with the value, because lengths are varints.
	for valueSize := size; ; {
		batch := batchOf(strings.Repeat("x", valueSize))
		excess := len(batch.Bytes()) - size
		if excess <= 0 {
			return batch
		}
		valueSize -= max(1, excess/2)
	}
}

// numbered returns the records with the offsets that they get from first on.
func numbered(first int64, records []wire.Record) []wire.Record {
	return each(records, func(r wire.Record) wire.Record {
		r.Offset = first
		first++
		return r
	})
}

func randomBytes(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.Read(b) // It never fails.
	return b
}
