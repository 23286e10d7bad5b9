package snapshot

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"strings"

	"github.com/silt/silt/internal/archive"
	"github.com/silt/silt/metadata/internal/pg"
)

const copyRows = `COPY %s (%s) FROM STDIN (FORMAT binary)`

// A binary COPY begins with a signature and two empty fields, and ends with a row of -1 values.
const (
	copyHeader  = "PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00"
	copyTrailer = "\xff\xff"
)

// copyBytes is the size at which a copyBuffer is sent. A table has three of them.
const copyBytes = 1 << 20

// unordered is the order of rows that go to a table without the column silt_order.
const unordered = 0

// A selection names the columns to fill, each with the place of its value in an archived row.
type selection []selected

type selected struct {
	column string
	value  int
}

// A copyBuffer gathers rows for one table, so that thousands of small sections do not each cost a round trip.
type copyBuffer struct {
	statement string
	rows      archive.Rows
}

func (b *copyBuffer) add(ctx context.Context, tx *pg.Pipeline, table string, s selection, rows archive.Rows, order int64) error {
	columns := listOf(len(s), func(i int) string { return quoted(s[i].column) })
	row := make([][]byte, len(s))
	if order != unordered {
		columns, row = columns+", silt_order", append(row, binary.BigEndian.AppendUint64(nil, uint64(order)))
	}
	// The columns change where the archive passes from one version of the schema to the next.
	if statement := fmt.Sprintf(copyRows, table, columns); statement != b.statement {
		if err := b.flush(ctx, tx); err != nil {
			return err
		}
		b.statement = statement
	}
	for values := range rows.All() {
		for i, pick := range s {
			row[i] = values[pick.value]
		}
		b.rows.Append(row...)
		if len(b.rows.Tuples()) >= copyBytes {
			if err := b.flush(ctx, tx); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *copyBuffer) flush(ctx context.Context, tx *pg.Pipeline) error {
	if b.rows.Len() == 0 {
		return nil
	}
	data := io.MultiReader(strings.NewReader(copyHeader), bytes.NewReader(b.rows.Tuples()), strings.NewReader(copyTrailer))
	b.rows = archive.Rows{}
	return tx.Copy(ctx, b.statement, data)
}
