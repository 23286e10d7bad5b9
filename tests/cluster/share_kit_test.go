package cluster

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/testkit/wire"
)

// The types of acknowledgement.
const (
	accepted int8 = 1 + iota
	released
	rejected
)

// A jobQueue is a share group that reads the one partition of a topic from its start.
type jobQueue struct {
	group   string
	p       partition
	topicID [16]byte
}

// newJobQueue writes so many records in one batch. The gateway must be the group's coordinator.
func (g gateway) newJobQueue(group string, records int) *jobQueue {
	g.t.Helper()
	admin := g.connect()
	q := &jobQueue{group: group, p: admin.createTopic("jobs", 1)}
	q.topicID = admin.describe("jobs").TopicID
	admin.configureTopic("jobs", "retention.ms", "-1")
	admin.wantStored(q.p, batchOf(slices.Repeat([]string{"job"}, records)...), 0)
	admin.configure(kmsg.ConfigResourceTypeGroupConfig, group, "share.record.lock.duration.ms", "60000")
	eventually(g.t, "the group", func() bool { return q.restart(admin, 0) == 0 })
	return q
}

// restart creates the group if need be, and has it begin at an offset. With -1, its configs choose the offset.
func (q *jobQueue) restart(admin *client, start int64) (code int16) {
	return ask(admin, &kmsg.AlterShareGroupOffsetsRequest{GroupID: q.group, Topics: []kmsg.AlterShareGroupOffsetsRequestTopic{{
		Topic: q.p.topic, Partitions: []kmsg.AlterShareGroupOffsetsRequestTopicPartition{{StartOffset: start}},
	}}}).ErrorCode
}

// in returns the same group's queue in another partition of the topic.
func (q *jobQueue) in(index int32) *jobQueue {
	return &jobQueue{group: q.group, p: partition{q.p.topic, index}, topicID: q.topicID}
}

// awaitStart waits until a gateway is the group's coordinator, and reports this start offset.
func (q *jobQueue) awaitStart(g gateway, start int64) {
	g.t.Helper()
	admin := g.connect()
	eventually(g.t, fmt.Sprint("the start offset ", start), func() bool {
		req := &kmsg.DescribeShareGroupOffsetsRequest{Groups: []kmsg.DescribeShareGroupOffsetsRequestGroup{{GroupID: q.group}}}
		described := ask(admin, req).Groups[0]
		return len(described.Topics) > 0 && described.Topics[0].Partitions[0].StartOffset == start
	})
}

// A jobWorker is one share session. It sends no heartbeats, since any member may fetch any partition.
type jobWorker struct {
	*client
	*jobQueue
	member string
	epoch  int32
}

func (q *jobQueue) worker(g gateway, member string) *jobWorker {
	return &jobWorker{client: g.connect(), jobQueue: q, member: member}
}

func (w *jobWorker) exchange(req kmsg.Request) kmsg.Response {
	w.t.Helper()
	w.epoch++
	resp, err := w.conn.Do(req)
	must(w.t, err)
	return resp
}

// poll asks for up to so many records. The session must still exist.
func (w *jobWorker) poll(records int32, wait time.Duration) kmsg.ShareFetchResponseTopicPartition {
	w.t.Helper()
	resp := w.exchange(&kmsg.ShareFetchRequest{
		Version: 2, GroupID: &w.group, MemberID: &w.member, ShareSessionEpoch: w.epoch,
		MaxWaitMillis: millis(wait), MinBytes: 1, MaxBytes: 1 << 20, MaxRecords: records, ShareAcquireMode: 1,
		Topics: []kmsg.ShareFetchRequestTopic{{TopicID: w.topicID, Partitions: []kmsg.ShareFetchRequestTopicPartition{{Partition: w.p.index}}}},
	}).(*kmsg.ShareFetchResponse)
	wantCode(w.t, resp.ErrorCode, noError)
	return resp.Topics[0].Partitions[0]
}

// takes waits for records, and checks their offsets and delivery counts, written as "2#1 3#1". It returns their batches.
func (w *jobWorker) takes(expected string) []wire.Batch {
	w.t.Helper()
	var got kmsg.ShareFetchResponseTopicPartition
	eventually(w.t, "records", func() bool {
		got = w.poll(int32(len(strings.Fields(expected))), time.Second)
		return len(got.AcquiredRecords) > 0
	})
	var deliveries []string
	for _, r := range got.AcquiredRecords {
		for offset := r.FirstOffset; offset <= r.LastOffset; offset++ {
			deliveries = append(deliveries, fmt.Sprint(offset, "#", r.DeliveryCount))
		}
	}
	want(w.t, "the deliveries", strings.Join(deliveries, " "), expected)
	batches, _, err := wire.SplitBatches(got.Records)
	must(w.t, err)
	return batches
}

// say gives a verdict on each record from first on.
func (w *jobWorker) say(first int64, verdicts ...int8) (code int16) {
	w.t.Helper()
	resp := w.exchange(&kmsg.ShareAcknowledgeRequest{
		Version: 2, GroupID: &w.group, MemberID: &w.member, ShareSessionEpoch: w.epoch,
		Topics: []kmsg.ShareAcknowledgeRequestTopic{{TopicID: w.topicID, Partitions: []kmsg.ShareAcknowledgeRequestTopicPartition{{
			Partition: w.p.index,
			AcknowledgementBatches: []kmsg.ShareAcknowledgeRequestTopicPartitionAcknowledgementBatch{{
				FirstOffset: first, LastOffset: first + int64(len(verdicts)) - 1, AcknowledgeTypes: verdicts,
			}},
		}}}},
	}).(*kmsg.ShareAcknowledgeResponse)
	wantCode(w.t, resp.ErrorCode, noError)
	return resp.Topics[0].Partitions[0].ErrorCode
}

// says is say, repeated for as long as the group's owner is away.
func (w *jobWorker) says(first int64, verdicts ...int8) {
	w.t.Helper()
	var code int16
	eventually(w.t, "the group's owner", func() bool {
		code = w.say(first, verdicts...)
		return code != kerr.KafkaStorageError.Code
	})
	wantCode(w.t, code, noError)
}
