package gateway

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/group"
)

// ListGroups, DescribeGroups, ConsumerGroupDescribe and DeleteGroups. Each gateway answers for the groups routed to it.

func (c *conn) listGroups(ctx context.Context, req *kmsg.ListGroupsRequest) kmsg.Response {
	resp := responseTo[*kmsg.ListGroupsResponse](req)
	var listed []kmsg.ListGroupsResponseGroup
	slots, err := c.members.SlotsToList(ctx)
	if err == nil {
		listed, err = c.groups.List(ctx, slots)
	}
	p := permitOf(ctx)
	resp.ErrorCode = groupCodes.code(err)
	resp.Groups = slices.DeleteFunc(listed, func(g kmsg.ListGroupsResponseGroup) bool {
		return !passes(req.StatesFilter, g.GroupState) || !passes(req.TypesFilter, g.GroupType) ||
			!p.covers(p.needs.group, kmsg.ACLResourceTypeGroup, g.Group)
	})
	slices.SortFunc(resp.Groups, func(a, b kmsg.ListGroupsResponseGroup) int { return strings.Compare(a.Group, b.Group) })
	return resp
}

func passes(filter []string, value string) bool {
	return len(filter) == 0 || slices.ContainsFunc(filter, func(f string) bool { return strings.EqualFold(strings.TrimSpace(f), value) })
}

// eachID calls fn for each id. One hold covers them all, however many find their coordinator unavailable.
func eachID(ctx context.Context, ids []string, fn func(ctx context.Context, id string)) {
	ctx, cancel := context.WithTimeout(ctx, adminPatience)
	defer cancel()
	for _, id := range fewRepeats(ids, func(id string) string { return id }) {
		fn(ctx, id)
	}
}

func (c *conn) describeGroups(ctx context.Context, req *kmsg.DescribeGroupsRequest) kmsg.Response {
	resp := responseTo[*kmsg.DescribeGroupsResponse](req)
	eachID(ctx, req.Groups, func(ctx context.Context, id string) {
		var described kmsg.DescribeGroupsResponseGroup
		if err := c.inAnyGroup(ctx, id, func(g *group.Group, _ group.Env) { described = g.Describe(req.Version) }); err != nil {
			described = kmsg.NewDescribeGroupsResponseGroup()
			described.Group = id
			described.ErrorCode, described.ErrorMessage = groupCodes.explain(err)
		}
		if req.IncludeAuthorizedOperations && described.ErrorCode == 0 {
			described.AuthorizedOperations = permitOf(ctx).operations(kmsg.ACLResourceTypeGroup, id)
		}
		resp.Groups = append(resp.Groups, described)
	})
	return resp
}

func (c *conn) consumerGroupDescribe(ctx context.Context, req *kmsg.ConsumerGroupDescribeRequest) kmsg.Response {
	resp := responseTo[*kmsg.ConsumerGroupDescribeResponse](req)
	eachID(ctx, req.Groups, func(ctx context.Context, id string) {
		var described kmsg.ConsumerGroupDescribeResponseGroup
		err := c.inGroup(ctx, id, func(g *group.Group, env group.Env) { described = g.DescribeConsumer(env) })
		if err = cmp.Or(err, checkAssignedTopics(permitOf(ctx), described.Members)); err != nil {
			described = kmsg.NewConsumerGroupDescribeResponseGroup()
			described.Group = id
			described.ErrorCode, described.ErrorMessage = groupCodes.explain(err)
		}
		if req.IncludeAuthorizedOperations && described.ErrorCode == 0 {
			described.AuthorizedOperations = permitOf(ctx).operations(kmsg.ACLResourceTypeGroup, id)
		}
		resp.Groups = append(resp.Groups, described)
	})
	return resp
}

func checkAssignedTopics(p permit, members []kmsg.ConsumerGroupDescribeResponseGroupMember) error {
	for _, m := range members {
		for _, t := range slices.Concat(m.Assignment.TopicPartitions, m.TargetAssignment.TopicPartitions) {
			if err := p.topic(t.Topic); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *conn) deleteGroups(ctx context.Context, req *kmsg.DeleteGroupsRequest) kmsg.Response {
	resp := responseTo[*kmsg.DeleteGroupsResponse](req)
	ids, _ := distinct(req.Groups, func(id string) string { return id })
	answer := func(id string, err error) {
		deleted := kmsg.DeleteGroupsResponseGroup{Group: id}
		deleted.ErrorCode, deleted.ErrorMessage = groupCodes.explain(err)
		resp.Groups = append(resp.Groups, deleted)
	}
	var allowed []string
	for _, id := range ids {
		if err := permitOf(ctx).group(id); err != nil {
			answer(id, err)
		} else {
			allowed = append(allowed, id)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, adminPatience)
	defer cancel()
	refused := make([]*kerr.Error, len(allowed))
	for i, err := range c.groups.DoEach(ctx, allowed, func(i int, g *group.Group) { refused[i] = g.Delete() }) {
		answer(allowed[i], cmp.Or(err, asError(refused[i])))
	}
	return resp
}
