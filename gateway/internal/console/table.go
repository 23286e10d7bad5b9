package console

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strings"
)

// A column is a heading of a table, and what the table does with the cells below it.
type column[Row any] struct {
	title   string
	numeric bool
	compare func(a, b Row) int // Nil if the table cannot be sorted by this column.
	text    func(Row) string   // Nil if the filter does not look at this column.
}

// textColumn sorts from A to Z first, and the filter looks at it.
func textColumn[Row any](title string, text func(Row) string) column[Row] {
	return column[Row]{title: title, text: text, compare: func(a, b Row) int { return strings.Compare(text(a), text(b)) }}
}

// numberColumn sorts the largest first.
func numberColumn[Row any, N cmp.Ordered](title string, number func(Row) N) column[Row] {
	return column[Row]{title: title, numeric: true, compare: func(a, b Row) int { return cmp.Compare(number(a), number(b)) }}
}

// listColumn has several texts in a cell. The filter looks at all of them, also those that the cell has no room for.
func listColumn[Row any](title string, list func(Row) []string) column[Row] {
	return plainColumn[Row](title).searched(func(row Row) string { return strings.Join(list(row), " ") })
}

// plainColumn is only a heading.
func plainColumn[Row any](title string) column[Row] { return column[Row]{title: title} }

// searched has the filter look at a column that is not one of text.
func (c column[Row]) searched(text func(Row) string) column[Row] {
	c.text = text
	return c
}

// sortKey names a column in an address.
func sortKey(title string) string { return strings.ReplaceAll(strings.ToLower(title), " ", "-") }

// A listing says how to show a table.
type listing struct {
	name  string // It tells the tables of one page apart in the query. It is empty for the page's main table.
	noun  string // What the rows are, in the plural.
	order string // The sortKey of the column to sort by if the query names none, after a minus sign for descending order.
}

func (l listing) field(name string) string { return strings.TrimPrefix(l.name+"-"+name, "-") }

// sortsBy reports whether the query asks to sort by one of the columns with these titles. A page can then leave costly figures out of
// the rows that it will not show.
func (l listing) sortsBy(r request, titles ...string) bool {
	key := strings.TrimPrefix(strings.ToLower(r.field(l.field("sort"))), "-")
	return slices.ContainsFunc(titles, func(title string) bool { return sortKey(title) == key })
}

// A table is one page of some rows, after all of them were filtered and sorted as the query asks. A template puts its rows between
// the templates "table top" and "table bottom".
type table[Row any] struct {
	ID, Noun            string
	Rows                []Row
	All                 int // The number of rows before the filter.
	Headings            []heading
	Filter, FilterField string
	Kept                url.Values // The fields of the query that the filter's form must pass on.
	Pager               pager
}

type heading struct {
	link
	Numeric bool
	Sorted  string // "ascending", "descending", or empty.
}

// newTable does not change rows. Rows that tie keep their order.
func newTable[Row any](r request, l listing, rows []Row, columns ...column[Row]) table[Row] {
	t := table[Row]{
		ID: l.field("table"), Noun: l.noun, All: len(rows), Pager: r.pager(l.field("page")),
		Filter: r.field(l.field("q")), FilterField: l.field("q"),
	}
	firstPage := maps.Clone(r.query)
	firstPage.Del(l.field("page"))
	t.Kept = maps.Clone(firstPage)
	t.Kept.Del(t.FilterField)

	by, descending := findOrder(columns, strings.ToLower(r.field(l.field("sort"))), l.order)
	chosen := matching(rows, columns, t.Filter)
	if by >= 0 {
		slices.SortFunc(chosen, func(a, b int) int {
			if descending {
				return cmp.Or(columns[by].compare(rows[b], rows[a]), a-b)
			}
			return cmp.Or(columns[by].compare(rows[a], rows[b]), a-b)
		})
	}
	for _, i := range cut(&t.Pager, chosen) {
		t.Rows = append(t.Rows, rows[i])
	}
	for i, c := range columns {
		h, sign := heading{link: link{Text: c.title}, Numeric: c.numeric}, ""
		switch {
		case i == by && descending:
			h.Sorted = "descending"
		case i == by:
			h.Sorted, sign = "ascending", "-"
		case c.numeric:
			sign = "-"
		}
		if c.compare != nil {
			h.Address = with(firstPage, l.field("sort"), sign+sortKey(c.title))
		}
		t.Headings = append(t.Headings, h)
	}
	return t
}

// findOrder returns the column of the first order that names one that can be sorted by, or -1.
func findOrder[Row any](columns []column[Row], orders ...string) (by int, descending bool) {
	for _, order := range orders {
		key, descending := strings.CutPrefix(order, "-")
		if by := slices.IndexFunc(columns, func(c column[Row]) bool { return c.compare != nil && sortKey(c.title) == key }); by >= 0 {
			return by, descending
		}
	}
	return -1, false
}

// matching returns the indexes of the rows that have each word of the filter in some column, in any letter case.
func matching[Row any](rows []Row, columns []column[Row], filter string) []int {
	words := slices.Compact(slices.Sorted(strings.FieldsSeq(strings.ToLower(filter))))
	indexes := make([]int, 0, len(rows))
	for i, row := range rows {
		lacks := func(word string) bool {
			return !slices.ContainsFunc(columns, func(c column[Row]) bool {
				return c.text != nil && strings.Contains(strings.ToLower(c.text(row)), word)
			})
		}
		if !slices.ContainsFunc(words, lacks) {
			indexes = append(indexes, i)
		}
	}
	return indexes
}
