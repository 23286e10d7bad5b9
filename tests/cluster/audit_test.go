package cluster

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/silt/silt/cluster/audit"
	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/internal/testkit/silttest"
	"github.com/silt/silt/metadata"
)

// operate runs a command on the cluster, which must exit with that status, and returns all that it prints.
func (c *cluster) operate(status int, args ...string) string {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), waitTimeout)
	defer cancel()
	cmd := silt(ctx, append([]string{"SILT_POSTGRES=" + c.postgres, "SILT_BUCKET=" + c.bucket}, c.env...), args...)
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != status {
		c.t.Fatalf("silt %s: got %v, want exit status %d:\n%s", args, err, status, output)
	}
	return string(output)
}

func (c *cluster) startEagerCompactor() *silttest.Process {
	c.t.Helper()
	p, err := silttest.StartCompactor(c.t.Context(), silttest.Config{
		Binary: binary, Postgres: c.postgres, Bucket: c.bucket, Env: c.env, Args: []string{"--compact-interval=20ms", "--delete-grace=2s"},
	})
	must(c.t, err)
	c.t.Cleanup(p.Kill)
	return p
}

// storeThree gives partition 1 of "orders" three records, each in a segment of its own, and returns their gateway.
func (c *cluster) storeThree() gateway {
	g := c.start()
	producer := g.connect()
	producer.createTopic("orders", 2)
	producer.configureTopic("orders", "retention.ms", "-1") // The batches' timestamps are long past.
	for offset, value := range []string{"first", "second", "third"} {
		producer.wantStored(partition{"orders", 1}, batchOf(value), offset)
	}
	return g
}

func (c *cluster) mergeAll() {
	compactor, db := c.startEagerCompactor(), c.connectPostgres()
	eventually(c.t, "a merge", func() bool { return holds(c.t, db, "SELECT coalesce(bool_and(merged), false) FROM segments") })
	compactor.Kill()
}

func (c *cluster) keyOf(path string) string { return strings.TrimPrefix(path, c.folder+"/") }

func (c *cluster) plant(key string) {
	path := filepath.Join(c.folder, key)
	must(c.t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(c.t, os.WriteFile(path, []byte("12345"), 0o600))
}

func TestCheckRaisesNoFalseAlarmUnderLoad(t *testing.T) {
	c := newCluster(t)
	c.proxyBucket(drivers["s3"])
	g := c.start("--flush-interval=20ms")
	l := g.startLoad()
	compactor := c.startEagerCompactor()
	admin := g.connect()
	expiring := admin.createTopic("expiring", 1)
	admin.configureTopic("expiring", "retention.ms", "100")
	eventually(t, "the first deletion", func() bool {
		var deleted float64
		must(t, compactor.Scrape(t.Context(), map[string]*float64{"silt_compactor_deleted_segments_total": &deleted}))
		return deleted > 0
	})
	for round := range 5 {
		admin.wantStored(expiring, batchOf("old"), round)
		admin.wantStored(admin.createTopic("doomed", 3), batchOf("gone"), 0)
		wantText(t, c.operate(0, "check", "--deep"), "No damage found.")
		admin.deleteTopic("doomed")
		wantText(t, c.operate(0, "check"), "No damage found.")
	}
	l.finish()
}

func TestCheckCountsMoreUnmergedRowsThanOnePageHolds(t *testing.T) {
	const rows = 5000
	c := newCluster(t)
	producer := c.start().connect()
	producer.createTopic("wide", rows)
	partitions := make([]partition, rows)
	for i := range partitions {
		partitions[i] = partition{"wide", int32(i)}
	}
	want(t, "the error codes", slices.Compact(producer.produceToAll(batchOf("a"), partitions...)), []int16{0})
	c.awaitFold(rows)
	wantText(t, c.operate(0, "check"), "5,000 slices", "No damage found.")
}

// A stalledBucket calls before ahead of each read for which picks returns true.
type stalledBucket struct {
	bucket.Bucket
	picks  func(position, length int64) bool
	before func()
}

func (b stalledBucket) GetRange(ctx context.Context, key string, position, length int64) ([]byte, error) {
	if b.picks(position, length) {
		b.before()
	}
	return b.Bucket.GetRange(ctx, key, position, length)
}

type noProgress struct{}

func (noProgress) Begin(string, int64) {}
func (noProgress) Advance(int64)       {}

func TestCheckDoesNotBlameWhatTheCompactorDeletesUnderIt(t *testing.T) {
	t.Parallel()
	for name, step := range map[string]struct {
		picks     func(position, length int64) bool
		overtaken bool
	}{
		"while objects are probed": {func(_, length int64) bool { return length == 1 }, false},
		"while slices are read":    {func(position, length int64) bool { return position > 0 && length > 1 }, true},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			c.storeThree()
			cl, err := audit.Open(t.Context(), metadata.Config{URL: c.postgres}, c.bucket)
			must(t, err)
			defer cl.Store.Close()
			stalled, resumed := make(chan struct{}), make(chan struct{})
			cl.Bucket = stalledBucket{cl.Bucket, step.picks, sync.OnceFunc(func() {
				close(stalled)
				select {
				case <-resumed:
				case <-t.Context().Done():
				}
			})}
			var report audit.Report
			var found []string
			done := make(chan error, 1)
			go func() {
				r, err := audit.Check(t.Context(), cl, audit.Options{Deep: true, Progress: noProgress{}, Found: func(s string) { found = append(found, s) }})
				report = r
				done <- err
			}()
			select {
			case <-stalled:
			case err := <-done:
				t.Fatalf("the check ended without that read: %v", err)
			}
			c.mergeAll()
			close(resumed)
			must(t, <-done)
			want(t, "damage", found, nil)
			want(t, "slices overtaken", report.Overtaken > 0, step.overtaken)
		})
	}
}

func TestCheckNamesADamagedObjectAndItsOffsets(t *testing.T) {
	t.Parallel()
	for name, stage := range map[string]struct {
		reach   func(*cluster, gateway)
		offsets string
	}{
		"in the journal": {func(_ *cluster, g gateway) { g.Kill() }, "1 to 1"},
		"folded":         {func(c *cluster, _ gateway) { c.awaitFold(3) }, "1 to 1"},
		"merged":         {func(c *cluster, _ gateway) { c.mergeAll() }, "0 to 2"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			stage.reach(c, c.storeThree())
			path, content := c.segmentWith("second")
			object := "object " + c.keyOf(path) + ": "
			records := `DAMAGE topic "orders" partition 1: offsets ` + stage.offsets + ": " + object
			write := func(content []byte) { must(t, os.WriteFile(path, content, 0o600)) }

			must(t, os.Remove(path))
			wantText(t, c.operate(1, "check"), "DAMAGE "+object+"it is missing", records+"it is missing", "damaged: 2 findings")
			write(content[:len(content)-1])
			wantText(t, c.operate(1, "check"), records+fmt.Sprintf("it is shorter than its %d bytes", len(content)))
			write(append(bytes.Clone(content), 0))
			wantText(t, c.operate(1, "check"), records+fmt.Sprintf("it has %d bytes instead of %d", len(content)+1, len(content)))

			write(bytes.ReplaceAll(content, []byte("second"), []byte("secone")))
			wantText(t, c.operate(0, "check"), "Checksums were not verified")
			wantText(t, c.operate(1, "check", "--deep"), records+"corrupt segment")
			wantText(t, c.operate(1, "inspect", path), "batch: position", "DAMAGE at position", "wrong checksum")
			write(append(bytes.Clone(content[:len(content)-1]), ^content[len(content)-1]))
			wantText(t, c.operate(1, "check", "--deep"), "DAMAGE "+object+"corrupt segment", "damaged: 1 finding\n")

			write(content)
			wantText(t, c.operate(0, "check", "--deep"), "No damage found.")
			want(t, "the object", c.operate(0, "inspect", "--bucket", c.bucket, c.keyOf(path)), c.operate(0, "inspect", path))
		})
	}
}

func TestCheckPrintsItsReportAsJSON(t *testing.T) {
	c := newCluster(t)
	c.storeThree().Kill()
	sh := shell{t: t, env: []string{"SILT_POSTGRES=" + c.postgres, "SILT_BUCKET=" + c.bucket}}
	type report struct {
		Finished         bool
		Findings, Slices int
		Damage           []string
	}
	want(t, "the report", decoded[report](sh, "check"), report{Finished: true, Slices: 3, Damage: []string{}})
	sh.wantOutput("[]\n", "segments", "--json")

	path, _ := c.segmentWith("second")
	must(t, os.Remove(path))
	stdout, stderr, err := sh.try("check", "--json")
	want(t, "a failure", err != nil, true)
	wantText(t, stderr, "the cluster is damaged")
	var damaged report
	must(t, json.Unmarshal([]byte(stdout), &damaged))
	want(t, "the findings", damaged.Findings, len(damaged.Damage))
	wantText(t, strings.Join(damaged.Damage, "\n"), "object "+c.keyOf(path)+": it is missing")
}

func TestCheckFindsDamageInPostgres(t *testing.T) {
	t.Parallel()
	const records = `topic "orders" partition 1: `
	for name, damage := range map[string]struct {
		merged   bool
		sql      string
		findings []string
	}{
		"a lost index row":   {false, "DELETE FROM slices WHERE start_offset = 0", []string{records + "offsets 0 to", "no slice holds them", "its slices have 0"}},
		"a lost merged row":  {true, "DELETE FROM slices", []string{records + "offsets 0 to 2: no slice holds them", "its slices have 0"}},
		"a garbled row":      {true, `UPDATE slices SET packed = '\xff'`, []string{records + "offsets 0 to 2: their index row cannot be read"}},
		"a lost segment row": {true, "DELETE FROM segments", []string{records + "offsets 0 to 2", "Postgres has no row for it"}},
		"too few live bytes": {false, "UPDATE segments SET live_bytes = 0", []string{"Postgres counts 0 live bytes", "3 findings"}},
		"a head set back":    {true, "UPDATE logs SET head = 2 WHERE head = 3", []string{records + "offsets 2 to 2: they lie past the head"}},
		"a lost log":         {true, "DELETE FROM logs WHERE head = 3", []string{records + "it has no log"}},
		"a lost journal":     {true, "DELETE FROM journal WHERE shard = 9", []string{"the journal of shard 9: entry 0 and any after it are missing"}},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			g := c.storeThree()
			if damage.merged {
				c.mergeAll()
			}
			c.awaitFold(3)
			g.Kill()
			_, err := c.connectPostgres().Exec(t.Context(), damage.sql)
			must(t, err)
			wantText(t, c.operate(1, "check"), damage.findings...)
		})
	}
}

func TestCheckOnlyReads(t *testing.T) {
	c := newCluster(t)
	db := c.connectPostgres()
	wantText(t, c.operate(1, "check"), "no Silt schema")
	want(t, "tables were made", holds(t, db, "SELECT EXISTS (SELECT FROM pg_tables WHERE schemaname = 'public')"), false)
	c.operate(0, "migrate")
	wantText(t, c.operate(1, "check"), "the bucket has no cluster.json")
	absent := filepath.Join(c.folder, "absent")
	wantText(t, c.operate(1, "check", "--bucket", folderURL(absent)), "the bucket does not exist")
	files, err := os.ReadDir(c.folder)
	must(t, err)
	want(t, "files in the bucket", len(files), 0)

	c.storeThree().Kill()
	orphan := segment.ID{Writer: 7, Number: 1}.Key()
	c.plant(orphan)
	c.plant("segments/notes.txt")
	u := c.postgresURL()
	u.RawQuery = url.Values{"sslmode": {"disable"}, "default_transaction_read_only": {"on"}}.Encode()
	wantText(t, c.operate(0, "check", "--deep", "--postgres", u.String()), "3 slices", "3 segments", "No damage found.",
		"crash): 1 (5 B)\n  \""+orphan, "leaves alone: 1 (5 B)\n  \"segments/notes.txt\"")

	_, err = db.Exec(t.Context(), "INSERT INTO silt_migrations (version_id, is_applied) VALUES (99999, true)")
	must(t, err)
	wantText(t, c.operate(1, "check"), "the schema has version 99999")
}
