package show

import (
	"fmt"
	"io"
	"strings"

	"github.com/rivo/uniseg"
)

// maxColumn keeps one very long name from widening every row. A longer cell is printed whole, and shifts only its own row.
const maxColumn = 64

// A Table aligns its columns by their width on the screen. text/tabwriter counts characters, and so misaligns wide ones.
type Table struct {
	rows   [][]string
	widths []int
}

// NewTable returns a table with these headings.
func NewTable(headings ...any) *Table {
	t := &Table{widths: make([]int, len(headings))}
	t.Row(headings...)
	return t
}

// Row adds a row, which needs a cell for each heading. Each cell goes through [Name], and a nil pointer is shown as a dash.
func (t *Table) Row(cells ...any) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		switch cell := cell.(type) {
		case *string:
			row[i] = optional(cell)
		case *int64:
			row[i] = optional(cell)
		default:
			row[i] = optional(&cell)
		}
		if width := uniseg.StringWidth(row[i]); width <= maxColumn {
			t.widths[i] = max(t.widths[i], width)
		}
	}
	t.rows = append(t.rows, row)
}

func optional[T any](cell *T) string {
	if cell == nil {
		return "-"
	}
	return Name(fmt.Sprint(*cell))
}

// Print writes the table.
func (t *Table) Print(w io.Writer) error {
	var out strings.Builder
	for _, row := range t.rows {
		last := len(row) - 1
		for i, cell := range row[:last] {
			out.WriteString(cell + strings.Repeat(" ", 2+max(0, t.widths[i]-uniseg.StringWidth(cell))))
		}
		out.WriteString(row[last] + "\n")
	}
	_, err := io.WriteString(w, out.String())
	return err
}
