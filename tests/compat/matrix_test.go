//go:build compat

package compat

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/testkit/kafkatest"
	"github.com/silt/silt/internal/testkit/silttest"
	"github.com/silt/silt/internal/testkit/wire"
)

// A library is a row of the matrix.
type library struct {
	name     string
	driver   func(*cluster) driver
	codecs   []wire.Codec
	features features // Beyond those that all have.
}

type features map[string]func(*trial)

func libraries() []library {
	java := func(jars kafkatest.Jars) func(*cluster) driver {
		return func(c *cluster) driver { return c.javaDriver(jars) }
	}
	python := func(name, version string) func(*cluster) driver {
		return func(c *cluster) driver { return c.pythonDriver(name, version) }
	}
	inGo := func(name string) func(*cluster) driver {
		return func(c *cluster) driver { return c.goDriver(name) }
	}
	codecs := []wire.Codec{wire.Uncompressed, wire.Gzip, wire.Snappy, wire.LZ4, wire.Zstd}
	all := features{"admin": (*trial).administer, "transactions": (*trial).transact}
	return []library{
		{"java-4.4", java(kafkatest.Current), codecs, all},
		{"java-3.9", java(kafkatest.Version("3.9.2")), codecs, all},
		{"confluent-kafka", python("confluent-kafka", "2.16.2"), codecs, all},
		{"kcat", (*cluster).kcatDriver, codecs, features{"transactions": (*trial).commitWholeInput}},
		{"franz-go", inGo("franz-go"), codecs, all},
		{"sarama", inGo("sarama"), codecs, all},
		{"kafka-go", inGo("kafka-go"), codecs, features{"admin": (*trial).administer}},
		{"kafkajs", (*cluster).kafkaJSDriver, codecs[:3], all},
		{"kafka-python-3", python("kafka-python", "3.0.13"), codecs, all},
		{"kafka-python-2", python("kafka-python", "2.0.2"), codecs, features{"admin": (*trial).administer, "old-formats": (*trial).writeOldFormats}},
		{"aiokafka", python("aiokafka", "0.15.0"), codecs, all},
	}
}

// A trial is one library's use of one feature.
type trial struct {
	*cluster
	driver   driver
	gateways []*silttest.Gateway
	client   *kgo.Client // The test's own.
	kadm     *kadm.Client
	topic    string // Also the name of its group and of its transactional id.
}

func TestClientsWorkUntuned(t *testing.T) {
	c := newCluster(t)
	gateways := c.startThreeOnMinIO()

	// The libraries mostly wait for their own timers, so all run at once, whatever -parallel is.
	var rows sync.WaitGroup
	for _, l := range libraries() {
		rows.Go(func() { t.Run(l.name, func(t *testing.T) { l.try(c.within(t), gateways) }) })
	}
	rows.Wait()
}

// within returns the cluster for a subtest.
func (c *cluster) within(t *testing.T) *cluster { return &cluster{t, c.ctx, c.config} }

func (l library) try(c *cluster, gateways []*silttest.Gateway) {
	d := l.driver(c)
	try := func(feature string, use func(*trial)) {
		c.t.Run(feature, func(t *testing.T) {
			tr := &trial{cluster: c.within(t), driver: d, gateways: gateways, topic: l.name + "-" + feature}
			tr.client = tr.connect(gateways, kgo.RecordPartitioner(kgo.ManualPartitioner()))
			tr.kadm = kadm.NewClient(tr.client)
			use(tr)
		})
	}
	var group sync.WaitGroup
	defer group.Wait()
	group.Go(func() { try("group", (*trial).shareInGroup) })
	try("codecs", func(tr *trial) { tr.writeAndRead(l.codecs) })
	try("seek", (*trial).seekByTime)
	for feature, use := range l.features {
		try(feature, use)
	}
}

// manyReplicas is more than there are gateways, so every client meets lists of replicas in which an id repeats.
const manyReplicas = 4

func (tr *trial) createTopics(client *kgo.Client, partitions int32, topics ...string) {
	tr.t.Helper()
	tr.createReplicated(client, partitions, manyReplicas, topics...)
}

func (tr *trial) flags(args ...string) []string {
	return append(args, "--brokers", strings.Join(addresses(tr.gateways), ","), "--topic", tr.topic)
}

// drive runs a subcommand to its end, and returns what it printed.
func (tr *trial) drive(input string, args ...string) string {
	tr.t.Helper()
	output, _ := tr.run(tr.driver.command(tr.flags(args...)...), input)
	return output
}

// write has the client write some records, and checks that they are stored, in order and under that codec.
func (tr *trial) write(codec wire.Codec) {
	tr.t.Helper()
	before := len(tr.storedRecords(tr.gateways[0], tr.topic, 0))
	var input, want, got strings.Builder
	const records = 100
	for i := range records {
		// Several clients send a batch uncompressed if that is smaller, so each record is worth compressing alone.
		value := fmt.Sprint(i, strings.Repeat(" and again "+codec.String(), 50))
		fmt.Fprintf(&input, "0\t%s\n", value)
		fmt.Fprintln(&want, value)
	}
	tr.drive(input.String(), "produce", "--codec", codec.String())

	var stored []storedRecord
	tr.eventually("the records, for which kafka-go does not wait", func() bool {
		stored = tr.storedRecords(tr.gateways[0], tr.topic, 0)[before:]
		return len(stored) >= records
	})
	for _, r := range stored {
		fmt.Fprintf(&got, "%s\n", r.Value)
	}
	wantSame(tr.t, got.String(), want.String())
	for _, batch := range tr.storedBatches(tr.gateways[0], tr.topic, 0) {
		if batch.FirstOffset >= int64(before) && batch.CodecID() != codec.ID() {
			tr.t.Fatalf("the batch at %d has codec %d, want %s", batch.FirstOffset, batch.CodecID(), codec)
		}
	}
}

// wantRead has the client seek to the time since, and checks that it then reads the topic's records from offset on.
func (tr *trial) wantRead(since time.Time, offset int) {
	tr.t.Helper()
	var want strings.Builder
	records := tr.storedRecords(tr.gateways[0], tr.topic, 0)[offset:]
	for _, r := range records {
		fmt.Fprintf(&want, "Offset:%d\t%s\t%s\n", r.Offset, r.Key, r.Value)
	}
	wantSame(tr.t, tr.drive("", "read", "--since", fmt.Sprint(since.UnixMilli()), "--records", fmt.Sprint(len(records))), want.String())
}

func (tr *trial) writeAndRead(codecs []wire.Codec) {
	tr.createTopics(tr.client, 1, tr.topic)
	began := time.Now().Add(-time.Minute)
	for _, codec := range codecs {
		tr.write(codec)
	}
	tr.wantRead(began, 0)
}

// writeOldFormats has kafka-python write record formats 1 and 0, by telling it that the broker is too old for the newer ones.
func (tr *trial) writeOldFormats() {
	tr.createTopics(tr.client, 1, tr.topic)
	current := tr.driver
	for _, version := range []string{"(0,10,1)", "(0,9)"} {
		tr.driver = current.with("api_version=" + version)
		for _, codec := range []wire.Codec{wire.Uncompressed, wire.Gzip, wire.Snappy, wire.LZ4} {
			tr.write(codec)
		}
	}
	if records := tr.storedRecords(tr.gateways[0], tr.topic, 0); records[0].Timestamp <= 0 || records[len(records)-1].Timestamp != -1 {
		tr.t.Fatal("want timestamps from format 1, and none from format 0")
	}
}

// seekByTime asks for a time in the middle of a batch whose timestamps are out of order.
func (tr *trial) seekByTime() {
	tr.createTopics(tr.client, 1, tr.topic)
	began := time.Now().Add(-time.Hour)
	at := func(second int) time.Time { return began.Add(time.Duration(second) * time.Second) }
	producer := tr.connect(tr.gateways, kgo.ManualFlushing())
	for _, batch := range [][]int{{1, 2}, {4, 3, 8, 5, 9}, {6, 10}} {
		promise := kgo.AbortingFirstErrPromise(producer)
		for _, second := range batch {
			producer.Produce(tr.ctx, &kgo.Record{Topic: tr.topic, Timestamp: at(second), Value: fmt.Append(nil, second)}, promise.Promise())
		}
		must(tr.t, producer.Flush(tr.ctx))
		must(tr.t, promise.Err())
	}
	tr.wantRead(at(5), 4)
}

func (tr *trial) administer() {
	_, err := tr.kadm.CreateTopic(tr.ctx, 4, manyReplicas, map[string]*string{"retention.ms": new("987654321")}, tr.topic)
	must(tr.t, err)
	tr.createTopics(tr.client, 1, tr.topic+"-old")
	wantSame(tr.t, tr.drive("", "admin"), "4\t987654321\n")

	admin := tr.admin(tr.gateways[0]) // A new client, which has cached nothing.
	topics, err := admin.ListTopics(tr.ctx)
	must(tr.t, err)
	var got []string
	for _, name := range []string{tr.topic, tr.topic + "-new", tr.topic + "-old"} {
		got = append(got, fmt.Sprint(len(topics[name].Partitions)))
		described, err := admin.DescribeTopicConfigs(tr.ctx, name)
		must(tr.t, err)
		for _, config := range described[0].Configs {
			if config.Source == kmsg.ConfigSourceDynamicTopicConfig {
				got = append(got, config.Key+"="+config.MaybeValue())
			}
		}
	}
	wantSame(tr.t, strings.Join(got, " "), "5 retention.ms=-1 2 cleanup.policy=compact 0")
}

// wantLog checks a topic's values and markers.
func (tr *trial) wantLog(topic, want string) {
	tr.t.Helper()
	var got []string
	for _, r := range tr.storedRecords(tr.gateways[0], topic, 0) {
		if r.isMarker {
			got = append(got, []string{"ABORT", "COMMIT"}[r.Key[3]])
		} else {
			got = append(got, string(r.Value))
		}
	}
	wantSame(tr.t, strings.Join(got, " "), want)
}

// transact commits and aborts, and then copies what was committed in two runs, the second of which resumes.
func (tr *trial) transact() {
	copies := tr.topic + "-copies"
	tr.createTopics(tr.client, 1, tr.topic, copies)
	tr.drive("0\ta\n0\tb\n\n0\tx\n0\ty\nabort\n0\tc\n0\td\n\n", "produce", "--transactional-id", tr.topic)
	tr.wantLog(tr.topic, "a b COMMIT x y ABORT c d COMMIT")

	for _, records := range []string{"1", "3"} {
		tr.drive("", "copy", "--to", copies, "--group", tr.topic, "--transactional-id", tr.topic, "--records", records)
	}
	tr.wantLog(copies, "a COMMIT b COMMIT c COMMIT d COMMIT")
}

// commitWholeInput writes all of the input in one transaction, which is the only kind that kcat has.
func (tr *trial) commitWholeInput() {
	tr.createTopics(tr.client, 1, tr.topic)
	tr.drive("0\ta\n0\tb\n", "produce", "--transactional-id", tr.topic)
	tr.wantLog(tr.topic, "a b COMMIT")
}
