package console

import (
	"context"
	"fmt"
	"net/http"

	"github.com/silt/silt/gateway/internal/console/records"
	"github.com/silt/silt/internal/ledger"
)

// A singleRecord is the place that a link to one record names.
type singleRecord struct {
	Partition int
	Offset    ledger.Offset
}

func (c *console) showRecord(ctx context.Context, r request, q records.Query, body *recordsPage) error {
	at, err := c.placeOfRecord(ctx, r, body.Topic, q)
	if err != nil {
		return err
	}
	body.Single = &at
	view := records.Whole(body.Form.format()).Decoding(c.newDecoding())
	return view.WithSchemas(ctx, func() error {
		return c.readRecord(ctx, body.Topic, at, func(raw records.Raw) { body.Records = []records.Record{view.Keep(raw)} })
	})
}

// placeOfRecord returns the place that a link names. An offset is taken as it is, whether or not it still has a record.
func (c *console) placeOfRecord(ctx context.Context, r request, topic openTopic, q records.Query) (singleRecord, error) {
	at := singleRecord{Partition: max(q.Partition, 0)}
	if id := r.field("id"); id != "" && id != topic.ID() {
		return at, mistake{http.StatusGone, "The record is gone. Its topic was deleted, and this is another of the same name."}
	}
	if q.From == nil {
		return at, badField("From must say which record to show.")
	}
	if offset, isOffset := newRecordForm(r).offset(); isOffset {
		at.Offset = offset
		return at, nil
	}
	offsets, err := c.browser.Offsets(ctx, topic.partitions[at.Partition:][:1], *q.From)
	if err == nil {
		at.Offset = offsets[0]
	}
	return at, err
}

// readRecord visits the record at a place. If there is none, it returns a mistake that says why.
func (c *console) readRecord(ctx context.Context, topic openTopic, at singleRecord, visit func(records.Raw)) error {
	p, found := topic.partitions[at.Partition], false
	_, err := c.browser.Pick(ctx, p, []ledger.Offset{at.Offset}, func(raw records.Raw) {
		found = true
		visit(raw)
	})
	if err != nil || found {
		return err
	}
	return whyMissing(p.Index, p.Log, at.Offset)
}

func whyMissing(partition int, log ledger.Log, offset ledger.Offset) error {
	if offset >= log.Head {
		return notFound("Partition %d has no offset %d yet. Its next record will have offset %d.", partition, offset, log.Head)
	}
	cause := "Key compaction has removed it, or a recovery skipped that offset."
	if offset < log.Start {
		cause = fmt.Sprintf("Retention or a request has deleted the records before offset %d.", log.Start)
	}
	return mistake{http.StatusGone, fmt.Sprintf("The record at offset %d of partition %d is gone. %s", offset, partition, cause)}
}
