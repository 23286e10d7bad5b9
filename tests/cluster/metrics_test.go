package cluster

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

func (g gateway) hasSeries(line string) bool {
	_, text := g.get("/metrics")
	return strings.Contains(text, "\n"+line+"\n")
}

func TestErrorsAreCountedByAPIAndCode(t *testing.T) {
	g := newCluster(t).start("--no-auto-create-topics")
	client := g.connect()
	p := client.createTopic("t", 1)
	client.wantStored(p, batchOf("a"), 0)
	_, code := client.fetch(p, 7)
	wantCode(t, code, kerr.OffsetOutOfRange)
	client.describe("missing")
	client.describe("missing")

	want(t, "fetches", g.metric(`silt_request_errors_total{api="Fetch",code="OFFSET_OUT_OF_RANGE"}`), 1)
	want(t, "metadata", g.metric(`silt_request_errors_total{api="Metadata",code="UNKNOWN_TOPIC_OR_PARTITION"}`), 2)
	want(t, "produces", g.metric(`silt_request_errors_total{api="Produce",code="KAFKA_STORAGE_ERROR"}`), 0)
	for stage, chunks := range map[string]int{"gather": 1, "spools": 0, "bucket": 1, "commit": 1} {
		eventually(t, stage, func() bool {
			return g.hasSeries(fmt.Sprintf(`silt_write_stage_seconds_count{stage=%q} %d`, stage, chunks))
		})
	}
}

func TestEachGroupsLagComesFromOneGateway(t *testing.T) {
	c := newCluster(t)
	a, b := c.startPair()
	client := a.connect()
	client.wantStored(client.createTopic("t", 2), batchOf("a", "b", "c", "d", "e"), 0)
	admin := kadm.NewClient(franzClient(t, a.Addr()))
	labels := map[string]string{"plain": `plain`, "a\"b\n\\": `a\"b\n\\`, "café": "café", "fourth": "fourth"}
	for group := range labels {
		var offsets kadm.Offsets
		offsets.AddOffset("t", 0, 2, -1)
		offsets.AddOffset("t", 1, 9, -1) // Past the end, which is no lag.
		must(t, admin.CommitAllOffsets(t.Context(), group, offsets))
	}
	for _, label := range labels {
		series := `silt_group_lag{group="` + label + `",topic="t"} 3`
		eventually(t, series, func() bool { return a.hasSeries(series) != b.hasSeries(series) })
	}
}

func TestMetricsAreServedWithoutPostgresAndShowItsLoss(t *testing.T) {
	c := newCluster(t)
	postgres := c.proxyPostgres()
	g := c.start()
	want(t, "the lease", g.metric("silt_lease_held"), 1)
	postgres.Stall()
	eventually(t, "the lease to run out", func() bool { return g.metric("silt_lease_held") == 0 })
	want(t, "gateways", g.metric("silt_gateways"), 1)
	postgres.Heal()
	eventually(t, "a renewal", func() bool { return g.metric("silt_lease_held") == 1 })
}

func TestLoadFollowsTheFullestResource(t *testing.T) {
	g := newCluster(t).start("--max-connections=2")
	g.connect().brokers()
	g.connect().brokers()
	eventually(t, "full load", func() bool { return g.hasSeries("silt_load 1") })
}
