package cluster

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/testkit/s3test"
)

// startIn starts a gateway with an empty spool in each of the zones, and waits until they know of each other.
func (c *cluster) startIn(zones ...string) (gateways []gateway) {
	c.t.Helper()
	for _, zone := range zones {
		gateways = append(gateways, c.start("--zone", zone, "--spool", c.t.TempDir()))
	}
	awaitMembers(gateways...)
	return gateways
}

// meterBucket moves the bucket to an S3 server behind a proxy that counts requests.
func (c *cluster) meterBucket() *s3test.Slow {
	server := s3test.Start(c.t)
	meter := s3test.StartSlow(server.Addr(), 1)
	c.t.Cleanup(meter.Close)
	c.bucket, c.env = meter.URL(server.MinIOURL(server.NewBucket(c.t))), server.Env()
	return meter
}

// total adds up those series of a metric that have all the labels, each of them written as name="value".
func total(gateways []gateway, name string, labels ...string) (sum int) {
	series := regexp.MustCompile(`(?m)^` + name + `(\{.*\})? (\S+)$`)
	for _, g := range gateways {
		_, text := g.get("/metrics")
		for _, match := range series.FindAllStringSubmatch(text, -1) {
			if !slices.ContainsFunc(labels, func(label string) bool { return !strings.Contains(match[1], label) }) {
				value, err := strconv.ParseFloat(match[2], 64)
				must(g.t, err)
				sum += int(value)
			}
		}
	}
	return sum
}

// A routeLog is a franz-go hook that knows which gateway last took each partition's writes, and served its reads.
type routeLog struct {
	writes, reads [loadPartitions]atomic.Int32
}

func (r *routeLog) OnProduceBatchWritten(b kgo.BrokerMetadata, _ string, partition int32, _ kgo.ProduceBatchMetrics) {
	r.writes[partition].Store(b.NodeID)
}

func (r *routeLog) OnFetchBatchRead(b kgo.BrokerMetadata, _ string, partition int32, _ kgo.FetchBatchMetrics) {
	r.reads[partition].Store(b.NodeID)
}

func (r *routeLog) follows(leaders []int32) bool {
	for partition, leader := range leaders {
		if r.writes[partition].Load() != leader || r.reads[partition].Load() != leader {
			return false
		}
	}
	return true
}

// Without a nudge, the clients would not ask for Metadata for five minutes, which is longer than the test waits.
func TestANewGatewayTakesItsShareOfARunningLoadAndNoDataMoves(t *testing.T) {
	c := newCluster(t)
	old := c.startIn("", "")
	const historyBytes = 900_000
	producer := old[0].connect()
	producer.createTopic("history", loadPartitions)
	for index := range int32(loadPartitions) {
		producer.wantStored(partition{"history", index}, batchOf(strings.Repeat("v", historyBytes)), 0)
	}
	var routes routeLog
	load := old[0].startLoad(kgo.WithHooks(&routes))

	began := time.Now()
	added := c.start("--spool", t.TempDir())
	leaders := added.connect().leaders(loadTopic)
	if !slices.Contains(leaders, added.NodeID()) {
		t.Fatalf("the leaders are %v", leaders)
	}
	eventually(t, "the clients to follow the routes", func() bool { return routes.follows(leaders) })
	t.Logf("the new gateway had its share %s after it was started", time.Since(began).Round(100*time.Millisecond))
	load.finish()

	// The new gateway may have read a little, because the consumer may have been behind when it moved there.
	only := []gateway{added}
	if read := total(only, "silt_bucket_bytes_total", `op="get"`) + total(only, "silt_peer_bytes_total", `call="read"`); read >= historyBytes {
		t.Fatalf("the new gateway read %d bytes, as much as a partition's history", read)
	}
}

// replaceAll gives each gateway a successor with an empty disk, and then drains it.
func (c *cluster) replaceAll(old []gateway, load *load) (successors []gateway) {
	c.t.Helper()
	for i, g := range old {
		successors = append(successors, c.start("--spool", c.t.TempDir()))
		awaitMembers(slices.Concat(old[i:], successors)...)
		must(c.t, g.Stop())
		load.awaitProgress()
	}
	return successors
}

func TestAllGatewaysAreReplacedOneByOneUnderLoad(t *testing.T) {
	c := newCluster(t)
	old := c.startIn("", "", "")
	load := old[0].startLoad()

	successors := c.replaceAll(old, load)
	load.finish()
	successors[0].wantWholeLoad(load)
}

func TestAllGatewaysAreReplacedOneByOneWhileTheBucketIsDown(t *testing.T) {
	c := newCluster(t)
	bucket := c.proxyBucket(drivers["minio"])
	old := c.startIn("", "")
	bucket.Cut()
	load := old[0].startLoad()

	successors := c.replaceAll(old, load)
	load.finish()
	successors[0].wantWholeLoad(load)

	bucket.Heal()
	for _, g := range successors {
		must(t, g.Stop())
	}
	c.start().wantWholeLoad(load)
}

func TestAfterAllGatewaysStopOneWithAnEmptyDiskServesEverything(t *testing.T) {
	c := newCluster(t)
	old := c.startIn("a", "b", "c")
	load := old[0].startLoad()
	load.finish()
	stopped := make(chan error, len(old))
	for _, g := range old {
		go func() { stopped <- g.Stop() }()
	}
	for range old {
		must(t, <-stopped)
	}

	began := time.Now()
	fresh := c.start("--spool", t.TempDir())
	fresh.wantWholeLoad(load)
	t.Logf("%d records were read %s after the gateway was started", load.sent.Load(), time.Since(began).Round(100*time.Millisecond))
	client, p := fresh.connect(), partition{loadTopic, 0}
	client.wantStored(p, batchOf("more"), client.head(p))
}

func TestAnIdleClusterLeavesTheBucketAloneButForOrphanSweeps(t *testing.T) {
	c := newCluster(t)
	meter := c.meterBucket()
	gateways := c.startIn("a", "b")
	load := gateways[0].startLoad()
	load.finish() // Its consumer goes on polling.

	// The compactor's waits are multiples of its interval, so in seconds this one does what would take hours at the default.
	c.startCompactor()
	db := c.connectPostgres()
	besidesListings := func() map[s3test.Kind]int {
		counts := meter.Counts()
		delete(counts, s3test.List)
		return counts
	}
	eventually(t, "everything to be merged and its segments deleted", func() bool {
		return meter.Counts()[s3test.Delete] > 0 && holds(t, db, "SELECT coalesce(bool_and(merged AND live_bytes > 0), false) FROM segments")
	})
	// The last change that the load causes is that each writer raises its floor, when it next touches its row.
	var quietSince time.Time
	must(t, db.QueryRow(t.Context(), "SELECT now()").Scan(&quietSince))
	eventually(t, "the archive to have the writers' floors", func() bool {
		return holds(t, db, "SELECT min(seen_at) > $1 AND NOT EXISTS (SELECT FROM archive_changes) FROM writers", quietSince)
	})
	before, listings, began := besidesListings(), meter.Counts()[s3test.List], time.Now()
	throughout(2*leaseTerm, func() {
		if now := besidesListings(); !maps.Equal(now, before) {
			t.Fatalf("the requests went from %v to %v", before, now)
		}
	})
	const intervalsPerSweep = 120
	sweeps := int(time.Since(began)/(intervalsPerSweep*compactInterval)) + 1
	if listings = meter.Counts()[s3test.List] - listings; listings > sweeps {
		t.Fatalf("%d listings in the time of %d sweeps", listings, sweeps)
	}
}
