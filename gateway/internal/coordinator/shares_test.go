package coordinator

import (
	"testing"
	"time"

	"github.com/silt/silt/gateway/internal/group"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/journal"
	"github.com/silt/silt/metadata/shares"
)

func TestSharePartitionsGoWithTheirPurgedTopicOrTheirGroup(t *testing.T) {
	db := newDatabase(t)
	db.exec(`UPDATE undelete SET keep_for = '0'`)
	n := db.start()
	purged, kept := shares.Key(n.createTopic("purged")), shares.Key(n.createTopic("kept"))
	db.eventually("the group is made", func() bool {
		return n.RestartShares(t.Context(), groupID, map[shares.Key]ledger.Offset{purged: 1, kept: 2}) == nil
	})
	wantRows := func(want int64) {
		t.Helper()
		db.eventually("the rows are deleted", func() bool { return db.number(`SELECT count(*) FROM share_partitions`) == want })
	}
	wantRows(2)
	deletion := []journal.TopicChange{journal.Deletion(purged.Topic)}
	n.store.Topics.Change(t.Context(), deletion, false)
	db.check(deletion[0].Err)
	n.sweep(t.Context(), time.Now())
	wantRows(1)
	db.check(n.Do(t.Context(), groupID, func(g *group.Group, _ group.Env) { _ = g.Delete() }))
	wantRows(0)
}
