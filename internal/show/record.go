package show

import (
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"
)

const recordTimeLayout = "2006-01-02T15:04:05.000Z07:00"

// A Record is a record as JSON, as the commands and the console's downloads have it. A key or a value is null, a string if its
// bytes are UTF-8, and otherwise {"base64": "..."}.
type Record struct {
	Topic     string   `json:"topic"`
	Partition *int32   `json:"partition"`
	Offset    int64    `json:"offset"`
	Timestamp any      `json:"timestamp"`
	Key       any      `json:"key"`
	Value     any      `json:"value"`
	Headers   []Header `json:"headers"`

	// A key or a value that has a schema's id here is the JSON that it was decoded to. One that has an error could not be decoded.
	KeySchemaID   int    `json:"key_schema_id,omitempty"`
	KeyError      string `json:"key_error,omitempty"`
	ValueSchemaID int    `json:"value_schema_id,omitempty"`
	ValueError    string `json:"value_error,omitempty"`
}

// A Header is one of a Record's headers.
type Header struct {
	Key   any `json:"key"`
	Value any `json:"value"`
}

// NewRecord returns a record in the form that is written as JSON.
func NewRecord(r *kgo.Record) Record {
	headers := make([]Header, len(r.Headers))
	for i, h := range r.Headers {
		headers[i] = Header{encodeBytes([]byte(h.Key)), encodeBytes(h.Value)}
	}
	return Record{
		Topic: r.Topic, Partition: &r.Partition, Offset: r.Offset, Timestamp: r.Timestamp.UTC().Format(recordTimeLayout),
		Key: encodeBytes(r.Key), Value: encodeBytes(r.Value), Headers: headers,
	}
}

func encodeBytes(data []byte) any {
	switch {
	case data == nil:
		return nil
	case utf8.Valid(data):
		return string(data)
	}
	return map[string][]byte{"base64": data}
}
