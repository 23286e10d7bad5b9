package lines

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/serde"
	"github.com/silt/silt/internal/show"
)

// An Encoder turns JSON into the bytes that a schema's serializer would write.
type Encoder func(json []byte) ([]byte, error)

// Encode returns the bytes for a part of a record, which its errors name. A nil Encoder leaves the text as it is. JSON's null is
// stored as no bytes at all, as serializers store it, so that it can delete a key.
func (e Encoder) Encode(part string, text []byte) ([]byte, error) {
	if e == nil || text == nil {
		return text, nil
	}
	if string(bytes.TrimSpace(text)) == "null" {
		return nil, nil
	}
	if err := json.Unmarshal(text, new(json.RawMessage)); err != nil {
		return nil, fmt.Errorf("%s is not JSON: %w; a string needs its quotes, and jq -c . joins JSON that has several lines", part, err)
	}
	if !jsontext.Value(text).IsValid() {
		return nil, fmt.Errorf("%s gives a field twice, or has text that is not UTF-8", part)
	}
	encoded, err := e(text)
	switch {
	case err == nil:
		return encoded, nil
	case jsontext.Value(text).Kind() == '[':
		return nil, fmt.Errorf("%s does not fit %w; if each element is a record, jq -c '.[]' puts them on lines of their own", part, err)
	}
	return nil, fmt.Errorf("%s does not fit %w", part, err)
}

// checkDecoded refuses a line of silt consume --decode --json that would be stored as something other than it was.
func (f Format) checkDecoded(j jsonRecord) error {
	switch {
	case j.KeySchemaID != 0 && f.Key == nil:
		return errors.New("its key was decoded with a schema, so it needs --key-schema; to copy the bytes, leave out --decode")
	case j.ValueSchemaID != 0 && f.Value == nil:
		return errors.New("its value was decoded with a schema, so it needs --schema; to copy the bytes, leave out --decode")
	case j.KeyError != "" && f.Key != nil, j.ValueError != "" && f.Value != nil:
		return errors.New("it could not be decoded, so it has bytes where the schema needs JSON")
	}
	return nil
}

// A Decoded is a record with the JSON of its key and its value.
type Decoded struct {
	Record     *kgo.Record
	Key, Value serde.Decoded // Zero for one that is null, or is not meant to have a schema.
}

// partText returns what a line has for a part. Bytes that could not be decoded are kept whole, in a form that cannot break the line.
func partText(p serde.Decoded, stored []byte) []byte {
	switch {
	case p.JSON != nil:
		return show.EscapeJSON(p.JSON)
	case p.Problem != "" && (!utf8.Valid(stored) || bytes.ContainsAny(stored, "\x00\r\n")):
		wrapped, _ := json.Marshal(map[string][]byte{"base64": stored}) // Bytes always have a form in JSON.
		return wrapped
	}
	return stored
}

// ValueText returns the value as a line has it.
func (d Decoded) ValueText() []byte {
	if d.Record.Value == nil {
		return []byte("null")
	}
	return partText(d.Value, d.Record.Value)
}

// HasKey reports whether the key is shown as this text.
func (d Decoded) HasKey(typed string) bool {
	return string(partText(d.Key, d.Record.Key)) == typed || serde.IsTyped(d.Key.JSON, typed)
}

// AddDecoded is [Printer.Add] for a record that was decoded.
func (p *Printer) AddDecoded(d Decoded) error {
	if !p.format.JSON {
		return p.addText(partText(d.Key, d.Record.Key), d.ValueText())
	}
	line := show.NewRecord(d.Record)
	line.KeyError, line.ValueError = d.Key.Problem, d.Value.Problem
	if d.Key.JSON != nil {
		line.Key, line.KeySchemaID = json.RawMessage(d.Key.JSON), d.Key.SchemaID
	}
	if d.Value.JSON != nil {
		line.Value, line.ValueSchemaID = json.RawMessage(d.Value.JSON), d.Value.SchemaID
	}
	return show.JSON(p.out, line)
}
