package conformance

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const allGroupOperations int32 = 0b1101_0100_1000

func (c *client) describeGroup(group string) kmsg.DescribeGroupsResponseGroup {
	c.t.Helper()
	return only(c.t, ask(c, &kmsg.DescribeGroupsRequest{Groups: list(group)}).Groups)
}

func (c *client) awaitState(group, state string) {
	c.t.Helper()
	eventually(c.t, "state "+state, func() bool { return c.describeGroup(group).State == state })
}

// listed returns the protocol type, state and type under which a group is listed, if it is.
func (c *client) listed(group string, req *kmsg.ListGroupsRequest) (fields []string) {
	c.t.Helper()
	resp := ask(c, req)
	wantCode(c.t, resp.ErrorCode, noError)
	for _, g := range resp.Groups {
		if g.Group == group {
			fields = append(fields, g.ProtocolType, g.GroupState, g.GroupType)
		}
	}
	return fields
}

func (c *client) wantListed(group string, fields ...string) {
	c.t.Helper()
	want(c.t, "listing", c.listed(group, kmsg.NewPtrListGroupsRequest()), fields)
}

func (c *client) wantNoGroup(group string) {
	c.t.Helper()
	c.wantListed(group)
}

func (c *client) deleteGroup(group string) (code int16) {
	c.t.Helper()
	result := only(c.t, ask(c, &kmsg.DeleteGroupsRequest{Groups: list(group)}).Groups)
	want(c.t, "group", result.Group, group)
	return result.ErrorCode
}

func TestListGroupsShowsEveryKindOfGroupOnce(t *testing.T) {
	t.Parallel()
	classic, bare := newMember(t, newGroup(t)).lead(), newGroup(t)
	p := classic.newPartition()
	wantCode(t, classic.commitTo(bare, p.at(1)), noError)
	modern := newConsumer(t, newGroup(t), p.topic)
	modern.acquire(1)
	forEachVersion(t, kmsg.ListGroups, func(_ *testing.T, c *client, version int16) {
		c.wantListed(classic.Group, "consumer", since(version, 4, "Stable", ""), since(version, 5, "classic", ""))
		c.wantListed(bare, "", since(version, 4, "Empty", ""), since(version, 5, "classic", ""))
		c.wantListed(modern.Group, "consumer", since(version, 4, "Stable", ""), since(version, 5, "consumer", ""))
	})
}

func TestListGroupsFiltersIgnoreCase(t *testing.T) {
	t.Parallel()
	m := newMember(t, newGroup(t)).lead()
	for _, tc := range []struct {
		states, types []string
		want          bool
	}{
		{list("Empty", "sTABLE"), nil, true},
		{list(" stable "), list("CLASSIC", "unheard of"), true},
		{list("Empty"), nil, false},
		{list("unheard of"), nil, false},
		{list("Stable"), list("consumer"), false},
		{nil, list("unheard of"), false},
	} {
		fields := m.listed(m.Group, &kmsg.ListGroupsRequest{StatesFilter: tc.states, TypesFilter: tc.types})
		want(t, fmt.Sprint("listed for ", tc.states, tc.types), fields != nil, tc.want)
	}
}

func TestDescribeGroupsShowsTheMembers(t *testing.T) {
	t.Parallel()
	m := newStaticMember(t, newGroup(t)).lead()
	forEachVersion(t, kmsg.DescribeGroups, func(t *testing.T, c *client, version int16) {
		want(t, "group", c.describeGroup(m.Group), kmsg.DescribeGroupsResponseGroup{
			Group: m.Group, State: "Stable", ProtocolType: "consumer", Protocol: "range", AuthorizedOperations: operationsNotAsked,
			Members: []kmsg.DescribeGroupsResponseGroupMember{{
				MemberID: m.MemberID, InstanceID: since(version, 4, m.InstanceID, nil), ClientID: m.conn.ClientID, ClientHost: "/127.0.0.1",
				ProtocolMetadata: subscription(), MemberAssignment: []byte("all"),
			}},
		})
		twice := ask(c, &kmsg.DescribeGroupsRequest{Groups: list(m.Group, m.Group), IncludeAuthorizedOperations: true}).Groups
		operations := since(version, 3, allGroupOperations, operationsNotAsked)
		want(t, "operations", each(twice, func(g kmsg.DescribeGroupsResponseGroup) int32 { return g.AuthorizedOperations }), []int32{operations, operations})
	})
}

func TestDescribeGroupsHidesTheProtocolDuringARebalance(t *testing.T) {
	t.Parallel()
	m := newMember(t, newGroup(t)).lead()
	m.join()
	described := m.describeGroup(m.Group)
	shown := only(t, described.Members)
	want(t, "protocol and metadata", list(described.Protocol, string(shown.ProtocolMetadata)), list("", ""))
	want(t, "the last assignment", string(shown.MemberAssignment), "all")
}

func TestDescribeGroupsCallsWhatIsNoClassicGroupDead(t *testing.T) {
	t.Parallel()
	modern := newConsumer(t, newGroup(t), unknownTopic())
	modern.acquire(0)
	forEachVersion(t, kmsg.DescribeGroups, func(t *testing.T, c *client, version int16) {
		for _, group := range list(newGroup(t), modern.Group) {
			described := c.describeGroup(group)
			wantCode(t, described.ErrorCode, since(version, 6, kerr.GroupIDNotFound, noError))
			want(t, "state", described.State, "Dead")
		}
	})
}

func TestDeleteGroupsRemovesAnEmptyGroupAndItsOffsets(t *testing.T) {
	t.Parallel()
	p := connect(t).newPartition()
	forEachVersion(t, kmsg.DeleteGroups, func(t *testing.T, c *client, _ int16) {
		m := newMember(t, newGroup(t)).lead()
		wantCode(t, m.commit(p, 1), noError)
		wantCode(t, c.deleteGroup(m.Group), kerr.NonEmptyGroup)
		wantCode(t, m.leave(), noError)
		c.wantOffsets(m.Group, p.at(1))

		wantCode(t, only(t, ask(c, &kmsg.DeleteGroupsRequest{Groups: list(m.Group, m.Group)}).Groups).ErrorCode, noError)
		wantCode(t, c.deleteGroup(m.Group), kerr.GroupIDNotFound)
		c.wantNoGroup(m.Group)
		c.wantOffsets(m.Group)
		want(t, "generation of a new group of that name", newMember(t, m.Group).join().Generation, 1)
	})
}

func TestEmptyGroupIDServesOnlyForOffsets(t *testing.T) {
	t.Parallel()
	newGroup(t)
	m := newMember(t, "")
	m.MemberID = "stranger"
	p := m.newPartition()
	wantCode(t, m.heartbeat(), kerr.InvalidGroupID)
	wantCode(t, ask(m.client, m.syncRequest()).ErrorCode, kerr.InvalidGroupID)
	wantCode(t, m.leave(), kerr.InvalidGroupID)
	wantCode(t, m.describeConsumers("").ErrorCode, kerr.InvalidGroupID)
	want(t, "OffsetDelete", m.deleteOffset("", p), codesOf(kerr.InvalidGroupID))
	wantCode(t, m.describeGroup("").ErrorCode, kerr.GroupIDNotFound)
	wantCode(t, m.deleteGroup(""), kerr.GroupIDNotFound)

	wantCode(t, m.commitTo("", p.at(1)), noError)
	m.wantOffsets("", p.at(1))
	want(t, "state", m.describeGroup("").State, "Empty")
	wantCode(t, m.deleteGroup(""), noError)
}

func TestGroupIDsHaveALimit(t *testing.T) {
	t.Parallel()
	c := connect(t)
	p := c.newPartition()
	longest := fmt.Sprintf("%1000s", newGroup(t))
	wantCode(t, c.commitTo(longest, p.at(1)), noError)
	refusal := pick(groupLimits, noError, kerr.InvalidGroupID)
	wantCode(t, c.commitTo(longest+"a", p.at(1)), refusal)
	wantCode(t, newStaticMember(t, longest+"b").tryJoin().ErrorCode, refusal)
	wantCode(t, newConsumer(t, longest+"c", p.topic).try().ErrorCode, refusal)
}

func TestMemberMetadataHasALimit(t *testing.T) {
	t.Parallel()
	m := newMember(t, newGroup(t))
	m.pin(kmsg.JoinGroup, 3)
	m.ProtocolType, m.Protocols = "connect", offer(make([]byte, 1<<20+1), "default")
	want(t, "accepted", m.tryJoin().ErrorCode == 0, pick(groupLimits, true, false))
	want(t, "members", len(m.describeGroup(m.Group).Members), pick(groupLimits, 1, 0))
}
