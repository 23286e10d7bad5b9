package conformance

import (
	"slices"
	"testing"
)

func TestUniformAssignorBalancesAndMovesOnlyWhatItMust(t *testing.T) {
	t.Parallel()
	c, group := connect(t), newGroup(t)
	x, y := c.newTopic(3), c.newTopic(3)
	members := []*consumer{newConsumer(t, group, x, y), newConsumer(t, group, x, y)}
	converge(members...)
	want(t, "counts", each(members, (*consumer).count), []int{3, 3})
	before := each(members, func(m *consumer) consumer { return *m })

	members = append(members, newConsumer(t, group, x, y))
	converge(members...)
	want(t, "counts", each(members, (*consumer).count), []int{2, 2, 2})
	for i, old := range before {
		for _, topic := range []topic{x, y} {
			for _, index := range members[i].owned(topic) {
				want(t, "owned before", slices.Contains(old.owned(topic), index), true)
			}
		}
	}
}

func TestRangeAssignorGivesAMemberTheSameRunOfEachTopic(t *testing.T) {
	t.Parallel()
	c, group := connect(t), newGroup(t)
	x, y := c.newTopic(3), c.newTopic(3)
	a, b := newConsumer(t, group, x, y), newConsumer(t, group, x, y)
	a.ServerAssignor = new("range") // The other has no preference.
	a.InstanceID, b.InstanceID = new("2"), new("1")
	converge(a, b)
	want(t, "assignor", c.describeConsumers(group).AssignorName, "range")
	want(t, "runs, by instance id", [][]int32{b.owned(x), b.owned(y), a.owned(x), a.owned(y)}, [][]int32{{0, 1}, {0, 1}, {2}, {2}})
}

func TestConsumersGetOnlyWhatTheySubscribeTo(t *testing.T) {
	t.Parallel()
	c := connect(t)
	x, y := c.newTopic(1), c.newTopic(3)
	for _, assignor := range list("uniform", "range") {
		group := newGroup(t)
		a, b := newConsumer(t, group, x), newConsumer(t, group, y)
		a.ServerAssignor, b.ServerAssignor = &assignor, &assignor
		converge(a, b)
		want(t, "partitions", [][]int32{a.owned(x), a.owned(y), b.owned(x), b.owned(y)}, [][]int32{{0}, nil, nil, {0, 1, 2}})
		a.SubscribedTopicNames = []string{}
		a.acquire(0)
	}
}

func TestAssignmentFollowsATopicThroughItsLife(t *testing.T) {
	t.Parallel()
	name := newName()
	m := newConsumer(t, newGroup(t), topic{name: name})
	converge(m)
	m.wantNoTopic(name)
	m.newTopicNamed(name, 1)
	m.acquire(1)
	wantCode(t, m.grow(growth(name, 3)), noError)
	m.acquire(3)
	wantCode(t, m.deleteTopic(name).ErrorCode, noError)
	m.acquire(0)
	again := m.newTopicNamed(name, 2)
	m.acquire(2)
	want(t, "partitions", m.owned(again), []int32{0, 1})
}

func TestRegexMatchesWholeNamesOfPresentAndFutureTopics(t *testing.T) {
	t.Parallel()
	c, prefix := connect(t), newName()
	named, matching := c.newTopic(1), c.newTopicNamed(prefix+"-a", 1)
	c.newTopicNamed(prefix+"-ab", 5)
	c.newTopicNamed("x"+prefix+"-a", 5)
	m := newConsumer(t, newGroup(t), named)
	m.SubscribedTopicRegex = new(prefix + "-[a-z]")
	m.acquire(2)
	want(t, "partitions", m.owned(matching), []int32{0})
	later := c.newTopicNamed(prefix+"-b", 1)
	m.acquire(3)
	want(t, "partitions", m.owned(later), []int32{0})
	m.SubscribedTopicRegex = new("")
	m.acquire(1)
	want(t, "partitions", m.owned(named), []int32{0})
}

func TestRegexCanMatchTheOffsetsTopic(t *testing.T) {
	t.Parallel()
	m := newConsumer(t, newGroup(t))
	m.SubscribedTopicNames, m.SubscribedTopicRegex = nil, new("__consumer_.*")
	m.acquire(len(m.describeTopic(offsetsTopicName).Partitions))
}
