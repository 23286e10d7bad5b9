package audit

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/silt/silt/internal/schema/avro"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/catalog"
)

// checkTables compares each Iceberg table with its topic and its files. It does not report files that no table names, because
// silt-tables writes a file before it commits it, and deletes the rest itself.
func (c *checker) checkTables(ctx context.Context) error {
	tables, err := c.Store.Catalog.All(ctx)
	if err != nil {
		return err
	}
	logs, err := c.Store.Catalog.Logs(ctx, tables) // These are read second, so their heads are at least as new.
	if err != nil {
		return err
	}
	for _, t := range tables {
		if t.State == catalog.Dropped || t.Location == "" {
			continue
		}
		faults, err := c.tableFaults(ctx, t)
		if err != nil {
			return fmt.Errorf("table %s: %w", t.Name, err)
		}
		for i, log := range logs[t.TopicID] {
			if i < len(t.Next) && t.Next[i] > log.Head {
				faults = append(faults, fmt.Sprintf("it has got to offset %d of partition %d, which ends at %d", t.Next[i], i, log.Head))
			}
		}
		for _, fault := range faults {
			if c.admit(&c.ofObjects) {
				c.say("table %q: %s", t.Name, fault)
			}
		}
	}
	return nil
}

// tableFaults follows a table's current snapshot down to its data files. If the table has moved on meanwhile, its old files may
// rightly be gone. A fault then counts only if the newer version has it too.
func (c *checker) tableFaults(ctx context.Context, t catalog.Table) ([]string, error) {
	var earlier map[string]bool
	for {
		w := tableWalk{checker: c, table: t, sizes: map[string]int64{}}
		err := w.run(ctx)
		if err == nil && len(w.faults) == 0 {
			return nil, nil
		}
		now, unread := c.Store.Catalog.ByID(ctx, t.ID)
		switch {
		case errors.Is(unread, metadata.ErrNotFound), now.State == catalog.Dropped:
			return nil, nil
		case unread != nil:
			return nil, unread
		case now.Location == t.Location:
			return w.faults, err
		case earlier != nil:
			return slices.DeleteFunc(w.faults, func(fault string) bool { return !earlier[fault] }), err
		}
		t, earlier = now, map[string]bool{}
		for _, fault := range w.faults {
			earlier[fault] = true
		}
	}
}

// A tableWalk reads one version of a table.
type tableWalk struct {
	*checker
	table  catalog.Table
	sizes  map[string]int64 // Of the objects in the table's folder, by key.
	rows   int64
	faults []string
}

func (w *tableWalk) run(ctx context.Context) error {
	for object, err := range w.Bucket.List(ctx, w.table.Folder) {
		if err != nil {
			return err
		}
		w.sizes[object.Key] = object.Size
	}
	var lists, manifests []string
	err := w.read(ctx, w.table.Location, w.table.MetadataBytes, func(file []byte) (err error) {
		lists, err = currentManifestList(file)
		return err
	})
	for _, list := range lists {
		err = errors.Join(err, w.read(ctx, list, anySize, func(file []byte) error {
			return eachValue(file, func(m manifestFile) { manifests = append(manifests, m.Path) })
		}))
	}
	for i := 0; i < len(manifests) && err == nil; i++ {
		err = w.read(ctx, manifests[i], anySize, func(file []byte) error { return eachValue(file, w.count) })
	}
	if err == nil && len(w.faults) == 0 && w.rows != w.table.Rows {
		w.faults = append(w.faults, fmt.Sprintf("its files have %d rows, and the catalog counts %d", w.rows, w.table.Rows))
	}
	return err
}

const anySize = -1

// find returns the key of a file, or notes a fault and reports false.
func (w *tableWalk) find(url string, wantedSize int64) (key string, ok bool) {
	key, inFolder := w.table.Key(url)
	switch size, exists := w.sizes[key]; {
	case !inFolder || !exists:
		w.faults = append(w.faults, fmt.Sprintf("file %q is missing", url))
	case wantedSize != anySize && size != wantedSize:
		w.faults = append(w.faults, fmt.Sprintf("file %q has %d bytes instead of %d", url, size, wantedSize))
	case size == 0:
		w.faults = append(w.faults, fmt.Sprintf("file %q is empty", url))
	default:
		return key, true
	}
	return "", false
}

// read passes a file to parse, and notes a fault if that fails. It returns only the bucket's errors.
func (w *tableWalk) read(ctx context.Context, url string, size int64, parse func([]byte) error) error {
	key, ok := w.find(url, size)
	if !ok {
		return nil
	}
	file, err := w.Bucket.GetRange(ctx, key, 0, w.sizes[key])
	if err != nil {
		return err
	}
	if err := parse(file); err != nil {
		w.faults = append(w.faults, fmt.Sprintf("file %q cannot be read: %v", url, err))
	}
	return nil
}

func (w *tableWalk) count(e manifestEntry) {
	const deleted = 2
	if e.Status != deleted {
		w.find(e.File.Path, e.File.Bytes)
		w.rows += e.File.Rows
	}
}

// These have the fields of Iceberg's files that the check reads.
type (
	tableMetadata struct {
		Current   int64 `json:"current-snapshot-id"`
		Snapshots []struct {
			ID           int64  `json:"snapshot-id"`
			ManifestList string `json:"manifest-list"`
		}
	}
	manifestFile struct {
		Path string `json:"manifest_path"`
	}
	manifestEntry struct {
		Status int
		File   struct {
			Path  string `json:"file_path"`
			Rows  int64  `json:"record_count"`
			Bytes int64  `json:"file_size_in_bytes"`
		} `json:"data_file"`
	}
)

// currentManifestList returns one location, or none for a table that has no snapshot yet.
func currentManifestList(file []byte) ([]string, error) {
	var m tableMetadata
	err := json.Unmarshal(file, &m)
	for _, s := range m.Snapshots {
		if s.ID == m.Current {
			return []string{s.ManifestList}, err
		}
	}
	return nil, err
}

func eachValue[T any](file []byte, visit func(T)) error {
	return avro.ReadContainer(file, func(text []byte) error {
		var value T
		if err := json.Unmarshal(text, &value); err != nil {
			return err
		}
		visit(value)
		return nil
	})
}
