package console

import (
	"context"
	"net/url"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/silt/silt/metadata/schemas"
)

// maxListedVersions is how many versions the list of subjects reads.
const maxListedVersions = 100_000

// On a secured cluster only superusers get any page, and the registry lets them read every subject. So these pages check no ACL.

type subjectRow struct {
	Newest schemas.Version // The latest that is not deleted, or the last if all are.
	Live   int
	Format string // It is looked up only for the rows that are shown.
}

type subjectsPage struct {
	Table   table[*subjectRow]
	Prefix  string
	Partial bool
}

// schemas builds the list of subjects, or with ?subject or ?id the page of one.
func (c *console) schemas(ctx context.Context, r request) (page, error) {
	if r.query.Has("subject") || r.query.Has("id") {
		return c.subject(ctx, r)
	}
	body := subjectsPage{Prefix: r.field("prefix")}
	if !storable(body.Prefix) {
		return page{}, badField("No subject can begin with that prefix.")
	}
	rows, partial, err := c.subjectRows(ctx, body.Prefix)
	if err != nil {
		return page{}, err
	}
	body.Partial, body.Table = partial, newTable(r, listing{noun: "subjects", order: "subject"}, rows,
		textColumn("Subject", func(s *subjectRow) string { return s.Newest.Subject }),
		plainColumn[*subjectRow]("Format"),
		numberColumn("Versions", func(s *subjectRow) int { return s.Live }),
		numberColumn("Latest", func(s *subjectRow) int32 { return s.Newest.Number }),
		numberColumn("Id", func(s *subjectRow) schemas.ID { return s.Newest.ID }),
	)
	for _, row := range body.Table.Rows {
		source, err := c.registry().ByID(ctx, int32(row.Newest.ID))
		if err != nil {
			return page{}, err
		}
		row.Format = formatNames[source.Format]
	}
	return page{template: "subjects", Title: "Schemas", Refresh: true, Body: body}, nil
}

func (c *console) subjectRows(ctx context.Context, prefix string) (rows []*subjectRow, partial bool, _ error) {
	read := 0
	for v, err := range c.Store.Schemas.Versions(ctx, prefix) {
		if err != nil {
			return nil, false, err
		}
		if read++; len(rows) == 0 || rows[len(rows)-1].Newest.Subject != v.Subject {
			if read > maxListedVersions {
				return rows, true, nil
			}
			rows = append(rows, &subjectRow{})
		}
		row := rows[len(rows)-1]
		if !v.Deleted {
			row.Live++
		}
		if !v.Deleted || row.Live == 0 {
			row.Newest = v
		}
	}
	return rows, false, nil
}

// storable reports whether Postgres takes a text.
func storable(text string) bool { return utf8.ValidString(text) && !strings.Contains(text, "\x00") }

func subjectAddress(subject string, version int32) string {
	return "/schemas?" + url.Values{"subject": {subject}, "version": {strconv.Itoa(int(version))}}.Encode()
}
