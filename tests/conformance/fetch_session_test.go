package conformance

import (
	"math"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A session is a consumer's side of KIP-227.
type session struct {
	*client
	id, epoch int32
}

func (c *client) openSession(reads ...read) *session {
	c.t.Helper()
	s := &session{client: c}
	want(c.t, "partitions in the first answer", len(s.next(fetchRequest(reads...))), len(reads))
	return s
}

func (s *session) begin(req *kmsg.FetchRequest) {
	req.SessionID, req.SessionEpoch = s.id, s.epoch
	s.epoch++
	s.send(req)
}

// answer returns each partition that is listed, by index.
func (s *session) answer() map[int32]fetchResult {
	s.t.Helper()
	resp := receive[*kmsg.FetchResponse](s.client)
	wantCode(s.t, resp.ErrorCode, noError)
	want(s.t, "the session goes on", resp.SessionID != 0 && (s.id == 0 || s.id == resp.SessionID), true)
	s.id = resp.SessionID
	listed := map[int32]fetchResult{}
	for _, topic := range resp.Topics {
		for _, p := range topic.Partitions {
			listed[p.Partition] = p
		}
	}
	return listed
}

func (s *session) next(req *kmsg.FetchRequest) map[int32]fetchResult {
	s.t.Helper()
	s.begin(req)
	return s.answer()
}

// wantOnly checks that an answer lists one partition, with batches at these offsets.
func (s *session) wantOnly(listed map[int32]fetchResult, p partition, offsets ...int64) {
	s.t.Helper()
	want(s.t, "partitions listed", len(listed), 1)
	want(s.t, "the partition", listed[p.index].Partition, p.index)
	want(s.t, "its batches are as expected", slices.Equal(baseOffsets(s.t, listed[p.index]), offsets), true)
}

func TestFetchSessionsAreOptional(t *testing.T) {
	p := connect(t).newPartition()
	for name, tc := range map[string]struct {
		id, epoch  int32
		want       *kerr.Error
		getSession bool
	}{
		"none":                       {0, -1, noError, false},
		"none, with id -1":           {-1, -1, noError, false},
		"closing an unknown one":     {12345, -1, noError, false},
		"opening one":                {0, 0, noError, true},
		"replacing an unknown one":   {12345, 0, noError, true},
		"continuing an unknown one":  {12345, 1, kerr.FetchSessionIDNotFound, false},
		"continuing one without any": {0, 1, kerr.FetchSessionIDNotFound, false},
	} {
		t.Run(name, func(t *testing.T) {
			req := fetchRequest(p.from(0))
			req.SessionID, req.SessionEpoch = tc.id, tc.epoch
			resp := ask(connect(t), req)
			wantCode(t, resp.ErrorCode, tc.want)
			want(t, "has a session", resp.SessionID != 0, tc.getSession)
			want(t, "lists the topic", len(resp.Topics) == 1, tc.want == noError)
		})
	}
}

func TestASessionIsToldOnlyOfWhatHasChanged(t *testing.T) {
	writer := connect(t)
	topic := writer.newTopic(3)
	ps := each([]int32{0, 1, 2}, topic.partition)
	s := connect(t).openSession(ps[0].from(0), ps[1].from(0))
	want(t, "partitions with news", len(s.next(fetchRequest())), 0)

	writer.write(ps[1], batchOf("a"))
	writer.write(ps[2], batchOf("b"))
	s.wantOnly(s.next(fetchRequest()), ps[1], 0)
	s.wantOnly(s.next(fetchRequest()), ps[1], 0) // The client has not raised its fetch offset.
	want(t, "partitions with news", len(s.next(fetchRequest(ps[1].from(1)))), 0)

	s.begin(endlessFetch(1))
	writer.write(ps[0], batchOf("c"))
	s.wantOnly(s.answer(), ps[0], 0)

	swap := fetchRequest(ps[2].from(0))
	swap.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{Topic: ps[0].name, TopicID: ps[0].id, Partitions: []int32{0}}}
	s.wantOnly(s.next(swap), ps[2], 0)
	writer.write(ps[0], batchOf("d"))
	s.wantOnly(s.next(fetchRequest(ps[1].from(0), ps[2].from(1))), ps[1], 0)
}

func TestASessionsPartitionsTakeTurns(t *testing.T) {
	writer := connect(t)
	topic := writer.newTopic(3)
	ps := each([]int32{0, 1, 2}, topic.partition)
	s := connect(t).openSession(each(ps, func(p partition) read { return p.from(0) })...)
	for _, p := range ps {
		writer.write(p, batchOf("a"))
	}
	served := map[int32]int{}
	for range 2 * len(ps) {
		req := fetchRequest()
		req.MaxBytes = 1
		for index, result := range s.next(req) {
			served[index] += len(batchesIn(t, result))
		}
	}
	want(t, "batches served", served, map[int32]int{0: 2, 1: 2, 2: 2})
}

func TestASessionRepeatsAnErrorUntilItIsOver(t *testing.T) {
	writer := connect(t)
	p := writer.newPartition()
	s := connect(t).openSession(p.from(1))
	for range 2 {
		wantCode(t, s.next(endlessFetch(1))[0].ErrorCode, kerr.OffsetOutOfRange)
	}
	writer.write(p, batchOf("a"))
	s.wantOnly(s.next(fetchRequest()), p)

	s.begin(endlessFetch(1))
	wantCode(t, writer.deleteTopic(p.name).ErrorCode, noError)
	want(t, "the deletion is a retriable error", kerr.IsRetriable(kerr.ErrorForCode(s.answer()[0].ErrorCode)), true)
}

func TestASessionRefusesRequestsThatAreNotItsNext(t *testing.T) {
	c := connect(t)
	s := c.openSession(c.newPartition().from(0))
	codeOf := func(on *client, epoch int32) int16 {
		req := fetchRequest()
		req.SessionID, req.SessionEpoch = s.id, epoch
		return ask(on, req).ErrorCode
	}
	wantCode(t, codeOf(c, math.MaxInt32), kerr.InvalidFetchSessionEpoch)
	wantCode(t, codeOf(c, 1), noError)
	wantCode(t, codeOf(c, 1), kerr.InvalidFetchSessionEpoch)
	wantCode(t, codeOf(connect(t), 2), pick(fetchSessions, noError, kerr.FetchSessionIDNotFound))
	wantCode(t, codeOf(c, -1), noError)
	wantCode(t, codeOf(c, 3), kerr.FetchSessionIDNotFound)
}
