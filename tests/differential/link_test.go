//go:build compat

package differential

import (
	"context"
	"errors"
	"io"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/testkit/wire"
)

// waitTimeout bounds a wait. It is there to catch a hang, not to test speed.
const waitTimeout = time.Minute

// A link is a connection to one broker, which is dialled again if the broker closes it.
type link struct {
	t    *testing.T
	addr string
	conn *wire.Conn
}

// A flight is a request that has been sent. Its other fields are set once done is closed.
type flight struct {
	done chan struct{}
	resp kmsg.Response
	err  error
}

func (l *link) send(req kmsg.Request) *flight {
	if l.conn == nil {
		conn, err := wire.Dial(l.t.Context(), l.addr)
		must(l.t, err)
		l.t.Cleanup(func() { _ = conn.Close() })
		l.conn, conn.Timeout = conn, waitTimeout
	}
	f, conn := &flight{done: make(chan struct{})}, l.conn
	must(l.t, conn.Send(req))
	go func() {
		defer close(f.done)
		f.resp, f.err = conn.Receive()
	}()
	return f
}

func (f *flight) landed() bool {
	select {
	case <-f.done:
		return true
	default:
		return false
	}
}

// receive returns nil if the broker closes the connection instead of answering.
func (l *link) receive(f *flight) kmsg.Response {
	<-f.done
	if errors.Is(f.err, io.EOF) || errors.Is(f.err, syscall.ECONNRESET) {
		l.conn = nil
		return nil
	}
	must(l.t, f.err)
	return f.resp
}

// requestFor lets the compiler infer a request's type of response.
type requestFor[Response kmsg.Response] interface {
	kmsg.Request
	RequestWith(context.Context, kmsg.Requestor) (Response, error)
}

// query asks one broker for the test's own purposes. The answer is neither compared nor counted.
func query[Response kmsg.Response](l *link, req requestFor[Response]) Response {
	resp, ok := l.receive(l.send(req)).(Response)
	if !ok {
		l.t.Fatalf("%s closed the connection on %s", l.addr, show(req))
	}
	return resp
}

func eventually(t *testing.T, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(waitTimeout); !happened(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// The functions below wait for what Kafka does after it has answered. Silt must have done it before it answers.

// awaitCoordinators has Kafka create and load its internal topics, and fetch its first producer ids.
func (l *link) awaitCoordinators() {
	eventually(l.t, "Kafka's coordinators", func() bool {
		for kind := range int8(2) {
			query(l, &kmsg.FindCoordinatorRequest{Version: 3, CoordinatorType: kind, CoordinatorKey: "any"})
		}
		shares := query(l, &kmsg.FindCoordinatorRequest{Version: 6, CoordinatorType: 2, CoordinatorKeys: []string{"any:AAAAAAAAAAAAAAAAAAAAAg:0"}})
		return len(errorCodes(shares)) == 0 && query(l, &kmsg.DescribeGroupsRequest{Groups: []string{"any"}}).Groups[0].ErrorCode == 0 &&
			l.transaction("any").ErrorCode == kerr.TransactionalIDNotFound.Code &&
			query(l, &kmsg.InitProducerIDRequest{}).ErrorCode == 0
	})
}

// awaitChanges returns once Kafka has applied every change that its controller has acknowledged. Kafka
// applies changes in order, and shows each before it acts on it. So this changes a marker quota twice:
// when the second change shows, all earlier ones are done.
func (l *link) awaitChanges(marker string, value *float64) {
	for range 2 {
		*value++
		query(l, &kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{{
			Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: "client-id", Name: &marker}},
			Ops:    []kmsg.AlterClientQuotasRequestEntryOp{{Key: "producer_byte_rate", Value: *value}},
		}}})
		eventually(l.t, "Kafka to apply a change", func() bool {
			found := query(l, &kmsg.DescribeClientQuotasRequest{
				Components: []kmsg.DescribeClientQuotasRequestComponent{{EntityType: "client-id", Match: &marker}},
			}).Entries
			return len(found) == 1 && found[0].Values[0].Value == *value
		})
	}
}

func (l *link) awaitMarkers(transactionalID string) {
	eventually(l.t, "Kafka's markers", func() bool { return !strings.HasPrefix(l.transaction(transactionalID).State, "Prepare") })
}

func (l *link) transaction(id string) kmsg.DescribeTransactionsResponseTransactionState {
	return query(l, &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{id}}).TransactionStates[0]
}
