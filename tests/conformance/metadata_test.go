package conformance

import (
	"fmt"
	"math"
	"net"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Bit sets of authorized operations.
const (
	operationsNotAsked   int32 = math.MinInt32
	allTopicOperations   int32 = 0b1101_1111_1000
	allClusterOperations int32 = 0b1_1111_1010_0000
)

// metadataRequest asks for the named topics, or for no topic if there are no names. From v4 on it creates nothing.
func metadataRequest(names ...string) *kmsg.MetadataRequest {
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{}
	for _, name := range names {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	return req
}

func (c *client) describeTopic(name string) kmsg.MetadataResponseTopic {
	c.t.Helper()
	return only(c.t, ask(c, metadataRequest(name)).Topics)
}

func (c *client) describeTopicByID(id topicID) kmsg.MetadataResponseTopic {
	c.t.Helper()
	return only(c.t, ask(c, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{TopicID: id}}}).Topics)
}

func (c *client) wantPartitions(name string, count int) {
	c.t.Helper()
	c.settle()
	described := c.describeTopic(name)
	wantCode(c.t, described.ErrorCode, noError)
	want(c.t, "partitions of "+name, len(described.Partitions), count)
}

func topicNames(resp *kmsg.MetadataResponse) []string {
	return each(resp.Topics, func(t kmsg.MetadataResponseTopic) string { return *t.Topic })
}

func TestMetadataDescribesTheBrokerAndATopic(t *testing.T) {
	topic := connect(t).newTopic(3)
	forEachVersion(t, kmsg.Metadata, func(t *testing.T, c *client, version int16) {
		resp := ask(c, metadataRequest(topic.name))
		wantCode(t, resp.ErrorCode, noError)
		node := only(t, resp.Brokers)
		want(t, "node id", node.NodeID, nodeID)
		want(t, "address", net.JoinHostPort(node.Host, fmt.Sprint(node.Port)), broker.addr)
		want(t, "rack", node.Rack, nil)
		want(t, "controller", resp.ControllerID, since(version, 1, nodeID, -1))
		want(t, "has a cluster id", resp.ClusterID != nil && *resp.ClusterID != "", version >= 2)
		want(t, "cluster operations", resp.AuthorizedOperations, operationsNotAsked)

		described := only(t, resp.Topics)
		wantCode(t, described.ErrorCode, noError)
		want(t, "name", described.Topic, &topic.name)
		want(t, "id", described.TopicID, since(version, 10, topic.id, topicID{}))
		want(t, "internal", described.IsInternal, false)
		want(t, "topic operations", described.AuthorizedOperations, operationsNotAsked)

		var indexes []int32
		for _, p := range described.Partitions {
			indexes = append(indexes, p.Partition)
			wantCode(t, p.ErrorCode, noError)
			want(t, "leader", p.Leader, nodeID)
			want(t, "leader epoch", p.LeaderEpoch, since(version, 7, firstLeaderEpoch(), -1))
			want(t, "replicas", p.Replicas, []int32{nodeID})
			want(t, "in-sync replicas", p.ISR, []int32{nodeID})
			want(t, "offline replicas", len(p.OfflineReplicas), 0)
		}
		want(t, "partitions", slices.Sorted(slices.Values(indexes)), []int32{0, 1, 2})
	})
}

func TestMetadataTellsANullListFromAnEmptyOne(t *testing.T) {
	topic := connect(t).newTopic(1)
	forEachVersion(t, kmsg.Metadata, func(t *testing.T, c *client, version int16) {
		all := topicNames(ask(c, kmsg.NewPtrMetadataRequest()))
		want(t, "null lists the topic", slices.Contains(all, topic.name), true)
		// v0 has no null, so there an empty list means all.
		want(t, "empty lists nothing", len(ask(c, metadataRequest()).Topics) == 0, version >= 1)
	})
}

func TestMetadataCreatesATopicOnlyWhenAllowed(t *testing.T) {
	forEachVersion(t, kmsg.Metadata, func(t *testing.T, c *client, version int16) {
		name := newName()
		if version >= 4 { // Earlier versions always allow it.
			described := c.describeTopic(name)
			wantCode(t, described.ErrorCode, kerr.UnknownTopicOrPartition)
			want(t, "name", described.Topic, &name)
			want(t, "id", described.TopicID, topicID{})
			want(t, "partitions", len(described.Partitions), 0)
			c.wantNoTopic(name)
		}

		req := metadataRequest(name)
		req.AllowAutoTopicCreation = true
		// The first answer may or may not have the topic. Clients ask again.
		if code := only(t, ask(c, req).Topics).ErrorCode; code != 0 && !kerr.IsRetriable(kerr.ErrorForCode(code)) {
			t.Fatalf("got error %d, want success or a retriable error", code)
		}
		observer := connect(t)
		eventually(t, "the topic", func() bool { return observer.describeTopic(name).ErrorCode == 0 })
		want(t, "partitions", len(observer.describeTopic(name).Partitions), 1)
	})
}

func TestMetadataRefusesIllegalNames(t *testing.T) {
	for label, name := range illegalNames {
		t.Run(label, func(t *testing.T) {
			for _, create := range []bool{false, true} {
				req := metadataRequest(name)
				req.AllowAutoTopicCreation = create
				described := only(t, ask(connect(t), req).Topics)
				wantCode(t, described.ErrorCode, kerr.InvalidTopicException)
				want(t, "name", described.Topic, &name)
			}
		})
	}
}

func TestMetadataAnswersEachNameOnce(t *testing.T) {
	c := connect(t)
	known, unknown := c.newTopic(1).name, newName()
	names := topicNames(ask(c, metadataRequest(known, unknown, known, unknown)))
	want(t, "topics", slices.Sorted(slices.Values(names)), []string{known, unknown})
}

func TestMetadataFindsTopicsByID(t *testing.T) {
	c := connect(t)
	topic := c.newTopic(2)
	described := c.describeTopicByID(topic.id)
	wantCode(t, described.ErrorCode, noError)
	want(t, "name", described.Topic, &topic.name)
	want(t, "partitions", len(described.Partitions), 2)

	unknown := unknownTopic().id
	described = c.describeTopicByID(unknown)
	wantCode(t, described.ErrorCode, kerr.UnknownTopicID)
	want(t, "name", described.Topic, nil)
	want(t, "id", described.TopicID, unknown)
}

func TestMetadataReportsAuthorizedOperationsOnRequest(t *testing.T) {
	c := connect(t).pin(kmsg.Metadata, 10)
	req := metadataRequest(c.newTopic(1).name)
	req.IncludeClusterAuthorizedOperations, req.IncludeTopicAuthorizedOperations = true, true
	resp := ask(c, req)
	want(t, "cluster operations", resp.AuthorizedOperations, allClusterOperations)
	want(t, "topic operations", only(t, resp.Topics).AuthorizedOperations, allTopicOperations)
}
