package conformance

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/testkit/wire"
)

// The group configs that cases set. Each takes its value after the sign.
const (
	shareReset         = "share.auto.offset.reset="
	shareLockMillis    = "share.record.lock.duration.ms="
	shareDeliveryLimit = "share.delivery.count.limit="
	shareLockLimit     = "share.partition.max.record.locks="
	shareIsolation     = "share.isolation.level="
	shareRenewal       = "share.renew.acknowledge.enable="
	deadLetterTopic    = "errors.deadletterqueue.topic.name="
	deadLetterCopy     = "errors.deadletterqueue.copy.record.enable="
)

// The types of acknowledgement.
const (
	ackGap int8 = iota
	ackAccept
	ackRelease
	ackReject
	ackRenew
)

const (
	recordLimitMode   int8  = 1 // The acquire mode that obeys MaxRecords exactly.
	openSessionEpoch  int32 = 0
	closeSessionEpoch int32 = -1
)

// A queue is a share group and the partition that it reads.
type queue struct {
	*client
	partition
	group string
}

// newQueue returns a group that starts at the beginning of a new partition, unless its configs say otherwise.
func newQueue(t *testing.T, configs ...string) *queue {
	t.Helper()
	return newQueueOn(t, connect(t).newPartition(), configs...)
}

func newQueueOn(t *testing.T, p partition, configs ...string) *queue {
	t.Helper()
	q := &queue{connect(t), p, newGroup(t)}
	// Locks last as long as they can, so that none ends during a slow run. Kafka would assign only once a second.
	q.configure(append(list(shareReset+"earliest", shareLockMillis+"60000", "share.assignment.interval.ms=0"), configs...)...)
	return q
}

// configure sets group configs of the form "name=value". The last value for a name counts.
func (q *queue) configure(configs ...string) {
	q.t.Helper()
	wantCode(q.t, q.alterGroup(q.group, changesOf(configs...)...), noError)
}

func changesOf(configs ...string) (changes []configChange) {
	for _, config := range configs {
		name, value, _ := strings.Cut(config, "=")
		changes = append(slices.DeleteFunc(changes, func(c configChange) bool { return c.Name == name }), set(name, value))
	}
	return changes
}

// fill writes batches of these sizes.
func (q *queue) fill(sizes ...int) *queue {
	q.t.Helper()
	for _, size := range sizes {
		q.write(q.partition, batchOf(slices.Repeat(list("job"), size)...))
	}
	return q
}

// worker returns a new member that has been assigned a partition. It has no session yet.
func (q *queue) worker() *shareMember {
	q.t.Helper()
	m := newShareMember(q.t, q.group, q.topic)
	m.p = q.partition
	eventually(q.t, "an assignment", func() bool { m.beat(); return len(m.assigned) > 0 })
	return m
}

// A shareMember speaks the protocol of share groups on a connection of its own.
type shareMember struct {
	*client
	kmsg.ShareGroupHeartbeatRequest // What it sends next.

	assigned     map[topicID][]int32
	p            partition // What it fetches and acknowledges.
	sessionEpoch int32     // Of its next request.
}

func newShareMember(t *testing.T, group string, topics ...topic) *shareMember {
	t.Helper()
	return &shareMember{client: connect(t), ShareGroupHeartbeatRequest: kmsg.ShareGroupHeartbeatRequest{
		GroupID: group, MemberID: "member-" + newName(), SubscribedTopicNames: each(topics, func(t topic) string { return t.name }),
	}}
}

// try sends one heartbeat and changes nothing in m.
func (m *shareMember) try() *kmsg.ShareGroupHeartbeatResponse {
	m.t.Helper()
	return ask(m.client, &m.ShareGroupHeartbeatRequest)
}

// beat sends a heartbeat and adopts the answer.
func (m *shareMember) beat() *kmsg.ShareGroupHeartbeatResponse {
	m.t.Helper()
	resp := m.try()
	wantCode(m.t, resp.ErrorCode, noError)
	m.MemberEpoch = resp.MemberEpoch
	if resp.Assignment != nil {
		m.assigned = map[topicID][]int32{}
		for _, topic := range resp.Assignment.TopicPartitions {
			m.assigned[topic.TopicID] = slices.Sorted(slices.Values(topic.Partitions))
		}
	}
	return resp
}

// awaitAssigned heartbeats until m has exactly these partitions of a topic.
func (m *shareMember) awaitAssigned(of topic, indexes ...int32) {
	m.t.Helper()
	eventually(m.t, fmt.Sprint("partitions ", indexes), func() bool { m.beat(); return slices.Equal(m.assigned[of.id], indexes) })
}

// leave ends m's session, if it has one, and then its membership.
func (m *shareMember) leave() {
	m.t.Helper()
	if m.sessionEpoch != openSessionEpoch {
		m.closeSession()
	}
	m.MemberEpoch = leaveEpoch
	m.beat()
}

// quit disconnects and leaves. Kafka serves from the state that it has cached until the last member has disconnected. It drops that
// state and the member's session under one lock, so quit leaves the session open and waits for it to go.
func (m *shareMember) quit() {
	m.t.Helper()
	must(m.t, m.conn.Close())
	m.client = connect(m.t)
	probe := shareAcknowledgeRequest(m.GroupID, m.MemberID, m.sessionEpoch+1, m.p) // Its wrong epoch keeps it from having any effect.
	eventually(m.t, "the session's end", func() bool { return ask(m.client, probe).ErrorCode == kerr.ShareSessionNotFound.Code })
	m.sessionEpoch = openSessionEpoch
	m.leave()
}

type shareAck = kmsg.ShareAcknowledgeRequestTopicPartitionAcknowledgementBatch

// ackOf acknowledges the offsets from first to last, with one type for all or one for each.
func ackOf(first, last int64, types ...int8) shareAck {
	return shareAck{FirstOffset: first, LastOffset: last, AcknowledgeTypes: types}
}

// shareFetchRequest opens a session, and does not wait for records.
func shareFetchRequest(group, memberID string, partitions ...partition) *kmsg.ShareFetchRequest {
	req := &kmsg.ShareFetchRequest{GroupID: &group, MemberID: &memberID, MinBytes: 1, MaxBytes: 1 << 20, MaxRecords: 500, BatchSize: 500}
	for _, p := range partitions {
		if n := len(req.Topics); n == 0 || req.Topics[n-1].TopicID != p.id {
			req.Topics = append(req.Topics, kmsg.ShareFetchRequestTopic{TopicID: p.id})
		}
		last := &req.Topics[len(req.Topics)-1]
		last.Partitions = append(last.Partitions, kmsg.ShareFetchRequestTopicPartition{Partition: p.index})
	}
	return req
}

// A fetchOption changes a ShareFetch of one partition.
type fetchOption func(*kmsg.ShareFetchRequest)

func atMost(records int32) fetchOption {
	return func(req *kmsg.ShareFetchRequest) { req.MaxRecords, req.ShareAcquireMode = records, recordLimitMode }
}

func about(records int32) fetchOption {
	return func(req *kmsg.ShareFetchRequest) { req.MaxRecords = records }
}

func waiting(d time.Duration) fetchOption {
	return func(req *kmsg.ShareFetchRequest) { req.MaxWaitMillis = int32(d.Milliseconds()) }
}

func carrying(acks ...shareAck) fetchOption {
	return func(req *kmsg.ShareFetchRequest) {
		req.Topics[0].Partitions[0].AcknowledgementBatches = each(acks, func(a shareAck) kmsg.ShareFetchRequestTopicPartitionAcknowledgementBatch {
			return kmsg.ShareFetchRequestTopicPartitionAcknowledgementBatch(a)
		})
	}
}

func onlyRenewing(req *kmsg.ShareFetchRequest) {
	req.IsRenewAck, req.MaxWaitMillis, req.MinBytes, req.MaxBytes, req.MaxRecords = true, 0, 0, 0, 0
}

// nextFetch returns the session's next request, and counts it as sent.
func (m *shareMember) nextFetch(options ...fetchOption) *kmsg.ShareFetchRequest {
	req := shareFetchRequest(m.GroupID, m.MemberID, m.p)
	req.ShareSessionEpoch = m.sessionEpoch
	m.sessionEpoch++
	for _, option := range options {
		option(req)
	}
	return req
}

type shareResult = kmsg.ShareFetchResponseTopicPartition

// resultFor returns what an answer says of a partition. That is blank if the answer leaves the partition out.
func resultFor(t *testing.T, resp *kmsg.ShareFetchResponse, p partition) shareResult {
	t.Helper()
	wantCode(t, resp.ErrorCode, noError)
	for _, topic := range resp.Topics {
		for _, result := range topic.Partitions {
			if topic.TopicID == p.id && result.Partition == p.index {
				want(t, "records are null", result.Records == nil, false)
				return result
			}
		}
	}
	return shareResult{}
}

// poll sends one ShareFetch.
func (m *shareMember) poll(options ...fetchOption) shareResult {
	m.t.Helper()
	return resultFor(m.t, ask(m.client, m.nextFetch(options...)), m.p)
}

// take polls until it has acquired something.
func (m *shareMember) take(options ...fetchOption) (result shareResult) {
	m.t.Helper()
	eventually(m.t, "records", func() bool {
		result = m.poll(append([]fetchOption{waiting(time.Second)}, options...)...)
		wantCode(m.t, result.ErrorCode, noError)
		return len(result.AcquiredRecords) > 0
	})
	return result
}

// takes checks what m acquires next, in the notation of acquiredIn.
func (m *shareMember) takes(expected string, options ...fetchOption) shareResult {
	m.t.Helper()
	result := m.take(options...)
	want(m.t, "acquired", acquiredIn(result), expected)
	return result
}

func (m *shareMember) takesNothing() {
	m.t.Helper()
	result := m.poll(waiting(20 * time.Millisecond))
	wantCode(m.t, result.ErrorCode, noError)
	want(m.t, "acquired", acquiredIn(result), "")
}

// acquiredIn writes "0-2#1 5#2" for offsets 0 to 2 on their first delivery and offset 5 on its second.
// It joins neighbours, because a broker may split a range where it likes.
func acquiredIn(result shareResult) string {
	type acquired = kmsg.ShareFetchResponseTopicPartitionAcquiredRecord
	var joined []acquired
	for _, r := range result.AcquiredRecords {
		if n := len(joined) - 1; n >= 0 && joined[n].LastOffset+1 == r.FirstOffset && joined[n].DeliveryCount == r.DeliveryCount {
			joined[n].LastOffset = r.LastOffset
		} else {
			joined = append(joined, r)
		}
	}
	return strings.Join(each(joined, func(r acquired) string {
		span := strconv.FormatInt(r.FirstOffset, 10)
		if r.LastOffset != r.FirstOffset {
			span += fmt.Sprint("-", r.LastOffset)
		}
		return fmt.Sprint(span, "#", r.DeliveryCount)
	}), " ")
}

func sharedBatches(t *testing.T, result shareResult) []wire.Batch {
	t.Helper()
	return batchesIn(t, fetchResult{ErrorCode: result.ErrorCode, RecordBatches: result.Records})
}

func sharedBases(t *testing.T, result shareResult) []int64 {
	t.Helper()
	return each(sharedBatches(t, result), func(b wire.Batch) int64 { return b.FirstOffset })
}

func shareAcknowledgeRequest(group, memberID string, epoch int32, p partition, acks ...shareAck) *kmsg.ShareAcknowledgeRequest {
	req := &kmsg.ShareAcknowledgeRequest{GroupID: &group, MemberID: &memberID, ShareSessionEpoch: epoch}
	if len(acks) > 0 {
		req.Topics = []kmsg.ShareAcknowledgeRequestTopic{{
			TopicID: p.id, Partitions: []kmsg.ShareAcknowledgeRequestTopicPartition{{Partition: p.index, AcknowledgementBatches: acks}},
		}}
	}
	req.IsRenewAck = slices.ContainsFunc(acks, func(a shareAck) bool { return slices.Contains(a.AcknowledgeTypes, ackRenew) })
	return req
}

// nextAcknowledge returns the session's next request, and counts it as sent.
func (m *shareMember) nextAcknowledge(acks ...shareAck) *kmsg.ShareAcknowledgeRequest {
	m.sessionEpoch++
	return shareAcknowledgeRequest(m.GroupID, m.MemberID, m.sessionEpoch-1, m.p, acks...)
}

// tryAcknowledge returns the code of the request, or else that of its partition.
func (m *shareMember) tryAcknowledge(acks ...shareAck) (code int16) {
	m.t.Helper()
	resp := ask(m.client, m.nextAcknowledge(acks...))
	if resp.ErrorCode != 0 {
		return resp.ErrorCode
	}
	return only(m.t, only(m.t, resp.Topics).Partitions).ErrorCode
}

func (m *shareMember) acknowledge(acks ...shareAck) {
	m.t.Helper()
	wantAnswer(m.t, "the acknowledgement", m.tryAcknowledge(acks...), noError)
}

func (m *shareMember) closeSession(acks ...shareAck) {
	m.t.Helper()
	m.sessionEpoch = closeSessionEpoch
	want(m.t, "errors on closing", errorCodes(ask(m.client, m.nextAcknowledge(acks...))), nil)
}

type shareOffset = kmsg.DescribeShareGroupOffsetsResponseGroupTopicPartition

// shareOffsetsRequest asks for all of a group's partitions if it is given none.
func shareOffsetsRequest(group string, partitions ...partition) *kmsg.DescribeShareGroupOffsetsRequest {
	type asked = kmsg.DescribeShareGroupOffsetsRequestGroupTopic
	return &kmsg.DescribeShareGroupOffsetsRequest{Groups: []kmsg.DescribeShareGroupOffsetsRequestGroup{{
		GroupID: group, Topics: each(partitions, func(p partition) asked { return asked{Topic: p.name, Partitions: []int32{p.index}} }),
	}}}
}

func (c *client) shareOffset(group string, p partition) shareOffset {
	c.t.Helper()
	described := only(c.t, ask(c, shareOffsetsRequest(group, p)).Groups)
	wantCode(c.t, described.ErrorCode, noError)
	return only(c.t, only(c.t, described.Topics).Partitions)
}

// shareStarts returns the start offset of each of a group's partitions, by its label.
func (c *client) shareStarts(group string) map[string]int64 {
	c.t.Helper()
	described, starts := only(c.t, ask(c, shareOffsetsRequest(group)).Groups), map[string]int64{}
	wantCode(c.t, described.ErrorCode, noError)
	for _, t := range described.Topics {
		for _, p := range t.Partitions {
			starts[topic{name: t.Topic}.partition(p.Partition).label()] = p.StartOffset
		}
	}
	return starts
}

// awaitLag waits until the group has this many records left to finish.
func (q *queue) awaitLag(lag int64) {
	q.t.Helper()
	var got shareOffset
	defer func() { want(q.t, "lag", got.Lag, lag) }() // Also when the wait is given up.
	eventually(q.t, "the lag", func() bool { got = q.shareOffset(q.group, q.partition); return got.Lag == lag })
}

func (c *client) describeShares(group string) kmsg.ShareGroupDescribeResponseGroup {
	c.t.Helper()
	described := only(c.t, ask(c, &kmsg.ShareGroupDescribeRequest{GroupIDs: list(group)}).Groups)
	slices.SortFunc(described.Members, func(a, b kmsg.ShareGroupDescribeResponseGroupMember) int { return cmp.Compare(a.MemberID, b.MemberID) })
	return described
}
