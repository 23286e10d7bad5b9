package memory_test

import (
	"testing"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/internal/dbtest"
	"github.com/silt/silt/metadata/journal"
)

func TestAPromotionIsReplayedOnlyOnTopOfAllThatWasMirrored(t *testing.T) {
	r, mirror := newRig(t), journal.NewTopic{Name: "orders", Partitions: 1, ReplicationFactor: 1}
	before := r.backUp()
	r.change(r.a, journal.MirrorCreation(mirror, journal.Source{Cluster: "source"}))
	topic, id := r.a.Topics.ByName("orders"), r.c.Segments.NextSegment()
	slice := ledger.Slice{Start: 5, End: 9, Segment: id, SegmentBytes: 200, Position: 32, Length: 100, Merged: true}
	copied := journal.Copy{Topic: topic.ID, LeaderEpoch: 7, Copy: ledger.Copy{Partition: topic.Partitions[0], Resume: 5, Start: 5, Slices: []ledger.Slice{slice}}}
	must(r.c.Commits.Mirror(t.Context(), journal.CopiedSegment{ID: id, Bytes: 200, Copies: []journal.Copy{copied}}))
	dbtest.Check(t, r.b.Topics.Promote(t.Context(), [][16]byte{topic.ID}))
	want := r.state()

	r.rewind(before)
	dbtest.WantEqual(t, "complete", r.heal(r.a, r.b, r.c).Complete, true)
	r.wantState(want)

	r.rewind(before)
	r.heal(r.a, r.b)
	dbtest.WantEqual(t, "without the mirror's memory", r.texts(`SELECT mirror_state FROM topics`), []string{"following"})
}
