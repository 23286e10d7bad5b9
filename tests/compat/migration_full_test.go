//go:build compat && full

package compat

import "testing"

// A state folder's checkpoint holds offsets of the changelog, so it is right on Silt only if those are kept.
func TestKafkaStreamsKeepsItsStateFolderWhenItMovesFromKafka(t *testing.T) {
	moveApplications(t, startSourceBroker(t), "state.dir="+t.TempDir())
}
