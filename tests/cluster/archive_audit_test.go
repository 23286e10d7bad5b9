package cluster

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/silt/silt/internal/archive"
)

func (c *cluster) archivePaths(folder string) []string {
	c.t.Helper()
	paths, err := filepath.Glob(filepath.Join(c.folder, archive.Folder, folder, "*"))
	must(c.t, err)
	return paths
}

func TestCheckAndInspectReadTheArchive(t *testing.T) {
	c := newCluster(t)
	g, db := c.storeThree(), c.connectPostgres()
	eventually(t, "two increments", func() bool { return holds(t, db, "SELECT number >= 2 FROM archive") })
	must(t, g.Stop())
	increments, part := c.archivePaths("increments"), c.archivePaths("checkpoints")[0]
	middle, newest := increments[1], increments[len(increments)-1]
	whole := fmt.Sprintf("The archive reaches increment %d", len(increments))
	wantText(t, c.operate(0, "check", "--deep"), whole, "1 usable checkpoint", "No damage found.")

	wantText(t, c.operate(0, "inspect", increments[0]), "archive increment 1:", "begins a new chain", c.keyOf(part))
	wantText(t, c.operate(0, "inspect", "--records", "--bucket", c.bucket, c.keyOf(part)), `table "cluster": 1 rows`, `row: "one" true`)

	for path, outcome := range map[string]string{part: "cannot be restored", middle: "cannot be restored", newest: "The archive reaches"} {
		content, err := os.ReadFile(path)
		must(t, err)
		must(t, os.Remove(path))
		wantText(t, c.operate(1, "check"), "DAMAGE "+c.keyOf(path)+" is missing", outcome, "1 finding\n")

		must(t, os.WriteFile(path, append(bytes.Clone(content[:len(content)-1]), ^content[len(content)-1]), 0o600))
		wantText(t, c.operate(0, "check"), whole)
		wantText(t, c.operate(1, "check", "--deep"), "DAMAGE "+c.keyOf(path)+" is damaged: it fails its checksum", outcome)
		wantText(t, c.operate(1, "inspect", path), "fails its checksum")
		must(t, os.WriteFile(path, content, 0o600))
	}

	_, err := db.Exec(t.Context(), "UPDATE archive SET number = number - 2") // An older backup would have this.
	must(t, err)
	wantText(t, c.operate(1, "check"), "DAMAGE the bucket's archive is ahead of this database", "silt restore")
}

func TestTheArchivesAgeRisesOnlyWhileChangesCannotBeArchived(t *testing.T) {
	c := newCluster(t)
	link := c.proxyBucket(drivers["s3"])
	g, compactor := c.start(), c.startEagerCompactor()
	const limit = 4 // Seconds. A round comes every two, and the metric is refreshed every second.
	ages := func() (ofGateway, ofCompactor float64) {
		must(t, g.Scrape(t.Context(), map[string]*float64{"silt_archive_age_seconds": &ofGateway}))
		must(t, compactor.Scrape(t.Context(), map[string]*float64{"silt_archive_age_seconds": &ofCompactor}))
		return ofGateway, ofCompactor
	}
	admin := g.connect()

	link.Cut()
	admin.createTopic("unarchived", 1)
	eventually(t, "the age to rise", func() bool { return min(ages()) > limit })

	link.Heal()
	eventually(t, "the age to fall", func() bool { return max(ages()) < limit })
	want(t, "archiving has begun", g.metric("silt_archive_begun"), 1)
	_, page := g.get("/bucket")
	wantText(t, page, "The archive in the bucket is")

	link.Cut()
	admin.createTopic("stalled", 1)
	db := c.connectPostgres()
	eventually(t, "the console's warning", func() bool { // A round that began before the change may still finish.
		_, err := db.Exec(t.Context(), "UPDATE archive SET finished_as_of = now() - interval '1 hour'")
		must(t, err)
		_, page := g.get("/bucket")
		return strings.Contains(page, "The archive has not advanced for 1h")
	})
}
