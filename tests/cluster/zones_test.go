package cluster

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/internal/testkit/s3test"
)

func TestAClientsBytesStayInItsZone(t *testing.T) {
	gateways := newCluster(t).startIn("a", "a", "b")
	near, far := gateways[:2], gateways[2:]
	// The clients know only of the other zone at first.
	load := far[0].startLoad(kgo.ClientID("billing,silt_zone=a"))
	load.finish()

	want(t, "bytes produced to the other zone", total(far, "silt_produced_bytes_total"), 0)
	want(t, "bytes fetched from the other zone", total(far, "silt_fetched_bytes_total"), 0)
	want(t, "bytes read from its spools", total(near, "silt_peer_bytes_total", `call="read"`, `zone="other"`), 0)
	want(t, "bytes read from its caches", total(near, "silt_peer_bytes_total", `call="fresh"`, `zone="other"`), 0)
	for _, g := range near {
		if g.metric("silt_produced_bytes_total") == 0 || g.metric("silt_fetched_bytes_total") == 0 {
			t.Errorf("gateway %d had no share", g.NodeID())
		}
	}
}

func TestClientsLeaveAZoneThatLosesItsGatewaysAndComeBackWithThem(t *testing.T) {
	c := newCluster(t)
	gateways := c.startIn("a", "b")
	var routes routeLog
	load := gateways[1].startLoad(kgo.ClientID("silt_zone=a"), kgo.WithHooks(&routes))
	awaitAllOn := func(g gateway) {
		eventually(t, "the clients to move", func() bool { return routes.follows(slices.Repeat([]int32{g.NodeID()}, loadPartitions)) })
	}
	awaitAllOn(gateways[0])

	must(t, gateways[0].Stop())
	awaitAllOn(gateways[1])
	awaitAllOn(c.start("--zone", "a", "--spool", t.TempDir()))
	load.finish()
}

func TestEverySegmentHasHoldersInTwoZones(t *testing.T) {
	c := newCluster(t)
	bucket, db := c.proxyBucket(drivers["minio"]), c.connectPostgres()
	gateways := c.startIn("a", "a", "a", "b")
	bucket.Cut() // Without uploads, Postgres keeps each segment's holders.
	load := gateways[0].startLoad(kgo.ClientID("silt_zone=a"))
	eventually(t, "more segments than chance could place", func() bool { return holds(t, db, "SELECT count(*) >= 12 FROM spooled") })
	load.finish()

	want(t, "a segment in one zone", holds(t, db, `SELECT EXISTS (
		SELECT FROM spooled WHERE (SELECT count(DISTINCT zone) FROM gateways WHERE spool = ANY (holders)) < 2)`), false)
}

func TestAFreshSegmentIsReadFromTheBucketOnceInEachOtherZone(t *testing.T) {
	const segments, partitions = 10, 6
	c := newCluster(t)
	meter := c.meterBucket()
	var gateways []gateway
	for _, zone := range []string{"a", "a", "b", "b", "b", "c", "c"} {
		gateways = append(gateways, c.start("--zone", zone))
	}
	awaitMembers(gateways...)
	producer := gateways[0].connect()
	producer.createTopic("orders", partitions)
	var consumers []*client
	for _, g := range gateways {
		consumers = append(consumers, g.connect())
	}

	gets := func() int {
		return meter.CountsIn(segment.Folder)[s3test.Get] - total(gateways, "silt_bucket_hedges_total", `op="get"`)
	}
	before := gets()
	for n := range segments {
		value := fmt.Sprint(n, strings.Repeat("v", 10_000))
		req := produceRequest(partition{"orders", 0}, batchOf(value))
		for index := range int32(partitions - 1) {
			req.Topics[0].Partitions = append(req.Topics[0].Partitions, produceRequest(partition{"orders", index + 1}, batchOf(value)).Topics[0].Partitions...)
		}
		wantCode(t, ask(producer, req).Topics[0].Partitions[0].ErrorCode, noError)
		for index := range int32(partitions) {
			for _, consumer := range consumers {
				consumer.send(fetchRequest(partition{"orders", index}, n, waitTimeout))
			}
			for _, consumer := range consumers {
				values, _ := consumer.fetched(n)
				want(t, "the records", values, []string{value})
			}
		}
	}
	// The writer's zone needs no GET, and each other zone needs one for a segment. A gateway adds
	// another if it gives up waiting for the gateway that loads for its zone.
	got := gets() - before
	t.Logf("%d GETs for %d segments", got, segments)
	if got < 2*segments || got > 3*segments {
		t.Fatal("want about two for each")
	}
}

// Without hints, only the poll would wake a fetch. Each round would then start just after a poll, and wait for most of an
// interval. So one run in which every round is prompt proves that hints work, and on a busy machine the test simply tries again.
func TestAHintWakesAFetchOnAnotherGatewayBeforeItsPoll(t *testing.T) {
	const pollInterval = 100 * time.Millisecond
	gateways := newCluster(t).startIn("a", "b")
	producer, consumer := gateways[0].connect(), gateways[1].connect()
	p, next := producer.createTopic("orders", 1), 0
	eventually(t, "a fetch that is woken sooner than by the poll", func() bool {
		var waited time.Duration
		for range 5 {
			consumer.send(fetchRequest(p, next, waitTimeout))
			time.Sleep(pollInterval / 5) // Any refresh that the fetch itself asks for is over.
			producer.wantStored(p, batchOf("v"), next)
			acknowledged := time.Now()
			values, _ := consumer.fetched(next)
			waited = max(waited, time.Since(acknowledged))
			want(t, "the records", values, []string{"v"})
			next++
		}
		return waited < pollInterval/5
	})
}
