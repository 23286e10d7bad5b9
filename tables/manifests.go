package tables

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

const openSuffix, sealedSuffix = ".open.avro", ".sealed.avro"

func isSealed(m iceberg.ManifestFile) bool { return strings.HasSuffix(m.FilePath(), sealedSuffix) }

// writeManifests returns all manifests of the snapshot that makes a change, and sets next.open. It writes one open manifest for each
// partition spec in use. So a commit's cost does not grow with the table, and nor does a query's with the number of commits.
func (t *turn) writeManifests(ctx context.Context, next *version, s *table.Snapshot, c change) ([]iceberg.ManifestFile, error) {
	manifests := slices.Clone(t.current.sealed)
	entries := entriesAfter(t.current.open, s, c)
	next.open = nil
	for _, spec := range []iceberg.PartitionSpec{t.current.specOf(0), t.current.specOf(anyDay)} {
		ofSpec := slices.DeleteFunc(slices.Clone(entries), func(e iceberg.ManifestEntry) bool { return int(e.DataFile().SpecID()) != spec.ID() })
		sealed, open := t.sizes.seal(ofSpec)
		for suffix, entries := range map[string][]iceberg.ManifestEntry{sealedSuffix: sealed, openSuffix: open} {
			if len(entries) == 0 {
				continue
			}
			var body bytes.Buffer
			key := t.folder.newKey(metadataFolder, next.number, suffix)
			m, err := iceberg.WriteManifest(t.folder.url(key), &body, formatVersion, spec, c.schema, s.SnapshotID, entries)
			if err == nil {
				err = t.bucket.Put(ctx, key, body.Bytes())
			}
			if err != nil {
				return nil, err
			}
			manifests = append(manifests, m)
		}
		next.open = append(next.open, slices.DeleteFunc(open, isRemoved)...)
	}
	return manifests, nil
}

func isRemoved(e iceberg.ManifestEntry) bool { return e.Status() == iceberg.EntryStatusDELETED }

// entriesAfter returns the open entries as the snapshot that makes a change lists them.
func entriesAfter(open []iceberg.ManifestEntry, s *table.Snapshot, c change) (entries []iceberg.ManifestEntry) {
	for _, e := range open {
		status, snapshot := iceberg.EntryStatusEXISTING, e.SnapshotID()
		if slices.Contains(c.removed, e.DataFile()) {
			status, snapshot = iceberg.EntryStatusDELETED, s.SnapshotID
		}
		entries = append(entries, iceberg.NewManifestEntry(status, &snapshot, new(e.SequenceNum()), e.FileSequenceNum(), e.DataFile()))
	}
	for _, f := range c.added {
		entries = append(entries, iceberg.NewManifestEntry(iceberg.EntryStatusADDED, &s.SnapshotID, &s.SequenceNumber, &s.SequenceNumber, f))
	}
	return entries
}

// seal splits off the entries that leave an open manifest once it is too long. Their files are never merged again, so it takes full
// files first, and then the oldest.
func (s sizes) seal(entries []iceberg.ManifestEntry) (sealed, open []iceberg.ManifestEntry) {
	if len(entries) <= s.openFiles || slices.ContainsFunc(entries, isRemoved) {
		return nil, entries
	}
	rank := func(e iceberg.ManifestEntry) int64 {
		if e.DataFile().FileSizeBytes() >= s.fullFile {
			return 0
		}
		return e.SequenceNum()
	}
	slices.SortStableFunc(entries, func(a, b iceberg.ManifestEntry) int { return cmp.Compare(rank(a), rank(b)) })
	return entries[:len(entries)/2], entries[len(entries)/2:]
}
