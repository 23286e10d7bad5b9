package conformance

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestAddPartitionsToTxnOpensATransaction(t *testing.T) {
	t.Parallel()
	forEachVersion(t, kmsg.AddPartitionsToTxn, func(t *testing.T, c *client, _ int16) {
		x, topic := newTransactor(t, olderProtocol).on(c), c.newTopic(2)
		written, unwritten := topic.partition(0), topic.partition(1)
		want(t, "codes", x.tryEnrol(written, unwritten), codesOf(noError, noError))
		x.wantState("Ongoing", written, unwritten)
		x.add(written, "a")
		x.end(commit)
		x.wantLog(written, "a", "Commit")
		x.wantLog(unwritten, "Commit")
	})
}

func TestAddPartitionsToTxnAddsAllOrNone(t *testing.T) {
	t.Parallel()
	topic := connect(t).newTopic(1)
	forEachVersion(t, kmsg.AddPartitionsToTxn, func(t *testing.T, c *client, _ int16) {
		x := newTransactor(t, olderProtocol).on(c)
		want(t, "codes", x.tryEnrol(topic.partition(0), topic.partition(1), unknownTopic().partition(2)),
			codesOf(kerr.OperationNotAttempted, kerr.UnknownTopicOrPartition, kerr.UnknownTopicOrPartition))
		x.wantState("Empty")
	})
}

func TestAddPartitionsToTxnCanOnlyVerify(t *testing.T) {
	t.Parallel()
	topic := connect(t).newTopic(2)
	for _, version := range []int16{4, 5} {
		x := newTransactor(t, olderProtocol)
		x.pin(kmsg.AddPartitionsToTxn, version)
		verify := x.enrolRequest(topic.partition(0), topic.partition(1))
		verify.Transactions[0].VerifyOnly = true
		want(t, "with nothing open", x.addPartitions(verify), codesOf(kerr.TransactionAbortable, kerr.TransactionAbortable))
		x.wantState("Empty")
		x.enrol(topic.partition(0))
		want(t, "with one enrolled", x.addPartitions(verify), codesOf(noError, kerr.TransactionAbortable))
		x.wantState("Ongoing", topic.partition(0))
	}
}

func TestAddPartitionsToTxnAnswersForEachTransaction(t *testing.T) {
	t.Parallel()
	x, zombie := newTransactor(t, olderProtocol), newTransactor(t, olderProtocol)
	p := x.newPartition()
	zombie.clone().init()
	req := zombie.enrolRequest(p)
	req.Transactions = append(req.Transactions, x.enrolRequest(p).Transactions...)
	codes := map[string]int16{}
	for _, answer := range ask(connect(t), req).Transactions {
		codes[answer.TransactionalID] = only(t, only(t, answer.Topics).Partitions).ErrorCode
	}
	want(t, "codes", codes, map[string]int16{x.name: 0, zombie.name: kerr.ProducerFenced.Code})
}

func TestProduceJoinsATransactionByItselfFromV12(t *testing.T) {
	t.Parallel()
	for version := int16(3); version <= apis[kmsg.Produce].max; version++ {
		t.Run(fmt.Sprint("v", version), func(t *testing.T) {
			x := newTransactor(t, since(version, 12, version2, olderProtocol))
			p, enrolled := x.newPartition(), x.newPartition()
			x.pin(kmsg.Produce, version)
			if version < 12 {
				refusal := since(version, 11, kerr.TransactionAbortable, kerr.InvalidTxnState)
				x.wantRefusal("with nothing open", refusal, func() int16 { return x.tryWrite(p, "outside") })
				x.enrol(enrolled)
				x.wantRefusal("not enrolled", refusal, func() int16 { return x.tryWrite(p, "outside") })
			} else {
				x.add(enrolled, "other")
			}
			x.add(p, "a")
			x.wantState("Ongoing", p, enrolled)
			x.end(commit)
			x.wantLog(p, "a", "Commit")
		})
	}
}

func TestWriteAfterTheEndIsRefused(t *testing.T) {
	t.Parallel()
	forEachOutcome(t, func(_ *testing.T, x *transactor, o outcome) {
		p, untouched := x.newPartition(), x.newPartition()
		x.add(p, "a")
		late := x.clone()
		x.end(o)
		refusal := byProtocol(x, kerr.InvalidTxnState, kerr.InvalidProducerEpoch)
		x.wantRefusal("the next batch", refusal, func() int16 { return late.tryWriteAt(p, 1, "late").ErrorCode })
		x.wantRefusal("a batch elsewhere", refusal, func() int16 { return late.tryWrite(untouched, "late") })
		x.wantRefusal("a resend", refusal, func() int16 { return late.tryWriteAt(p, 0, "a").ErrorCode })
		x.wantState("Complete" + o.String())
		x.wantLog(p, "a", o.String())
		x.wantLog(untouched)
		x.wantEnds(p, 2, 2)
	})
}

func TestResendInATransactionIsStoredOnce(t *testing.T) {
	t.Parallel()
	forEachProtocol(t, func(t *testing.T, x *transactor) {
		p := x.newPartition()
		x.add(p, "a")
		x.add(p, "b")
		wantStoredAt(t, x.clone().tryWriteAt(p, 1, "b"), 1)
		x.end(commit)
		x.wantLog(p, "a", "b", "Commit")
	})
}

// Under the older protocol, Java reuses the sequence numbers of a batch whose resend was refused. So an old
// batch is confirmed as a duplicate only under KIP-890, where an abort ends the epoch.
func TestOldResendIsConfirmedOnlyWhereAnAbortEndsTheEpoch(t *testing.T) {
	t.Parallel()
	forEachProtocol(t, func(t *testing.T, x *transactor) {
		p := x.newPartition()
		confirmed := pick(oldResends, kerr.OutOfOrderSequenceNumber, kerr.DuplicateSequenceNumber)
		x.nameItself(javaClient)
		x.pin(kmsg.Produce, byProtocol[int16](x, 11, 12)) // The older protocol's last version, or KIP-890's first.
		for range 6 {
			x.add(p, "old")
		}
		wantRefused(t, x.tryWriteAt(p, 0, "old"), byProtocol(x, kerr.OutOfOrderSequenceNumber, confirmed))
		x.end(abort)
	})
}

func TestSequencesRestartOnlyWithTheEpoch(t *testing.T) {
	t.Parallel()
	forEachProtocol(t, func(t *testing.T, x *transactor) {
		p := x.newPartition()
		x.add(p, "a", "b")
		x.end(abort)
		x.enrol(p)
		wantRefused(t, x.tryWriteAt(p, byProtocol[int32](x, 3, 2), "early"), earlyBatchError())
		wantStoredAt(t, x.tryWriteAt(p, byProtocol[int32](x, 2, 0), "c"), 3)
	})
}

func TestPlainWriteFromAProducerWithAnOpenTransactionIsRefused(t *testing.T) {
	t.Parallel()
	forEachProtocol(t, func(t *testing.T, x *transactor) {
		p := x.newPartition()
		x.add(p, "a")
		wantRefused(t, x.produce(p, x.batch(1, "plain")), kerr.InvalidTxnState)
		x.end(abort)
		x.wantLog(p, "a", "Abort")
	})
}

func TestStrangerCannotUseATransaction(t *testing.T) {
	t.Parallel()
	forEachProtocol(t, func(t *testing.T, x *transactor) {
		p, group := x.newPartition(), newGroup(t)
		x.add(p, "a")
		unknownID := x.as(x.newProducer())
		unknownID.name = newTransactionalID(t)
		for who, tc := range map[string]struct {
			*transactor
			onWrite, otherwise *kerr.Error
		}{
			"an unknown id":    {unknownID, kerr.InvalidProducerIDMapping, kerr.InvalidProducerIDMapping},
			"another producer": {x.as(x.newProducer()), kerr.InvalidProducerIDMapping, kerr.InvalidProducerIDMapping},
			"a future epoch":   {x.as(x.atEpoch(5)), kerr.InvalidProducerEpoch, kerr.ProducerFenced},
		} {
			wantAnswer(t, who+" writes", tc.tryWrite(p, "stranger"), tc.onWrite)
			wantAnswer(t, who+" commits offsets", tc.tryOffset(group, p.at(1)), tc.onWrite)
			wantAnswer(t, who+" enrols", only(t, tc.tryEnrol(p)), tc.otherwise)
			wantAnswer(t, who+" enrols a group", tc.tryEnrolGroup(group), tc.otherwise)
			wantAnswer(t, who+" commits", tc.tryEnd(commit).ErrorCode, tc.otherwise)
		}
		x.wantState("Ongoing", p)
		x.wantLog(p, "a")
		x.wantStableOffset(group, p, -1)
	})
}
