package conformance

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestEndTxnEndsTheTransactionInEveryPartition(t *testing.T) {
	t.Parallel()
	forEachVersion(t, kmsg.EndTxn, func(t *testing.T, c *client, version int16) {
		x := newTransactor(t, since(version, 5, version2, olderProtocol)).on(c)
		first, partitions := x.producer, []partition{c.newPartition(), c.newPartition()}
		for _, o := range []outcome{commit, abort, commit} {
			for _, p := range partitions {
				x.add(p, "before "+o.String())
			}
			x.end(o)
			x.wantState("Complete" + o.String())
		}
		want(t, "producer", x.producer, first.atEpoch(since[int16](version, 5, 3, 0)))
		for _, p := range partitions {
			x.wantCommitted(p, "before Commit", "before Commit")
			x.wantEnds(p, 6, 6)
		}
	})
}

func TestEndTxnCanBeRepeatedFromAnywhereButNotContradicted(t *testing.T) {
	t.Parallel()
	forEachOutcome(t, func(t *testing.T, x *transactor, o outcome) {
		p := x.newPartition()
		x.add(p, "a")
		for range 2 {
			resp := x.clone().tryEnd(o)
			wantCode(t, resp.ErrorCode, noError)
			want(t, "producer", producer{resp.ProducerID, resp.ProducerEpoch}, byProtocol(x, noProducer, x.atEpoch(1)))

			resp = x.clone().tryEnd(!o)
			wantCode(t, resp.ErrorCode, kerr.InvalidTxnState)
			want(t, "producer in a refusal", producer{resp.ProducerID, resp.ProducerEpoch}, noProducer)
		}
		x.wantState("Complete" + o.String())
		x.wantLog(p, "a", o.String())
	})
}

func TestEndTxnWithNothingEverOpen(t *testing.T) {
	t.Parallel()
	forEachProtocol(t, func(t *testing.T, x *transactor) {
		wantAnswer(t, "a commit", x.tryEnd(commit).ErrorCode, kerr.InvalidTxnState)
		for range 2 {
			wantAnswer(t, "an abort", x.tryEnd(abort).ErrorCode, byProtocol(x, kerr.InvalidTxnState, noError))
			want(t, "epoch", x.describe().ProducerEpoch, byProtocol[int16](x, 0, 1))
		}
		want(t, "state", x.describe().State, byProtocol(x, "Empty", "CompleteAbort"))
	})
}

func TestAbortBetweenTransactionsRaisesTheEpochAndWritesNothing(t *testing.T) {
	t.Parallel()
	for _, previous := range []outcome{commit, abort} {
		x := newTransactor(t, version2)
		p := x.newPartition()
		x.add(p, "a")
		x.end(previous)
		wantAnswer(t, "a commit", x.tryEnd(commit).ErrorCode, kerr.InvalidTxnState)
		x.end(abort)
		want(t, "epoch", x.epoch, 2)
		x.wantState("CompleteAbort")
		x.wantLog(p, "a", previous.String())
	}
}

func TestDelayedEndTxnCannotEndALaterTransaction(t *testing.T) {
	t.Parallel()
	x := newTransactor(t, version2)
	p, delayed := x.newPartition(), x.clone()
	x.add(p, "a")
	x.end(commit)
	x.add(p, "b")
	for _, o := range []outcome{commit, abort} {
		wantAnswer(t, o.String()+" during the next", delayed.tryEnd(o).ErrorCode, kerr.ProducerFenced)
	}
	x.wantState("Ongoing", p)
	x.end(abort)
	for _, o := range []outcome{commit, abort} {
		wantAnswer(t, o.String()+" after the next", delayed.tryEnd(o).ErrorCode, kerr.ProducerFenced)
	}
	x.wantLog(p, "a", "Commit", "b", "Abort")
}

func TestEndTxnCannotBeRepeatedAfterInit(t *testing.T) {
	t.Parallel()
	forEachProtocol(t, func(t *testing.T, x *transactor) {
		x.add(x.newPartition(), "a")
		old := x.clone()
		x.end(commit)
		x.init()
		wantAnswer(t, "the old producer", old.tryEnd(commit).ErrorCode, kerr.ProducerFenced)
		wantAnswer(t, "the new producer", x.tryEnd(commit).ErrorCode, kerr.InvalidTxnState)
	})
}

func TestTransactionOutlivesOneOfItsTopics(t *testing.T) {
	t.Parallel()
	forEachProtocol(t, func(t *testing.T, x *transactor) {
		deleted, kept := x.newPartition(), x.newPartition()
		x.add(deleted, "a")
		x.add(kept, "b")
		wantCode(t, x.deleteTopic(deleted.name).ErrorCode, noError)
		x.settle()
		x.end(commit)
		x.wantCommitted(kept, "b")
	})
}
