package conformance

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// growth asks for count partitions in all, optionally with the replicas of each new one.
func growth(name string, count int32, replicas ...[]int32) kmsg.CreatePartitionsRequestTopic {
	return kmsg.CreatePartitionsRequestTopic{
		Topic: name,
		Count: count,
		Assignment: each(replicas, func(nodes []int32) kmsg.CreatePartitionsRequestTopicAssignment {
			return kmsg.CreatePartitionsRequestTopicAssignment{Replicas: nodes}
		}),
	}
}

func growRequest(growths ...kmsg.CreatePartitionsRequestTopic) *kmsg.CreatePartitionsRequest {
	req := kmsg.NewPtrCreatePartitionsRequest()
	req.Topics = growths
	return req
}

func (c *client) grow(g kmsg.CreatePartitionsRequestTopic) (code int16) {
	c.t.Helper()
	result := only(c.t, ask(c, growRequest(g)).Topics)
	want(c.t, "name", result.Topic, g.Topic)
	return result.ErrorCode
}

func TestCreatePartitionsAddsEmptyPartitionsAndKeepsTheRest(t *testing.T) {
	forEachVersion(t, kmsg.CreatePartitions, func(t *testing.T, c *client, _ int16) {
		first := c.newPartition()
		c.write(first, batchOf("kept"))
		wantCode(t, c.grow(growth(first.name, 3)), noError)
		c.wantPartitions(first.name, 3)
		want(t, "id", c.describeTopic(first.name).TopicID, first.id)

		wantStoredAt(t, c.produce(first.partition(2), batchOf("new").Bytes()), 0)
		c.wantValues(first, "kept")
		c.wantValues(first.partition(1))
		c.wantValues(first.partition(2), "new")
	})
}

func TestCreatePartitionsAcceptsAnAssignment(t *testing.T) {
	c := connect(t)
	name := c.newTopic(1).name
	wantCode(t, c.grow(growth(name, 3, []int32{nodeID}, []int32{nodeID})), noError)
	c.wantPartitions(name, 3)
	wantCode(t, c.grow(growth(name, 4, []int32{7})), pick(anyReplicas, kerr.InvalidReplicaAssignment, noError))
}

func TestCreatePartitionsRefusesAllButGrowth(t *testing.T) {
	c := connect(t)
	name := c.newTopic(2).name
	for label, tc := range map[string]struct {
		growth kmsg.CreatePartitionsRequestTopic
		want   *kerr.Error
	}{
		"the same count":          {growth(name, 2), kerr.InvalidPartitions},
		"fewer":                   {growth(name, 1), kerr.InvalidPartitions},
		"a negative count":        {growth(name, -1), kerr.InvalidPartitions},
		"an unknown topic":        {growth(newName(), 0), kerr.UnknownTopicOrPartition},
		"an illegal name":         {growth("a b", 3), kerr.UnknownTopicOrPartition},
		"too few assignments":     {growth(name, 4, []int32{nodeID}), kerr.InvalidReplicaAssignment},
		"too many assignments":    {growth(name, 3, []int32{nodeID}, []int32{nodeID}), kerr.InvalidReplicaAssignment},
		"an assignment to nobody": {growth(name, 3, []int32{}), kerr.InvalidReplicaAssignment},
	} {
		t.Run(label, func(t *testing.T) { wantCode(t, connect(t).grow(tc.growth), tc.want) })
	}
	c.wantPartitions(name, 2)
}

func TestCreatePartitionsRefusesOnlyTheTopicNamedTwice(t *testing.T) {
	c := connect(t)
	twice, once := c.newTopic(1).name, c.newTopic(1).name
	codes := map[string][]int16{}
	for _, result := range ask(c, growRequest(growth(twice, 2), growth(once, 2), growth(twice, 3))).Topics {
		codes[result.Topic] = append(codes[result.Topic], result.ErrorCode)
	}
	want(t, "codes", codes, map[string][]int16{twice: {kerr.InvalidRequest.Code}, once: {0}})
	c.wantPartitions(twice, 1)
	c.wantPartitions(once, 2)
}

func TestValidateOnlyAddsNoPartitions(t *testing.T) {
	c := connect(t)
	name := c.newTopic(2).name
	for count, code := range map[int32]*kerr.Error{3: noError, 1: kerr.InvalidPartitions} {
		req := growRequest(growth(name, count))
		req.ValidateOnly = true
		wantCode(t, only(t, ask(c, req).Topics).ErrorCode, code)
	}
	c.wantPartitions(name, 2)
}
