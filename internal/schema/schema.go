// Package schema says what a schema is, whatever its format: its source, the compatibility levels
// and the framing of a record. The packages beneath it hold the formats, and [formats.Parse] chooses among them.
// None of them does any I/O.
package schema

import (
	"fmt"
	"strings"
)

// A Format is a schema language, under the name that the registry's API gives it.
type Format string

// The formats.
const (
	Avro     Format = "AVRO"
	Protobuf Format = "PROTOBUF"
	JSON     Format = "JSON"
)

// ParseFormat reads a format's name in any letter case. No name means Avro.
func ParseFormat(name string) (Format, error) {
	switch f := Format(strings.ToUpper(strings.TrimSpace(name))); f {
	case "":
		return Avro, nil
	case Avro, Protobuf, JSON:
		return f, nil
	}
	return "", fmt.Errorf("%.40q is not a schema type: use AVRO, PROTOBUF or JSON", name)
}

// A Schema is a parsed schema. It never changes, and is safe for concurrent use.
type Schema interface {
	Format() Format

	// Text is what the registry stores and serves. Sources that differ only in layout have the same text,
	// and parsing the text gives the same text again. The registry finds a schema by a digest of this text or of Normalized,
	// so neither may change from one release to the next.
	Text() string

	// Normalized is like Text, and also puts in order whatever has an order that means nothing.
	// Parsing it gives a schema whose Text and Normalized both equal it.
	Normalized() string

	// Reads returns the reasons why this schema cannot read all that writer can write, or none if it can.
	// It returns at most MaxFindings.
	Reads(writer Schema) []Finding

	// Decode turns a payload into one line of JSON, which Encode accepts.
	// A payload is all that follows the schema's id in a record, so Protobuf's begins with the message's index path.
	Decode(payload []byte) ([]byte, error)

	// Encode turns one JSON value into a payload, or says which field does not fit.
	Encode(json []byte) ([]byte, error)
}

// A Finding is one reason why a reader cannot read a writer's data.
type Finding struct {
	Path    string // The field, such as "address.zip". It is empty for the value as a whole.
	Rule    string // A constant, such as "TYPE_MISMATCH".
	Message string // What is wrong, in terms of "the reader" and "the writer".
}

// The rules that all formats share.
const (
	RuleFormatChanged = "SCHEMA_TYPE_CHANGED"
	RuleTooComplex    = "TOO_COMPLEX"
)

func (f Finding) String() string {
	if f.Path == "" {
		return fmt.Sprintf("at the top level, %s (%s)", f.Message, f.Rule)
	}
	return fmt.Sprintf("at %q, %s (%s)", f.Path, f.Message, f.Rule)
}

// FormatChanged is what Reads returns for a writer of another format.
func FormatChanged(reader, writer Schema) []Finding {
	message := fmt.Sprintf("the reader is %s and the writer is %s", reader.Format(), writer.Format())
	return []Finding{{Rule: RuleFormatChanged, Message: message}}
}
