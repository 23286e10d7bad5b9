package conformance

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestOnlyTheForbiddenPartOfARequestFails(t *testing.T) {
	admin := withACLs(t)
	u, open, closed, group := admin.newUser(), admin.newPartition(), admin.newTopic(2).partition(1), newGroup(t)
	x := newTransactor(t, olderProtocol)
	admin.addACLs(u.may(opAll, onTopic, open.name), u.may(opRead, onGroup, group), u.may(opWrite, onTransaction, x.name))
	c, refused := u.connect(t), codesOf(kerr.TopicAuthorizationFailed)

	both := produceRequest(closed, batchOf("v").Bytes())
	addRecords(both, open, batchOf("v").Bytes())
	want(t, "a produce", errorCodes(ask(c, both)), refused)
	admin.wantValues(open, "v")
	wantOffset(t, admin.listOffset(closed, latest), 0, -1)

	req := fetchRequest(closed.from(0), open.from(0))
	resp := ask(c, req)
	want(t, "a fetch", errorCodes(resp), refused)
	for _, topic := range resp.Topics {
		want(t, "has records", len(only(t, topic.Partitions).RecordBatches) > 0, topic.TopicID == open.id)
	}

	want(t, "a commit", c.commitAll(commitRequest(group, open.at(1), closed.at(1))), codesOf(noError, kerr.TopicAuthorizationFailed))
	admin.wantOffsets(group, open.at(1))

	want(t, "an enrolment", x.on(c).tryEnrol(open, closed), codesOf(kerr.OperationNotAttempted, kerr.TopicAuthorizationFailed))
	x.wantState("Empty")
}

func TestListsHoldWhatTheCallerMayDescribe(t *testing.T) {
	admin := withACLs(t)
	u, seen, hidden := admin.newUser(), newScene(t), newScene(t)
	wantCode(t, admin.commitTo(seen.group, hidden.p.at(1)), noError)
	seen.x.enrol(hidden.p)
	admin.addACLs(u.may(opRead, onTopic, seen.p.name), u.may(opRead, onGroup, seen.group), u.may(opWrite, onTransaction, seen.x.name))
	c := u.connect(t)

	for _, req := range []kmsg.Request{
		kmsg.NewPtrMetadataRequest(), describePartitionsRequest(), kmsg.NewPtrListGroupsRequest(), kmsg.NewPtrListTransactionsRequest(),
		offsetFetchRequest(offsetQuery(seen.group)), &kmsg.DescribeTransactionsRequest{TransactionalIDs: list(seen.x.name)},
	} {
		key := kmsg.Key(req.Key())
		resp := c.exchange(req, apis[key].max)
		want(t, key.Name()+" shows what is allowed", len(seen.revealed(req, resp)) > 0, true)
		// The two scenes have the same contents and offset, so those reveal nothing about the hidden one.
		inCommon := func(name string) bool { return name == "contents" || name == "offset" }
		want(t, key.Name()+" shows of the rest", len(slices.DeleteFunc(hidden.revealed(req, resp), inCommon)), 0)
	}
}

func TestAuthorizedOperationsFollowTheACLs(t *testing.T) {
	admin := withACLs(t)
	u, classic, modern := admin.newUser(), newScene(t), newScene(t)
	modern.addConsumer()
	admin.addACLs(u.may(opWrite, onTopic, modern.p.name), u.may(opRead, onGroup, classic.group), u.may(opDelete, onGroup, modern.group),
		u.may(opCreate, onCluster, clusterName))
	c := u.connect(t)

	want(t, "a topic", only(t, ask(c, describePartitionsRequest(modern.p.name)).Topics).AuthorizedOperations, bitsOf(opWrite, opDescribe))
	group := ask(c, &kmsg.DescribeGroupsRequest{Groups: list(classic.group), IncludeAuthorizedOperations: true})
	want(t, "a classic group", only(t, group.Groups).AuthorizedOperations, bitsOf(opRead, opDescribe))
	consumers := ask(c, &kmsg.ConsumerGroupDescribeRequest{Groups: list(modern.group), IncludeAuthorizedOperations: true})
	want(t, "a consumer group", only(t, consumers.Groups).AuthorizedOperations, bitsOf(opDelete, opDescribe))

	describeCluster, metadata := kmsg.NewPtrDescribeClusterRequest(), metadataRequest()
	describeCluster.IncludeClusterAuthorizedOperations, metadata.IncludeClusterAuthorizedOperations = true, true
	onTheCluster := func() []int32 {
		return []int32{ask(c, describeCluster).ClusterAuthorizedOperations, ask(c.pin(kmsg.Metadata, 10), metadata).AuthorizedOperations}
	}
	want(t, "a cluster that may not be described", onTheCluster(), []int32{0, 0})
	admin.addACLs(u.may(opAlter, onCluster, clusterName))
	allowed := bitsOf(opCreate, opAlter, opDescribe)
	want(t, "the cluster", onTheCluster(), []int32{allowed, allowed})
}

func TestAutoCreationNeedsDescribeAndCreate(t *testing.T) {
	admin := withACLs(t)
	for what, tc := range map[string]struct {
		needs   []need
		creates bool
	}{
		"write":                       {needs(topicOp(opWrite)), false},
		"create":                      {needs(topicOp(opCreate), clusterOp(opCreate)), false},
		"write and create":            {needs(topicOp(opWrite), topicOp(opCreate)), true},
		"write, and create any topic": {needs(topicOp(opWrite), clusterOp(opCreate)), true},
	} {
		u, name := admin.newUser(), newName()
		names := map[kmsg.ACLResourceType]string{onTopic: name, onCluster: clusterName}
		admin.addACLs(each(tc.needs, func(n need) acl { return u.may(n.op, n.kind, names[n.kind]) })...)
		req := metadataRequest(name)
		req.AllowAutoTopicCreation = true
		code := only(t, ask(u.connect(t), req).Topics).ErrorCode
		want(t, what+" is refused", code == kerr.TopicAuthorizationFailed.Code, !tc.creates)
		if tc.creates {
			eventually(t, "the topic", func() bool { return admin.describeTopic(name).ErrorCode == 0 })
		} else {
			admin.wantNoTopic(name)
		}
	}
}

func TestACreatorSeesConfigsOnlyIfItMayDescribeThem(t *testing.T) {
	admin := withACLs(t)
	u, blind, sighted := admin.newUser(), newName(), newName()
	admin.addACLs(u.may(opCreate, onCluster, clusterName), u.may(opDescribeConfigs, onTopic, sighted))
	c := u.connect(t)
	created := c.create(topicSpec(blind, 1))
	wantCode(t, created.ErrorCode, noError)
	wantCode(t, created.ConfigErrorCode, kerr.TopicAuthorizationFailed)
	want(t, "configs", len(created.Configs), 0)
	want(t, "has configs", len(c.create(topicSpec(sighted, 1)).Configs) > 0, true)
}

func TestDeletingATopicByNameAlsoNeedsDescribe(t *testing.T) {
	admin := withACLs(t)
	u, hidden, absent := admin.newUser(), admin.newTopic(1), newName()
	admin.addACLs(u.may(opDelete, onTopic, hidden.name), u.may(opDescribe, onTopic, hidden.name).denied(), u.may(opDescribe, onTopic, absent))
	c := u.connect(t)
	deleteNamed := func(name string) int16 {
		return only(t, ask(c, &kmsg.DeleteTopicsRequest{TimeoutMillis: longTimeoutMillis, Topics: []deletion{{Topic: &name}}}).Topics).ErrorCode
	}
	wantCode(t, deleteNamed(hidden.name), kerr.TopicAuthorizationFailed)
	admin.wantPartitions(hidden.name, 1)
	wantCode(t, deleteNamed(absent), kerr.UnknownTopicOrPartition)
}

func TestWriteOnAnyTopicAllowsIdempotence(t *testing.T) {
	admin := withACLs(t)
	admin.newProducer()
	prefix := newName()
	on := func(op kmsg.ACLOperation, pattern string) acl { return user("").may(op, onTopic, pattern) }
	writes := on(opWrite, prefix)
	for what, tc := range map[string]struct {
		acls    []acl
		allowed bool
	}{
		"a prefix":                        {[]acl{writes.prefixed()}, true},
		"all on the wildcard":             {[]acl{on(opAll, "*")}, true},
		"a prefix less one topic":         {[]acl{writes.prefixed(), writes.denied()}, true},
		"a prefix less a longer one":      {[]acl{writes.prefixed(), on(opWrite, prefix+"-a").prefixed().denied()}, true},
		"the wildcard less a prefix":      {[]acl{on(opWrite, "*"), writes.prefixed().denied()}, true},
		"only read":                       {[]acl{on(opRead, "*")}, false},
		"from another host":               {[]acl{writes.from("127.0.0.2")}, false},
		"a topic within a denied prefix":  {[]acl{on(opWrite, prefix+"-a"), writes.prefixed().denied()}, false},
		"a prefix within a denied prefix": {[]acl{on(opWrite, prefix+"-a").prefixed(), writes.prefixed().denied()}, false},
		"a denied wildcard":               {[]acl{writes, on(opAll, "*").denied()}, false},
	} {
		u := admin.newUser()
		admin.addACLs(each(tc.acls, func(a acl) acl { a.Principal = u.principal(); return a })...)
		expected := kerr.ClusterAuthorizationFailed
		if tc.allowed {
			expected = noError
		}
		wantAnswer(t, what, ask(u.connect(t), kmsg.NewPtrInitProducerIDRequest()).ErrorCode, expected)
	}
}

func TestARegexIsNotAssignedHiddenTopics(t *testing.T) {
	admin, prefix := withACLs(t), newName()
	u, seen, hidden := admin.newUser(), admin.newTopicNamed(prefix+"-a", 1), admin.newTopicNamed(prefix+"-b", 2)
	m := newConsumer(t, newGroup(t))
	admin.addACLs(u.may(opRead, onGroup, m.Group), u.may(opRead, onTopic, seen.name))
	m.client, m.SubscribedTopicRegex = u.connect(t), new(prefix+"-.*")
	assigned := func(partitions int) func() bool { return func() bool { m.beat(); return m.count() >= partitions } }
	eventually(t, "an assignment", assigned(1))
	want(t, "of the topic that it may see", m.owned(seen), []int32{0})
	want(t, "of the other", m.owned(hidden), nil)

	if pick(regexFollowsACLs, false, true) {
		admin.addACLs(u.may(opRead, onTopic, hidden.name))
		m.acquire(3)
		admin.removeACLs(u.may(opRead, onTopic, seen.name).filter())
		m.acquire(2)
		want(t, "of the topic that it has lost", m.owned(seen), nil)

		// Nor does it get what another member with the same regex may see.
		other := newConsumer(t, m.Group)
		other.SubscribedTopicRegex = m.SubscribedTopicRegex
		eventually(t, "the other member to get the topic", func() bool { m.beat(); other.beat(); return other.owned(seen) != nil })
		other.MemberEpoch = leaveEpoch
		other.beat()
		m.acquire(2)
		want(t, "after the other has left", m.owned(seen), nil)
	}
}
