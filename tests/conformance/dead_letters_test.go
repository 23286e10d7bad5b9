package conformance

import (
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/testkit/wire"
)

const takesDeadLetters = "errors.deadletterqueue.group.enable=true"

func (c *client) newDeadLetterTopic(partitions int32) topic {
	c.t.Helper()
	return c.newTopicNamed("dlq."+newName(), partitions, takesDeadLetters)
}

// awaitLetters returns a partition's records once it has this many.
func (c *client) awaitLetters(p partition, count int64) []wire.Record {
	c.t.Helper()
	eventually(c.t, "dead letters", func() bool { return c.listOffset(p, latest).Offset >= count })
	return c.readAll(p)
}

// wantLetter checks the headers of the dead letter for one of q's offsets.
func (q *queue) wantLetter(letter wire.Record, offset int64, deliveries int, message string) {
	q.t.Helper()
	want(q.t, "headers", each(letter.Headers, func(h kmsg.Header) string { return h.Key + "=" + string(h.Value) }), list(
		"__dlq.errors.topic="+q.name, fmt.Sprint("__dlq.errors.partition=", q.index), fmt.Sprint("__dlq.errors.offset=", offset),
		"__dlq.errors.group="+q.group, fmt.Sprint("__dlq.errors.delivery.count=", deliveries), "__dlq.errors.message="+message,
	))
}

// Programs that read dead letters tell the causes apart by these texts.
const (
	rejectedMessage  = "Offset rejected by client."
	exhaustedMessage = "Offset delivery count exceeded the threshold."
)

func TestARejectedRecordBecomesADeadLetter(t *testing.T) {
	t.Parallel()
	for _, copies := range []bool{false, true} {
		t.Run(fmt.Sprint("copies ", copies), func(t *testing.T) {
			c, began := connect(t), time.Now()
			letters := c.newDeadLetterTopic(1).partition(0)
			q := newQueue(t, deadLetterTopic+letters.name, fmt.Sprint(deadLetterCopy, copies))
			records := recordsOf("accepted", "gap", "rejected")
			records[2].Key, records[2].Headers = []byte("key"), []kmsg.Header{{Key: "own", Value: []byte("header")}}
			c.write(q.partition, wire.NewBatch(wire.Codecs[1], records...))
			m := q.worker()
			m.takes("0-2#1")
			m.acknowledge(ackOf(0, 2, ackAccept, ackGap, ackReject))
			q.awaitLag(0)

			letter, expected := only(t, c.awaitLetters(letters, 1)), wire.Record{}
			if copies {
				expected = records[2]
			}
			q.wantLetter(letter, 2, 1, rejectedMessage)
			want(t, "key", letter.Key, expected.Key)
			want(t, "value", letter.Value, expected.Value)
			wantSince(t, "timestamp", letter.Timestamp, began)
			m.takesNothing()
		})
	}
}

func TestARecordAtTheDeliveryLimitBecomesADeadLetter(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		lockMillis string
		giveBack   func(*shareMember)
	}{
		"released":      {"60000", func(m *shareMember) { m.acknowledge(ackOf(0, 0, ackRelease)) }},
		"session ended": {"60000", func(m *shareMember) { m.closeSession() }},
		"timed out":     {"1000", func(*shareMember) {}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			letters := connect(t).newDeadLetterTopic(1).partition(0)
			q := newQueue(t, deadLetterTopic+letters.name, shareDeliveryLimit+"2", shareLockMillis+tc.lockMillis).fill(1)
			m := q.worker()
			for _, delivery := range list("0#1", "0#2") {
				m.takes(delivery)
				tc.giveBack(m)
			}
			q.wantLetter(only(t, q.awaitLetters(letters, 1)), 0, 2, exhaustedMessage)
			q.awaitLag(0)
		})
	}
}

func TestDeadLettersGoToTheSourcesPartitionModuloTheCount(t *testing.T) {
	t.Parallel()
	c := connect(t)
	letters := c.newDeadLetterTopic(2)
	q := newQueueOn(t, c.newTopic(4).partition(3), deadLetterTopic+letters.name).fill(3)
	m := q.worker()
	m.takes("0-2#1")
	m.acknowledge(ackOf(0, 2, ackReject))
	for offset, letter := range c.awaitLetters(letters.partition(1), 3) {
		q.wantLetter(letter, int64(offset), 1, rejectedMessage)
	}
	c.wantValues(letters.partition(0))
}

func TestADeadLetterThatCannotBeWritten(t *testing.T) {
	t.Parallel()
	c := connect(t)
	for what, name := range map[string]string{
		"no such topic":   "dlq." + newName(),
		"no prefix":       c.newTopic(1, takesDeadLetters).name,
		"it is not meant": c.newTopicNamed("dlq."+newName(), 1).name,
	} {
		t.Run(what, func(t *testing.T) {
			q := newQueue(t, deadLetterTopic+name).fill(1)
			m := q.worker()
			m.takes("0#1")
			m.acknowledge(ackOf(0, 0, ackReject))
			m.takesNothing()
			q.awaitLag(pick[int64](keptDeadLetters, 0, 1))
			if q.describeTopic(name).ErrorCode == 0 {
				q.wantValues(topic{name, q.describeTopic(name).TopicID}.partition(0))
			}

			if pick(keptDeadLetters, false, true) {
				letters := q.newDeadLetterTopic(1).partition(0)
				q.configure(deadLetterTopic + letters.name)
				q.wantLetter(only(t, q.awaitLetters(letters, 1)), 0, 1, rejectedMessage)
				q.awaitLag(0)
			}
		})
	}
}
