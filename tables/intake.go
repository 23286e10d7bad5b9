package tables

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"

	"github.com/silt/silt/internal/batch"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/tables/rows"
)

// A day counts from 1970-01-01, in UTC.
type day int32

// anyDay stands for the day of a data file that is in no partition, and may hold rows of many days.
const anyDay day = math.MinInt32

func dayOf(r *rows.Record) day {
	const secondsPerDay = 24 * 60 * 60
	return day(math.Floor(float64(r.Time().Unix()) / secondsPerDay))
}

const (
	// A commit gives a file to each of its first freeDays days. A further day gets one only if it has its share of the records that
	// are sorted at a time, which is one in maxFiles. The rows of all other days go into one file.
	freeDays, maxFiles = 64, 256

	// What a record and a header take in memory besides their bytes.
	recordOverhead, headerOverhead = 128, 48
	blockBytes                     = 256 << 10
)

// An intake turns the records of one commit into data files in memory. It gathers some records, sorts them by day, and adds a row
// group to the file of each day.
type intake struct {
	sizes   sizes
	builder *rows.Builder

	gathered map[day]*heap
	bytes    int    // Of all that is gathered.
	block    []byte // The next keys and values are copied to its end.

	files       []*dataFile
	open        map[day]*dataFile
	undecodable int64
}

// A heap is the gathered records of one day.
type heap struct {
	records []rows.Record
	bytes   int
}

func newIntake(builder *rows.Builder, s sizes) *intake {
	return &intake{sizes: s, builder: builder, gathered: map[day]*heap{}, open: map[day]*dataFile{}}
}

// full reports whether it is time to commit.
func (in *intake) full() bool {
	var bytes int64
	for _, f := range in.files {
		bytes += f.memory()
	}
	return bytes >= in.sizes.commit || len(in.files) > maxFiles
}

// take gathers a batch's records in [from, to), as far as there is room, and returns the offset that it has got to. It only copies
// them, because the batch is decompressed in a buffer that others may be waiting for.
func (in *intake) take(partition int32, b ledger.LogBatch, from, to ledger.Offset) (ledger.Offset, error) {
	next := from
	err := b.Stamped().EachContents(func(c batch.Contents) {
		switch offset := b.Base + ledger.Offset(c.OffsetDelta); {
		case offset < from || offset >= to:
		case in.bytes >= in.sizes.rowGroup:
			to = offset
		default:
			in.gather(partition, offset, c)
			next = offset + 1
		}
	})
	if err != nil {
		return next, err
	}
	return to, nil
}

func (in *intake) gather(partition int32, offset ledger.Offset, c batch.Contents) {
	r := rows.Record{Partition: partition, Offset: int64(offset), Timestamp: c.Timestamp, Key: in.keep(c.Key), Value: in.keep(c.Value)}
	bytes := recordOverhead + len(c.Key) + len(c.Value)
	for key, value := range c.Headers {
		r.Headers = append(r.Headers, rows.Header{Key: string(key), Value: in.keep(value)})
		bytes += headerOverhead + len(key) + len(value)
	}
	d := dayOf(&r)
	h := in.gathered[d]
	if h == nil {
		h = &heap{}
		in.gathered[d] = h
	}
	h.records, h.bytes, in.bytes = append(h.records, r), h.bytes+bytes, in.bytes+bytes
}

// keep returns a copy of some bytes, which is nil only if they are.
func (in *intake) keep(data []byte) []byte {
	if data == nil || len(data) > blockBytes/8 {
		return slices.Clone(data)
	}
	if len(data) >= cap(in.block)-len(in.block) {
		in.block = make([]byte, 0, blockBytes)
	}
	in.block = append(in.block, data...)
	return slices.Clip(in.block[len(in.block)-len(data):])
}

// makeRoom flushes if take could gather no more.
func (in *intake) makeRoom(ctx context.Context) error {
	if in.bytes < in.sizes.rowGroup {
		return nil
	}
	return in.flush(ctx)
}

// flush adds all that is gathered to the files.
func (in *intake) flush(ctx context.Context) error {
	own, others := in.place()
	for _, d := range own {
		if err := in.encode(ctx, d, []day{d}); err != nil {
			return err
		}
	}
	err := in.encode(ctx, anyDay, others)
	in.gathered, in.bytes = map[day]*heap{}, 0
	return err
}

// place returns the gathered days that get files of their own, and the others. Each list is in rising order.
func (in *intake) place() (own, others []day) {
	days := len(in.open)
	largestFirst := func(a, b day) int {
		return cmp.Or(cmp.Compare(in.gathered[b].bytes, in.gathered[a].bytes), cmp.Compare(a, b))
	}
	for _, d := range slices.SortedFunc(maps.Keys(in.gathered), largestFirst) {
		switch {
		case in.open[d] != nil:
			own = append(own, d)
		case days < freeDays || in.gathered[d].bytes >= in.sizes.rowGroup/maxFiles:
			own, days = append(own, d), days+1
		default:
			others = append(others, d)
		}
	}
	slices.Sort(own)
	slices.Sort(others)
	return own, others
}

// encode adds the gathered records of some days to one file.
func (in *intake) encode(ctx context.Context, file day, days []day) error {
	for _, d := range days {
		records := in.gathered[d].records
		for i := range records {
			err := in.builder.Append(ctx, &records[i])
			if err == nil && in.builder.Size() >= 2*in.sizes.rowGroup { // Rows can be far larger than their records.
				err = in.writeRows(file)
			}
			if err != nil {
				return err
			}
		}
	}
	return in.writeRows(file)
}

// writeRows moves the builder's rows to the file of a day. A file has one schema, so the day gets a new file when that changes.
func (in *intake) writeRows(d day) error {
	for _, b := range in.builder.Flush() {
		f := in.open[d]
		if f == nil || f.schema != b.Schema {
			var err error
			if f, err = newDataFile(d, b.Schema, b.Rows.Schema()); err != nil {
				return err
			}
			in.open[d], in.files = f, append(in.files, f)
		}
		if err := f.writer.Write(b.Rows); err != nil {
			return err
		}
		f.rowGroups++
		in.undecodable += int64(b.Undecodable)
	}
	return nil
}
