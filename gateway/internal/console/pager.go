package console

import (
	"maps"
	"net/url"
	"strconv"
)

const pageRows = 50

// A pager is one page of a long table. Each table on a page has its own field of the query.
type pager struct {
	query url.Values
	field string
	Page  int // Counted from 1.
	Total int // The number of rows in the whole table.
}

func (r request) pager(field string) pager {
	page, _ := strconv.ParseInt(r.field(field), 10, 32)
	return pager{query: r.query, field: field, Page: max(int(page), 1)}
}

// cut returns the rows of the pager's page, and sets its total. If that page is past the end, it moves the pager to the last page.
func cut[Row any](p *pager, rows []Row) []Row {
	p.Total = len(rows)
	p.Page = min(p.Page, p.Pages())
	return rows[p.skipped():min(p.skipped()+pageRows, len(rows))]
}

func (p pager) skipped() int { return (p.Page - 1) * pageRows }

// Pages returns the number of pages, which is at least 1.
func (p pager) Pages() int { return max((p.Total+pageRows-1)/pageRows, 1) }

// A link has no address if it would lead nowhere.
type link struct{ Text, Address string }

// Links returns the links to the first, previous, next and last pages.
func (p pager) Links() (links []link) {
	for i, page := range []int{1, p.Page - 1, p.Page + 1, p.Pages()} {
		l := link{Text: []string{"First", "Previous", "Next", "Last"}[i]}
		if page != p.Page && page >= 1 && page <= p.Pages() {
			l.Address = with(p.query, p.field, strconv.Itoa(page))
		}
		links = append(links, l)
	}
	return links
}

// with returns a relative address whose query differs from the given one in one field.
func with(query url.Values, field, value string) string {
	changed := maps.Clone(query)
	changed.Set(field, value)
	return "?" + changed.Encode()
}
