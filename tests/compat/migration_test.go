//go:build compat

package compat

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/testkit/pgtest"
)

func TestSiltMirrorMovesFromKafka(t *testing.T) {
	t.Parallel()
	source := startSourceBroker(t)
	for name, test := range map[string]func(*testing.T, sourceBroker){
		"Kafka Streams and a group, though the mirror is killed": func(t *testing.T, source sourceBroker) { moveApplications(t, source) },
		"a compacted topic":                  mirrorCompactedTopic,
		"a trimmed topic, through a restore": mirrorTrimmedTopicThroughARestore,
		"a topic that is created again":      mirrorRecreatedTopic,
	} {
		t.Run(name, func(t *testing.T) { test(t, source) })
	}
}

// forEver returns the configs that keep Kafka from deleting the month-old records of site.write.
func forEver() map[string]*string { return map[string]*string{"retention.ms": new("-1")} }

func mirrorCompactedTopic(t *testing.T, source sourceBroker) {
	const topic, overwritten = "compacted", 34
	m := newCluster(t).newMigration(source, topic, topic)
	m.kafka.create(topic, 1, map[string]*string{"cleanup.policy": new("compact"), "segment.ms": new("1"), "min.cleanable.dirty.ratio": new("0")})
	m.kafka.write(topic, 1, kgo.TryAbort)  // This leaves a gap at the start.
	m.kafka.write(topic, 1, kgo.TryCommit) // This batch loses every third record, its first and its last among them.
	producer := m.dial(m.kafka.brokers, kgo.DefaultProduceTopic(topic))
	var newer []*kgo.Record
	for i := range overwritten {
		newer = append(newer, kgo.KeyStringRecord(fmt.Sprint("2.", 3*i), "newer"))
	}
	must(t, producer.ProduceSync(m.ctx, newer...).FirstErr())
	// Kafka cleans only closed segments. Each further record closes one, and has a key of its own.
	closers := 0
	m.eventually("Kafka to compact the topic", func() bool {
		closers++
		must(t, producer.ProduceSync(m.ctx, kgo.KeyStringRecord(fmt.Sprint("closer ", closers), "")).FirstErr())
		reader := m.readFrom(m.kafka.brokers, topic, kgo.ReadUncommitted())
		defer reader.client.Close()
		return len(reader.toEnd()) == siteBatch+closers
	})

	m.startMirror()
	m.wantCopied()
	configs, err := m.silt.admin.DescribeTopicConfigs(m.ctx, topic)
	must(t, err)
	described := map[string]string{}
	for _, config := range configs[0].Configs {
		described[config.Key] = config.MaybeValue()
	}
	wantSame(t, described["cleanup.policy"], "compact")

	m.promote(topic)
	next := kgo.KeyStringRecord("on Silt", "")
	must(t, m.dial(m.silt.brokers, kgo.DefaultProduceTopic(topic)).ProduceSync(m.ctx, next).FirstErr())
	wantSame(t, fmt.Sprint(next.Offset), fmt.Sprint(m.kafka.ends(m.kafka.admin.ListEndOffsets)[topic][0]))
}

func mirrorTrimmedTopicThroughARestore(t *testing.T, source sourceBroker) {
	const topic = "trimmed"
	m := newCluster(t).newMigration(source, topic, topic)
	m.kafka.create(topic, 3, forEver())
	m.kafka.write(topic, 3, kgo.TryCommit)
	m.kafka.trim(topic) // Each partition now starts inside a batch.
	m.kafka.write(topic, 3, kgo.TryAbort)
	m.startMirror()
	m.wantCopied()

	must(t, m.mirror.Stop())
	must(t, m.gateway.Stop())
	m.config.Postgres = pgtest.Database(t)
	m.succeed("restore", "--yes")
	m.startGateway()
	grown, err := m.kafka.admin.UpdatePartitions(m.ctx, 4, topic)
	must(t, err)
	must(t, grown.Error())
	m.kafka.write(topic, 4, kgo.TryCommit)
	m.startMirror()
	m.wantCopied()
}

func mirrorRecreatedTopic(t *testing.T, source sourceBroker) {
	const topic = "recreated"
	m := newCluster(t).newMigration(source, topic, topic)
	m.wantStopAfter(topic, "created again", func() {
		_, err := m.kafka.admin.DeleteTopic(m.ctx, topic)
		must(t, err)
		m.kafka.create(topic, 1, forEver())
	})
}

// wantStopAfter copies a topic, and has it lose records on Kafka while no mirror runs. The topic then grows past its old end, so
// its offsets alone do not show the loss. The next mirror must stop it for the given reason, and leave the copy as it was.
func (m *migration) wantStopAfter(topic, reason string, loseRecords func()) {
	m.kafka.create(topic, 1, forEver())
	m.kafka.write(topic, 1, kgo.TryCommit)
	m.kafka.write(topic, 1, kgo.TryCommit)
	m.startMirror()
	m.wantCopied()
	copied := m.silt.dump()
	must(m.t, m.mirror.Stop())

	loseRecords()
	for range 3 {
		m.kafka.write(topic, 1, kgo.TryCommit)
	}
	m.startMirror()
	wantText(m.t, m.awaitStop(), reason)
	wantText(m.t, m.fail(m.verifyArgs("--wait=1s")...), topic)
	wantText(m.t, m.fail("mirror", "promote", topic, "--yes"), "--force")
	m.succeed("mirror", "promote", topic, "--yes", "--force")
	wantSame(m.t, m.silt.dump(), copied)
	m.succeed("check", "--deep")
}
