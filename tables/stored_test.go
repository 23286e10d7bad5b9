package tables

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/google/uuid"

	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/metadata/catalog"
)

// testdata/table-v1 has the metadata of a table as the first release wrote it, with sealed manifests. It must never be changed.
func TestAStoredTableKeepsItsMeaning(t *testing.T) {
	r := &rig{TB: t, dir: t.TempDir()}
	stored := catalog.Table{ID: uuid.MustParse("8345b6db-e5da-41ba-89bb-6bd78099f6dc"), Folder: "tables/t/8345b6db-e5da-41ba-89bb-6bd78099f6dc/"}
	r.check(os.CopyFS(filepath.Join(r.dir, stored.Folder, metadataFolder), os.DirFS("testdata/table-v1")))
	at, err := bucket.Parse(r.bucketURL())
	r.check(err)
	f := folder{table: stored, location: at}
	f.bucket, err = bucket.Open(t.Context(), at, bucket.Options{})
	r.check(err)
	current := catalog.Version{Location: r.files(stored, "metadata/*.json")[0]}

	v, err := f.load(t.Context(), current)
	r.check(err)
	r.want("number, progress, sealed manifests and open files", []any{v.number, v.progress.Next, len(v.sealed), len(v.open)}, "[9 [8] 6 2]")
	r.want("the day of a file", dayOfFile(v.open[0].DataFile()), 11574)
	_, named, err := f.namedBy(t.Context(), current)
	r.check(err)
	for _, file := range r.files(stored, "*/*") {
		r.want("a sweep spares "+file, named.has(file), true)
	}
}
