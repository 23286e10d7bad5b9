package conformance

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type describedTransaction = kmsg.DescribeTransactionsResponseTransactionState

func (c *client) describeTransaction(name string) describedTransaction {
	c.t.Helper()
	return only(c.t, ask(c, &kmsg.DescribeTransactionsRequest{TransactionalIDs: list(name)}).TransactionStates)
}

func (x *transactor) describe() describedTransaction {
	x.t.Helper()
	return x.describeTransaction(x.name)
}

// wantState checks the state of the transaction, and its partitions if any are given.
func (x *transactor) wantState(state string, partitions ...partition) {
	x.t.Helper()
	described := x.describe()
	wantCode(x.t, described.ErrorCode, noError)
	want(x.t, "state", described.State, state)
	if len(partitions) == 0 {
		return
	}
	var got []string
	for _, topic := range described.Topics {
		for _, index := range topic.Partitions {
			got = append(got, fmt.Sprint(topic.Topic, "/", index))
		}
	}
	expected := each(partitions, func(p partition) string { return fmt.Sprint(p.name, "/", p.index) })
	want(x.t, "partitions", slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(expected)))
}

// wantSince checks a timestamp from the broker's clock.
func wantSince(t *testing.T, what string, millis int64, start time.Time) {
	t.Helper()
	if now := time.Now().UnixMilli(); millis < start.UnixMilli() || millis > now {
		t.Errorf("%s: got %d, want %d to %d", what, millis, start.UnixMilli(), now)
	}
}

// listedAs returns the state under which a request lists the transactional id, or "" if it does not.
func (x *transactor) listedAs(req *kmsg.ListTransactionsRequest) (state string) {
	x.t.Helper()
	resp := ask(x.client, req)
	wantCode(x.t, resp.ErrorCode, noError)
	for _, listed := range resp.TransactionStates {
		if listed.TransactionalID == x.name {
			want(x.t, "producer id", listed.ProducerID, x.id)
			state += listed.TransactionState // Appending makes a second listing show.
		}
	}
	return state
}

type activeProducer = kmsg.DescribeProducersResponseTopicPartitionActiveProducer

func describeProducersRequest(p partition) *kmsg.DescribeProducersRequest {
	return &kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: p.name, Partitions: []int32{p.index}}}}
}

func (c *client) describeProducers(p partition) kmsg.DescribeProducersResponseTopicPartition {
	c.t.Helper()
	req := describeProducersRequest(p)
	return only(c.t, only(c.t, ask(c, req).Topics).Partitions)
}

func TestDescribeTransactionsFollowsATransaction(t *testing.T) {
	t.Parallel()
	forEachProtocol(t, func(t *testing.T, x *transactor) {
		expected := describedTransaction{TransactionalID: x.name, State: "Empty", TimeoutMillis: longTimeoutMillis, StartTimestamp: -1, ProducerID: x.id}
		want(t, "before", x.describe(), expected)

		topic, start := x.newTopic(3), time.Now()
		x.add(topic.partition(2), "a")
		expected.StartTimestamp = x.describe().StartTimestamp
		wantSince(t, "start", expected.StartTimestamp, start)
		x.add(topic.partition(0), "b")
		x.wantState("Ongoing", topic.partition(0), topic.partition(2))

		x.end(commit)
		expected.State, expected.ProducerEpoch = "CompleteCommit", x.epoch
		want(t, "after", x.describe(), expected)

		x.init()
		expected.State, expected.ProducerEpoch, expected.StartTimestamp = "Empty", x.epoch, -1
		want(t, "after init", x.describe(), expected)
	})
}

func TestDescribeTransactionsAnswersForEachID(t *testing.T) {
	t.Parallel()
	x := newTransactor(t, version2)
	names := list(newTransactionalID(t), x.name, "")
	states := ask(x.client, &kmsg.DescribeTransactionsRequest{TransactionalIDs: names}).TransactionStates
	want(t, "ids", each(states, func(s describedTransaction) string { return s.TransactionalID }), names)
	want(t, "codes", each(states, func(s describedTransaction) int16 { return s.ErrorCode }),
		codesOf(kerr.TransactionalIDNotFound, noError, kerr.InvalidRequest))
}

func TestListTransactionsKeepsListingAnIDAfterItsEnd(t *testing.T) {
	t.Parallel()
	forEachVersion(t, kmsg.ListTransactions, func(t *testing.T, c *client, _ int16) {
		x, p, all := newTransactor(t, version2).on(c), c.newPartition(), kmsg.NewPtrListTransactionsRequest()
		want(t, "state", x.listedAs(all), "Empty")
		for _, o := range []outcome{commit, abort} {
			x.add(p, "a")
			want(t, "state", x.listedAs(all), "Ongoing")
			x.end(o)
			want(t, "state", x.listedAs(all), "Complete"+o.String())
		}
	})
}

func TestListTransactionsFilters(t *testing.T) {
	t.Parallel()
	x := newTransactor(t, version2)
	x.add(x.newPartition(), "a")
	type request = kmsg.ListTransactionsRequest
	eventually(t, "the transaction to be older than 0 ms", func() bool { return x.listedAs(&request{DurationFilterMillis: 0}) != "" })
	for what, tc := range map[string]struct {
		filter request
		listed bool
	}{
		"its state":          {request{StateFilters: list("Empty", "Ongoing")}, true},
		"other states":       {request{StateFilters: list("Empty", "PrepareCommit")}, false},
		"an unknown state":   {request{StateFilters: list("ongoing")}, false},
		"its producer":       {request{ProducerIDFilters: []int64{x.id, x.id + 1}}, true},
		"another producer":   {request{StateFilters: list("Ongoing"), ProducerIDFilters: []int64{x.id + 1}}, false},
		"a longer duration":  {request{DurationFilterMillis: longTimeoutMillis}, false},
		"a matching pattern": {request{TransactionalIDPattern: new("transactor-.*")}, true},
		"a part of its id":   {request{TransactionalIDPattern: new("transactor-")}, false},
		"the empty pattern":  {request{TransactionalIDPattern: new("")}, true},
	} {
		want(t, "listed by "+what, x.listedAs(&tc.filter) != "", tc.listed)
	}
	states := list("Empty", "Ongoing", "PrepareCommit", "PrepareAbort", "CompleteCommit", "CompleteAbort", "Dead", "PrepareEpochFence", "ongoing")
	want(t, "unknown states", ask(x.client, &request{StateFilters: states}).UnknownStateFilters, list("ongoing"))
	wantCode(t, ask(x.client, &request{TransactionalIDPattern: new("(")}).ErrorCode, kerr.InvalidRegularExpression)
}

func TestDescribeProducersShowsWhereATransactionStarts(t *testing.T) {
	t.Parallel()
	forEachProtocol(t, func(t *testing.T, x *transactor) {
		p := x.newPartition()
		x.write(p, batchOf("plain"))
		want(t, "producers", len(x.describeProducers(p).ActiveProducers), 0)
		x.add(p, "a", "b")
		x.add(p, "c")
		open := only(t, x.describeProducers(p).ActiveProducers)
		want(t, "while open", open, activeProducer{
			ProducerID: x.id, LastSequence: 2, LastTimestamp: someTime, CoordinatorEpoch: pick[int32](atomicEnds, -1, 0), CurrentTxnStartOffset: 1,
		})

		before := time.Now()
		x.end(commit)
		ended := only(t, x.describeProducers(p).ActiveProducers)
		wantSince(t, "last timestamp", ended.LastTimestamp, before)
		want(t, "after the end", ended, activeProducer{
			ProducerID: x.id, ProducerEpoch: int32(x.epoch), LastSequence: byProtocol[int32](x, 2, -1),
			LastTimestamp: ended.LastTimestamp, CurrentTxnStartOffset: -1,
		})
	})
}

func TestDescribeProducersShowsIdempotentProducers(t *testing.T) {
	c := connect(t)
	p, sender := c.newPartition(), c.newProducer().atEpoch(3)
	wantStoredAt(t, c.produce(p, sender.batch(0, "a", "b")), 0)
	want(t, "producer", only(t, c.describeProducers(p).ActiveProducers), activeProducer{
		ProducerID: sender.id, ProducerEpoch: 3, LastSequence: 1, LastTimestamp: someTime,
		CoordinatorEpoch: pick[int32](atomicEnds, -1, 0), CurrentTxnStartOffset: -1,
	})
	wantAnswer(t, "an unknown partition", c.describeProducers(p.partition(1)).ErrorCode, kerr.UnknownTopicOrPartition)
	wantAnswer(t, "an unknown topic", c.describeProducers(unknownTopic().partition(0)).ErrorCode, kerr.UnknownTopicOrPartition)
}
