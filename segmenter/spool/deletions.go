package spool

import (
	"maps"
	"time"

	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata/snapshot"
)

// archivingBeginsWithin is how long archiving may take to begin if no process of the previous release is running.
const archivingBeginsWithin = 2 * snapshot.OldProcessSilence

// deletions follows the copies whose rows are gone. A restore would bring back a row whose deletion the archive lacks, and would then
// need the copy.
type deletions struct{ noticed map[segment.ID]deletion }

// A deletion says when a row was first found to be gone, and how far the archive had got then.
type deletion struct {
	at       time.Time
	progress snapshot.Progress
}

// archived is given a segment that has no row, and a reading of the archive's progress that was taken since. It reports whether the
// copy may go.
func (ds *deletions) archived(id segment.ID, now snapshot.Progress) bool {
	d, known := ds.noticed[id]
	if !known || d.progress.Incarnation != now.Incarnation {
		if ds.noticed == nil {
			ds.noticed = map[segment.ID]deletion{}
		}
		d = deletion{at: time.Now(), progress: now}
		ds.noticed[id] = d
	}
	if !now.Begun {
		// The database may be a backup from before the upgrade, which has never heard of the segment. Then archiving soon begins.
		return time.Since(d.at) > archivingBeginsWithin
	}
	covered, _ := now.Covers(d.progress)
	return covered
}

// keepOnly stops following all but the given copies.
func (ds *deletions) keepOnly(copies map[segment.ID]int64) {
	maps.DeleteFunc(ds.noticed, func(id segment.ID, _ deletion) bool {
		_, kept := copies[id]
		return !kept
	})
}
