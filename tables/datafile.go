package tables

import (
	"context"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/iceberg-go"
	"golang.org/x/sync/errgroup"
)

const (
	// chunkOverhead is about what a Parquet writer keeps in memory for each column of each row group, until the file is closed.
	chunkOverhead = 1 << 10
	uploadsAtOnce = 8
)

var parquetProperties = parquet.NewWriterProperties(
	parquet.WithCompression(compress.Codecs.Zstd), parquet.WithCompressionLevel(1),
	// A column with few values fits in a small dictionary, and one with many should stop hashing them soon.
	parquet.WithDictionaryPageSizeLimit(128<<10), parquet.WithBatchSize(256),
)

// A dataFile is a Parquet file that is being written in memory.
type dataFile struct {
	day       day
	schema    *iceberg.Schema
	writer    *pqarrow.FileWriter
	body      parts
	columns   int
	rowGroups int
}

func newDataFile(d day, schema *iceberg.Schema, columns *arrow.Schema) (f *dataFile, err error) {
	f = &dataFile{day: d, schema: schema, columns: schema.HighestFieldID()}
	f.writer, err = pqarrow.NewFileWriter(columns, &f.body, parquetProperties, pqarrow.DefaultWriterProps())
	return f, err
}

func (f *dataFile) memory() int64 { return f.body.size + int64(f.rowGroups*f.columns)*chunkOverhead }

// parts is a buffer that grows without copying.
type parts struct {
	all  [][]byte
	size int64
}

func (p *parts) Write(data []byte) (int, error) {
	const minPart, maxPart = 4 << 10, 1 << 20
	for rest := data; len(rest) > 0; {
		if len(p.all) == 0 || len(p.all[len(p.all)-1]) == cap(p.all[len(p.all)-1]) {
			p.all = append(p.all, make([]byte, 0, min(max(p.size, minPart), maxPart)))
		}
		last := &p.all[len(p.all)-1]
		n := min(len(rest), cap(*last)-len(*last))
		*last, rest, p.size = append(*last, rest[:n]...), rest[n:], p.size+int64(n)
	}
	return len(data), nil
}

// upload finishes data files and stores them, under names for the table's next version.
func (t *turn) upload(ctx context.Context, files []*dataFile) ([]iceberg.DataFile, error) {
	described := make([]iceberg.DataFile, len(files))
	uploads, ctx := errgroup.WithContext(ctx)
	uploads.SetLimit(uploadsAtOnce)
	for i, f := range files {
		uploads.Go(func() (err error) {
			if err := f.writer.Close(); err != nil {
				return fmt.Errorf("finish a data file: %w", err)
			}
			key := t.folder.newKey(dataFolder, t.current.number+1, ".parquet")
			if described[i], err = f.describe(t.folder.url(key), t.current.specOf(f.day)); err != nil {
				return err
			}
			return t.bucket.PutParts(ctx, key, f.body.all)
		})
	}
	return described, uploads.Wait()
}

// describe returns what a manifest says of a file that has been closed.
func (f *dataFile) describe(url string, spec iceberg.PartitionSpec) (iceberg.DataFile, error) {
	footer, err := f.writer.FileMetadata()
	if err != nil {
		return nil, err
	}
	partition, types := map[int]any{}, map[int]string{}
	if f.day != anyDay {
		partition[dayFieldID], types[dayFieldID] = iceberg.Date(f.day), "date"
	}
	b, err := iceberg.NewDataFileBuilder(
		spec, iceberg.EntryContentData, url, iceberg.ParquetFile, partition, types, nil, footer.NumRows, f.body.size)
	if err != nil {
		return nil, err
	}
	if err := addStatistics(b, footer); err != nil {
		return nil, err
	}
	return b.Build(), nil
}
