package console

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/silt/silt/gateway/internal/console/records"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/show"
)

// maxSoughtBytes bounds a search's key and its text, which every link of its pages repeats.
const maxSoughtBytes = 1000

var pageSizes = []string{"25", "100", strconv.Itoa(records.MaxLimit)}

// A recordForm is the fields of the record browser, as they were typed.
type recordForm struct{ Key, Text, Partition, From, Format, Rows string }

func newRecordForm(r request) recordForm {
	return recordForm{
		Key: r.query.Get("key"), Text: r.field("text"), Partition: r.field("partition"), From: r.field("from"),
		Format: strings.ToLower(r.field("format")), Rows: r.field("rows"),
	}
}

func (f recordForm) values() url.Values {
	fields := url.Values{"key": {f.Key}, "text": {f.Text}, "partition": {f.Partition}, "from": {f.From}, "format": {f.Format}, "rows": {f.Rows}}
	maps.DeleteFunc(fields, func(_ string, v []string) bool { return v[0] == "" })
	return fields
}

// Formats lists the choices of the field "format".
func (recordForm) Formats() []records.Format { return records.Formats }

// PageSizes lists the choices of the field "rows".
func (recordForm) PageSizes() []string { return pageSizes }

func (f recordForm) format() records.Format { return cmp.Or(records.Format(f.Format), records.Guessed) }

// offset returns the field "from" if it is an offset.
func (f recordForm) offset() (_ ledger.Offset, isOffset bool) {
	n, err := strconv.ParseInt(f.From, 10, 64)
	return ledger.Offset(n), err == nil && n >= 0
}

// query returns what the form asks for, or a mistake that names the field.
func (f recordForm) query(topic openTopic, now time.Time) (q records.Query, err error) {
	q = records.Query{Partition: records.AllPartitions, Filter: records.NewFilter(f.Key, f.Text), View: records.Excerpt(f.format())}
	if f.Partition != "" && !strings.EqualFold(f.Partition, "all") {
		q.Partition, err = strconv.Atoi(f.Partition)
		if err != nil || q.Partition < 0 || q.Partition > topic.LastPartition() {
			return q, badField("The partition is a number from 0 to %d, or empty for all, not %.40q.", topic.LastPartition(), f.Partition)
		}
	}
	if f.From != "" {
		from, err := show.ParsePlace(f.From, now.UTC())
		if err != nil {
			return q, badField("From: %v.", err)
		}
		q.From = &from
	}
	q.Limit, err = strconv.Atoi(cmp.Or(f.Rows, pageSizes[0]))
	switch {
	case err != nil || q.Limit < 1 || q.Limit > records.MaxLimit:
		return q, badField("Rows is a number from 1 to %d, not %.40q.", records.MaxLimit, f.Rows)
	case !slices.Contains(records.Formats, f.format()):
		return q, badField("The format is one of %v, not %.40q.", records.Formats, f.Format)
	case max(len(f.Key), len(f.Text)) > maxSoughtBytes:
		return q, badField("A key or a text to search for has %d bytes at most.", maxSoughtBytes)
	}
	return q, nil
}
