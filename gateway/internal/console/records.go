package console

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/silt/silt/gateway/reader"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/show"
)

const (
	browsedRecords = 25
	readBytes      = 1 << 20
)

type recordTable struct {
	Topic   string
	Records []record
}

type recordsPage struct {
	recordTable
	Partition    int
	Log          ledger.Log
	From, Format string
	Formats      []format
	Links        []link
}

// records builds the record browser. With ?only it shows a single record, and much more of that record's bytes.
func (c *console) records(ctx context.Context, r request) (page, error) {
	topic, err := c.namedTopic(ctx, r)
	if err != nil {
		return page{}, err
	}
	index, err := strconv.Atoi(cmp.Or(r.field("partition"), "0"))
	if err != nil || index < 0 || index >= len(topic.Partitions) {
		return page{}, badField("The partition is a number from 0 to %d, not %q.", len(topic.Partitions)-1, r.field("partition"))
	}
	limit, view := browsedRecords, excerpt
	if r.query.Has("only") {
		limit, view = 1, whole
	}
	if view.format = format(cmp.Or(r.field("format"), string(guessed))); !slices.Contains(allFormats, view.format) {
		return page{}, badField("The format is one of %v, not %q.", allFormats, view.format)
	}
	logs, err := c.logs(ctx, r, topic.Partitions[index:][:1])
	if err != nil {
		return page{}, err
	}
	p := partition{topic.Partitions[index], index, logs[0]}
	from, err := c.startOf(ctx, r, p)
	if err != nil {
		return page{}, err
	}
	body := recordsPage{
		recordTable: recordTable{Topic: topic.Name}, Partition: index, Log: p.log,
		From: r.field("from"), Format: string(view.format), Formats: allFormats,
	}
	var next ledger.Offset
	if body.Records, next, err = c.readOn(ctx, r, p, from, limit, view); err != nil {
		return page{}, err
	}
	step := func(text string, leads bool, to ledger.Offset) link {
		if !leads {
			return link{Text: text}
		}
		return link{text, with(r.query, "from", strconv.FormatInt(int64(max(to, p.log.Start)), 10))}
	}
	body.Links = []link{
		step("Oldest", from > p.log.Start, p.log.Start), step("Older", from > p.log.Start, from-ledger.Offset(limit)),
		step("Newer", next < p.log.Head, next), step("Newest", next < p.log.Head, p.log.Head-ledger.Offset(limit)),
	}
	return page{template: "records", Title: topic.Name, Body: body}, nil
}

// startOf turns the query's "from" field, an offset or a time, into an offset within the log. Without that field, the page shows
// the last records.
func (c *console) startOf(ctx context.Context, r request, p partition) (ledger.Offset, error) {
	if r.field("from") == "" {
		return max(p.log.Head-browsedRecords, p.log.Start), nil
	}
	at, err := show.ParsePlace(r.field("from"), time.Now().UTC())
	if err != nil {
		return 0, badField("From: %v.", err)
	}
	if at.Time == nil {
		return min(max(ledger.Offset(at.Offset), p.log.Start), p.log.Head), nil
	}
	stamp, err := c.Reader.FirstAtOrAfter(ctx, p.Partition, at.Millis(), r.arrived)
	if stamp == reader.NoStamp {
		return p.log.Head, err
	}
	return stamp.Offset, err
}

// readOn returns up to limit records from an offset on, and the offset at which the next page begins.
func (c *console) readOn(
	ctx context.Context, r request, p partition, from ledger.Offset, limit int, v view,
) (found []record, next ledger.Offset, err error) {
	next = from
	for reads := 0; reads < limit && len(found) < limit && next < p.log.Head && err == nil; reads++ {
		err = c.eachBatch(ctx, r, p, next, readBytes, func(b placed) error {
			if len(found) == limit {
				return nil
			}
			records, err := b.records(next, 0, limit-len(found), v)
			found, next = append(found, records...), b.End()
			if len(found) == limit {
				next = found[limit-1].Offset + 1
			}
			return err
		})
	}
	return found, next, err
}
