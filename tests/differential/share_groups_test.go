//go:build compat

package differential

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A queue is a share group that reads a topic of its own. The topic has one partition, which leaves the assignor no choice.
//
// The group always has a member, so its offsets never change from outside: Kafka would go on serving from the state that it
// had cached. Requests that change offsets succeed in a second group, which never has a member.
type queue struct {
	name, idleName string
	topic          *topic
	workers        []*worker
}

// A worker is a member of a queue, on connections of its own. It has joined if its epoch is above 0.
type worker struct {
	pair
	id           string
	epoch        int32
	sessionEpoch int32   // Of its next request. It is 0 if there is no session.
	held         []int64 // The offsets that it has acquired, in order.
}

// readyQueue returns the sequence's queue, and sets it up the first time.
func (s *sequence) readyQueue() *queue {
	q := s.queue
	if q.workers != nil {
		return q
	}
	for i := range 3 {
		q.workers = append(q.workers, &worker{pair: s.connect(), id: fmt.Sprint("worker-", i)})
	}
	ask(s, &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: q.name,
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{
			{Name: "share.assignment.interval.ms", Value: new("0")},
			{Name: "share.assignor.offload.enable", Value: new("false")},
			{Name: "share.session.timeout.ms", Value: new("60000")},
			{Name: "share.record.lock.duration.ms", Value: new("60000")},
			{Name: "share.delivery.count.limit", Value: new("10")},
		},
	}}})
	askAt(s, 7, &kmsg.CreateTopicsRequest{TimeoutMillis: timeoutMillis, Topics: []kmsg.CreateTopicsRequestTopic{
		{Topic: q.topic.name, NumPartitions: 1, ReplicationFactor: 1},
	}})
	s.settle()
	q.topic.id, q.topic.ends = describeTopic(s.main.kafka, q.topic.name).TopicID, []int64{0}
	// Kafka assigns a partition at once only if the group already has an offset in it.
	s.alterShareOffsetsOf(q.name, []place{{q.topic, 0}}, 0)
	ask(s, &kmsg.ShareGroupHeartbeatRequest{GroupID: q.name, MemberID: "resident", SubscribedTopicNames: []string{q.topic.name}})
	s.enqueue()
	s.warmUp(q)
	return q
}

func (s *sequence) enqueue() {
	req, places := &kmsg.ProduceRequest{Acks: -1, TimeoutMillis: timeoutMillis}, []place{{s.queue.topic, 0}}
	aim(&req.Topics, places, func(p *kmsg.ProduceRequestTopicPartition, _ place) { p.Records = s.batch().Bytes() })
	stored(askAt(s, 12, req), places)
}

func (s *sequence) shareGroupHeartbeat() {
	q := s.readyQueue()
	w := oneOf(s, q.workers...)
	req := &kmsg.ShareGroupHeartbeatRequest{GroupID: q.name, MemberID: w.id, MemberEpoch: max(w.epoch, 0), RackID: oneOf(s, nil, nil, new("rack"))}
	switch {
	case w.epoch <= 0 || s.oneIn(4):
		req.SubscribedTopicNames = oneOf(s, []string{q.topic.name}, []string{s.prefix + "absent", q.topic.name}, []string{s.prefix + "absent"})
	case s.oneIn(6):
		req.MemberEpoch = -1
	}
	switch s.IntN(40) {
	case 0:
		req.GroupID = ""
	case 1:
		req.MemberEpoch = oneOf[int32](s, -2, 1000)
	case 2:
		req.MemberID, req.MemberEpoch = oneOf(s, "stranger", ""), oneOf[int32](s, -1, 1)
	case 3:
		req.RackID = new("")
	case 4:
		req.GroupID, req.MemberEpoch = s.group(), 1000
	case 5:
		req.MemberEpoch = max(req.MemberEpoch-1, 0)
	case 6:
		req.SubscribedTopicNames = []string{}
	}
	if resp := ask(s, req); resp.ErrorCode == 0 {
		w.epoch = resp.MemberEpoch
	}
}

func (s *sequence) shareGroup() string {
	q := s.readyQueue()
	return mostly(s, oneOf(s, q.name, q.idleName), s.group())
}

func (s *sequence) shareGroupDescribe() {
	ask(s, &kmsg.ShareGroupDescribeRequest{GroupIDs: some(s, s.shareGroup), IncludeAuthorizedOperations: s.oneIn(2)})
}

// sharePlaces returns the queue's partition, and sometimes one of a topic that does not exist. Kafka takes many seconds to
// answer for a partition that an existing topic lacks.
func (s *sequence) sharePlaces() []place {
	known, unknown := place{s.readyQueue().topic, 0}, place{&topic{name: s.prefix + "absent"}, 0}
	return mostly(s, []place{known}, []place{unknown}, []place{known, unknown})
}

func (s *sequence) describeShareOffsets() {
	group := kmsg.DescribeShareGroupOffsetsRequestGroup{GroupID: s.shareGroup()}
	if group.GroupID != "" && s.oneIn(2) { // Kafka would fail on the empty id.
		aim(&group.Topics, s.sharePlaces(), byIndex)
	}
	ask(s, &kmsg.DescribeShareGroupOffsetsRequest{Groups: []kmsg.DescribeShareGroupOffsetsRequestGroup{group}})
}

func (s *sequence) alterShareOffsets() {
	q := s.readyQueue()
	s.alterShareOffsetsOf(mostly(s, q.idleName, q.name, ""), s.sharePlaces(), s.Int64N(q.topic.ends[0]+1))
}

func (s *sequence) alterShareOffsetsOf(group string, places []place, start int64) {
	req := &kmsg.AlterShareGroupOffsetsRequest{GroupID: group}
	for _, at := range places {
		req.Topics = append(req.Topics, kmsg.AlterShareGroupOffsetsRequestTopic{
			Topic: at.name, Partitions: []kmsg.AlterShareGroupOffsetsRequestTopicPartition{{Partition: at.index, StartOffset: start}},
		})
	}
	ask(s, req)
}

func (s *sequence) deleteShareOffsets() {
	req := &kmsg.DeleteShareGroupOffsetsRequest{GroupID: s.shareGroup()}
	for _, at := range s.sharePlaces() {
		req.Topics = append(req.Topics, kmsg.DeleteShareGroupOffsetsRequestTopic{Topic: at.name})
	}
	ask(s, req)
}
