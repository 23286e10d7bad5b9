package conformance

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const metadataLog = "__cluster_metadata"

func quorumRequest(topic string) *kmsg.DescribeQuorumRequest {
	return &kmsg.DescribeQuorumRequest{Topics: []kmsg.DescribeQuorumRequestTopic{{Topic: topic, Partitions: make([]kmsg.DescribeQuorumRequestTopicPartition, 1)}}}
}

func TestDescribeQuorumHasItsLeaderAmongTheVoters(t *testing.T) {
	forEachVersion(t, kmsg.DescribeQuorum, func(t *testing.T, c *client, version int16) {
		resp := ask(c, quorumRequest(metadataLog))
		wantCode(t, resp.ErrorCode, noError)
		want(t, "topic", only(t, resp.Topics).Topic, metadataLog)
		log := only(t, resp.Topics[0].Partitions)
		wantCode(t, log.ErrorCode, noError)
		want(t, "leader", log.LeaderID, nodeID)
		want(t, "voter", only(t, log.CurrentVoters).ReplicaID, nodeID)
		want(t, "nodes", len(resp.Nodes), since(version, 2, 1, 0))

		other := only(t, ask(c, quorumRequest("other")).Topics)
		wantCode(t, only(t, other.Partitions).ErrorCode, kerr.UnknownTopicOrPartition)
	})
}
