package catalog_test

import (
	"strings"
	"testing"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/topicconfig"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/catalog"
	"github.com/silt/silt/metadata/internal/dbtest"
	"github.com/silt/silt/metadata/internal/storetest"
	"github.com/silt/silt/metadata/journal"
)

type rig struct {
	*storetest.Process
	db *dbtest.Database
}

func newRig(t *testing.T) rig {
	db := dbtest.New(t)
	return rig{storetest.Start(db), db}
}

// open sets a topic's mode, and opens its table.
func (r rig) open(topic *journal.Topic, mode string) catalog.Table {
	r.Helper()
	r.setMode(topic, mode)
	table, err := r.Catalog.Open(r.Context(), topic.ID)
	dbtest.Check(r, err)
	return table
}

func (r rig) setMode(topic *journal.Topic, mode string) {
	changes := []journal.TopicChange{journal.Reconfiguration(topic.ID, func(topicconfig.Overrides) (topicconfig.Overrides, error) {
		return topicconfig.Overrides{"iceberg.mode": mode}, nil
	})}
	r.Topics.Change(r.Context(), changes, false)
	dbtest.Check(r, changes[0].Err)
}

func (r rig) take(table catalog.Table) catalog.Lease {
	r.Helper()
	lease, _, err := r.Catalog.Take(r.Context(), table.ID)
	dbtest.Check(r, err)
	return lease
}

func (r rig) reread(table catalog.Table) catalog.Table {
	r.Helper()
	table, err := r.Catalog.ByID(r.Context(), table.ID)
	dbtest.Check(r, err)
	return table
}

func TestATableMovesOnlyFromWhereItsWriterSawIt(t *testing.T) {
	r := newRig(t)
	table := r.open(r.CreateTopic("orders", 2), "raw")
	lease := r.take(table)
	dbtest.Check(t, r.Catalog.Report(t.Context(), lease, "no\x00 room\xff"))
	dbtest.WantEqual(t, "the problem", r.reread(table).Problem, "no room\uFFFD")

	first := catalog.Version{Location: "a", MetadataBytes: 1, Rows: 2, Undecodable: 3, Expired: 4, Next: []ledger.Offset{5, 6}}
	dbtest.Check(t, r.Catalog.Commit(t.Context(), lease, "", first))
	dbtest.Check(t, r.Catalog.Commit(t.Context(), lease, "", first))
	dbtest.WantError(t, "a commit from an old version", r.Catalog.Commit(t.Context(), lease, "", catalog.Version{Location: "b"}), metadata.ErrConflict)
	dbtest.WantEqual(t, "the version", r.reread(table).Version, first)
	dbtest.WantEqual(t, "the problem after a commit", r.reread(table).Problem, "")
}

func TestALostLeaseCommitsNothing(t *testing.T) {
	for name, lose := range map[string]func(rig, catalog.Table){
		"taken over": func(r rig, table catalog.Table) {
			r.db.Exec(`UPDATE iceberg_leases SET expires_at = now()`)
			r.take(table)
		},
		"of an earlier incarnation": func(r rig, _ catalog.Table) { r.db.Exec(`UPDATE iceberg_leases SET incarnation = 1`) },
		"of a dropped table":        func(r rig, table catalog.Table) { dbtest.Check(r, r.Catalog.Drop(r.Context(), table.ID)) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			table := r.open(r.CreateTopic("orders", 1), "raw")
			lease := r.take(table)
			dbtest.Check(t, r.Catalog.Renew(t.Context(), lease))
			r.db.Exec(`UPDATE iceberg_leases SET expires_at = 'infinity'`)
			_, _, err := r.Catalog.Take(t.Context(), table.ID)
			dbtest.WantError(t, "taking a live lease", err, metadata.ErrConflict)

			lose(r, table)
			dbtest.WantError(t, "renewing", r.Catalog.Renew(t.Context(), lease), metadata.ErrTooLate)
			dbtest.WantError(t, "committing", r.Catalog.Commit(t.Context(), lease, "", catalog.Version{Location: "a"}), metadata.ErrTooLate)
		})
	}
}

func TestATableOutlivesItsConfigAndItsTopic(t *testing.T) {
	r := newRig(t)
	topic := r.CreateTopic("shop.orders", 1)
	raw := r.open(topic, "raw")
	dbtest.WantEqual(t, "the name", raw.Name, "shop_orders")
	dbtest.WantEqual(t, "the state", raw.State, catalog.On)

	r.setMode(topic, "off")
	_, err := r.Catalog.Open(t.Context(), topic.ID)
	dbtest.WantError(t, "opening with the mode off", err, metadata.ErrNotFound)
	dbtest.WantEqual(t, "the state", r.reread(raw).State, catalog.Off)

	decoded := r.open(topic, "schema")
	if aside := r.reread(raw); decoded.ID == raw.ID || decoded.Name != raw.Name || !strings.HasPrefix(aside.Name, "shop_orders_old_") {
		t.Errorf("after a change of mode the tables are %+v and %+v", decoded, aside)
	}
	dbtest.WantEqual(t, "the table after a change back", r.open(topic, "raw"), raw)

	r.DeleteTopic(topic)
	dbtest.WantEqual(t, "the state", r.reread(raw).State, catalog.TopicDeleted)
	successor := r.open(r.CreateTopic("shop_orders", 1), "raw")
	if aside := r.reread(raw); successor.Folder == raw.Folder || successor.Name != raw.Name || aside.Topic != "shop.orders" {
		t.Errorf("after the name was used again the tables are %+v and %+v", successor, aside)
	}
}

func TestADroppedTableFreesItsNameAndItsTopic(t *testing.T) {
	r := newRig(t)
	topic := r.CreateTopic("orders", 1)
	old := r.open(topic, "raw")
	dbtest.Check(t, r.Catalog.Drop(t.Context(), old.ID))
	fresh := r.open(topic, "raw")
	dbtest.Check(t, r.Catalog.Forget(t.Context(), old.ID))
	dbtest.Check(t, r.Catalog.Forget(t.Context(), fresh.ID))
	all, err := r.Catalog.All(t.Context())
	dbtest.Check(t, err)
	dbtest.WantEqual(t, "the tables", all, []catalog.Table{fresh})
}
