package conformance

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"reflect"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Values that a scene holds, and that nothing else would put in a response.
const (
	secretText   = "top-secret"
	secretNumber = 777 // The end of the log, and the committed offset.
	secretConfig = "987654321"
)

// A scene has one of each kind of resource that ACLs guard. The superuser creates it.
type scene struct {
	admin      *client
	p          partition // The first of two. It has records, and is in x's transaction.
	spare      string    // A topic name that is not in use.
	group      string    // It has an offset for p.
	shares     bool      // The group is a share group.
	memberID   string
	generation int32
	x          transactor
	subject    user // It has a credential, a quota and an ACL, once addSubject has been called.
}

func newScene(t *testing.T) *scene {
	t.Helper()
	c := connect(t)
	s := &scene{admin: c, spare: newName(), group: newGroup(t), x: *newTransactor(t, olderProtocol), subject: user(newUserName())}
	s.p = c.newTopic(2, "retention.bytes="+secretConfig).partition(0)
	wantStoredAt(t, c.produce(s.p, c.newProducer().batch(0, slices.Repeat(list(secretText), secretNumber)...)), 0)
	wantCode(t, c.commitTo(s.group, s.p.at(secretNumber).noting(secretText)), noError)
	s.x.enrol(s.p)
	return s
}

// ghost returns a scene whose resources do not exist.
func (s scene) ghost() *scene {
	s.p.topic, s.spare, s.group, s.x.name, s.subject = unknownTopic(), newName(), newName(), newName(), user(newUserName())
	return &s
}

func (s *scene) join() *member {
	m := newMember(s.admin.t, s.group)
	m.join()
	s.memberID, s.generation = m.MemberID, m.generation
	return m
}

func (s *scene) addJoiningMember() { s.join() }

func (s *scene) addMember() {
	m := s.join()
	m.sync(m.gets(secretText))
}

func (s *scene) addConsumer() {
	m := newConsumer(s.admin.t, s.group, s.p.topic)
	m.acquire(2)
	converge(m)
	s.memberID = m.MemberID
}

// addShareGroup puts an empty share group in the place of the scene's group.
func (s *scene) addShareGroup() {
	s.group, s.shares = newQueueOn(s.admin.t, s.p).group, true
	s.admin.startSharesAt(s.group, s.p.at(secretNumber), s.p.partition(1).at(0))
}

func (s *scene) joinShareGroup() *shareMember {
	m := (&queue{s.admin, s.p, s.group}).worker()
	m.awaitAssigned(s.p.topic, 0, 1)
	s.memberID = m.MemberID
	return m
}

func (s *scene) addShareMember() {
	s.addShareGroup()
	s.joinShareGroup()
}

// addReleasedRecords leaves records that a fetch gets without waiting, which on Kafka the first fetch does not.
func (s *scene) addReleasedRecords() {
	s.addShareGroup()
	s.admin.startSharesAt(s.group, s.p.at(0))
	m := s.joinShareGroup()
	m.take()
	m.closeSession(ackOf(0, secretNumber-1, ackRelease))
}

func (s *scene) enrolGroup() { s.x.enrolGroup(s.group) }

func (s *scene) configureGroup() {
	wantCode(s.admin.t, s.admin.alterGroup(s.group, set(sessionTimeoutConfig, "54321")), noError)
}

func (s *scene) addSubject() {
	s.subject = s.admin.newUser()
	wantCode(s.admin.t, s.admin.alterQuota(quota("user="+string(s.subject), limit(fetchRate, 1000))), noError)
	s.admin.addACLs(s.subject.may(opRead, onTopic, s.p.name))
}

// names returns the scene's resources of one type.
func (s *scene) names(kind kmsg.ACLResourceType) []string {
	return map[kmsg.ACLResourceType][]string{
		onTopic: {s.p.name, s.spare}, onGroup: {s.group}, onTransaction: {s.x.name}, onCluster: {clusterName},
	}[kind]
}

// state is all that the superuser can see of the scene.
func (s *scene) state() string {
	c := s.admin
	c.t.Helper()
	c.settle()
	s.x.awaitMarkers()
	configs := func(kind kmsg.ConfigResourceType, name, config string) any {
		return ask(c, describeConfigsRequest(kind, name, config))
	}
	transaction := s.x.describe()
	for _, topic := range transaction.Topics {
		slices.Sort(topic.Partitions)
	}
	text, err := json.Marshal([]any{
		c.describeTopic(s.p.name), c.describeTopic(s.spare), c.listOffset(s.p, earliest), c.listOffset(s.p, latest),
		configs(kmsg.ConfigResourceTypeTopic, s.p.name, "retention.bytes"),
		configs(kmsg.ConfigResourceTypeGroupConfig, s.group, sessionTimeoutConfig),
		s.groupState(), transaction,
		ask(c, describeACLsRequest(s.subject.filter())), ask(c, describeUsersRequest(string(s.subject))),
		c.quotas(false, exactly("user", string(s.subject))),
	})
	must(c.t, err)
	return string(text)
}

func (s *scene) groupState() []any {
	c := s.admin
	if s.shares {
		return []any{len(c.describeShares(s.group).Members), c.shareStarts(s.group)}
	}
	return []any{c.describeGroup(s.group), len(c.describeConsumers(s.group).Members), c.stableOffset(s.group, s.p)}
}

// revealed lists what a response discloses about the scene, apart from what was already in the request.
func (s *scene) revealed(req kmsg.Request, resp kmsg.Response) (names []string) {
	number := func(n int64) string { return string(binary.BigEndian.AppendUint64(nil, uint64(n))) }
	asked, answered := req.AppendTo(nil), resp.AppendTo(nil)
	for name, secret := range map[string]string{
		"topic name": s.p.name, "topic id": string(s.p.id[:]), "group": s.group, "member": s.memberID, "transaction": s.x.name,
		"user": string(s.subject), "contents": secretText, "offset": number(secretNumber), "timestamp": number(someTime),
		"topic config": secretConfig, "group config": "54321",
	} {
		if bytes.Contains(answered, []byte(secret)) && !bytes.Contains(asked, []byte(secret)) {
			names = append(names, name)
		}
	}
	return names
}

// errorCodes returns the codes other than 0 at any depth of a response, sorted and without repeats.
func errorCodes(resp kmsg.Response) (codes []int16) {
	var walk func(v reflect.Value)
	walk = func(v reflect.Value) {
		if v = reflect.Indirect(v); v.Kind() == reflect.Slice {
			for i := range v.Len() {
				walk(v.Index(i))
			}
		} else if v.Kind() == reflect.Struct {
			for field, value := range v.Fields() {
				if field.Name != "ErrorCode" {
					walk(value)
				} else if value.Int() != 0 {
					codes = append(codes, int16(value.Int()))
				}
			}
		}
	}
	walk(reflect.ValueOf(resp))
	slices.Sort(codes)
	return slices.Compact(codes)
}

// exchange sends any request at a version.
func (c *client) exchange(req kmsg.Request, version int16) (resp kmsg.Response) {
	c.t.Helper()
	c.pin(kmsg.Key(req.Key()), version)
	c.whenFree(func() int16 {
		c.send(req)
		resp = receive[kmsg.Response](c)
		return append(errorCodes(resp), 0)[0]
	})
	return resp
}
