package workloads

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const protocolType, assignorName = "consumer", "roundrobin"

// classic is a member that speaks the classic protocol. It is eager: it gives up all its partitions before it joins again.
type classic struct {
	*member
	partitions int32 // How many the topic has.
	id         string
	generation int32
}

func (c *classic) beat(ctx context.Context) error {
	err := error(kerr.MemberIDRequired)
	if c.id != "" {
		err = c.heartbeat(ctx)
	}
	for errors.Is(err, kerr.RebalanceInProgress) || errors.Is(err, kerr.MemberIDRequired) {
		c.roster.release(c.member)
		err = c.join(ctx)
	}
	return err
}

func (c *classic) heartbeat(ctx context.Context) error {
	req := kmsg.NewPtrHeartbeatRequest()
	req.Version, req.Group, req.MemberID, req.Generation = 4, c.group, c.id, c.generation
	resp, err := req.RequestWith(ctx, c.conn)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(resp.ErrorCode)
}

func (c *classic) join(ctx context.Context) error {
	subscription := kmsg.ConsumerMemberMetadata{Topics: []string{groupTopic}}
	req := kmsg.NewPtrJoinGroupRequest()
	req.Version, req.Group, req.MemberID, req.ProtocolType = 9, c.group, c.id, protocolType
	req.SessionTimeoutMillis = int32(sessionTimeout.Milliseconds())
	req.RebalanceTimeoutMillis = int32(rebalanceTimeout.Milliseconds())
	req.Protocols = []kmsg.JoinGroupRequestProtocol{{Name: assignorName, Metadata: subscription.AppendTo(nil)}}
	resp, err := req.RequestWith(ctx, c.conn)
	if err != nil {
		return err
	}
	c.id, c.generation = resp.MemberID, resp.Generation
	if err := kerr.ErrorForCode(resp.ErrorCode); err != nil {
		return err
	}
	return c.sync(ctx, c.assign(resp.Members))
}

// assign deals out the partitions among the members. Only the group's leader is told the members, so the others assign nothing.
func (c *classic) assign(members []kmsg.JoinGroupResponseMember) []kmsg.SyncGroupRequestGroupAssignment {
	assignments := make([]kmsg.SyncGroupRequestGroupAssignment, len(members))
	for i, m := range members {
		topic := kmsg.ConsumerMemberAssignmentTopic{Topic: groupTopic}
		for partition := int32(i); partition < c.partitions; partition += int32(len(members)) {
			topic.Partitions = append(topic.Partitions, partition)
		}
		assignment := kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{topic}}
		assignments[i].MemberID, assignments[i].MemberAssignment = m.MemberID, assignment.AppendTo(nil)
	}
	return assignments
}

func (c *classic) sync(ctx context.Context, assignments []kmsg.SyncGroupRequestGroupAssignment) error {
	req := kmsg.NewPtrSyncGroupRequest()
	req.Version, req.Group, req.MemberID, req.Generation = 5, c.group, c.id, c.generation
	req.ProtocolType, req.Protocol, req.GroupAssignment = new(protocolType), new(assignorName), assignments
	resp, err := req.RequestWith(ctx, c.conn)
	if err != nil {
		return err
	}
	if err := kerr.ErrorForCode(resp.ErrorCode); err != nil {
		return err
	}
	var assignment kmsg.ConsumerMemberAssignment
	if err := assignment.ReadFrom(resp.MemberAssignment); err != nil {
		return err
	}
	var owned []int32
	for _, topic := range assignment.Topics {
		owned = append(owned, topic.Partitions...)
	}
	return c.roster.own(c.member, c.generation, owned)
}

func (c *classic) leave(ctx context.Context) error {
	req := kmsg.NewPtrLeaveGroupRequest()
	req.Version, req.Group, req.Members = 5, c.group, []kmsg.LeaveGroupRequestMember{{MemberID: c.id}}
	resp, err := req.RequestWith(ctx, c.conn)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(resp.ErrorCode)
}
