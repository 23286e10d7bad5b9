package conformance

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/testkit/wire"
)

func TestShareFetchGivesEachRecordToOneMember(t *testing.T) {
	t.Parallel()
	forEachVersion(t, kmsg.ShareFetch, func(t *testing.T, c *client, _ int16) {
		q := newQueue(t)
		q.write(q.partition, batchOf("a", "b"), wire.NewBatch(wire.Codecs[1], recordsOf("c")...))
		first, second := q.worker(), q.worker()
		first.client = c
		result := first.takes("0-2#1")
		want(t, "records", decode(t, sharedBatches(t, result)...), numbered(0, recordsOf("a", "b", "c")))
		second.takesNothing()
		q.fill(2)
		want(t, "batches", sharedBases(t, second.takes("3-4#1")), []int64{3})
		want(t, "the lock's duration", ask(c, first.nextFetch()).AcquisitionLockTimeoutMillis, 60_000)

		newQueueOn(t, q.partition).worker().takes("0-4#1") // Another group gets them all too.
	})
}

func TestAWaitingShareFetchIsWoken(t *testing.T) {
	t.Parallel()
	q := newQueue(t).fill(1)
	holder, waiter := q.worker(), q.worker()
	holder.takes("0#1")
	wakes := func(expected string, event func()) {
		t.Helper()
		waiter.takesNothing()
		waiter.send(waiter.nextFetch(waiting(2 * patience)))
		event()
		want(t, "acquired", acquiredIn(resultFor(t, receive[*kmsg.ShareFetchResponse](waiter.client), q.partition)), expected)
	}
	wakes("1-2#1", func() { q.fill(2) })
	if pick(smallDifferences, false, true) {
		wakes("0#2", func() { holder.acknowledge(ackOf(0, 0, ackRelease)) })
	}

	began := time.Now()
	want(t, "acquired", acquiredIn(waiter.poll(waiting(200*time.Millisecond))), "")
	want(t, "an empty fetch has waited", time.Since(began) >= 150*time.Millisecond, true)
}

func TestShareFetchRoundsUpToWholeBatchesByDefault(t *testing.T) {
	t.Parallel()
	m := newQueue(t).fill(3, 3, 3, 3, 3).worker()
	want(t, "batches", sharedBases(t, m.takes("0-2#1", about(1))), []int64{0})
	want(t, "batches", sharedBases(t, m.takes("3-8#1", about(4))), []int64{3, 6})
	m.takes("9-11#1", about(3))
	m.acknowledge(ackOf(0, 11, ackRelease))
	m.takes("0-11#2 12-14#1")
}

func TestShareFetchCanObeyMaxRecordsExactly(t *testing.T) {
	t.Parallel()
	q := newQueue(t).fill(5, 5)
	first, second := q.worker(), q.worker()
	want(t, "records, of the whole batch", len(decode(t, sharedBatches(t, first.takes("0-1#1", atMost(2)))...)), 5)
	want(t, "batches", sharedBases(t, second.takes("2-5#1", atMost(4))), []int64{0, 5})
	first.acknowledge(ackOf(0, 1, ackRelease))
	second.takes("0#2", atMost(1))
	first.takes("1#2 6-7#1", atMost(3))
	second.takes("8-9#1")
}

func TestShareFetchServesOneBatchHoweverSmallMaxBytesIs(t *testing.T) {
	t.Parallel()
	m := newQueue(t).fill(2, 2, 2).worker()
	bytes := func(n int) fetchOption { return func(req *kmsg.ShareFetchRequest) { req.MaxBytes = int32(n) } }
	m.takes("0-1#1", bytes(1))
	m.takes("2-3#1", bytes(len(batchOf("job", "job").Bytes())+10))
}

func TestShareFetchServesSeveralPartitions(t *testing.T) {
	t.Parallel()
	c := connect(t)
	topic := c.newTopic(3)
	q := newQueueOn(t, topic.partition(0))
	c.write(topic.partition(0), batchOf("a"))
	c.write(topic.partition(2), batchOf("b", "c"))
	m := q.worker()
	m.awaitAssigned(topic, 0, 1, 2)
	req, got := shareFetchRequest(q.group, m.MemberID, topic.partition(0), topic.partition(1), topic.partition(2)), make([]string, 3)
	req.MaxWaitMillis = 1000
	eventually(t, "both partitions' records", func() bool {
		resp := ask(m.client, req)
		for index := range got {
			got[index] += acquiredIn(resultFor(t, resp, topic.partition(int32(index))))
		}
		req.ShareSessionEpoch, req.Topics = req.ShareSessionEpoch+1, nil
		return got[0] != "" && got[2] != ""
	})
	want(t, "acquired", got, list("0#1", "", "0-1#1"))
}

func TestAShareGroupStartsWhereItsConfigSays(t *testing.T) {
	t.Parallel()
	now := time.Now()
	for reset, expected := range map[string]int64{"earliest": 1, "latest": 4, "by_duration:PT2H": 3, "by_duration:P2D": 1, "by_duration:PT30M": 4} {
		t.Run(reset, func(t *testing.T) {
			c := connect(t)
			p := c.newPartition()
			c.write(p, batchAt(someTime, someTime), batchAt(now.Add(-3*time.Hour).UnixMilli(), now.Add(-time.Hour).UnixMilli()))
			wantLogStart(t, c.deleteRecords(p, 1), 1)
			q := newQueueOn(t, p, shareReset+reset)
			m := q.worker()
			want(t, "the start before any fetch", q.shareOffset(q.group, p).StartOffset, -1)
			var result shareResult
			eventually(t, "a record", func() bool {
				result = m.poll(waiting(20 * time.Millisecond))
				c.write(p, batchAt(now.UnixMilli()))
				return len(result.AcquiredRecords) > 0
			})
			// Kafka may still be looking for the end of the log after its first answer.
			want(t, "the first offset, or the old end", min(result.AcquiredRecords[0].FirstOffset, 4), expected)
		})
	}
}

func TestTheLockLimitCountsFromTheOldestUnfinishedRecord(t *testing.T) {
	t.Parallel()
	q := newQueue(t, shareLockLimit+"100").fill(50, 50, 50, 50, 50)
	m := q.worker()
	m.takes("0-99#1")
	m.takesNothing()
	m.acknowledge(ackOf(1, 99, ackAccept))
	m.takesNothing()
	m.acknowledge(ackOf(0, 0, ackRelease))
	m.takes("0#2")
	m.acknowledge(ackOf(0, 0, ackAccept))
	m.takes("100-199#1")
}

func TestABatchLargerThanTheLockLimitIsDelivered(t *testing.T) {
	t.Parallel()
	q := newQueue(t, shareLockLimit+"100").fill(150, 150)
	m := q.worker()
	m.takes("0-149#1")
	m.acknowledge(ackOf(0, 149, ackAccept))
	m.takes("150-249#1", atMost(500))
}

func TestShareFetchReadsUncommittedByDefault(t *testing.T) {
	t.Parallel()
	q, x := newQueue(t), newTransactor(t, version2)
	m := q.worker()
	x.add(q.partition, "a", "b")
	m.takes("0-1#1")
	x.end(abort)
	m.acknowledge(ackOf(0, 1, ackAccept))
	if pick(smallDifferences, true, false) {
		want(t, "the marker", contents(t, only(t, sharedBatches(t, m.takes("2#1")))), list(abort.String()))
		m.acknowledge(ackOf(2, 2, ackGap))
	} else {
		m.takesNothing()
	}
	q.awaitLag(0)
}

func TestReadCommittedSharesOnlyCommittedRecords(t *testing.T) {
	t.Parallel()
	q, x, y := newQueue(t, shareIsolation+"read_committed").fill(1), newTransactor(t, version2), newTransactor(t, version2)
	m := q.worker()
	x.add(q.partition, "aborted", "aborted")
	y.add(q.partition, "committed")
	q.fill(1)
	m.takes("0#1")
	m.acknowledge(ackOf(0, 0, ackAccept))
	y.end(commit)
	m.takesNothing()
	x.end(abort)
	x.add(q.partition, "committed later")
	x.end(commit)
	want(t, "values", m.drain(q), list("committed", "job", "committed later"))
}

// drain accepts all that is left as a client would, with a gap for each marker or missing record, and returns the values.
func (m *shareMember) drain(q *queue) (values []string) {
	m.t.Helper()
	eventually(m.t, "an empty queue", func() bool {
		result, records := m.poll(waiting(20*time.Millisecond)), map[int64]wire.Record{}
		if len(result.AcquiredRecords) == 0 {
			return q.shareOffset(q.group, q.partition).Lag == 0
		}
		for _, batch := range sharedBatches(m.t, result) {
			if batch.Attributes&controlBit == 0 {
				for _, r := range decode(m.t, batch) {
					records[r.Offset] = r
				}
			}
		}
		for _, acquired := range result.AcquiredRecords {
			var types []int8
			for offset := acquired.FirstOffset; offset <= acquired.LastOffset; offset++ {
				if r, ok := records[offset]; ok {
					types, values = append(types, ackAccept), append(values, string(r.Value))
				} else {
					types = append(types, ackGap)
				}
			}
			m.acknowledge(ackOf(acquired.FirstOffset, acquired.LastOffset, types...))
		}
		return false
	})
	return values
}

func TestAShareGroupGetsThroughACompactedLog(t *testing.T) {
	t.Parallel()
	l := newKeyedLog(t)
	l.put("a=1", "b=1")
	l.put("c=1", "a=2", "d=1")
	q := newQueueOn(t, l.partition)
	m := q.worker()
	m.takes("0-1#1", about(2))
	m.acknowledge(ackOf(0, 1, ackRelease)) // Compaction then removes this batch whole.
	l.put("a=3", "b=2")
	l.compactsTo("c=1", "d=1", "a=3", "b=2")
	values := m.drain(q)
	want(t, "values before the fillers", values[:min(4, len(values))], list("1", "1", "3", "2"))
}

func TestDeleteRecordsMovesAShareGroupsStart(t *testing.T) {
	t.Parallel()
	q := newQueue(t).fill(2, 2, 2, 2)
	m := q.worker()
	m.takes("0-3#1", about(4))
	m.acknowledge(ackOf(0, 1, ackRelease))
	wantLogStart(t, q.deleteRecords(q.partition, 6), 6)
	m.takes("6-7#1")
	m.acknowledge(ackOf(2, 3, ackAccept))
	m.acknowledge(ackOf(6, 7, ackAccept))
	q.awaitLag(0)
}

func TestAShareGroupStartsAfreshOnATopicThatWasCreatedAgain(t *testing.T) {
	t.Parallel()
	q := newQueue(t).fill(3)
	m := q.worker()
	m.takes("0-2#1")
	m.acknowledge(ackOf(0, 1, ackAccept))
	wantCode(t, q.deleteTopic(q.name).ErrorCode, noError)
	q.settle()
	wantAnswer(t, "an acknowledgement", m.tryAcknowledge(ackOf(2, 2, ackAccept)), kerr.UnknownTopicID)
	m.sessionEpoch = openSessionEpoch
	wantAnswer(t, "a fetch", m.poll().ErrorCode, kerr.UnknownTopicID)
	eventually(t, "the offsets to go", func() bool { return len(q.shareStarts(q.group)) == 0 })

	q.partition = q.newTopicNamed(q.name, 1).partition(0)
	q.fill(1)
	m.awaitAssigned(q.topic, 0)
	m.p = q.partition
	m.takes("0#1")
}

func TestShareFetchAnswersForEachUnknownPartition(t *testing.T) {
	t.Parallel()
	q := newQueue(t).fill(1)
	m := q.worker()
	m.takes("0#1")
	m.closeSession(ackOf(0, 0, ackRelease))
	noTopic, noPartition, negative := unknownTopic().partition(0), q.topic.partition(1), q.topic.partition(-1)
	resp := ask(m.client, shareFetchRequest(q.group, m.MemberID, noTopic, q.partition, noPartition, negative))
	wantAnswer(t, "an unknown topic", resultFor(t, resp, noTopic).ErrorCode, kerr.UnknownTopicID)
	wantAnswer(t, "an unknown partition", resultFor(t, resp, noPartition).ErrorCode, kerr.UnknownTopicOrPartition)
	wantAnswer(t, "a negative partition", resultFor(t, resp, negative).ErrorCode, kerr.UnknownTopicOrPartition)
	want(t, "acquired beside them", acquiredIn(resultFor(t, resp, q.partition)), "0#2")
}

func TestShareFetchCountsAgainstTheFetchQuota(t *testing.T) {
	t.Parallel()
	q := newQueue(t)
	q.write(q.partition, batchOfSize(50_000))
	limited, other := q.worker(), q.worker()
	limited.conn.ClientID = newName()
	wantCode(t, q.alterQuota(quota("client-id="+limited.conn.ClientID, limit(fetchRate, 100))), noError)
	eventually(t, "a pause", func() bool { return ask(limited.client, limited.nextFetch(waiting(time.Second))).ThrottleMillis > 0 })
	want(t, "another client's pause", ask(other.client, other.nextFetch()).ThrottleMillis, 0)
}
