package conformance

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestOnlyReleasedRecordsComeBack(t *testing.T) {
	t.Parallel()
	forEachVersion(t, kmsg.ShareAcknowledge, func(t *testing.T, c *client, version int16) {
		q := newQueue(t).fill(4, 4)
		m, other := q.worker(), q.worker()
		m.client = c
		m.takes("0-7#1")
		resp := ask(c, m.nextAcknowledge(ackOf(0, 4, ackAccept, ackRelease, ackReject, ackGap, ackRelease), ackOf(5, 6, ackAccept)))
		want(t, "errors", errorCodes(resp), nil)
		want(t, "topic", only(t, resp.Topics).TopicID, q.id)
		want(t, "the lock's duration", resp.AcquisitionLockTimeoutMillis, since[int32](version, 2, 60_000, 0))
		other.takes("1#2 4#2")
		other.acknowledge(ackOf(1, 1, ackAccept), ackOf(4, 4, ackAccept))
		m.acknowledge(ackOf(7, 7, ackAccept))
		m.takesNothing()
		q.awaitLag(0)
	})
}

func TestAShareFetchCarriesAcknowledgements(t *testing.T) {
	t.Parallel()
	forEachVersion(t, kmsg.ShareFetch, func(t *testing.T, c *client, _ int16) {
		q := newQueue(t).fill(2)
		m := q.worker()
		m.client = c
		m.takes("0-1#1")
		resp := ask(c, m.nextFetch(carrying(ackOf(0, 0, ackAccept))))
		wantAnswer(t, "with no records to give", only(t, only(t, resp.Topics).Partitions).AcknowledgeErrorCode, noError)

		q.fill(1)
		result := m.poll(carrying(ackOf(0, 5, ackAccept)), waiting(patience))
		wantAnswer(t, "a refused acknowledgement", result.AcknowledgeErrorCode, kerr.InvalidRequest)
		wantAnswer(t, "the fetch beside it", result.ErrorCode, noError)
		want(t, "acquired", acquiredIn(result), "2#1")

		wantAnswer(t, "a release", m.poll(carrying(ackOf(1, 1, ackRelease)), about(0)).AcknowledgeErrorCode, noError)
		m.takes("1#2")
	})
}

func TestARefusedAcknowledgementChangesNothing(t *testing.T) {
	t.Parallel()
	q := newQueue(t).fill(4, 2, 2, 2)
	m, other := q.worker(), q.worker()
	m.takes("0-5#1", about(6))
	other.takes("6-7#1", about(2))
	m.acknowledge(ackOf(4, 5, ackAccept, ackRelease))
	good := ackOf(0, 1, ackAccept)
	for what, tc := range map[string]struct {
		bad  shareAck
		want *kerr.Error
	}{
		"another member's records":   {ackOf(6, 7, ackAccept), kerr.InvalidRecordState},
		"a record that was accepted": {ackOf(4, 4, ackAccept), kerr.InvalidRecordState},
		"a record that was released": {ackOf(5, 5, ackAccept), kerr.InvalidRecordState},
		"a range that is half held":  {ackOf(3, 4, ackAccept), kerr.InvalidRecordState},
		"records never delivered":    {ackOf(8, 9, ackAccept), kerr.InvalidRequest},
		"records beyond the log":     {ackOf(100, 1<<62, ackAccept), kerr.InvalidRequest},
		"a range that runs backward": {ackOf(3, 2, ackAccept), kerr.InvalidRequest},
		"ranges out of order":        {ackOf(-2, -1, ackAccept), kerr.InvalidRequest},
		"ranges that overlap":        {ackOf(0, 2, ackAccept), kerr.InvalidRequest},
		"no type":                    {ackOf(2, 2), kerr.InvalidRequest},
		"too few types":              {ackOf(2, 4, ackAccept, ackAccept), kerr.InvalidRequest},
		"too many types":             {ackOf(2, 2, ackAccept, ackAccept), kerr.InvalidRequest},
		"an unknown type":            {ackOf(2, 2, 5), kerr.InvalidRequest},
		"a negative type":            {ackOf(2, 2, -1), kerr.InvalidRequest},
	} {
		wantAnswer(t, what, m.tryAcknowledge(good, tc.bad), tc.want)
	}
	m.acknowledge(ackOf(0, 3, ackRelease))
	m.takes("0-3#2 5#2 8-9#1")
}

func TestAcknowledgingAgainWhatTheStartHasPassed(t *testing.T) {
	t.Parallel()
	q := newQueue(t).fill(2, 2)
	m := q.worker()
	m.takes("0-3#1")
	m.acknowledge(ackOf(0, 1, ackAccept))
	wantAnswer(t, "a release", m.tryAcknowledge(ackOf(0, 1, ackRelease)), noError)
	wantAnswer(t, "a range across the start", m.tryAcknowledge(ackOf(0, 3, ackAccept)), noError)
	m.takesNothing()
	q.awaitLag(0)
}

func TestAcknowledgingUnknownPartitions(t *testing.T) {
	t.Parallel()
	q := newQueue(t).fill(1)
	m := q.worker()
	m.takes("0#1")
	for p, expected := range map[partition]*kerr.Error{
		unknownTopic().partition(0): kerr.UnknownTopicID, q.topic.partition(1): kerr.UnknownTopicOrPartition,
	} {
		m.p = p
		wantAnswer(t, p.label(), m.tryAcknowledge(ackOf(0, 0, ackAccept)), expected)
	}
}

func TestARecordIsGivenUpAtTheDeliveryLimit(t *testing.T) {
	t.Parallel()
	q := newQueue(t).fill(1)
	m := q.worker()
	for _, delivery := range list("0#1", "0#2", "0#3", "0#4", "0#5") {
		m.takes(delivery)
		m.acknowledge(ackOf(0, 0, ackRelease))
	}
	m.takesNothing()
	q.awaitLag(0)
}

// A record that crashes its reader must not use up its neighbours' deliveries.
func TestTheLastDeliveryOfARecordIsAlone(t *testing.T) {
	t.Parallel()
	q := newQueue(t, shareDeliveryLimit+"3").fill(4)
	m := q.worker()
	for _, delivery := range list("0-3#1", "0-3#2") {
		m.takes(delivery)
		m.acknowledge(ackOf(0, 3, ackRelease))
	}
	q.fill(1)
	for _, delivery := range list("0#3", "1#3", "2#3", "3#3", "4#1") {
		m.takes(delivery)
	}
}

func TestRedeliveriesShrinkFromHalfTheLimit(t *testing.T) {
	t.Parallel()
	m := newQueue(t, shareDeliveryLimit+"6").fill(16).worker()
	for _, step := range []struct {
		delivery string
		last     int64
	}{{"0-15#1", 15}, {"0-15#2", 15}, {"0-15#3", 15}, {"0-7#4", 7}, {"0-3#5", 3}, {"0#6", 0}} {
		m.takes(step.delivery)
		m.acknowledge(ackOf(0, step.last, ackRelease))
	}
}

func TestALockThatTimesOutCountsAsADelivery(t *testing.T) {
	t.Parallel()
	q := newQueue(t, shareLockMillis+"1000", shareDeliveryLimit+"2").fill(2)
	slow, other := q.worker(), q.worker()
	began := time.Now()
	slow.takes("0-1#1")
	other.takes("0-1#2")
	want(t, "the lock had lasted", time.Since(began) >= 900*time.Millisecond, true)
	q.awaitLag(0)
	other.takesNothing()
}

func TestALateAcknowledgementIsRefused(t *testing.T) {
	t.Parallel()
	q := newQueue(t, shareLockMillis+"1000").fill(1)
	slow, other := q.worker(), q.worker()
	slow.takes("0#1")
	other.takes("0#2")
	wantCode(t, slow.tryAcknowledge(ackOf(0, 0, ackAccept)), kerr.InvalidRecordState)
}

// The lock's duration is shortened before each renewal, so the case sees the lock restart without racing its end.
func TestRenewingRestartsALock(t *testing.T) {
	t.Parallel()
	q := newQueue(t).fill(4)
	m, other := q.worker(), q.worker()
	m.takes("0-3#1")
	m.acknowledge(ackOf(0, 3, ackRenew))
	other.takesNothing()

	q.configure(shareLockMillis + "1000")
	q.fill(1)
	result := m.poll(onlyRenewing, carrying(ackOf(0, 1, ackAccept, ackRenew)))
	wantAnswer(t, "a renewal in a fetch", result.AcknowledgeErrorCode, noError)
	want(t, "what it acquired", acquiredIn(result), "")
	q.configure(shareLockMillis + "60000")
	want(t, "what the other gets", other.takeUntil(2), map[int64]int16{1: 2, 4: 1})
	m.acknowledge(ackOf(2, 3, ackAccept))
}

// takeUntil polls until it has this many records, and returns their delivery counts by offset.
func (m *shareMember) takeUntil(records int) map[int64]int16 {
	m.t.Helper()
	counts := map[int64]int16{}
	for len(counts) < records {
		for _, r := range m.take().AcquiredRecords {
			for offset := r.FirstOffset; offset <= r.LastOffset; offset++ {
				counts[offset] = r.DeliveryCount
			}
		}
	}
	return counts
}

func TestBadRenewalsAreRefused(t *testing.T) {
	t.Parallel()
	q := newQueue(t).fill(1)
	m, other, renewal := q.worker(), q.worker(), ackOf(0, 0, ackRenew)
	m.takes("0#1")
	other.takesNothing()
	wantAnswer(t, "by another member", other.tryAcknowledge(renewal), kerr.InvalidRecordState)

	unflagged := m.nextAcknowledge(renewal)
	unflagged.IsRenewAck = false
	want(t, "without the flag", errorCodes(ask(m.client, unflagged)), codesOf(kerr.InvalidRequest))
	wantAnswer(t, "in a fetch without the flag", m.poll(carrying(renewal)).AcknowledgeErrorCode, kerr.InvalidRequest)
	m.pin(kmsg.ShareAcknowledge, 1)
	wantAnswer(t, "at version 1", m.tryAcknowledge(renewal), kerr.InvalidRequest)
	m.pin(kmsg.ShareAcknowledge, 2)

	q.configure(shareRenewal + "false")
	wantAnswer(t, "in a group that forbids it", m.tryAcknowledge(renewal), kerr.InvalidRecordState)
	m.acknowledge(ackOf(0, 0, ackAccept))

	for what, option := range map[string]fetchOption{
		"a wait": waiting(time.Millisecond), "MaxRecords": about(1),
		"MinBytes": func(req *kmsg.ShareFetchRequest) { req.MinBytes = 1 }, "MaxBytes": func(req *kmsg.ShareFetchRequest) { req.MaxBytes = 1 },
	} {
		m.sessionEpoch = openSessionEpoch
		m.poll()
		wantAnswer(t, "a renewing fetch with "+what, ask(m.client, m.nextFetch(onlyRenewing, option)).ErrorCode, kerr.InvalidRequest)
	}
}
