//go:build compat

package differential

import (
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A consumerGroup speaks KIP-848's protocol. One with several seats uses the range assignor,
// because the uniform one may share out the same partitions in many ways.
type consumerGroup struct {
	name     string
	seats    []consumer
	assignor *string
	ready    bool
}

// A consumer has joined if its epoch is above 0.
type consumer struct {
	id       string
	instance *string
	epoch    int32
	topics   []string
	owned    []kmsg.ConsumerGroupHeartbeatRequestTopic
	seated   bool // The group has it, though it may be fenced or have left for a while.
}

// prepare has both brokers assign at once, and not at a time of their own choosing.
func (s *sequence) prepare(g *consumerGroup) {
	if g.ready {
		return
	}
	g.ready = true
	ask(s, &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: g.name,
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{
			{Name: "consumer.assignment.interval.ms", Value: new("0")},
			{Name: "consumer.assignor.offload.enable", Value: new("false")},
			{Name: "consumer.session.timeout.ms", Value: new(fmt.Sprint(consumerSession.Milliseconds()))},
		},
	}}})
	s.settle()
}

// consumerSession is the longest that either broker allows.
const consumerSession = time.Minute

func (s *sequence) consumerGroupHeartbeat() {
	g := oneOf(s, s.consumers...)
	s.prepare(g)
	c, version := &g.seats[s.IntN(len(g.seats))], s.version(kmsg.ConsumerGroupHeartbeat)
	req := kmsg.NewPtrConsumerGroupHeartbeatRequest()
	req.Group, req.MemberID, req.MemberEpoch = g.name, c.id, max(c.epoch, 0)
	switch {
	case c.epoch <= 0:
		if c.epoch < 0 || c.id == "" {
			req.MemberID = fmt.Sprintf("member-%03d", len(s.history))
		}
		if version == 0 && len(g.seats) == 1 && (c.epoch < 0 || c.id == "") {
			req.MemberID = ""
		}
		c.topics, c.owned = s.subscription(), []kmsg.ConsumerGroupHeartbeatRequestTopic{}
		s.tellAll(req, g, c)
	case s.oneIn(10):
		req.MemberEpoch, req.InstanceID = -1, c.instance
		if c.instance != nil && s.oneIn(2) {
			req.MemberEpoch = -2
		}
	case s.oneIn(8):
		c.topics = s.subscription()
		req.SubscribedTopicNames = c.topics
	case s.oneIn(3):
		s.tellAll(req, g, c)
	case !s.oneIn(4):
		req.Topics = c.owned
	}
	s.spoil(req)
	c.hear(req, askAt(s, version, req))
}

// subscribable is how many of a sequence's topics its consumers choose from.
const subscribable = 3

// noticeTopics has a member of each group heartbeat, because only then does Kafka see that a topic has
// changed. Silt sees each change at once, so it may count two changes as two epochs where Kafka counts
// one. The brokers' states then differ, and the sequence ends.
func (s *sequence) noticeTopics(changed int) {
	for _, g := range s.consumers {
		if changed == 0 || !slices.ContainsFunc(g.seats, func(c consumer) bool { return c.seated }) {
			continue
		}
		live := slices.IndexFunc(g.seats, func(c consumer) bool { return c.epoch > 0 })
		if s.parted = s.parted || changed > 1 || live < 0; s.parted {
			return
		}
		c, req := &g.seats[live], kmsg.NewPtrConsumerGroupHeartbeatRequest()
		req.Group, req.MemberID, req.MemberEpoch = g.name, c.id, c.epoch
		c.hear(req, ask(s, req))
	}
}

func (s *sequence) subscription() []string {
	return some(s, func() string { return oneOf(s, s.topics[:subscribable]...).name })
}

func (s *sequence) tellAll(req *kmsg.ConsumerGroupHeartbeatRequest, g *consumerGroup, c *consumer) {
	req.InstanceID, req.RackID, req.RebalanceTimeoutMillis = c.instance, oneOf(s, nil, nil, new("rack")), maxSessionMillis
	req.SubscribedTopicNames, req.ServerAssignor, req.Topics = c.topics, g.assignor, c.owned
}

// spoil sometimes makes a heartbeat one that is refused. It sends no valid regex, which Kafka resolves in the background.
func (s *sequence) spoil(req *kmsg.ConsumerGroupHeartbeatRequest) {
	switch s.IntN(60) {
	case 0:
		req.Group = ""
	case 1:
		req.MemberEpoch = oneOf[int32](s, -3, 1000)
	case 2:
		req.MemberID, req.MemberEpoch = "stranger", oneOf[int32](s, -1, 1)
	case 3:
		req.ServerAssignor = new("unheard-of")
	case 4:
		req.InstanceID = new("")
	case 5:
		req.RackID = new("")
	case 6:
		req.SubscribedTopicRegex = new("(")
	case 7:
		req.Group, req.MemberEpoch = s.otherGroup(), 1
	case 8:
		if req.MemberEpoch > 1 {
			req.MemberEpoch--
		}
	case 9:
		req.RebalanceTimeoutMillis = -1
	}
}

func (c *consumer) hear(req *kmsg.ConsumerGroupHeartbeatRequest, resp *kmsg.ConsumerGroupHeartbeatResponse) {
	if resp.ErrorCode == kerr.FencedMemberEpoch.Code && req.MemberID == c.id && c.epoch > 0 {
		c.epoch = 0
	}
	if resp.ErrorCode != 0 || resp.MemberID == nil {
		return
	}
	c.id, c.epoch, c.seated = *resp.MemberID, resp.MemberEpoch, resp.MemberEpoch != -1
	if resp.Assignment != nil {
		c.owned = []kmsg.ConsumerGroupHeartbeatRequestTopic{}
		for _, t := range resp.Assignment.Topics {
			c.owned = append(c.owned, kmsg.ConsumerGroupHeartbeatRequestTopic(t))
		}
	}
}

func (s *sequence) consumerGroupDescribe() {
	ask(s, &kmsg.ConsumerGroupDescribeRequest{
		Groups:                      some(s, func() string { return mostly(s, oneOf(s, s.consumers...).name, s.group()) }),
		IncludeAuthorizedOperations: s.oneIn(2),
	})
}
