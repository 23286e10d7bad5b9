package cluster

import (
	"fmt"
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
	eventually(t, "a reset", func() bool { return q.restart(w.client) == 0 })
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
