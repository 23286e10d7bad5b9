package cluster

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

// segmentWith returns the path and content of the segment that holds a value.
func (c *cluster) segmentWith(value string) (path string, content []byte) {
	c.t.Helper()
	paths, err := fs.Glob(os.DirFS(c.folder), "segments/*/*")
	must(c.t, err)
	for _, path := range paths {
		path = filepath.Join(c.folder, path)
		content, err := os.ReadFile(path)
		must(c.t, err)
		if bytes.Contains(content, []byte(value)) {
			return path, content
		}
	}
	c.t.Fatalf("none of %q holds %q", paths, value)
	return "", nil
}

func TestADamagedSegmentStopsItsReadersAndNobodyElse(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]func(path string, content []byte) error{
		"missing": func(path string, _ []byte) error { return os.Remove(path) },
		"cut short": func(path string, content []byte) error {
			return os.Truncate(path, int64(len(content)/2))
		},
		"altered": func(path string, content []byte) error {
			return os.WriteFile(path, bytes.ReplaceAll(content, []byte("second"), []byte("forged")), 0o600)
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			writer := c.start()
			producer := writer.connect()
			p, healthy := producer.createTopic("orders", 2), partition{"orders", 1}
			for offset, value := range []string{"first", "second", "third"} {
				producer.wantStored(p, batchOf(value), offset)
			}
			producer.wantStored(healthy, batchOf("unharmed"), 0)
			path, content := c.segmentWith("second")
			must(t, damage(path, content))

			writer.Kill() // It has the segment in memory, and would share it.
			consumer := c.start().connect()
			values, _ := consumer.fetch(p, 0)
			want(t, "the records before the damage", values, []string{"first"})
			values, code := consumer.fetch(p, 1)
			wantCode(t, code, kerr.KafkaStorageError)
			want(t, "the damaged records", values, nil)
			values, _ = consumer.fetch(p, 2)
			want(t, "the records after the damage", values, []string{"third"})
			consumer.wantLog(healthy, "unharmed")

			must(t, os.WriteFile(path, content, 0o600))
			eventually(t, "the restored segment to be served", func() bool {
				_, code := consumer.fetch(p, 1)
				return code == 0
			})
			consumer.wantLog(p, "first", "second", "third")
		})
	}
}

func TestADamagedBlockOfOffsetsIsNamedAndHurtsOnlyItsGroup(t *testing.T) {
	c := newCluster(t)
	g := c.start()
	client, admin, db := g.connect(), kadm.NewClient(franzClient(t, g.Addr())), c.connectPostgres()
	p := client.createTopic("orders", 8)
	client.wantStored(p, batchOf("a", "b", "c"), 0)
	var commits kadm.Offsets
	for index := range int32(8) {
		commits.AddOffset(p.topic, index, 0, -1)
	}
	for _, group := range []string{"damaged", "sound"} {
		must(t, admin.CommitAllOffsets(t.Context(), group, commits))
	}
	wantText(t, c.operate(0, "check"), "No damage found.")

	_, err := db.Exec(t.Context(), `UPDATE offset_blocks SET ages = '' WHERE group_id = 'damaged'`)
	must(t, err)
	wantText(t, c.operate(1, "check"), `DAMAGE group "damaged": topic id `, "partitions 0 to 31: a block of offsets is damaged")
	want(t, "the code of a commit", client.commit("damaged", p, 2), 0)
	eventually(t, "the other group's lag", func() bool { return g.hasSeries(`silt_group_lag{group="sound",topic="orders"} 3`) })
	_, page := g.get("/groups")
	wantText(t, page, "Unreadable", "sound")

	_, err = db.Exec(t.Context(), `DELETE FROM offset_blocks WHERE NOT is_sound(offset_blocks)`)
	must(t, err)
	want(t, "the offset that was committed meanwhile", client.awaitCommitted("damaged", p), 2)
	wantText(t, c.operate(0, "check"), "No damage found.")
}
