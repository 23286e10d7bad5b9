package tables

import (
	"bytes"
	"context"
	"fmt"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/silt/silt/metadata/catalog"
	"github.com/silt/silt/tables/rows"
)

const (
	formatVersion = 2
	// The default partition spec has one field, the day. The other has none, and is added with the first file that needs it.
	daySpecID, anyDaySpecID = 0, 1
	dayFieldID              = iceberg.PartitionDataIDStart
)

// A version is one metadata file of a table, with as much of its current snapshot as the next version needs.
type version struct {
	catalog.Version
	number   int64 // It counts the table's commits. Version 0 is a table that has yet to be created.
	meta     table.Metadata
	progress progress

	sealed []iceberg.ManifestFile  // Manifests that every later snapshot keeps as they are.
	open   []iceberg.ManifestEntry // The data files of the other manifests, which every commit writes anew.
}

func (v *version) specOf(d day) iceberg.PartitionSpec {
	if d == anyDay {
		return iceberg.NewPartitionSpecID(anyDaySpecID)
	}
	return v.meta.PartitionSpec()
}

func dayOfFile(f iceberg.DataFile) day {
	if date, ok := f.Partition()[dayFieldID].(iceberg.Date); ok {
		return day(date)
	}
	return anyDay
}

// load reads the version that the catalog has.
func (f folder) load(ctx context.Context, at catalog.Version) (v *version, err error) {
	v = &version{Version: at}
	if at.Location == "" {
		v.meta, err = f.newMetadata()
		return v, err
	}
	if v.number, v.meta, err = f.readMetadata(ctx, at); err != nil {
		return nil, err
	}
	snapshot := v.meta.CurrentSnapshot()
	if v.progress, err = parseProgress(snapshot.Summary.Properties[progressKey]); err != nil {
		return nil, err
	}
	manifests, err := f.readManifestList(ctx, snapshot)
	if err != nil {
		return nil, err
	}
	for _, m := range manifests {
		if isSealed(m) {
			v.sealed = append(v.sealed, m)
			continue
		}
		entries, err := f.readManifest(ctx, m)
		if err != nil {
			return nil, err
		}
		v.open = append(v.open, entries...)
	}
	return v, nil
}

func (f folder) newMetadata() (table.Metadata, error) {
	schema := rows.NewSchema(rows.Mode(f.table.Mode))
	spec, err := iceberg.NewPartitionSpecOpts(iceberg.WithSpecID(daySpecID),
		iceberg.AddPartitionFieldByName(rows.TimestampColumn, "kafka_timestamp_day", iceberg.DayTransform{}, schema, new(dayFieldID)))
	if err != nil {
		return nil, err
	}
	properties := iceberg.Properties{table.PropertyFormatVersion: fmt.Sprint(formatVersion), table.MetadataPreviousVersionsMaxKey: "10"}
	location := strings.TrimSuffix(f.url(f.table.Folder), "/")
	return table.NewMetadataWithUUID(schema, &spec, table.UnsortedSortOrder, location, properties, f.table.ID)
}

func (f folder) readMetadata(ctx context.Context, at catalog.Version) (number int64, _ table.Metadata, _ error) {
	data, err := f.get(ctx, at.Location, at.MetadataBytes)
	if err != nil {
		return 0, nil, err
	}
	meta, err := table.ParseMetadataBytes(data)
	if err != nil {
		return 0, nil, fmt.Errorf("%s: %w", at.Location, err)
	}
	number, ours := versionOf(at.Location)
	if current := meta.CurrentSnapshot(); !ours || meta.TableUUID() != f.table.ID || current == nil || current.Summary == nil {
		return 0, nil, fmt.Errorf("%s is not a metadata file that Silt wrote for this table", at.Location)
	}
	return number, meta, nil
}

func (f folder) readManifestList(ctx context.Context, s *table.Snapshot) ([]iceberg.ManifestFile, error) {
	data, err := f.get(ctx, s.ManifestList, 0)
	if err != nil {
		return nil, err
	}
	manifests, err := iceberg.ReadManifestList(bytes.NewReader(data))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.ManifestList, err)
	}
	// A list that is cut short between two blocks reads as a shorter list. Going by it would drop files from the table.
	var files int32
	for _, m := range manifests {
		files += m.AddedDataFiles() + m.ExistingDataFiles()
	}
	if s.Summary == nil || fmt.Sprint(files) != s.Summary.Properties["total-data-files"] {
		return nil, fmt.Errorf("%s is damaged: its %d data files are not as many as its snapshot has", s.ManifestList, files)
	}
	return manifests, nil
}

// readManifest returns the entries of a manifest's live files.
func (f folder) readManifest(ctx context.Context, m iceberg.ManifestFile) ([]iceberg.ManifestEntry, error) {
	data, err := f.get(ctx, m.FilePath(), m.Length())
	if err != nil {
		return nil, err
	}
	entries, err := iceberg.ReadManifest(m, bytes.NewReader(data), true)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", m.FilePath(), err)
	}
	return entries, nil
}
