package client

import (
	"context"
	"errors"
	"fmt"

	"github.com/silt/silt/cmd/silt/internal/client/lines"
	"github.com/silt/silt/cmd/silt/internal/client/registry"
	"github.com/silt/silt/internal/show"
)

// encodingFlags have silt produce encode JSON with the registry's schemas.
type encodingFlags struct {
	Schema        subjectName   `placeholder:"SUBJECT" help:"Each value is JSON, and is encoded with this subject's schema."`
	SchemaVersion versionNumber `placeholder:"N" help:"The version of that subject (the latest)."`
	SchemaMessage string        `placeholder:"NAME" help:"The message, if the schema is Protobuf (its first)."`

	KeySchema        subjectName   `placeholder:"SUBJECT" help:"Each key is JSON, and is encoded with this subject's schema."`
	KeySchemaVersion versionNumber `placeholder:"N" help:"The version of that subject (the latest)."`
	KeySchemaMessage string        `placeholder:"NAME" help:"The message, if the schema is Protobuf (its first)."`
}

func (c *ProduceCommand) validateEncoding() error {
	switch {
	case c.Schema == "" && (c.SchemaVersion != 0 || c.SchemaMessage != ""):
		return errors.New("--schema-version and --schema-message need --schema")
	case c.KeySchema == "" && (c.KeySchemaVersion != 0 || c.KeySchemaMessage != ""):
		return errors.New("--key-schema-version and --key-schema-message need --key-schema")
	case c.KeySchema != "" && c.Key == nil && c.KeySeparator == "" && !c.JSON:
		return errors.New("--key-schema needs keys, which come with --key, --key-separator or --json")
	}
	return nil
}

// encodingFormat returns the format of the lines, with the encoders that the flags ask for. It also encodes --key.
func (c *ProduceCommand) encodingFormat(ctx context.Context, k *kafka) (lines.Format, error) {
	format := c.format()
	if c.Schema == "" && c.KeySchema == "" {
		return format, nil
	}
	r, err := c.openRegistry(ctx, k)
	if err != nil {
		return format, err
	}
	if format.Value, err = newEncoder(ctx, r, c.Schema, c.SchemaVersion, c.SchemaMessage); err != nil {
		return format, err
	}
	if format.Key, err = newEncoder(ctx, r, c.KeySchema, c.KeySchemaVersion, c.KeySchemaMessage); err != nil || c.Key == nil {
		return format, err
	}
	key, err := format.Key.Encode("--key", []byte(*c.Key))
	if err == nil && key == nil {
		err = errors.New("--key is null; leave it out for records without a key")
	}
	c.Key = new(string(key))
	return format, err
}

// newEncoder returns nil if there is no subject.
func newEncoder(ctx context.Context, r *registry.Client, subject subjectName, version versionNumber, message string) (lines.Encoder, error) {
	if subject == "" {
		return nil, nil
	}
	found, err := lookUpVersion(ctx, r, subject, version)
	if err != nil {
		return nil, err
	}
	which := registry.Version{SubjectSchema: found}.String()
	encode, err := r.Encoder(ctx, found, show.Trim(message))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", which, r.Explain(err))
	}
	return func(json []byte) ([]byte, error) {
		encoded, err := encode(json)
		return encoded, failedTo(which, err)
	}, nil
}
