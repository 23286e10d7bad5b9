package cluster

import (
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
)

func TestDrainingGatewaysUnderLoadLosesAndRepeatsNothing(t *testing.T) {
	c := newCluster(t)
	first, second, last := c.start(), c.start(), c.start()
	awaitMembers(first, second, last)
	load := first.startLoad()

	must(t, first.Stop())
	load.awaitProgress()
	must(t, second.Stop())
	load.finish()
	awaitMembers(last)
}

func TestAKilledGatewayLeavesTheRoutesAndItsClientsMoveOn(t *testing.T) {
	a, b := newCluster(t).startPair()
	load := a.startLoad()

	a.Kill()
	awaitMembers(b)
	want(t, "leaders", slices.Compact(b.connect().leaders(loadTopic)), []int32{b.NodeID()})
	load.finish()
}

func TestIdleConnectionsAndALongFetchDoNotHoldUpADrain(t *testing.T) {
	// The timeout is so long that Stop would give up if the drain waited for these connections.
	g := newCluster(t).start("--drain-timeout", "1h")
	silent, idle, consumer := g.connect(), g.connect(), g.connect()
	p := idle.createTopic("orders", 1)
	consumer.wantLog(p)
	consumer.send(fetchRequest(p, 0, 2*waitTimeout))
	want(t, "open connections", g.metric("silt_connections"), 3)

	must(t, g.Stop())
	_, code := consumer.fetched(0)
	wantCode(t, code, kerr.NotLeaderForPartition)
	must(t, silent.conn.ExpectClose())
	must(t, idle.conn.ExpectClose())
}

func TestADrainingGatewayIsHealthyButNotReadyAndFinishesItsWrites(t *testing.T) {
	c := newCluster(t)
	bucket := c.proxyBucket(drivers["minio"])
	g := c.start()
	producer := g.connect()
	p := producer.createTopic("orders", 1)
	g.wantStatus("/readyz", http.StatusOK)

	bucket.Stall()
	producer.send(produceRequest(p, batchOf("last words")))
	eventually(t, "the write to begin", func() bool { return g.metric("silt_buffered_bytes") > 0 })
	stopped := make(chan error, 1)
	go func() { stopped <- g.Stop() }()
	eventually(t, "the drain to begin", func() bool { return strings.Contains(g.Log(), "draining") })
	g.wantStatus("/readyz", http.StatusServiceUnavailable)
	g.wantStatus("/healthz", http.StatusOK)

	bucket.Heal()
	wantCode(t, producer.produced().ErrorCode, noError)
	must(t, <-stopped)
	c.start().connect().wantLog(p, "last words")
}

func TestMetricsAndProfilesAreServedButNotTheCommandLine(t *testing.T) {
	g := newCluster(t).start()
	client, batch := g.connect(), batchOf("counted")
	client.wantStored(client.createTopic("orders", 1), batch, 0)

	want(t, "bytes produced", g.metric("silt_produced_bytes_total"), len(batch.Bytes()))
	g.wantStatus("/healthz", http.StatusOK)
	g.wantStatus("/debug/pprof/heap", http.StatusOK)
	g.wantStatus("/debug/pprof/cmdline", http.StatusNotFound)
}

func TestADeadGatewaysNodeIDIsWaitedOut(t *testing.T) {
	c := newCluster(t)
	c.start("--node-id", "7").Kill()

	heir := c.start("--node-id", "7")
	want(t, "brokers", heir.connect().brokers(), map[int32]string{7: heir.Addr()})
}

func TestALiveGatewaysNodeIDIsRefused(t *testing.T) {
	c := newCluster(t)
	holder := c.start("--node-id", "7")

	wantText(t, c.failToStart("--node-id", "7"), "node id 7", holder.Addr())
	want(t, "brokers", holder.connect().brokers(), addresses(holder))
}

func TestAGatewayPausedInACommitDoesNotBlockTheOthersForGood(t *testing.T) {
	c := newCluster(t)
	a, db := c.start(), c.connectPostgres()
	load := a.startLoad()
	// This has a partition in every shard, so some share a lock with the load's.
	a.connect().createTopic("bystander", 64)
	// A commit that finds its shards locked waits for the locks in a round trip of its own, and is paused before its next one.
	holder := c.connectPostgres()
	_, err := holder.Exec(t.Context(), `BEGIN; SELECT FROM shards ORDER BY shard FOR NO KEY UPDATE`)
	must(t, err)
	const onShards = `SELECT EXISTS (
		SELECT FROM pg_stat_activity JOIN pg_locks USING (pid)
		WHERE datname = current_database() AND application_name = 'silt' AND relation = 'shards'::regclass AND `
	eventually(t, "a commit waits", func() bool { return holds(t, db, onShards+`wait_event_type = 'Lock')`) })
	a.signal(syscall.SIGSTOP)
	_, err = holder.Exec(t.Context(), `COMMIT`)
	must(t, err)
	eventually(t, "the paused gateway has shards locked", func() bool { return holds(t, db, onShards+`state = 'idle in transaction')`) })

	b := c.start("--node-id", "2") // Without the flag, it might take the paused gateway's id.
	producer := b.connect()
	for index := range int32(64) {
		p := partition{"bystander", index}
		eventually(t, "a write past the paused gateway", func() bool { return producer.produce(p, batchOf("v")).ErrorCode == 0 })
	}
	awaitMembers(b)

	a.signal(syscall.SIGCONT)
	awaitMembers(a, b)
	load.finish()
}
