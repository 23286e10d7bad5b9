//go:build compat

package differential

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A streamsGroup has one member at most, because tasks can be shared out in many ways. Its topology has no internal topics, which
// Kafka creates in the background.
type streamsGroup struct {
	topology *kmsg.StreamsGroupHeartbeatRequestTopology // Nil until the group is first used.
	epoch    int32
	tasks    []kmsg.TaskIDs
}

func (s *sequence) streamsGroupName() string { return s.prefix + "streams" }

func (s *sequence) setUpStreamsGroup() {
	ask(s, &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: s.streamsGroupName(),
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{
			{Name: "streams.assignment.interval.ms", Value: new("0")},
			{Name: "streams.initial.rebalance.delay.ms", Value: new("0")},
			{Name: "streams.session.timeout.ms", Value: new(fmt.Sprint(consumerSession.Milliseconds()))},
		},
	}}})
	s.settle()
	reader := kmsg.StreamsGroupHeartbeatRequestTopologySubtopology{SubtopologyID: "0", SourceTopics: []string{s.topics[0].name, s.topics[1+s.IntN(2)].name}}
	if s.oneIn(3) {
		reader.CopartitionGroups = []kmsg.StreamsGroupHeartbeatRequestTopologySubtopologyCopartitionGroup{{SourceTopics: []int16{0, 1}}}
	}
	s.streams.topology = &kmsg.StreamsGroupHeartbeatRequestTopology{Subtopologies: []kmsg.StreamsGroupHeartbeatRequestTopologySubtopology{reader}}
}

func (s *sequence) streamsGroupHeartbeat() {
	g := &s.streams
	if g.topology == nil {
		s.setUpStreamsGroup()
	}
	req := kmsg.NewPtrStreamsGroupHeartbeatRequest()
	req.Group, req.MemberID, req.MemberEpoch = s.streamsGroupName(), "thread", max(g.epoch, 0)
	switch {
	case g.epoch <= 0:
		req.Topology, req.RebalanceTimeoutMillis, req.ProcessID = g.topology, maxSessionMillis, new("process")
		req.ActiveTasks, req.StandbyTasks, req.WarmupTasks = []kmsg.TaskIDs{}, []kmsg.TaskIDs{}, []kmsg.TaskIDs{}
	case s.oneIn(8):
		req.MemberEpoch = -1
	case !s.oneIn(3):
		req.ActiveTasks, req.StandbyTasks, req.WarmupTasks = g.tasks, []kmsg.TaskIDs{}, []kmsg.TaskIDs{}
	}
	req.RackID, req.ShutdownApplication = mostly(s, nil, new(""), new("rack")), s.oneIn(30)
	switch s.IntN(30) {
	case 0:
		req.Group, req.MemberEpoch = s.group(), 1
	case 1:
		req.MemberEpoch = oneOf[int32](s, -3, -2, 1000)
	case 2:
		req.MemberID, req.MemberEpoch = oneOf(s, "", "stranger"), 1
	case 3:
		req.StandbyTasks = nil
	}
	if req.MemberEpoch == 0 {
		req.ShutdownApplication = false // Kafka forgets it if this join creates the group.
	}
	resp := ask(s, req)
	switch resp.ErrorCode {
	case kerr.FencedMemberEpoch.Code:
		g.epoch = 0
	case 0:
		g.epoch = resp.MemberEpoch
	}
	if resp.ActiveTasks != nil {
		g.tasks = resp.ActiveTasks
	}
}

func (s *sequence) streamsGroupDescribe() {
	ask(s, &kmsg.StreamsGroupDescribeRequest{
		Groups:                      some(s, func() string { return mostly(s, s.streamsGroupName(), s.group()) }),
		IncludeAuthorizedOperations: s.oneIn(2), IncludeTopologyDescription: s.oneIn(2),
	})
}

func (s *sequence) describeQuorum() {
	ask(s, &kmsg.DescribeQuorumRequest{Topics: []kmsg.DescribeQuorumRequestTopic{{
		Topic:      mostly(s, "__cluster_metadata", s.topic().name),
		Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{Partition: mostly[int32](s, 0, 1)}},
	}}})
}
