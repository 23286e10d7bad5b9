package tables

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

// A merge decodes about so many values at a time, counting the nulls of columns that a file lacks, and no more than maxMergeRows rows.
const mergeValues, maxMergeRows = 1 << 20, 8192

// mergeSmallFiles commits the merges that are due, and reports whether it had to leave some for the next turn.
func (t *turn) mergeSmallFiles(ctx context.Context) (more bool, _ error) {
	for deadline := time.Now().Add(turnTime); ; {
		files := make([]candidate, len(t.current.open))
		for i, e := range t.current.open {
			f := e.DataFile()
			files[i] = candidate{index: i, day: dayOfFile(f), rows: f.Count(), bytes: f.FileSizeBytes(), sequence: e.SequenceNum()}
		}
		d, chosen := planMerge(files, t.current.meta.LastSequenceNumber(), t.sizes.fullFile)
		if len(chosen) == 0 || time.Now().After(deadline) {
			return len(chosen) > 0, nil
		}
		slices.SortStableFunc(chosen, func(a, b candidate) int { return cmp.Compare(a.sequence, b.sequence) })
		var inputs []iceberg.DataFile
		for _, c := range chosen {
			inputs = append(inputs, t.current.open[c.index].DataFile())
		}
		if err := t.merge(ctx, d, inputs); err != nil {
			return false, err
		}
	}
}

// merge replaces some data files by one that has their rows, in the table's current schema.
func (t *turn) merge(ctx context.Context, d day, inputs []iceberg.DataFile) error {
	if err := t.merges.Acquire(ctx, 1); err != nil {
		return err
	}
	defer t.merges.Release(1)
	schema := t.current.meta.CurrentSchema()
	columns, err := table.SchemaToArrowSchema(schema, nil, true, false)
	if err != nil {
		return err
	}
	m := &merger{rowGroup: int64(2 * t.sizes.rowGroup)}
	if m.out, err = newDataFile(d, schema, columns); err != nil {
		return err
	}
	for _, input := range inputs {
		data, err := t.folder.get(ctx, input.FilePath(), input.FileSizeBytes())
		if err == nil {
			err = m.copyFile(ctx, data)
		}
		if err != nil {
			return fmt.Errorf("merge %s: %w", input.FilePath(), err)
		}
	}
	added, err := t.upload(ctx, []*dataFile{m.out})
	if err != nil {
		return err
	}
	if got, want := total(added).rows, total(inputs).rows; got != want {
		return fmt.Errorf("a merge has read %d rows from files that should have %d, among them %s", got, want, inputs[0].FilePath())
	}
	return t.commit(ctx, change{kind: mergeKind, schema: schema, added: added, removed: inputs, progress: t.current.progress})
}

// A merger copies rows from files into one, and joins their small row groups.
type merger struct {
	out      *dataFile
	rowGroup int64 // The bytes of rows at which it begins another row group.
	buffered int64
}

func (m *merger) copyFile(ctx context.Context, data []byte) (err error) {
	defer func() {
		if cause := recover(); cause != nil { // Arrow panics on some damaged files, and those must not stop the other tables.
			err = fmt.Errorf("the file is damaged: %v", cause)
		}
	}()
	parsed, err := file.NewParquetReader(bytes.NewReader(data))
	if err != nil {
		return err
	}
	properties := pqarrow.ArrowReadProperties{BatchSize: int64(min(max(mergeValues/m.out.columns, 1), maxMergeRows))}
	in, err := pqarrow.NewFileReader(parsed, properties, memory.DefaultAllocator)
	if err != nil {
		return err
	}
	columns, err := in.Schema()
	if err != nil {
		return err
	}
	schema, err := table.ArrowSchemaToIceberg(columns, false, nil)
	// One row group at a time, since each fitted in memory when it was written, however large its rows are.
	for group := 0; err == nil && group < parsed.NumRowGroups(); group++ {
		err = m.copyRowGroup(ctx, in, group, schema)
	}
	return err
}

func (m *merger) copyRowGroup(ctx context.Context, in *pqarrow.FileReader, group int, schema *iceberg.Schema) error {
	batches, err := in.GetRecordReader(ctx, nil, []int{group})
	if err != nil {
		return err
	}
	defer batches.Release()
	for batches.Next() {
		widened, err := table.ToRequestedSchema(ctx, m.out.schema, schema, batches.RecordBatch(), table.SchemaOptions{IncludeFieldIDs: true})
		if err == nil {
			err = m.write(widened)
		}
		if err != nil {
			return err
		}
	}
	if err := batches.Err(); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

func (m *merger) write(rows arrow.RecordBatch) error {
	defer rows.Release()
	if m.buffered >= m.rowGroup {
		if err := m.out.writer.NewBufferedRowGroupChecked(); err != nil {
			return err
		}
		m.buffered = 0
	}
	for _, column := range rows.Columns() {
		m.buffered += int64(column.Data().SizeInBytes())
	}
	return m.out.writer.WriteBuffered(rows)
}
