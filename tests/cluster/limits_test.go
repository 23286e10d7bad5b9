package cluster

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/testkit/wire"
)

func droppedFor(reason string) string {
	return fmt.Sprintf("silt_connections_dropped_total{reason=%q}", reason)
}

// awaitDropped waits until a connection has been closed for the reason. Before that, the metric is absent.
func (g gateway) awaitDropped(reason string) {
	g.t.Helper()
	eventually(g.t, droppedFor(reason), func() bool {
		_, page := g.get("/metrics")
		return strings.Contains(page, droppedFor(reason))
	})
}

func (c *client) wantServed() {
	c.t.Helper()
	wantCode(c.t, ask(c, kmsg.NewPtrApiVersionsRequest()).ErrorCode, noError)
}

func (c *client) wantClosed() {
	c.t.Helper()
	must(c.t, c.conn.ExpectClose())
}

func wantAtLeast(t *testing.T, what string, began time.Time, least time.Duration) {
	t.Helper()
	if took := time.Since(began); took < least {
		t.Fatalf("%s after %s, want at least %s", what, took, least)
	}
}

func batchOfSize(size int) wire.Batch { return batchOf(strings.Repeat("v", size)) }

func frameOf(req kmsg.Request) []byte { return wire.Frame(versioned(req), 1, "test") }

func TestConnectionBeyondALimitIsClosedUntilAnotherLeaves(t *testing.T) {
	for _, flag := range []string{"max-connections", "max-connections-per-address"} {
		t.Run(flag, func(t *testing.T) {
			g := newCluster(t).start("--"+flag, "2")
			first, second := g.connect(), g.connect()
			first.wantServed()
			second.wantServed()
			g.connect().wantClosed()
			want(t, "connections refused", g.metric(droppedFor(flag)), 1)

			must(t, first.conn.Close())
			eventually(t, "a new connection to be served", func() bool {
				_, err := g.connect().conn.Do(kmsg.NewPtrApiVersionsRequest())
				return err == nil
			})
			second.wantServed()
		})
	}
}

func TestConnectionIsIdleOnlyFromItsLastAnswer(t *testing.T) {
	const idle, wait = 2 * time.Second, 3800 * time.Millisecond
	g := newCluster(t).start("--idle-timeout", idle.String())
	p := g.connect().createTopic("quiet", 1)
	began, silent, waiting := time.Now(), g.connect(), g.connect()
	waiting.send(fetchRequest(p, 0, wait))
	silent.wantClosed()
	wantAtLeast(t, "closed", began, idle)

	_, code := waiting.fetched(0)
	wantCode(t, code, noError)
	waiting.wantClosed()
	wantAtLeast(t, "closed", began, wait+idle)
	g.awaitDropped("idle")
}

func TestRequestThatStallsIsClosedWhereverItStops(t *testing.T) {
	g := newCluster(t).start("--slow-timeout", "1s")
	patient, frame := g.connect(), frameOf(produceRequest(partition{"any", 0}, batchOfSize(100_000)))
	cuts := []int{1, 5, 100, 50_000, len(frame) - 1}
	began := time.Now()
	var clients []*client
	for _, cut := range cuts {
		c := g.connect()
		must(t, c.conn.Write(frame[:cut]))
		clients = append(clients, c)
	}
	for _, c := range clients {
		c.wantClosed()
		wantAtLeast(t, "closed", began, time.Second)
	}
	want(t, "slow connections", g.metric(droppedFor("slow")), len(cuts))
	g.awaitNothingHeld()
	patient.wantServed()
}

func TestConnectionThatNeverLogsInIsClosedHoweverBusy(t *testing.T) {
	g := newCluster(t).start("--listen", "sasl_plaintext://127.0.0.1:0", "--admin-password", "a-test-password", "--slow-timeout", "2s")
	began, silent, busy, deaf := time.Now(), g.connect(), g.connect(), g.connect()
	// This connection never reads, and asks for more answers than the sockets hold.
	go func() {
		_ = deaf.conn.Write([]byte(strings.Repeat(string(frameOf(kmsg.NewPtrApiVersionsRequest())), 100_000)))
	}()
	eventually(t, "the busy connection's end", func() bool {
		_, err := busy.conn.Do(kmsg.NewPtrApiVersionsRequest())
		return err != nil
	})
	wantAtLeast(t, "closed", began, 2*time.Second)
	silent.wantClosed()
	eventually(t, "no connections", func() bool { return g.metric("silt_connections") == 0 })
}

func TestEachKindOfRequestHasItsOwnLargestFrame(t *testing.T) {
	g := newCluster(t).start("--max-produce-bytes", "30000", "--max-request-bytes", "20000", "--max-small-request-bytes", "10000")
	p := g.connect().createTopic("sized", 1)
	for limit, build := range map[int]func(padding string) kmsg.Request{
		30_000: func(padding string) kmsg.Request { return produceRequest(p, batchOf(padding)) },
		20_000: func(padding string) kmsg.Request { return &kmsg.DescribeGroupsRequest{Groups: []string{padding}} },
		10_000: func(padding string) kmsg.Request { return &kmsg.HeartbeatRequest{Group: "g", MemberID: padding} },
	} {
		ofSize := func(size int) []byte {
			overhead := len(frameOf(build(strings.Repeat("x", size-200)))) - 4 - (size - 200)
			frame := frameOf(build(strings.Repeat("x", size-overhead)))
			want(t, "the frame's size", len(frame)-4, size)
			return frame
		}
		c := g.connect()
		must(t, c.conn.Write(ofSize(limit)))
		_, err := c.conn.ReadFrame()
		must(t, err)
		must(t, c.conn.Write(ofSize(limit + 1)[:6]))
		c.wantClosed()
	}
	want(t, "oversized requests", g.metric(droppedFor("too-large")), 3)
	g.awaitNothingHeld()
}

func TestBatchThatExpandsBeyondTheLimitIsRefused(t *testing.T) {
	c := newCluster(t).start("--max-decompressed-bytes", "100000").connect()
	p := c.createTopic("compressed", 1)
	for offset, codec := range wire.Codecs[1:] {
		zeros := func(size int) wire.Batch {
			return wire.NewBatch(codec, wire.Record{Timestamp: someTime, Value: make([]byte, size)})
		}
		wantCode(t, c.produce(p, zeros(100_000)).ErrorCode, kerr.MessageTooLarge)
		c.wantStored(p, zeros(99_900), offset)
	}
}
