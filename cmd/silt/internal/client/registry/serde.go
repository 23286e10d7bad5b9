package registry

import (
	"context"
	"errors"
	"net/http"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/silt/silt/internal/schema"
	"github.com/silt/silt/internal/schema/protobuf"
	"github.com/silt/silt/internal/serde"
)

func sourceOf(s sr.Schema) schema.Source {
	source := schema.Source{Format: schema.Format(s.Type.String()), Text: s.Schema}
	for _, ref := range s.References {
		source.References = append(source.References, schema.Reference{Name: ref.Name, Subject: ref.Subject, Version: ref.Version})
	}
	return source
}

// ByID is for [serde.Registry].
func (c *Client) ByID(ctx context.Context, id int32) (schema.Source, error) {
	found, err := c.SchemaByID(ctx, int(id))
	return sourceOf(found), unusable(err)
}

// ByVersion is for [serde.Registry].
func (c *Client) ByVersion(ctx context.Context, subject string, version int) (schema.Source, error) {
	found, err := c.SchemaByVersion(WithDeleted(ctx), subject, version)
	return sourceOf(found.Schema), unusable(err)
}

// IDOf is for [serde.Registry].
func (c *Client) IDOf(ctx context.Context, guid uuid.UUID) (int32, error) {
	var found []struct {
		Context string
		ID      int32
	}
	if err := c.Do(ctx, http.MethodGet, "/schemas/guids/"+guid.String()+"/ids", nil, &found); err != nil {
		return 0, unusable(err)
	}
	for _, in := range found {
		if in.Context == "." {
			return in.ID, nil
		}
	}
	return 0, serde.ErrMissing
}

// unusable tells an answer about one schema from a failure of the registry.
func unusable(err error) error {
	switch {
	case Missing(err):
		return serde.ErrMissing
	case Denied(err):
		return serde.Unusable(err.Error())
	}
	return err
}

// Encoder returns a function that turns JSON into a key or a value with this schema. Only Protobuf has a choice of message.
func (c *Client) Encoder(ctx context.Context, s sr.SubjectSchema, message string) (func(json []byte) ([]byte, error), error) {
	parsed, _, err := serde.Parse(ctx, c, sourceOf(s.Schema))
	if err != nil {
		return nil, err
	}
	encode := parsed.Encode
	if message != "" {
		messages, isProtobuf := parsed.(*protobuf.Schema)
		if !isProtobuf {
			return nil, errors.New("it is not Protobuf, so it has no messages to choose from")
		}
		encode = func(json []byte) ([]byte, error) { return messages.EncodeMessage(message, json) }
	}
	return func(json []byte) ([]byte, error) {
		payload, err := encode(json)
		return schema.Frame(int32(s.ID), payload), err
	}, nil
}
