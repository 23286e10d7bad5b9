package console

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"mime"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/gateway/internal/console/records"
	"github.com/silt/silt/internal/show"
)

const downloadTimeout = 5 * time.Minute

// attach makes the response a file, which a browser saves and never shows, whatever its bytes look like.
func (w *streamWriter) attach(name string) {
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
}

// downloadBytes sends exactly the bytes of one record's key or value.
func (c *console) downloadBytes(w *streamWriter, r request) error {
	ctx, cancel := context.WithTimeout(r.Context(), pageTimeout)
	defer cancel()
	part := cmp.Or(r.field("part"), "value")
	if part != "key" && part != "value" {
		return badField("The part is key or value, not %.40q.", part)
	}
	topic, q, err := c.askedOf(ctx, r)
	if err != nil {
		return err
	}
	at, err := c.placeOfRecord(ctx, r, topic, q)
	if err != nil {
		return err
	}
	var data []byte
	name := fmt.Sprintf("%s-%d-%d", topic.Name, at.Partition, at.Offset)
	err = c.readRecord(ctx, topic, at, func(raw records.Raw) {
		data = bytes.Clone(map[string][]byte{"key": raw.Key, "value": raw.Value}[part])
		if !raw.Committed() {
			name += "-" + raw.Fate
		}
	})
	if err != nil {
		return err
	}
	if data == nil { // An empty file would stand for an empty value.
		return notFound("The record's %s is null.", part)
	}
	w.attach(name + "-" + part + ".bin")
	w.Header().Set("Content-Length", strconv.Itoa(len(data)))
	_, err = w.Write(data)
	return err
}

// askedOf returns the topic and the query that a request names.
func (c *console) askedOf(ctx context.Context, r request) (openTopic, records.Query, error) {
	topic, err := c.openTopic(ctx, r)
	if err != nil {
		return topic, records.Query{}, err
	}
	q, err := newRecordForm(r).query(topic, r.arrived)
	return topic, q, err
}

// downloadLines sends the committed records of a page whole, as `silt consume --json` would print them.
func (c *console) downloadLines(w *streamWriter, r request) error {
	ctx, cancel := context.WithTimeout(r.Context(), downloadTimeout)
	defer cancel()
	topic, err := c.openTopic(ctx, r)
	if err != nil {
		return err
	}
	selections, err := records.Selected(topic.partitions, r.field("records"))
	if err != nil {
		return err
	}
	w.attach(topic.Name + ".jsonl")
	for _, s := range selections {
		for len(s.Offsets) > 0 {
			var picked []*kgo.Record
			s.Offsets, err = c.browser.Pick(ctx, s.Partition, s.Offsets, func(raw records.Raw) {
				if raw.Committed() {
					picked = append(picked, copyRecord(topic.Name, raw))
				}
			})
			for _, record := range picked {
				if err == nil {
					err = show.JSON(w, show.NewRecord(record))
				}
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func copyRecord(topic string, raw records.Raw) *kgo.Record {
	r := &kgo.Record{
		Topic: topic, Partition: int32(raw.Partition), Offset: int64(raw.Offset), Timestamp: time.UnixMilli(raw.Timestamp),
		Key: bytes.Clone(raw.Key), Value: bytes.Clone(raw.Value),
	}
	for key, value := range raw.Headers {
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: string(key), Value: bytes.Clone(value)})
	}
	return r
}
