package conformance

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func bitsOf(ops ...kmsg.ACLOperation) (bits int32) {
	for _, op := range ops {
		bits |= 1 << op
	}
	return bits
}

// topicOperations returns the bit set of what the caller may do to a topic, or 0 if it may not describe the topic.
func (c *client) topicOperations(name string) int32 {
	c.t.Helper()
	req := metadataRequest(name)
	req.IncludeTopicAuthorizedOperations = true
	described := only(c.t, ask(c, req).Topics)
	if described.ErrorCode == kerr.TopicAuthorizationFailed.Code {
		return 0
	}
	wantCode(c.t, described.ErrorCode, noError)
	return described.AuthorizedOperations
}

func TestWhatACLsAllowOnATopic(t *testing.T) {
	admin := withACLs(t)
	prefix := newName()
	name := admin.newTopicNamed(prefix+"-orders", 1).name
	on := func(op kmsg.ACLOperation, pattern string) acl { return user("").may(op, onTopic, pattern) }
	reads, reading := on(opRead, name), bitsOf(opRead, opDescribe)
	for what, tc := range map[string]struct {
		acls []acl
		want int32
	}{
		"a literal":                       {[]acl{reads}, reading},
		"a literal that is only a prefix": {[]acl{on(opRead, prefix)}, 0},
		"a literal with a star":           {[]acl{on(opRead, prefix+"*")}, 0},
		"a prefix":                        {[]acl{on(opRead, prefix).prefixed()}, reading},
		"the whole name as a prefix":      {[]acl{reads.prefixed()}, reading},
		"a longer prefix":                 {[]acl{on(opRead, name+"-eu").prefixed()}, 0},
		"the wildcard":                    {[]acl{on(opRead, "*")}, reading},
		"a star as a prefix":              {[]acl{on(opRead, "*").prefixed()}, 0},
		"a group of the same name":        {[]acl{user("").may(opRead, onGroup, name)}, 0},
		"all on the cluster":              {[]acl{user("").may(opAll, onCluster, clusterName)}, 0},

		"this host":                {[]acl{reads.from("127.0.0.1")}, reading},
		"another host":             {[]acl{reads.from("127.0.0.2")}, 0},
		"this network":             {[]acl{reads.from("127.0.0.0/8")}, reading},
		"another network":          {[]acl{reads.from("127.1.0.0/16")}, 0},
		"a denial of this host":    {[]acl{reads, on(opAll, name).from("127.0.0.1").denied()}, 0},
		"a denial of another host": {[]acl{reads, on(opAll, name).from("127.0.0.2").denied()}, reading},

		"write":          {[]acl{on(opWrite, name)}, bitsOf(opWrite, opDescribe)},
		"delete":         {[]acl{on(opDelete, name)}, bitsOf(opDelete, opDescribe)},
		"alter":          {[]acl{on(opAlter, name)}, bitsOf(opAlter, opDescribe)},
		"create":         {[]acl{on(opCreate, name)}, 0},
		"alter configs":  {[]acl{on(opDescribe, name), on(opAlterConfigs, name)}, bitsOf(opDescribe, opAlterConfigs, opDescribeConfigs)},
		"all operations": {[]acl{on(opAll, name)}, allTopicOperations},

		"a denial alone":                  {[]acl{on(opWrite, name).denied()}, 0},
		"a denial of the same":            {[]acl{reads, reads.denied()}, bitsOf(opDescribe)},
		"a denial implies nothing":        {[]acl{on(opAll, name), on(opAlterConfigs, name).denied()}, allTopicOperations &^ bitsOf(opAlterConfigs)},
		"a denial of what is implied":     {[]acl{reads, on(opDescribe, name).denied()}, 0},
		"a denied prefix beats a literal": {[]acl{reads, on(opAll, prefix).prefixed().denied()}, 0},
		"a denied wildcard beats both":    {[]acl{reads, reads.prefixed(), on(opAll, "*").denied()}, 0},
		"a denied literal beats both":     {[]acl{on(opRead, "*"), reads.prefixed(), on(opAll, name).denied()}, 0},
	} {
		u := admin.newUser()
		admin.addACLs(each(tc.acls, func(a acl) acl { a.Principal = u.principal(); return a })...)
		want(t, what, u.connect(t).topicOperations(name), tc.want)
	}
}

func TestWhomACLsApplyTo(t *testing.T) {
	admin := withACLs(t)
	u, everyone, name := admin.newUser(), user("*"), admin.newTopic(1).name
	named, anonymous := u.connect(t), dial(t, siteOf(t).addr)
	wantAllowed := func(what string, toNamed, toAnonymous int32) {
		t.Helper()
		want(t, what, []int32{named.topicOperations(name), anonymous.topicOperations(name)}, []int32{toNamed, toAnonymous})
	}
	describing := bitsOf(opDescribe)
	group := u.may(opAll, onTopic, name)
	group.Principal = "Group:" + string(u)
	admin.addACLs(user("ANONYMOUS").may(opDescribe, onTopic, name), group)
	wantAllowed("the anonymous principal", 0, describing)
	admin.addACLs(everyone.may(opDescribe, onTopic, name))
	wantAllowed("any user", describing, describing)
	admin.addACLs(u.may(opAll, onTopic, name), everyone.may(opAll, onTopic, name).denied())
	wantAllowed("a denial to any user", 0, 0)
	want(t, "the superuser", admin.topicOperations(name), allTopicOperations)
	admin.removeACLs(everyone.may(opAll, onTopic, name).denied().filter())
	wantAllowed("once that is deleted", allTopicOperations, describing)
}

// wantACLs checks which ACLs a filter selects.
func (c *client) wantACLs(what string, filter aclFilter, expected ...acl) {
	c.t.Helper()
	resp := ask(c, describeACLsRequest(filter))
	wantCode(c.t, resp.ErrorCode, noError)
	var got []acl
	for _, r := range resp.Resources {
		for _, a := range r.ACLs {
			got = append(got, acl{
				ResourceType: r.ResourceType, ResourceName: r.ResourceName, ResourcePatternType: r.ResourcePatternType,
				Principal: a.Principal, Host: a.Host, Operation: a.Operation, PermissionType: a.PermissionType,
			})
		}
	}
	sorted := func(acls []acl) []string {
		return slices.Sorted(slices.Values(each(acls, func(a acl) string { return fmt.Sprint(a) })))
	}
	want(c.t, what, sorted(got), sorted(expected))
}

func TestACLFiltersSelectWhatIsDescribedAndDeleted(t *testing.T) {
	c, u := withACLs(t), user(newUserName())
	literal, prefix, wildcard := u.may(opRead, onTopic, "ab"), u.may(opRead, onTopic, "a").prefixed(), u.may(opAll, onTopic, "*")
	whole, denial, group := literal.prefixed(), u.may(opWrite, onTopic, "b").from("127.0.0.2").denied(), u.may(opRead, onGroup, "ab")
	c.addACLs(literal, literal, prefix, wildcard, whole, denial, group)
	c.addACLs(literal)
	where := func(edit func(*aclFilter)) aclFilter {
		f := u.filter()
		edit(&f)
		return f
	}
	topics := func(kind kmsg.ACLResourcePatternType, name *string) aclFilter {
		return where(func(f *aclFilter) { f.ResourceType, f.ResourcePatternType, f.ResourceName = onTopic, kind, name })
	}
	matching := topics(kmsg.ACLResourcePatternTypeMatch, new("ab"))

	c.wantACLs("all, each once", u.filter(), literal, prefix, wildcard, whole, denial, group)
	c.wantACLs("a literal", topics(kmsg.ACLResourcePatternTypeLiteral, new("ab")), literal)
	c.wantACLs("the wildcard", topics(kmsg.ACLResourcePatternTypeLiteral, new("*")), wildcard)
	c.wantACLs("prefixes", topics(kmsg.ACLResourcePatternTypePrefixed, nil), prefix, whole)
	c.wantACLs("a name of any kind", topics(kmsg.ACLResourcePatternTypeAny, new("ab")), literal, whole)
	c.wantACLs("what matches a name", matching, literal, prefix, wildcard, whole)
	c.wantACLs("what matches any name", topics(kmsg.ACLResourcePatternTypeMatch, nil), literal, prefix, wildcard, whole, denial)
	c.wantACLs("a host", where(func(f *aclFilter) { f.Host = new("127.0.0.2") }), denial)
	c.wantACLs("an operation", where(func(f *aclFilter) { f.Operation = opWrite }), denial)
	c.wantACLs("the operation all", where(func(f *aclFilter) { f.Operation = opAll }), wildcard)
	c.wantACLs("denials", where(func(f *aclFilter) { f.PermissionType = kmsg.ACLPermissionTypeDeny }), denial)

	want(t, "deleted", c.removeACLs(matching, literal.filter(), literal.denied().filter()), []int{4, pick(deletedOnce, 1, 0), 0})
	c.wantACLs("what is left", u.filter(), denial, group)
}

func TestABadACLFailsAlone(t *testing.T) {
	c, u := withACLs(t), user(newUserName())
	good := u.may(opRead, onTopic, "a")
	for what, spoil := range map[string]func(*acl){
		"no name":                 func(a *acl) { a.ResourceName = "" },
		"another cluster":         func(a *acl) { a.ResourceType = onCluster },
		"an untyped principal":    func(a *acl) { a.Principal = string(u) },
		"an impossible network":   func(a *acl) { a.Host = "127.0.0.0/33" },
		"IPv4 as an IPv6 network": func(a *acl) { a.Host = "::ffff:127.0.0.0/104" },
	} {
		bad := good
		spoil(&bad)
		codes := each(ask(c, createACLsRequest(bad, good)).Results, func(r kmsg.CreateACLsResponseResult) int16 { return r.ErrorCode })
		want(t, what, codes, codesOf(kerr.InvalidRequest, noError))
	}
	c.settle()
	c.wantACLs("what was created", u.filter(), good)
}
