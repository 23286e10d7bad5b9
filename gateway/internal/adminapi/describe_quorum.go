package adminapi

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
)

const (
	metadataLog = "__cluster_metadata"
	// quorumListener names the address at which this client reaches a gateway, since gateways have none for controllers.
	quorumListener = "CLIENT"
)

// DescribeQuorum serves v0-2. Silt has no quorum, since its metadata is in Postgres. So that tools and consoles work, it shows
// every gateway as a voter that is never behind, and the controller as their leader. The log's end is the version of the topics.
func (h *Handlers) DescribeQuorum(_ context.Context, r *api.Request, req *kmsg.DescribeQuorumRequest) kmsg.Response {
	resp := api.ResponseTo[*kmsg.DescribeQuorumResponse](req)
	if err := r.Permit.Cluster(); err != nil {
		resp.ErrorCode, resp.ErrorMessage = api.AdminCodes.Explain(err)
		return resp
	}
	if len(req.Topics) != 1 || req.Topics[0].Topic != metadataLog || len(req.Topics[0].Partitions) != 1 || req.Topics[0].Partitions[0].Partition != 0 {
		resp.Topics = unknownQuorums(req)
		return resp
	}

	routes, now := r.Routes(h.Members), r.Arrived.UnixMilli()
	log := kmsg.DescribeQuorumResponseTopicPartition{LeaderID: routes.Controller(), HighWatermark: h.Topics.Version()}
	for _, b := range r.Conn.Brokers(routes) {
		log.CurrentVoters = append(log.CurrentVoters, kmsg.DescribeQuorumResponseTopicPartitionReplicaState{
			ReplicaID: b.NodeID, LogEndOffset: log.HighWatermark, LastFetchTimestamp: now, LastCaughtUpTimestamp: now,
		})
		resp.Nodes = append(resp.Nodes, kmsg.DescribeQuorumResponseNode{
			NodeID: b.NodeID, Listeners: []kmsg.DescribeQuorumResponseNodeListener{{Name: quorumListener, Host: b.Host, Port: uint16(b.Port)}},
		})
	}
	resp.Topics = []kmsg.DescribeQuorumResponseTopic{{Topic: metadataLog, Partitions: []kmsg.DescribeQuorumResponseTopicPartition{log}}}
	return resp
}

// unknownQuorums refuses every partition of a request that asks for anything but the metadata log alone, as Kafka does.
func unknownQuorums(req *kmsg.DescribeQuorumRequest) (topics []kmsg.DescribeQuorumResponseTopic) {
	code, message := api.AdminCodes.Explain(api.Refuse(kerr.UnknownTopicOrPartition, "ask for partition 0 of %s alone", metadataLog))
	for _, t := range req.Topics {
		topic := kmsg.DescribeQuorumResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.DescribeQuorumResponseTopicPartition{Partition: p.Partition, ErrorCode: code, ErrorMessage: message})
		}
		topics = append(topics, topic)
	}
	return topics
}
