package cluster

import (
	"fmt"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/traffic"
)

// top returns the first report that has so many gateways. On a loaded machine, one of them may be too slow for a report.
func (s shell) top(gateways int, args ...string) (report traffic.Report) {
	s.t.Helper()
	eventually(s.t, "a report of each gateway", func() bool {
		report = decoded[traffic.Report](s, append(flags("cluster", "top"), args...)...)
		return report.Gateways == gateways
	})
	return report
}

// totalsOf returns the totals of a list's rows, by their topics or their principals and client ids.
func totalsOf(list traffic.List) map[string]traffic.Usage {
	totals := map[string]traffic.Usage{}
	for _, row := range list.Rows {
		totals[strings.TrimSpace(row.Topic+row.Principal+" "+row.ClientID)] = row.Total
	}
	return totals
}

// A wireTally counts the bytes of batches and the Produce requests that a client has itself sent.
type wireTally struct{ bytes, produces atomic.Int64 }

func (w *wireTally) OnProduceBatchWritten(_ kgo.BrokerMetadata, _ string, _ int32, m kgo.ProduceBatchMetrics) {
	const batchHeader = 61
	w.bytes.Add(int64(batchHeader + m.CompressedBytes))
}

func (w *wireTally) OnBrokerE2E(_ kgo.BrokerMetadata, key int16, _ kgo.BrokerE2E) {
	if key == int16(kmsg.Produce) {
		w.produces.Add(1)
	}
}

func TestTrafficOfRealClientsIsExactAcrossGateways(t *testing.T) {
	c := newCluster(t)
	a, b := c.startPair()
	a.connect().createTopic("orders", 16)
	const records = 1600
	var sent wireTally
	producer := a.newFranz(kgo.ClientID("till"), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.WithHooks(&sent))
	var all []*kgo.Record
	for i := range int32(records) {
		all = append(all, &kgo.Record{Topic: "orders", Partition: i % 16, Value: fmt.Append(nil, "order ", i)})
	}
	must(t, producer.ProduceSync(t.Context(), all...).FirstErr())
	want(t, "the records read", len(b.records("orders", records)), records)

	report := b.shell().top(2, "--topic=orders")
	topic, clients := totalsOf(report.Topics)["orders"], totalsOf(report.Clients)
	bytes := float64(sent.bytes.Load())
	want(t, "produced", []float64{topic.Produce.Bytes, topic.Produce.Records, topic.Produce.Requests}, []float64{bytes, records, float64(sent.produces.Load())})
	want(t, "fetched", []float64{topic.Fetch.Bytes, topic.Fetch.Records}, []float64{bytes, records})
	want(t, "the producer", clients["User:ANONYMOUS till"], traffic.Usage{Produce: topic.Produce})
	want(t, "the consumer", clients["User:ANONYMOUS kgo"].Fetch.Bytes, bytes)
	want(t, "the producer's topics", totalsOf(a.shell().top(2, "--client-id=till").Topics), map[string]traffic.Usage{"orders": {Produce: topic.Produce}})

	for _, series := range flags(
		`silt_topic_records_total{api="Produce",topic="orders"}`, `silt_client_records_total{api="Fetch",client_id="kgo",principal="User:ANONYMOUS"}`,
	) {
		want(t, series, a.metric(series)+b.metric(series), records) // Each gateway must have the series.
	}
}

func TestTrafficCountsSharesErrorsAndEveryAPI(t *testing.T) {
	g := newCluster(t).start("--no-auto-create-topics")
	queue := g.newJobQueue("workers", 5)
	size := float64(len(batchOf("job", "job", "job", "job", "job").Bytes()))
	worker := queue.worker(g, "one")
	worker.conn.ClientID = "worker"
	worker.takes("0#1 1#1")

	clumsy := g.connect()
	clumsy.conn.ClientID = hostile
	_, code := clumsy.fetch(queue.p, 99)
	wantCode(t, code, kerr.OffsetOutOfRange)
	wantCode(t, clumsy.produce(partition{"jobs", 7}, batchOf("a")).ErrorCode, kerr.UnknownTopicOrPartition)
	wantCode(t, clumsy.produce(partition{"missing", 0}, batchOf("a")).ErrorCode, kerr.UnknownTopicOrPartition)
	clumsy.describe("missing")
	clumsy.describe("jobs")
	unanswered := produceRequest(partition{"missing", 0}, batchOf("a"))
	unanswered.Acks = 0
	clumsy.send(unanswered)

	var report traffic.Report
	eventually(t, "the produce with acks=0", func() bool {
		report = g.shell().top(1, "--sort= Errors")
		return totalsOf(report.Clients)["User:ANONYMOUS "+hostile].Produce.Requests == 3
	})
	want(t, "the client with errors", totalsOf(report.Clients)["User:ANONYMOUS "+hostile], traffic.Usage{
		Produce: traffic.Counts{Requests: 3, Errors: 3}, Fetch: traffic.Counts{Requests: 1, Errors: 1}, Other: traffic.Counts{Requests: 2, Errors: 1},
	})
	shared := totalsOf(report.Clients)["User:ANONYMOUS worker"].ShareFetch
	want(t, "the share fetches", []float64{shared.Bytes, shared.Records, shared.Requests}, []float64{size, 2, float64(worker.epoch)})
	want(t, "the topics", totalsOf(report.Topics), map[string]traffic.Usage{"jobs": {
		Produce: traffic.Counts{Bytes: size, Records: 5, Requests: 2, Errors: 1}, Fetch: traffic.Counts{Requests: 1, Errors: 1}, ShareFetch: shared,
	}})

	busy := g.connect()
	busy.conn.ClientID = hostile
	busy.fetch(queue.p, 0)
	text := g.shell().run("cluster", "top")
	wantHarmless(t, text)
	wantText(t, text, "1 gateway: ", "\njobs  ", "\nUser:ANONYMOUS  \"a\\x1b[2J")
	g.shell().wantFailure("there is no topic", "cluster", "top", "--topic=missing")
	g.shell().wantFailure("--rows is from 1 to 1000", "cluster", "top", "--rows=0")
	g.shell().wantFailure("--sort is bytes", "cluster", "top", "--sort=size")

	tty := g.shell().onTerminal("cluster", "top")
	eventually(t, "a second screen", func() bool { return strings.Count(tty.text(), "CLIENT-ID") > 1 })
	must(t, tty.cmd.Process.Signal(os.Interrupt))
	tty.wantExit(0)
}

func TestTopNeedsItsACLAndNamesOnlyWhatItsUserMayDescribe(t *testing.T) {
	g := newCluster(t).startWithLogins()
	g.setPassword("ann", "secret", kadm.ScramSha512)
	admin := g.loggedIn(asAdmin)
	admin.conn.ClientID = "private-client"
	admin.wantStored(admin.createTopic("open", 1), batchOf("a"), 0)
	private := admin.createTopic("private-topic", 1)
	admin.wantStored(private, batchOf("a", "b"), 0)
	wantCode(t, g.loggedIn(asPlain("ann", "secret")).produce(private, batchOf("c")).ErrorCode, kerr.TopicAuthorizationFailed)
	as := func(user, password string) shell {
		return g.shell("SILT_BROKERS="+g.listener(0), "SILT_USER="+user, "SILT_PASSWORD="+password)
	}
	want(t, "who was refused", totalsOf(as("admin", adminPassword).top(1, "--topic=private-topic", "--principal=user:ann").Clients),
		map[string]traffic.Usage{"User:ann wire": {Produce: traffic.Counts{Requests: 1, Errors: 1}}})

	ann := as("ann", "secret")
	ann.wantFailure("no ACL allows User:ann to DESCRIBE this CLUSTER", "cluster", "top")
	for kind, name := range map[kmsg.ACLResourceType]string{kmsg.ACLResourceTypeCluster: "kafka-cluster", kmsg.ACLResourceTypeTopic: "open"} {
		wantCode(t, ask(admin, &kmsg.CreateACLsRequest{Creations: []kmsg.CreateACLsRequestCreation{{
			ResourceType: kind, ResourceName: name, Principal: "User:ann", Host: "*",
			Operation: kmsg.ACLOperationDescribe, PermissionType: kmsg.ACLPermissionTypeAllow,
		}}}).Results[0].ErrorCode, noError)
	}
	for _, args := range [][]string{nil, {"--client-id=private-client"}} {
		topics := ann.top(1, args...).Topics
		want(t, "ann's topics", []any{len(topics.Rows), topics.Rows[0].Topic, topics.Others.Total.Produce.Records}, []any{1, "open", 2.0})
	}
	for _, topic := range flags("private-topic", "missing") {
		ann.wantFailure("no ACL allows User:ann to DESCRIBE this TOPIC", "cluster", "top", "--topic", topic)
	}

	_, metrics := g.get("/metrics")
	want(t, "the metrics have a name", strings.Contains(metrics, "private-") || strings.Contains(metrics, "User:"), false)
	want(t, "unnamed records", g.metric(`silt_client_records_total{api="Produce",client_id="",principal=""}`), 3)
}

func TestTopNamesAGatewayThatDoesNotAnswerAndNeedsNoPostgres(t *testing.T) {
	c := newCluster(t)
	postgres := c.proxyPostgres()
	deaf, err := net.Listen("tcp", "127.0.0.1:0") // The kernel takes connections for it, and nobody reads them.
	must(t, err)
	defer deaf.Close()
	a, b := c.start("--public-lag", "--acls", "--superusers=User:ANONYMOUS"), c.start("--public-clients", "--peer-advertise", deaf.Addr().String())
	awaitMembers(a, b)
	client := a.connect()
	client.wantStored(client.createTopic("t", 1), batchOf("a"), 0)
	want(t, "the named series", a.metric(`silt_topic_records_total{api="Produce",topic="t"}`), 1)
	b.connect().describe("t")
	for g, public := range map[*gateway]bool{&a: false, &b: true} {
		_, metrics := g.get("/metrics")
		want(t, "whether clients are named", strings.Contains(metrics, `principal="User:`), public)
	}

	postgres.Stall()
	report := a.shell().top(1)
	want(t, "the missing", report.Missing, []traffic.Missing{{Gateway: b.NodeID(), Reason: "did not answer"}})
	want(t, "the records", totalsOf(report.Topics)["t"].Produce.Records, 1)
}
