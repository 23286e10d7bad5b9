// Package serde turns keys and values that name a schema into JSON, for the commands and the console.
package serde

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/silt/silt/internal/schema"
	"github.com/silt/silt/internal/schema/formats"
)

const (
	// A Decoder that has passed one of these limits forgets all its schemas. The bytes are those of their texts.
	maxKnown, maxKnownBytes = 1000, 2 * schema.MaxTotalBytes
	// retryAfter is how long an id is taken to have no usable schema. An import may bring one while a topic is followed.
	retryAfter = 10 * time.Second
)

// Unusable is an error that is about one schema: it is missing, forbidden or invalid. Any other error means that the registry failed.
type Unusable string

func (u Unusable) Error() string { return string(u) }

// A Registry gives schemas whose references are not resolved yet. It finds soft-deleted ones too.
type Registry interface {
	ByID(ctx context.Context, id int32) (schema.Source, error)
	ByVersion(ctx context.Context, subject string, version int) (schema.Source, error)
}

// Parse parses a schema, with what it refers to in the registry. It also returns how much text that was.
func Parse(ctx context.Context, r Registry, source schema.Source) (parsed schema.Schema, size int, _ error) {
	var failure error
	size = len(source.Text)
	source, err := source.Resolve(func(subject string, version int) (referred schema.Source, _ error) {
		referred, failure = r.ByVersion(ctx, subject, version)
		size += len(referred.Text)
		return referred, failure
	})
	if failure != nil {
		return nil, 0, err
	}
	if err == nil {
		parsed, err = formats.Parse(source)
	}
	if err != nil {
		return nil, 0, Unusable(err.Error())
	}
	return parsed, size, nil
}

// Framed reports whether a key or a value begins as one with a schema does. No schema has the id 0, and a small number in eight
// bytes, which is a usual key, would seem to have it.
func Framed(data []byte) bool {
	id, _, framed := schema.Unframe(data)
	return framed && id > 0
}

// Decoded is a key or a value as JSON, or the reason why it has none.
type Decoded struct {
	JSON     []byte
	SchemaID int
	Problem  string
}

// IsTyped reports whether a decoded key is the one that somebody has typed. JSON may be typed with spaces, and a string without its quotes.
func IsTyped(key []byte, typed string) bool {
	var text string
	var compact bytes.Buffer
	return key != nil && (key[0] == '"' && json.Unmarshal(key, &text) == nil && text == typed ||
		json.Compact(&compact, []byte(typed)) == nil && bytes.Equal(compact.Bytes(), key))
}

// A Decoder keeps the schemas that it has used. It is not safe for concurrent use.
type Decoder struct {
	registry Registry
	known    map[int32]known
	bytes    int
}

type known struct {
	schema  schema.Schema // Nil if there is a problem.
	problem string
	asked   time.Time
}

// NewDecoder returns a Decoder that asks the registry about each id that it meets.
func NewDecoder(r Registry) *Decoder { return &Decoder{registry: r, known: map[int32]known{}} }

// Decode fails only if the registry does.
func (d *Decoder) Decode(ctx context.Context, data []byte) (Decoded, error) {
	if !Framed(data) {
		return Decoded{Problem: "it does not begin with a schema's id"}, nil
	}
	id, payload, _ := schema.Unframe(data)
	k, err := d.lookUp(ctx, id)
	if err != nil || k.schema == nil {
		return Decoded{Problem: k.problem}, err
	}
	text, mismatch := k.schema.Decode(payload)
	if mismatch != nil {
		return Decoded{SchemaID: int(id), Problem: fmt.Sprintf("it does not fit schema %d: %v", id, mismatch)}, nil
	}
	return Decoded{JSON: text, SchemaID: int(id)}, nil
}

func (d *Decoder) lookUp(ctx context.Context, id int32) (known, error) {
	if k, ok := d.known[id]; ok && (k.schema != nil || time.Since(k.asked) < retryAfter) {
		return k, nil
	}
	var k known
	var size int
	source, err := d.registry.ByID(ctx, id)
	if err == nil {
		k.schema, size, err = Parse(ctx, d.registry, source)
	}
	if _, unusable := errors.AsType[Unusable](err); unusable {
		k.problem, k.asked = fmt.Sprintf("schema %d: %v", id, err), time.Now()
	} else if err != nil {
		return known{}, err
	}
	if d.bytes += size; len(d.known) >= maxKnown || d.bytes > maxKnownBytes {
		d.known, d.bytes = map[int32]known{}, size
	}
	d.known[id] = k
	return k, nil
}
