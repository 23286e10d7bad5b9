package tables

import (
	"slices"
	"time"

	"github.com/apache/iceberg-go/table"
)

// Every query reads the metadata file, which lists the snapshots. So a table keeps at most maxSnapshots, and fewer if their offsets
// take more than maxProgressBytes, as they do for a topic of many partitions.
const maxSnapshots, maxProgressBytes = 100, 512 << 10

// expirable returns the ids of the snapshots that the version after v does not keep. A snapshot's age counts from when the next
// replaced it, since a query may have begun to read it until then. The current snapshot is always kept.
func (p *process) expirable(v *version, now time.Time) (ids []int64) {
	snapshots := v.meta.Snapshots()
	keep := min(maxSnapshots-1, maxProgressBytes/len(v.progress.String()))
	for i := 0; i+1 < len(snapshots); i++ {
		if len(snapshots)-i <= keep && now.Sub(time.UnixMilli(snapshots[i+1].TimestampMs)) < p.cfg.SnapshotRetention {
			break
		}
		ids = append(ids, snapshots[i].SnapshotID)
	}
	return ids
}

// nextExpiry returns when a table that gets no records should next have a commit only to expire snapshots, or zero for never.
// Such commits are a grace period apart, so that each one expires many.
func (p *process) nextExpiry(v *version) time.Time {
	snapshots := v.meta.Snapshots()
	if len(snapshots) < 2 {
		return time.Time{}
	}
	return time.UnixMilli(max(snapshots[1].TimestampMs+p.cfg.SnapshotRetention.Milliseconds(), time.Now().Add(p.cfg.DeleteGrace).UnixMilli()))
}

// expire removes the snapshots of v that are due from the metadata that follows it, and the schemas that only those had.
func (p *process) expire(b *table.MetadataBuilder, v *version) error {
	ids := p.expirable(v, time.Now())
	if len(ids) == 0 {
		return nil
	}
	kept := v.meta.Snapshots()[len(ids):]
	var unused []int
	for _, schema := range v.meta.Schemas() {
		if !slices.ContainsFunc(kept, func(s table.Snapshot) bool { return s.SchemaID == nil || *s.SchemaID == schema.ID }) {
			unused = append(unused, schema.ID)
		}
	}
	if err := b.RemoveSnapshots(ids, false); err != nil {
		return err
	}
	return b.RemoveSchemas(unused)
}
