package spool

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata/snapshot"
)

func TestACopyWithoutARowStaysUntilThisDatabaseHasArchivedThat(t *testing.T) {
	var ds deletions
	for _, step := range []struct {
		what                           string
		incarnation, started, finished int64
		want                           bool
	}{
		{"the row is first missed", 1, 9000, 8999, false},
		{"the round that was running has finished", 1, 9001, 9000, false},
		{"a restored database counts its rounds afresh", 2, 1, 1, false},
		{"its next round has finished", 2, 2, 2, true},
	} {
		now := snapshot.Progress{Begun: true, Incarnation: step.incarnation, Started: step.started, Finished: step.finished}
		if got := ds.archived(segment.ID{Number: 1}, now); got != step.want {
			t.Errorf("%s: the copy may go: %t", step.what, got)
		}
	}
}

func TestACopyWithoutARowStaysForAsLongAsArchivingMayTakeToBegin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ds deletions
		if ds.archived(segment.ID{Number: 1}, snapshot.Progress{}) {
			t.Error("the copy may go at once")
		}
		time.Sleep(archivingBeginsWithin + time.Second)
		if !ds.archived(segment.ID{Number: 1}, snapshot.Progress{}) {
			t.Error("the copy stays for as long as the previous release runs")
		}
	})
}
