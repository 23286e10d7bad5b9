package cluster

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestMembersInTwoZonesShareAPartitionAndReadItInTheirOwn(t *testing.T) {
	gateways := newCluster(t).startIn("a", "b")
	owner, far := gateways[0], gateways[1]
	q := owner.newJobQueue(owner.ownGroup("workers"), 4)
	here, there := q.worker(owner, "here"), q.worker(far, "there")
	want(t, "batches", len(there.takes("0#1 1#1")), 1)
	want(t, "the owner has served bytes", owner.metric("silt_fetched_bytes_total") > 0, false)
	here.takes("2#1 3#1")
	want(t, "what is left", len(there.poll(10, 0).AcquiredRecords), 0)
	wantCode(t, there.say(2, accepted), kerr.InvalidRecordState)

	here.says(2, released, accepted)
	there.takes("2#2")
	there.says(0, accepted)
	q.awaitStart(owner, 1)
	want(t, "deliveries", owner.metric(`silt_share_records_total{event="delivered"}`), 5)
	_, page := far.get("/groups?id=" + q.group)
	wantText(t, page, "<dt>Lag</dt><dd>2</dd>")
	series := fmt.Sprintf(`silt_group_lag{group=%q,topic="jobs"} 2`, q.group)
	eventually(t, series, func() bool { return owner.hasSeries(series) })
}

func TestAnAcknowledgementThatIsNotStoredIsNotConfirmed(t *testing.T) {
	for name, fault := range map[string]string{
		"the slot was taken over": `UPDATE coordinators SET epoch = epoch + 1, expires_at = '-infinity'`,
		"the write fails":         `ALTER TABLE share_partitions ADD CONSTRAINT refused CHECK (false) NOT VALID`,
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			g := c.start()
			q := g.newJobQueue("workers", 2)
			w := q.worker(g, "worker")
			w.takes("0#1 1#1")
			w.says(0, accepted)
			_, err := c.connectPostgres().Exec(t.Context(), fault)
			must(t, err)
			wantCode(t, w.say(1, accepted), kerr.KafkaStorageError, kerr.InvalidRecordState)
			w.takes("1#1")
		})
	}
}

func TestKillingAQueuesOwnerLosesNoAcknowledgementAndNoRecord(t *testing.T) {
	owner, other := newCluster(t).startPair()
	q := owner.newJobQueue(owner.ownGroup("workers"), 5)
	w := q.worker(other, "worker")
	w.takes("0#1 1#1 2#1 3#1 4#1")
	w.says(1, accepted, released, rejected)
	owner.Kill()
	w.takes("0#1 2#2 4#1")
}

func TestTheRecordsOfAKilledGatewaysMembersComeBackBeforeTheirLocksRunOut(t *testing.T) {
	owner, other := newCluster(t).startPair()
	q := owner.newJobQueue(owner.ownGroup("workers"), 2)
	w := q.worker(other, "lost")
	w.takes("0#1 1#1")
	w.says(0, accepted)
	other.Kill()
	q.worker(owner, "next").takes("1#1") // A lock that ran out would have counted as a delivery.
}

func TestAMemberKeepsItsSessionAndLocksWhileItsGroupMoves(t *testing.T) {
	c := newCluster(t)
	first, leaver := c.startPair()
	q := leaver.newJobQueue(leaver.ownGroup("workers"), 4)
	w, rival := q.worker(first, "worker"), q.worker(first, "rival")
	w.takes("0#1 1#1")
	gone := q.worker(leaver, "gone")
	gone.takes("2#1 3#1")

	must(t, leaver.Stop())
	w.says(0, accepted)
	rival.takes("2#1 3#1") // Their member's gateway has gone, which does not count as a delivery.

	q.awaitStart(c.start("--node-id", fmt.Sprint(leaver.NodeID())), 1)
	throughout(leaseTerm+time.Second, func() { // This outlasts the time after which other fetches are sent to a new route.
		got := rival.poll(10, 100*time.Millisecond)
		wantCode(t, got.ErrorCode, noError, kerr.KafkaStorageError)
		want(t, "records that another member holds", len(got.AcquiredRecords), 0)
	})
	w.says(1, accepted)
	rival.says(2, accepted, accepted)
}

func TestAQueueGoesOnPastTheRecordsOfAMemberThatHasFoundANewLeader(t *testing.T) {
	old, next := newCluster(t).startPair()
	q := old.newJobQueue(old.ownGroup("workers"), 102)
	old.connect().configure(kmsg.ConfigResourceTypeGroupConfig, q.group, "share.partition.max.record.locks", "100")
	before, after, rival := q.worker(old, "worker"), q.worker(next, "worker"), q.worker(old, "rival")
	eventually(t, "all that may be locked", func() bool { return len(before.poll(200, time.Second).AcquiredRecords) > 0 })
	want(t, "what is left", len(rival.poll(1, 0).AcquiredRecords), 0)

	after.takes("100#1")
	rival.takes("101#1")
	after.says(0, accepted) // The member still has its locks.
	must(t, before.conn.Close())
	rival.takes("1#1")
}

func TestWhereAShareGroupBeginsInAPartition(t *testing.T) {
	owner, other := newCluster(t).startPair()
	q, admin := owner.newJobQueue(owner.ownGroup("workers"), 1), owner.connect()
	admin.growToTwoPartitions("jobs")
	added := q.in(1)
	admin.wantStored(added.p, batchOf("old"), 0)
	added.worker(owner, "first").takes("0#1")

	// A new group is given an offset in the first partition only, so it begins at the end of the other.
	q.group = owner.ownGroup("latecomers")
	eventually(t, "the group", func() bool { return q.restart(admin, 0) == 0 })
	w := q.in(1).worker(owner, "second")
	want(t, "old records", len(w.poll(1, 0).AcquiredRecords), 0)
	admin.wantStored(added.p, batchOf("new"), 1)
	w.takes("1#1")

	// The owner heeds a config that another gateway has only just stored.
	wantCode(t, q.restart(admin, -1), noError)
	other.connect().configure(kmsg.ConfigResourceTypeGroupConfig, q.group, "share.auto.offset.reset", "earliest")
	q.worker(owner, "third").takes("0#1")
}

func TestAQueueGoesOnWhereItWasWhenItsTopicIsUndeleted(t *testing.T) {
	c := newCluster(t)
	g := c.start()
	q := g.newJobQueue("workers", 3)
	w := q.worker(g, "worker")
	w.takes("0#1 1#1")
	w.says(0, released, accepted)
	w.deleteTopic("jobs")
	wantCode(t, w.poll(1, 0).ErrorCode, kerr.UnknownTopicID)
	c.operate(0, "topics", "undelete", "jobs")
	w.takes("0#2 2#1")
}

func TestARewoundDatabaseLosesNoAcknowledgement(t *testing.T) {
	c, db := newLosableCluster(t)
	g := c.start()
	q := g.newJobQueue("workers", 4)
	w := q.worker(g, "worker")
	w.takes("0#1 1#1 2#1 3#1")
	backup := db.Backup()
	w.says(0, accepted, released, accepted)
	db.RewindDisk(backup)
	g.awaitOneHealing()
	w.takes("1#2 3#1")
	w.says(1, accepted)
	q.awaitStart(g, 3)
}

func TestALetterThatItsTopicWouldRefuseIsChangedToFit(t *testing.T) {
	g := newCluster(t).start()
	q, admin := g.newJobQueue("workers", 1), g.connect()
	admin.wantStored(q.p, batchOf(strings.Repeat("large", 1000), "next"), 1)
	letters := admin.createTopic("dlq.jobs", 1).topic
	admin.configureTopic(letters, "errors.deadletterqueue.group.enable", "true")
	admin.configureTopic(letters, "cleanup.policy", "compact")
	admin.configureTopic(letters, "max.message.bytes", "1000")
	admin.configure(kmsg.ConfigResourceTypeGroupConfig, q.group, "errors.deadletterqueue.topic.name", letters)
	admin.configure(kmsg.ConfigResourceTypeGroupConfig, q.group, "errors.deadletterqueue.copy.record.enable", "true")
	w := q.worker(g, "worker")
	w.takes("0#1 1#1 2#1")
	w.says(0, rejected, rejected, rejected)
	q.awaitStart(g, 3)

	var got []string
	for _, r := range g.records(letters, 3) {
		want(t, "the letter is a tombstone", r.Value == nil, false)
		got = append(got, fmt.Sprintf("%s=%s %s", r.Key, r.Value, r.Headers[len(r.Headers)-1].Key))
	}
	want(t, "the letters and their last headers", got, []string{
		"jobs/0/0/workers=job __dlq.errors.message", "jobs/0/1/workers= __dlq.errors.omitted", "jobs/0/2/workers=next __dlq.errors.message",
	})
}

func TestARecordWaitsThroughACrashUntilItsDeadLetterIsDurable(t *testing.T) {
	c := newCluster(t)
	bucket := c.proxyBucket(drivers["minio"])
	g := c.start()
	admin := g.connect()
	letters := admin.createTopic("dlq.jobs", 1)
	admin.configureTopic(letters.topic, "errors.deadletterqueue.group.enable", "true")
	admin.configure(kmsg.ConfigResourceTypeGroupConfig, "workers", "errors.deadletterqueue.topic.name", letters.topic)
	admin.configure(kmsg.ConfigResourceTypeGroupConfig, "workers", "errors.deadletterqueue.copy.record.enable", "true")
	q := g.newJobQueue("workers", 2)
	w := q.worker(g, "worker")
	w.takes("0#1 1#1")

	bucket.Cut()
	w.says(0, rejected, accepted)
	eventually(t, "a failure to write the letter", func() bool { return g.metric("silt_dead_letter_failures_total") > 0 })
	want(t, "letters that wait", g.metric("silt_dead_letters_waiting"), 1)
	g.Kill()
	bucket.Heal()

	g = c.start()
	q.awaitStart(g, 2)
	g.connect().wantLog(letters, "job")
}

func TestAQueueGoesOnBehindTheGapOfARestore(t *testing.T) {
	c := newCluster(t)
	g := c.start()
	q := g.newJobQueue("workers", 4)
	w := q.worker(g, "worker")
	w.takes("0#1 1#1 2#1 3#1")
	w.says(0, accepted, released, accepted)
	c.awaitArchive()
	g.Kill()

	c = c.onEmptyDatabase()
	c.runRestore()
	g = c.start()
	const behind = 4 + restoreGap
	g.connect().wantStored(q.p, batchOf("new"), behind)
	w = q.worker(g, "worker")
	w.takes("1#2 3#1")
	w.says(1, accepted)
	w.says(3, accepted)
	w.takes(fmt.Sprint(behind, "#1"))
	q.awaitStart(g, behind)
}

func TestADamagedSharePartitionIsReportedAndNeverTakenForANewOne(t *testing.T) {
	c := newCluster(t)
	g := c.start()
	q := g.newJobQueue("workers", 1)
	must(t, g.Stop())
	_, err := c.connectPostgres().Exec(t.Context(), `UPDATE share_partitions SET packed = '\x0100ff'`)
	must(t, err)
	wantText(t, c.operate(1, "check"), `group "workers"`, "damaged")

	g = c.start()
	w := q.worker(g, "worker")
	g.awaitLogged("cannot serve a partition of a share group")
	wantCode(t, w.poll(1, 0).ErrorCode, kerr.KafkaStorageError)
	eventually(t, "a reset", func() bool { return q.restart(w.client, 0) == 0 })
	w.takes("0#1")
}

func TestAGatewayRefusesShareSessionsBeyondItsLimit(t *testing.T) {
	g := newCluster(t).start()
	client := g.connect()
	open := func(member int) int16 {
		resp, err := client.conn.Do(&kmsg.ShareFetchRequest{Version: 2, GroupID: new("workers"), MemberID: new(fmt.Sprint(member))})
		must(t, err)
		return resp.(*kmsg.ShareFetchResponse).ErrorCode
	}
	for member := range 2000 {
		wantCode(t, open(member), noError)
	}
	wantCode(t, open(2000), kerr.ShareSessionLimitReached)
	must(t, client.conn.Close())
	eventually(t, "the sessions to end", func() bool { return g.metric("silt_share_sessions") == 0 })
}
