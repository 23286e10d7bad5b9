package cluster

import (
	"testing"

	"github.com/silt/silt/internal/archive"
	"github.com/silt/silt/internal/bucket"
)

// archivedRows counts the rows of a table that a restore would load. The table's key must be its first column.
func (c *cluster) archivedRows(table string) int {
	location, err := bucket.Parse(c.bucket)
	must(c.t, err)
	b, err := bucket.Open(c.t.Context(), location, bucket.Options{})
	must(c.t, err)
	plan, err := archive.NewPlan(c.t.Context(), b)
	must(c.t, err)
	keys := map[string]bool{}
	for step, err := range plan.Read(c.t.Context(), b) {
		must(c.t, err)
		for _, section := range step.Sections {
			if section.Table != table {
				continue
			}
			for key := range section.Deleted.All() {
				delete(keys, string(key[0]))
			}
			for row := range section.Rows.All() {
				keys[string(row[0])] = true
			}
		}
	}
	return len(keys)
}

func TestTheArchiveKnowsOfAGatewayFromBeforeItServesUntilItHasStopped(t *testing.T) {
	c := newCluster(t)
	g := c.start()
	want(t, "the archived leases of a running gateway", c.archivedRows("gateways"), 1)
	must(t, g.Stop())
	want(t, "the archived leases of a stopped cluster", c.archivedRows("gateways"), 0)
}

func TestACompactorGoesOnWithTheArchiveOfAGatewayThatWasKilled(t *testing.T) {
	c := newCluster(t)
	g, db := c.start(), c.connectPostgres()
	eventually(t, "the gateway to archive", func() bool { return holds(t, db, "SELECT expires_at > now() FROM archive") })
	c.startCompactor()
	g.Kill()
	_, err := db.Exec(t.Context(), "INSERT INTO admin_passwords VALUES ('late')")
	must(t, err)
	eventually(t, "the change to be archived", func() bool { return c.archivedRows("admin_passwords") == 1 })
}
