package conformance

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestBothShareAPIsAdvanceOneEpoch(t *testing.T) {
	t.Parallel()
	m := newQueue(t).worker()
	fetchAt := func(epoch int32) int16 { m.sessionEpoch = epoch; return ask(m.client, m.nextFetch()).ErrorCode }
	acknowledgeAt := func(epoch int32) int16 { m.sessionEpoch = epoch; return ask(m.client, m.nextAcknowledge()).ErrorCode }
	for _, step := range []struct {
		what  string
		send  func(int32) int16
		epoch int32
		want  *kerr.Error
	}{
		{"a fetch without a session", fetchAt, 1, kerr.ShareSessionNotFound},
		{"an acknowledgement without one", acknowledgeAt, 1, kerr.ShareSessionNotFound},
		{"closing none with a fetch", fetchAt, closeSessionEpoch, kerr.ShareSessionNotFound},
		{"closing none with an acknowledgement", acknowledgeAt, closeSessionEpoch, kerr.ShareSessionNotFound},
		{"opening with an acknowledgement", acknowledgeAt, openSessionEpoch, kerr.InvalidShareSessionEpoch},
		{"opening", fetchAt, openSessionEpoch, noError},
		{"the first acknowledgement", acknowledgeAt, 1, noError},
		{"a fetch that repeats an epoch", fetchAt, 1, kerr.InvalidShareSessionEpoch},
		{"an acknowledgement that skips one", acknowledgeAt, 3, kerr.InvalidShareSessionEpoch},
		{"a fetch with a negative one", fetchAt, -2, kerr.InvalidShareSessionEpoch},
		{"the next fetch", fetchAt, 2, noError},
		{"opening again", fetchAt, openSessionEpoch, noError},
		{"the old session's next epoch", fetchAt, 3, kerr.InvalidShareSessionEpoch},
		{"the new session's", fetchAt, 1, noError},
		{"closing", acknowledgeAt, closeSessionEpoch, noError},
		{"a fetch after that", fetchAt, 2, kerr.ShareSessionNotFound},
	} {
		wantAnswer(t, step.what, step.send(step.epoch), step.want)
	}
}

func TestTheEndOfAShareSessionReleasesItsRecords(t *testing.T) {
	t.Parallel()
	accepted := ackOf(0, 0, ackAccept)
	for name, end := range map[string]func(*shareMember){
		"by ShareAcknowledge": func(m *shareMember) { m.closeSession(accepted) },
		"by ShareFetch": func(m *shareMember) {
			m.sessionEpoch = closeSessionEpoch
			result := m.poll(carrying(accepted))
			wantAnswer(m.t, "the acknowledgement", result.AcknowledgeErrorCode, noError)
			want(m.t, "acquired on closing", acquiredIn(result), "")
		},
		"with its connection": func(m *shareMember) {
			m.acknowledge(accepted)
			must(m.t, m.conn.Close())
		},
	} {
		t.Run(name, func(t *testing.T) {
			q := newQueue(t).fill(3)
			m, other := q.worker(), q.worker()
			m.takes("0-2#1")
			end(m)
			other.takes("1-2#2")
			m.client, m.sessionEpoch = connect(t), 2
			wantCode(t, ask(m.client, m.nextFetch()).ErrorCode, kerr.ShareSessionNotFound)
		})
	}
}

func TestClosingSessionsCannotRedeliverARecordForever(t *testing.T) {
	t.Parallel()
	q := newQueue(t, shareDeliveryLimit+"2").fill(1)
	m := q.worker()
	for _, delivery := range list("0#1", "0#2") {
		m.takes(delivery)
		m.closeSession()
	}
	q.awaitLag(0)
}

func TestAMemberKeepsItsRecordsInANewSession(t *testing.T) {
	t.Parallel()
	q := newQueue(t).fill(2)
	m, other := q.worker(), q.worker()
	m.takes("0-1#1")
	m.sessionEpoch = openSessionEpoch
	wantAnswer(t, "opening with acknowledgements", ask(m.client, m.nextFetch(carrying(ackOf(0, 1, ackRelease)))).ErrorCode, kerr.InvalidRequest)
	m.sessionEpoch = openSessionEpoch
	m.takesNothing()
	other.takesNothing()
	m.acknowledge(ackOf(0, 1, ackAccept))
	q.awaitLag(0)
}

// Java leaves the group while the request that closes its session is still on its way.
func TestAMemberThatHasLeftCanStillAcknowledge(t *testing.T) {
	t.Parallel()
	q := newQueue(t).fill(2)
	m := q.worker()
	m.takes("0-1#1")
	m.MemberEpoch = leaveEpoch
	m.beat()
	m.closeSession(ackOf(0, 0, ackAccept))
	q.worker().takes("1#2")
}

func TestAShareSessionRemembersAndForgetsPartitions(t *testing.T) {
	t.Parallel()
	q := newQueue(t).fill(1)
	m := q.worker()
	m.takes("0#1")
	unnamed := func(req *kmsg.ShareFetchRequest) { req.Topics = nil }
	want(t, "topics with no news", len(ask(m.client, m.nextFetch(unnamed)).Topics), 0)
	q.fill(1)
	m.takes("1#1", unnamed)

	q.fill(1)
	forget := func(req *kmsg.ShareFetchRequest) {
		req.ForgottenTopicsData = []kmsg.ShareFetchRequestForgottenTopicsData{{TopicID: q.id, Partitions: []int32{0}}}
	}
	result := m.poll(forget, carrying(ackOf(0, 0, ackAccept)))
	wantAnswer(t, "acknowledging what it forgets", result.AcknowledgeErrorCode, noError)
	want(t, "acquired as it forgets", acquiredIn(result), "")
	want(t, "acquired afterwards", acquiredIn(m.poll(unnamed, waiting(20*time.Millisecond))), "")
	m.acknowledge(ackOf(1, 1, ackAccept))
	m.takes("2#1")
}

func TestShareRequestsNeedAGroupAndAMember(t *testing.T) {
	t.Parallel()
	q := newQueue(t)
	m := q.worker()
	for what, ids := range map[string]struct{ group, member *string }{
		"a null group":     {nil, &m.MemberID},
		"a null member":    {&q.group, nil},
		"an empty member":  {&q.group, new("")},
		"a long member id": {&q.group, new(strings.Repeat("m", 37))},
	} {
		fetch, acknowledge := shareFetchRequest("", "", q.partition), shareAcknowledgeRequest("", "", 1, q.partition, ackOf(0, 0, ackAccept))
		fetch.GroupID, fetch.MemberID, acknowledge.GroupID, acknowledge.MemberID = ids.group, ids.member, ids.group, ids.member
		wantAnswer(t, "a fetch with "+what, ask(m.client, fetch).ErrorCode, kerr.InvalidRequest)
		wantAnswer(t, "an acknowledgement with "+what, ask(m.client, acknowledge).ErrorCode, kerr.InvalidRequest)
	}
}

func TestAcknowledgingNeedsTheRightToReadTheTopic(t *testing.T) {
	admin := withACLs(t)
	u, q := admin.newUser(), newQueue(t).fill(2)
	reads := u.may(opRead, onTopic, q.name)
	admin.addACLs(u.may(opRead, onGroup, q.group), reads)
	m := q.worker()
	m.client = u.connect(t)
	m.takes("0-1#1")

	admin.removeACLs(reads.filter())
	q.fill(1)
	wantAnswer(t, "ShareAcknowledge", m.tryAcknowledge(ackOf(0, 1, ackAccept)), kerr.TopicAuthorizationFailed)
	wantAnswer(t, "in a ShareFetch", m.poll(carrying(ackOf(0, 1, ackAccept))).AcknowledgeErrorCode, kerr.TopicAuthorizationFailed)
	remembered := m.poll(func(req *kmsg.ShareFetchRequest) { req.Topics = nil })
	wantAnswer(t, "a partition that the session remembers", remembered.ErrorCode, kerr.TopicAuthorizationFailed)
	want(t, "its records", len(remembered.Records), 0)

	admin.addACLs(reads)
	m.acknowledge(ackOf(0, 1, ackRelease))
	m.takes("0-1#2 2#1")
}
