//go:build compat

package differential

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// The conditions under which tolerances apply.

func siltHas(value string) func(mismatch) bool {
	return func(m mismatch) bool { return m.silt.String() == value }
}

func values(onKafka, onSilt string) func(mismatch) bool {
	return func(m mismatch) bool { return m.kafka.String() == onKafka && m.silt.String() == onSilt }
}

func neither(value string) func(mismatch) bool {
	return func(m mismatch) bool { return m.kafka.String() != value && m.silt.String() != value }
}

// bothFromClocks holds if both values are times within this run. Those come from the
// brokers' clocks, because the run dates all its records earlier.
func bothFromClocks(m mismatch) bool {
	return !slices.ContainsFunc([]*node{m.kafka, m.silt}, func(n *node) bool {
		millis, err := strconv.ParseInt(n.String(), 10, 64)
		return err != nil || millis < began.UnixMilli() || millis > time.Now().UnixMilli()
	})
}

var began = time.Now()

func all(conditions ...func(mismatch) bool) func(mismatch) bool {
	return func(m mismatch) bool {
		return !slices.ContainsFunc(conditions, func(holds func(mismatch) bool) bool { return !holds(m) })
	}
}

func within(entry string) func(mismatch) bool {
	return func(m mismatch) bool { return strings.Contains(m.path, entry) }
}

func refused(m mismatch) bool { return m.inKafka.get("ErrorCode") != "0" }

func createsNamesThatCollide(m mismatch) bool {
	colliding := m.s.topics[subscribable:]
	for _, t := range colliding {
		asked := func(ask kmsg.CreateTopicsRequestTopic) bool { return ask.Topic == t.name }
		if len(t.ends) > 0 || !slices.ContainsFunc(m.req.(*kmsg.CreateTopicsRequest).Topics, asked) {
			return false
		}
	}
	return strings.Contains(m.path, colliding[0].name) || strings.Contains(m.path, colliding[1].name)
}

// createsTopic holds within the entries of topics that a Metadata request has Kafka create.
func createsTopic(m mismatch) bool {
	req := m.req.(*kmsg.MetadataRequest)
	return (req.Version < 4 || req.AllowAutoTopicCreation) && slices.ContainsFunc(m.s.topics, func(t *topic) bool {
		return len(t.ends) == 0 && strings.Contains(m.path, strconv.Quote(t.name))
	})
}

func rejoinsUnderOwnID(m mismatch) bool {
	req := m.req.(*kmsg.ConsumerGroupHeartbeatRequest)
	return m.inKafka.get("ErrorCode") == "111" && req.MemberID == m.s.consumers[0].seats[2].id
}

// sequenceIsAhead holds if the partition's batch was sent after a gap. Newer versions name its topic only by id.
func sequenceIsAhead(m mismatch) bool {
	return slices.ContainsFunc(m.s.gaps, func(at place) bool {
		return m.inKafka.number("Partition") == int64(at.index) && (m.req.GetVersion() >= 13 || m.above.get("Topic") == strconv.Quote(at.name))
	})
}

func answersRetry(m mismatch) bool {
	return m.s.retrying && m.silt.String() == "-1"
}

// stableBeforeStart holds if Kafka's stable offset is the base of a batch in which the log now starts.
func stableBeforeStart(m mismatch) bool {
	onKafka, _ := strconv.ParseInt(m.kafka.String(), 10, 64)
	onSilt, _ := strconv.ParseInt(m.silt.String(), 10, 64)
	return m.inKafka.number("Timestamp") <= 0 && onKafka >= 0 && onKafka < onSilt && onSilt-onKafka < maxRecords &&
		slices.ContainsFunc(m.s.starts, func(start logStart) bool { return start.offset == onSilt })
}

// abortedBeyondBatches holds for an aborted transaction that begins after the batches
// served, or for a missing list of them when no batches were served.
func abortedBeyondBatches(m mismatch) bool {
	served := m.inSilt.children["RecordBatches"].children["Batches"].children
	if m.kafka.String() == null {
		return len(served) == 0 && m.silt.String() == "{}"
	}
	for _, b := range served {
		if b.number("FirstOffset") >= m.kafka.number("FirstOffset") {
			return false
		}
	}
	return m.silt == nil
}

func echoesConfig(m mismatch) bool {
	for _, t := range m.req.(*kmsg.CreateTopicsRequest).Topics {
		for _, c := range t.Configs {
			if c.Value != nil && strconv.Quote(c.Name) == m.inKafka.get("Name") && strconv.Quote(*c.Value) == m.kafka.String() {
				return true
			}
		}
	}
	return false
}

// fragmentUsedTheRoom holds if Kafka spent some of a small fetch's bytes on part of another partition's batch.
func fragmentUsedTheRoom(m mismatch) bool {
	const small = 1000
	here := m.inKafka.String()
	return m.req.(*kmsg.FetchRequest).MaxBytes < small && len(fragments.FindAllString(m.answer.String(), -1)) > len(fragments.FindAllString(here, -1))
}

var fragments = regexp.MustCompile(`Fragment:[1-9]`)

// hasTwoFaults holds if one broker refuses a batch for its content, and the other for its acks, its codec or its transaction.
func hasTwoFaults(m mismatch) bool {
	content, transaction := []string{"2", "10", "32", "76", "87"}, []string{"47", "48", "49", "120"}
	onKafka, onSilt := m.inKafka.get("ErrorCode"), m.inSilt.get("ErrorCode")
	return slices.Contains(content, onKafka) && onSilt == "21" ||
		(onKafka == "76" || slices.Contains(transaction, onKafka)) && slices.Contains(content, onSilt)
}

// namesDeletedTopics holds if Kafka alone lists some topics, and none of them exists.
func namesDeletedTopics(m mismatch) bool {
	listed := m.kafka.String()
	return (m.silt == nil || m.silt.String() == null) && !strings.Contains(listed, offsetsTopic) &&
		!slices.ContainsFunc(m.s.topics, func(t *topic) bool { return len(t.ends) > 0 && strings.Contains(listed, strconv.Quote(t.name)) })
}

// findsDeletedRecord holds if Kafka names a record from before the start of its log as the one with the largest timestamp.
func findsDeletedRecord(m mismatch) bool {
	return m.inKafka.number("Timestamp") > 0 && slices.ContainsFunc(m.s.starts, func(start logStart) bool {
		return strings.Contains(m.path, fmt.Sprintf("[%q].Partitions[%d]", start.topic, start.partition)) && m.inKafka.number("Offset") < start.offset
	})
}

// namesPartitionWithoutNews holds if Silt alone lists a partition, with no error and no records.
func namesPartitionWithoutNews(m mismatch) bool {
	return m.kafka.String() == null && !shareNews.MatchString(m.silt.String())
}

var shareNews = regexp.MustCompile(`ErrorCode:[^0]|FirstOffset`)
