package conformance

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// electionRequest is for all partitions if it is given none.
func electionRequest(partitions ...partition) *kmsg.ElectLeadersRequest {
	return &kmsg.ElectLeadersRequest{TimeoutMillis: longTimeoutMillis, Topics: each(partitions, func(p partition) kmsg.ElectLeadersRequestTopic {
		return kmsg.ElectLeadersRequestTopic{Topic: p.name, Partitions: []int32{p.index}}
	})}
}

// reassignRequest cancels a reassignment if replicas is nil.
func reassignRequest(p partition, replicas []int32) *kmsg.AlterPartitionAssignmentsRequest {
	req := kmsg.NewPtrAlterPartitionAssignmentsRequest()
	req.Topics = []kmsg.AlterPartitionAssignmentsRequestTopic{{
		Topic: p.name, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Partition: p.index, Replicas: replicas}},
	}}
	return req
}

func TestAPartitionWithItsPreferredLeaderNeedsNoElection(t *testing.T) {
	const preferred, unclean = 0, 1
	p := connect(t).newPartition()
	forEachVersion(t, kmsg.ElectLeaders, func(t *testing.T, c *client, _ int16) {
		for _, kind := range []int8{preferred, unclean} {
			for asked, answer := range map[partition]*kerr.Error{
				p: kerr.ElectionNotNeeded, p.partition(1): kerr.UnknownTopicOrPartition, unknownTopic().partition(0): kerr.UnknownTopicOrPartition,
			} {
				req := electionRequest(asked)
				req.ElectionType = kind
				resp := ask(c, req)
				wantCode(t, resp.ErrorCode, noError)
				result := only(t, only(t, resp.Topics).Partitions)
				wantCode(t, result.ErrorCode, answer)
				want(t, "partition", result.Partition, asked.index)
			}
		}

		all := ask(c, electionRequest())
		want(t, "errors of all", errorCodes(all), nil)
		listed := only(t, slices.DeleteFunc(all.Topics, func(topic kmsg.ElectLeadersResponseTopic) bool { return topic.Topic != p.name }))
		want(t, "elections", len(listed.Partitions), 0)
	})
}

func TestAReassignmentSucceedsOnlyWhereThePartitionIs(t *testing.T) {
	p := connect(t).newPartition()
	forEachVersion(t, kmsg.AlterPartitionAssignments, func(t *testing.T, c *client, version int16) {
		for what, tc := range map[string]struct {
			p        partition
			replicas []int32
			want     *kerr.Error
		}{
			"the same replica":     {p, []int32{nodeID}, noError},
			"an unknown broker":    {p, []int32{nodeID + 1}, kerr.InvalidReplicaAssignment},
			"a broker twice":       {p, []int32{nodeID, nodeID}, kerr.InvalidReplicaAssignment},
			"no replica":           {p, []int32{}, kerr.InvalidReplicaAssignment},
			"a cancellation":       {p, nil, kerr.NoReassignmentInProgress},
			"an unknown partition": {p.partition(1), []int32{nodeID}, kerr.UnknownTopicOrPartition},
			"an unknown topic":     {unknownTopic().partition(0), []int32{nodeID}, kerr.UnknownTopicOrPartition},
		} {
			resp := ask(c, reassignRequest(tc.p, tc.replicas))
			wantCode(t, resp.ErrorCode, noError)
			wantAnswer(t, what, only(t, only(t, resp.Topics).Partitions).ErrorCode, tc.want)
		}

		req := reassignRequest(p, []int32{nodeID})
		req.AllowReplicationFactorChange = false
		want(t, "may change the replication factor", ask(c, req).AllowReplicationFactorChange, version == 0)
	})
}

func TestNoReassignmentIsInProgress(t *testing.T) {
	c, req := connect(t), kmsg.NewPtrListPartitionReassignmentsRequest()
	some := []kmsg.ListPartitionReassignmentsRequestTopic{{Topic: c.newPartition().name, Partitions: []int32{0, 1}}, {Topic: newName(), Partitions: []int32{0}}}
	for _, req.Topics = range [][]kmsg.ListPartitionReassignmentsRequestTopic{nil, some} {
		resp := ask(c, req)
		wantCode(t, resp.ErrorCode, noError)
		want(t, "reassignments", len(resp.Topics), 0)
	}
}
