package cluster

import (
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A fetchSession follows one partition, for which the gateway has had nothing to report so far.
type fetchSession struct {
	*client
	id, epoch int32
}

func (c *client) openSession(p partition) *fetchSession {
	c.t.Helper()
	req := fetchRequest(p, 0, 0)
	req.SessionEpoch = 0
	s := &fetchSession{client: c, id: ask(c, req).SessionID}
	s.goOn(0)
	resp := receive[*kmsg.FetchResponse](c)
	wantCode(c.t, resp.ErrorCode, noError)
	want(c.t, "topics with news", len(resp.Topics), 0)
	return s
}

// goOn sends a fetch that names no partition.
func (s *fetchSession) goOn(maxWait time.Duration) {
	s.epoch++
	req := kmsg.NewPtrFetchRequest()
	req.SessionID, req.SessionEpoch, req.MinBytes, req.MaxWaitMillis = s.id, s.epoch, 1, millis(maxWait)
	s.send(req)
}

func (s *fetchSession) awaitCode(wanted *kerr.Error) {
	s.t.Helper()
	eventually(s.t, "the session to get "+wanted.Message, func() bool {
		s.goOn(leaseTerm / 10)
		topics := receive[*kmsg.FetchResponse](s.client).Topics
		return len(topics) > 0 && topics[0].Partitions[0].ErrorCode == wanted.Code
	})
}

func TestASessionThatDoesNotWaitSeesWhatAnotherGatewayHasAcknowledged(t *testing.T) {
	a, b := newCluster(t).startPair()
	for n := range 20 {
		// Use a new connection each time. One that was open when the routes changed would be nudged five seconds later.
		writer := a.connect()
		p := writer.createTopic(fmt.Sprint("topic-", n), 1)
		s := b.connect().openSession(p)
		writer.wantStored(p, batchOf("a"), 0)
		s.goOn(0)
		want(t, "topics with news", len(receive[*kmsg.FetchResponse](s.client).Topics), 1)
	}
}

func TestASessionIsNotToldThatNothingIsNewWhilePostgresIsAway(t *testing.T) {
	c := newCluster(t)
	postgres := c.proxyPostgres()
	g := c.start()
	p := g.connect().createTopic("orders", 1)
	s := g.connect().openSession(p)
	postgres.Cut()
	s.goOn(0)
	_, code := s.fetched(0)
	wantCode(t, code, kerr.KafkaStorageError)
	postgres.Heal()
	s.awaitCode(noError)
}

func TestAQuietSessionLosesARevokedTopic(t *testing.T) {
	c := newCluster(t)
	admin := c.startKeeper().connect()
	p := admin.createTopic("orders", 1)
	admin.letAnonymousRead(p.topic)
	s := c.start().connect().openSession(p)
	admin.deleteAllACLs()
	s.awaitCode(kerr.TopicAuthorizationFailed)
}

func TestAQuietSessionIsNudgedWhenItsRouteHasMoved(t *testing.T) {
	c := newCluster(t)
	old := c.start()
	first := old.connect().createTopic("orders", 64)
	var sessions []*fetchSession
	for first.index = range 64 {
		sessions = append(sessions, old.connect().openSession(first))
	}
	moved, _ := c.moveAway(old, "orders")
	s := sessions[moved[0].index]
	s.awaitCode(kerr.NotLeaderForPartition)
	s.awaitCode(noError)
}

func TestSessionsHaveBoundedRoomWhichAClosedConnectionGivesBack(t *testing.T) {
	g := newCluster(t).start("--max-buffered-bytes=1MiB")
	p := g.connect().createTopic("orders", 800)
	opens := func(c *client) bool {
		req := fetchRequest(p, 0, 0)
		for i := range int32(799) {
			req.Topics[0].Partitions = append(req.Topics[0].Partitions, kmsg.FetchRequestTopicPartition{Partition: i + 1})
		}
		req.SessionEpoch = 0
		resp := ask(c, req)
		want(t, "partitions in the answer", len(resp.Topics[0].Partitions), 800)
		return resp.SessionID != 0
	}
	first, second := g.connect(), g.connect()
	want(t, "the first has a session", opens(first), true)
	want(t, "the second has one", opens(second), false)
	must(t, first.conn.Close())
	eventually(t, "room for the second", func() bool { return opens(second) })
}
