//go:build compat && full

package compat

import (
	"os"
	"path/filepath"
	"testing"
)

// A state folder's checkpoint holds offsets of the changelog, so it is right on Silt only if those are kept.
func TestKafkaStreamsKeepsItsStateFolderWhenItMovesFromKafka(t *testing.T) {
	moveApplications(t, startSourceBroker(t), "state.dir="+t.TempDir())
}

// Kafka does not fsync, so a broker without replicas that loses power comes back without its newest records.
func TestSiltMirrorStopsATopicThatKafkaHasTruncated(t *testing.T) {
	const topic = "truncated"
	source := startSourceBroker(t)
	m := newCluster(t).newMigration(source, topic, topic)
	m.wantStopAfter(topic, "truncated", func() {
		source.Stop()
		segments, err := filepath.Glob(filepath.Join(source.dir, "data", topic+"-0", "*.log"))
		must(t, err)
		last, err := os.Stat(segments[len(segments)-1])
		must(t, err)
		must(t, os.Truncate(segments[len(segments)-1], last.Size()/2))
		must(t, source.Resume(m.ctx))
	})
}
