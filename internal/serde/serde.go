// Package serde turns keys and values that name a schema into JSON, for the commands and the console.
package serde

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"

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

// ErrMissing is what a Registry returns for a schema that it does not have.
const ErrMissing = Unusable("the registry does not have it")

// A Registry gives schemas whose references are not resolved yet. It finds soft-deleted ones too.
type Registry interface {
	ByID(ctx context.Context, id int32) (schema.Source, error)
	ByVersion(ctx context.Context, subject string, version int) (schema.Source, error)
	IDOf(ctx context.Context, guid uuid.UUID) (int32, error)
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
	known    map[Name]known
	bytes    int
}

type known struct {
	id      int32
	schema  schema.Schema // Nil if there is a problem.
	problem string
	asked   time.Time
}

// NewDecoder returns a Decoder that asks the registry about each schema that it meets.
func NewDecoder(r Registry) *Decoder { return &Decoder{registry: r, known: map[Name]known{}} }

// Decode fails only if the registry does.
func (d *Decoder) Decode(ctx context.Context, p Part) (Decoded, error) {
	if decoded, done := d.DecodeAtOnce(p); done {
		return decoded, nil
	}
	name, _ := p.Name()
	if err := d.Load(ctx, name); err != nil {
		return Decoded{}, err
	}
	return d.known[name].decode(p), nil
}

// DecodeAtOnce never asks the registry. It is not done if the part's schema must be loaded first.
func (d *Decoder) DecodeAtOnce(p Part) (_ Decoded, done bool) {
	name, named := p.Name()
	switch k, loaded := d.known[name]; {
	case !named && p.Header != nil:
		return Decoded{Problem: "its header has neither a schema's id nor its GUID"}, true
	case !named:
		return Decoded{Problem: "it does not begin with a schema's id"}, true
	case !loaded, k.schema == nil && time.Since(k.asked) >= retryAfter:
		return Decoded{}, false
	default:
		return k.decode(p), true
	}
}

func (k known) decode(p Part) Decoded {
	if k.schema == nil {
		return Decoded{Problem: k.problem}
	}
	text, mismatch := k.schema.Decode(p.Payload())
	if mismatch != nil {
		return Decoded{SchemaID: int(k.id), Problem: fmt.Sprintf("it does not fit schema %d: %v", k.id, mismatch)}
	}
	return Decoded{JSON: text, SchemaID: int(k.id)}
}

// Load asks the registry for a schema, and keeps the answer. It fails only if the registry does.
func (d *Decoder) Load(ctx context.Context, name Name) error {
	k, size, err := d.fetch(ctx, name)
	if _, unusable := errors.AsType[Unusable](err); unusable {
		k.problem, k.asked = fmt.Sprintf("schema %s: %v", name, err), time.Now()
	} else if err != nil {
		return err
	}
	if d.bytes += size; len(d.known) >= maxKnown || d.bytes > maxKnownBytes {
		d.known, d.bytes = map[Name]known{}, size
	}
	d.known[name] = k
	return nil
}

func (d *Decoder) fetch(ctx context.Context, name Name) (k known, size int, err error) {
	k.id = name.ID
	if k.id == 0 {
		if k.id, err = d.registry.IDOf(ctx, name.GUID); err != nil {
			return k, 0, err
		}
	}
	source, err := d.registry.ByID(ctx, k.id)
	if err == nil {
		k.schema, size, err = Parse(ctx, d.registry, source)
	}
	return k, size, err
}
