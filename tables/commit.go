package tables

import (
	"bytes"
	"context"
	"encoding/json"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/silt/silt/metadata/catalog"
)

type changeKind string

const (
	appendKind changeKind = "append"
	mergeKind  changeKind = "merge"
	expiryKind changeKind = "expiry" // It only drops old snapshots, as the other kinds also do, and needs no other field.
)

// A change is the difference between a version and the next.
type change struct {
	kind           changeKind
	schema         *iceberg.Schema
	added, removed []iceberg.DataFile
	progress       progress
}

// A sum is the size of some data files.
type sum struct{ files, rows, bytes int64 }

func total(files []iceberg.DataFile) (s sum) {
	for _, f := range files {
		s = sum{s.files + 1, s.rows + f.Count(), s.bytes + f.FileSizeBytes()}
	}
	return s
}

// writeVersion stores the metadata of the version that a change makes of the current one.
func (t *turn) writeVersion(ctx context.Context, c change) (*version, error) {
	next := *t.current
	next.number++
	b, err := table.MetadataBuilderFromBase(t.current.meta, t.current.Location)
	if err != nil {
		return nil, err
	}
	if err := t.expire(b, t.current); err != nil {
		return nil, err
	}
	if c.kind != expiryKind {
		if err := t.addSnapshot(ctx, b, &next, c); err != nil {
			return nil, err
		}
	}
	if next.meta, err = b.Build(); err != nil {
		return nil, err
	}
	data, err := json.Marshal(next.meta)
	if err != nil {
		return nil, err
	}
	next.Version = catalog.Version{
		MetadataBytes: int64(len(data)), Rows: t.current.Rows + total(c.added).rows - total(c.removed).rows,
		Undecodable: next.progress.Undecodable, Expired: next.progress.Expired, Next: next.progress.Next,
	}
	next.Location, err = t.folder.put(ctx, next.number, ".metadata.json", data)
	return &next, err
}

// addSnapshot stores the manifests of a change, and makes its snapshot the current one of b and of next.
func (t *turn) addSnapshot(ctx context.Context, b *table.MetadataBuilder, next *version, c change) error {
	if err := prepareFor(b, c); err != nil {
		return err
	}
	base := t.current.meta
	s := &table.Snapshot{
		SnapshotID: rand.Int64(), SequenceNumber: base.LastSequenceNumber() + 1, SchemaID: new(b.CurrentSchema().ID),
		TimestampMs: max(time.Now().UnixMilli(), base.LastUpdatedMillis()), // Another process's clock may be ahead.
		Summary:     summarize(base.CurrentSnapshot(), c),
	}
	if parent := base.CurrentSnapshot(); parent != nil {
		s.ParentSnapshotID = &parent.SnapshotID
	}
	next.progress = c.progress
	manifests, err := t.writeManifests(ctx, next, s, c)
	if err != nil {
		return err
	}
	var list bytes.Buffer
	if err := iceberg.WriteManifestList(formatVersion, &list, s.SnapshotID, s.ParentSnapshotID, &s.SequenceNumber, 0, manifests); err != nil {
		return err
	}
	// Read back, the new manifests have their sequence numbers, which the next list needs of those that are sealed.
	if manifests, err = iceberg.ReadManifestList(bytes.NewReader(list.Bytes())); err != nil {
		return err
	}
	next.sealed = slices.DeleteFunc(manifests, func(m iceberg.ManifestFile) bool { return !isSealed(m) })
	if s.ManifestList, err = t.folder.put(ctx, next.number, ".list.avro", list.Bytes()); err != nil {
		return err
	}
	if err := b.AddSnapshot(s); err != nil {
		return err
	}
	return b.SetSnapshotRef(table.MainBranch, s.SnapshotID, table.BranchRef)
}

// prepareFor adds the schema and the partition spec that a change's files need, unless the table has them.
func prepareFor(b *table.MetadataBuilder, c change) error {
	if c.schema.ID != b.CurrentSchema().ID {
		if err := b.AddSchema(c.schema); err != nil {
			return err
		}
		if err := b.SetCurrentSchemaID(-1); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(c.added, func(f iceberg.DataFile) bool { return f.SpecID() == anyDaySpecID }) {
		return b.AddPartitionSpec(new(iceberg.NewPartitionSpecID(anyDaySpecID)), false)
	}
	return nil
}

func summarize(parent *table.Snapshot, c change) *table.Summary {
	s := &table.Summary{Operation: table.OpAppend, Properties: iceberg.Properties{
		progressKey: c.progress.String(), "total-delete-files": "0", "total-position-deletes": "0", "total-equality-deletes": "0",
	}}
	if c.kind == mergeKind {
		s.Operation = table.OpReplace
	}
	count := func(what, removedKey string, added, removed int64) {
		var before int64
		if parent != nil {
			before = parent.Summary.Properties.GetInt64("total-"+what, 0)
		}
		s.Properties["added-"+what] = strconv.FormatInt(added, 10)
		s.Properties[removedKey] = strconv.FormatInt(removed, 10)
		s.Properties["total-"+what] = strconv.FormatInt(before+added-removed, 10)
	}
	added, removed := total(c.added), total(c.removed)
	count("data-files", "deleted-data-files", added.files, removed.files)
	count("records", "deleted-records", added.rows, removed.rows)
	count("files-size", "removed-files-size", added.bytes, removed.bytes)
	return s
}
