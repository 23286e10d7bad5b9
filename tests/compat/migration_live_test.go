//go:build compat

package compat

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/testkit/kafkatest"
)

const mirrorKills = 3

// moveApplications follows docs/use/migrating.md with three applications: the word count, a plain group that reads its input, and
// a reader of its output that stores its own offsets, as Flink does. Unless a setting names a state folder, the word count starts on
// Silt with an empty one, and so restores its counts from the mirrored changelog.
func moveApplications(t *testing.T, source sourceBroker, settings ...string) {
	m := newCluster(t).newMigration(source, "wordcount-", "lines|word-counts|wordcount-.*")
	// Streams deletes what it has read from its repartition topic. Here it does that so often that it overtakes a mirror that is down.
	app := m.wordCount(kafkatest.Current, append(settings, "repartition.purge.interval.ms=100", "topic.min.cleanable.dirty.ratio=1")...)
	p := newPipelineAt(m.cluster, app, m.kafka.brokers)
	instance := m.background("instance on Kafka", app.command(source.Addr(), ""))
	audit := &auditor{cluster: m.cluster, topic: app.input, seen: tally{}}
	p.flow("Streams to work on Kafka")

	for range mirrorKills {
		m.startMirror()
		m.awaitProgress(p)
		m.mirror.Kill()
		p.flow("Streams to work while no mirror runs")
	}
	m.startMirror()
	m.awaitProgress(p)

	// Every application stops with records left to read.
	audit.readUpTo(m.kafka.brokers, p.fed/2)
	_ = instance.Stop(waitTimeout) // A JVM exits 143 on SIGTERM.
	p.feed()
	m.succeed(m.verifyArgs()...)
	m.promote(append(m.kafka.topics(false), app.input, app.output)...)

	p.gateways = append(p.gateways, m.gateway)
	p.writeTo(m.silt.brokers)
	p.reader = p.reader.resumeAt(m.silt.brokers)
	instance = p.startInstance("instance on Silt")
	p.flow("Streams to work on Silt")
	p.finish(instance)
	audit.readUpTo(m.silt.brokers, p.fed)
	audit.wantEachOnce(p.fed / pipelinePartitions)
	m.succeed("check", "--deep")
}

// awaitProgress feeds a pipeline on Kafka until the mirror has copied some output that Kafka did not have at first. So it returns
// while the mirror is at work.
func (m *migration) awaitProgress(p *pipeline) {
	m.t.Helper()
	written := func(s *site) (sum int64) {
		ends, _ := s.admin.ListEndOffsets(m.ctx, p.app.output) // Silt does not have the topic at first.
		for _, end := range ends[p.app.output] {
			sum += end.Offset
		}
		return sum
	}
	before := written(m.kafka)
	m.eventually("the mirror to copy new output", func() bool {
		p.feed()
		return written(m.silt) > before
	})
}

// resumeAt returns a reader of other brokers, which goes on at the offsets that this one has reached.
func (r *topicReader) resumeAt(brokers []string) *topicReader {
	r.t.Helper()
	r.client.Close()
	offsets := map[int32]kgo.Offset{}
	for partition := range int32(pipelinePartitions) {
		offsets[partition] = kgo.NewOffset().At(r.next[partition])
	}
	client := r.dial(brokers, kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{r.topic: offsets}),
		kgo.ConsumeResetOffset(kgo.NoResetOffset()), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	return &topicReader{cluster: r.cluster, client: client, topic: r.topic, next: r.next}
}

// An auditor is a plain consumer group that notes each record that it gets.
type auditor struct {
	*cluster
	topic string
	seen  tally
	count int
}

// readUpTo joins the group, reads until it has had that many records in all, commits and leaves.
func (a *auditor) readUpTo(brokers []string, count int) {
	a.t.Helper()
	client := a.dial(brokers, kgo.ConsumerGroup("audit"), kgo.ConsumeTopics(a.topic), kgo.DisableAutoCommit())
	defer client.Close()
	for a.count < count {
		fetches := client.PollRecords(a.ctx, count-a.count)
		must(a.t, fetches.Err())
		for r := range fetches.RecordsAll() {
			a.seen[fmt.Sprint(r.Partition, "/", r.Offset)]++
			a.count++
		}
	}
	must(a.t, client.CommitUncommittedOffsets(a.ctx))
}

func (a *auditor) wantEachOnce(perPartition int) {
	a.t.Helper()
	want := tally{}
	for partition := range pipelinePartitions {
		for offset := range perPartition {
			want[fmt.Sprint(partition, "/", offset)] = 1
		}
	}
	wantSame(a.t, a.seen.String(), want.String())
}
