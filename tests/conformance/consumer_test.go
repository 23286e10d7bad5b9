package conformance

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// The member epochs with a meaning of their own.
const (
	joinEpoch        int32 = 0
	leaveEpoch       int32 = -1
	staticLeaveEpoch int32 = -2
)

type ownedTopic = kmsg.ConsumerGroupHeartbeatRequestTopic

// A consumer speaks the KIP-848 protocol. It sends every field in every heartbeat.
type consumer struct {
	*client
	kmsg.ConsumerGroupHeartbeatRequest // What it sends next.
}

func newConsumer(t *testing.T, group string, topics ...topic) *consumer {
	t.Helper()
	m := &consumer{connect(t), kmsg.ConsumerGroupHeartbeatRequest{
		Group:                  group,
		MemberID:               "member-" + newName(),
		RebalanceTimeoutMillis: longTimeoutMillis,
		SubscribedTopicNames:   []string{},
		Topics:                 []ownedTopic{},
	}}
	for _, topic := range topics {
		m.SubscribedTopicNames = append(m.SubscribedTopicNames, topic.name)
	}
	return m
}

// try sends one heartbeat and changes nothing in m.
func (m *consumer) try() *kmsg.ConsumerGroupHeartbeatResponse {
	m.t.Helper()
	return ask(m.client, &m.ConsumerGroupHeartbeatRequest)
}

// tryAt sends a heartbeat with only an epoch, as a member does when nothing has changed.
func (m *consumer) tryAt(epoch int32) *kmsg.ConsumerGroupHeartbeatResponse {
	m.t.Helper()
	req := kmsg.NewPtrConsumerGroupHeartbeatRequest()
	req.Group, req.MemberID, req.InstanceID, req.MemberEpoch = m.Group, m.MemberID, m.InstanceID, epoch
	return ask(m.client, req)
}

// beat sends a heartbeat and adopts the answer, which the next one acknowledges.
func (m *consumer) beat() *kmsg.ConsumerGroupHeartbeatResponse {
	m.t.Helper()
	resp := m.try()
	wantCode(m.t, resp.ErrorCode, noError)
	m.MemberID, m.MemberEpoch = *resp.MemberID, resp.MemberEpoch
	if resp.Assignment != nil {
		m.Topics = []ownedTopic{}
		for _, topic := range resp.Assignment.Topics {
			m.Topics = append(m.Topics, ownedTopic(topic))
		}
	}
	return resp
}

// owned returns the indexes of m's partitions of a topic, in order.
func (m *consumer) owned(of topic) (indexes []int32) {
	for _, topic := range m.Topics {
		if topic.TopicID == of.id {
			indexes = append(indexes, topic.Partitions...)
		}
	}
	slices.Sort(indexes)
	return indexes
}

func (m *consumer) count() (partitions int) {
	for _, topic := range m.Topics {
		partitions += len(topic.Partitions)
	}
	return partitions
}

// acquire heartbeats until m is assigned the given number of partitions, and stops before acknowledging that.
func (m *consumer) acquire(partitions int) {
	m.t.Helper()
	eventually(m.t, fmt.Sprint(partitions, " partitions"), func() bool {
		m.beat()
		return m.count() == partitions
	})
}

// converge heartbeats until the group is stable, and checks on the way that no partition has two owners.
func converge(members ...*consumer) {
	t := members[0].t
	t.Helper()
	eventually(t, "a stable group", func() bool {
		for _, m := range members {
			m.beat()
			wantSingleOwners(t, members)
		}
		return members[0].describeConsumers(members[0].Group).State == "Stable"
	})
}

func wantSingleOwners(t *testing.T, members []*consumer) {
	t.Helper()
	owned := map[partition]bool{}
	for _, m := range members {
		for _, held := range m.Topics {
			for _, index := range held.Partitions {
				p := topic{id: held.TopicID}.partition(index)
				if owned[p] {
					t.Fatalf("partition %d has two owners", index)
				}
				owned[p] = true
			}
		}
	}
}

func (m *consumer) commitAt(epoch int32, p position) (code int16) {
	m.t.Helper()
	req := commitRequest(m.Group, p)
	req.Generation, req.MemberID = epoch, m.MemberID
	return only(m.t, m.commitAll(req))
}

func (c *client) describeConsumers(group string) kmsg.ConsumerGroupDescribeResponseGroup {
	c.t.Helper()
	return only(c.t, ask(c, &kmsg.ConsumerGroupDescribeRequest{Groups: list(group)}).Groups)
}
