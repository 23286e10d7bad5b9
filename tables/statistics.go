package tables

import (
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/iceberg-go"
)

// A manifest has statistics for a file's first maxStatistics columns that can have them, and no bound of more than maxBoundBytes.
const maxStatistics, maxBoundBytes = 100, 64

// addStatistics copies from a file's footer what lets a query skip the file. It does so for integers, times, strings and bytes
// outside lists and maps. Parquet encodes the bounds of those as Iceberg does.
//
// iceberg-go could do this, but it takes a column's bounds from whichever row groups have some. Parquet leaves out bounds that are
// long, so a query would then skip a file that has a match.
func addStatistics(b *iceberg.DataFileBuilder, footer *metadata.FileMetaData) error {
	values, nulls, lower, upper := map[int]int64{}, map[int]int64{}, map[int][]byte{}, map[int][]byte{}
	for i := 0; i < footer.Schema.NumColumns() && len(values) < maxStatistics; i++ {
		column := footer.Schema.Column(i)
		kind := column.PhysicalType()
		if column.MaxRepetitionLevel() > 0 || kind != parquet.Types.Int32 && kind != parquet.Types.Int64 && kind != parquet.Types.ByteArray {
			continue
		}
		all, err := statisticsOf(footer, i)
		if err != nil {
			return err
		}
		if all == nil {
			continue
		}
		id := int(column.SchemaNode().FieldID())
		values[id], nulls[id] = footer.NumRows, all.NullCount()
		if least, most := all.EncodeMin(), all.EncodeMax(); len(least) > 0 && max(len(least), len(most)) <= maxBoundBytes {
			lower[id], upper[id] = least, most
		}
	}
	b.ValueCounts(values).NullValueCounts(nulls).LowerBoundValues(lower).UpperBoundValues(upper)
	return nil
}

// statisticsOf returns the statistics of a column over all row groups, or nil if those of any are incomplete.
func statisticsOf(footer *metadata.FileMetaData, column int) (metadata.TypedStatistics, error) {
	all := metadata.NewStatistics(footer.Schema.Column(column), parquetProperties.Allocator())
	for i := range footer.NumRowGroups() {
		chunk, err := footer.RowGroup(i).ColumnChunk(column)
		if err != nil {
			return nil, err
		}
		s, err := chunk.Statistics()
		if err != nil || s == nil || !s.HasNullCount() {
			return nil, err
		}
		// A row group that has lost only one of its two bounds seems to have an empty one.
		if s.NullCount() < chunk.NumValues() && (!s.HasMinMax() || len(s.EncodeMin()) == 0 || len(s.EncodeMax()) == 0) {
			return nil, nil
		}
		all.Merge(s)
	}
	return all, nil
}
