package console

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/google/uuid"

	"github.com/silt/silt/gateway/internal/console/records"
	"github.com/silt/silt/internal/schema"
	"github.com/silt/silt/internal/serde"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/schemas"
)

// lookupTimeout is short, because a page has one of the browser's turns while a schema is looked up.
const lookupTimeout = 2 * time.Second

// storedRegistry is the cluster's own registry, as a [serde.Registry].
type storedRegistry struct{ store *schemas.Store }

func (c *console) registry() storedRegistry { return storedRegistry{c.Store.Schemas} }

func (s storedRegistry) ByID(ctx context.Context, id int32) (source schema.Source, _ error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	found, err := s.store.Schema(ctx, schemas.ID(id))
	if errors.Is(err, metadata.ErrNotFound) {
		return source, serde.ErrMissing
	}
	if err != nil {
		return source, err
	}
	source = schema.Source{Format: schema.Format(found.Type), Text: found.Text}
	for _, ref := range found.References {
		source.References = append(source.References, schema.Reference{Name: ref.Name, Subject: ref.Subject, Version: int(ref.Version)})
	}
	return source, nil
}

func (s storedRegistry) ByVersion(ctx context.Context, name string, version int) (schema.Source, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	subject, err := s.store.Subject(ctx, name)
	if err != nil {
		return schema.Source{}, err
	}
	for _, v := range subject.Versions {
		if int(v.Number) == version {
			return s.ByID(ctx, int32(v.ID))
		}
	}
	return schema.Source{}, serde.ErrMissing
}

func (s storedRegistry) IDOf(ctx context.Context, guid uuid.UUID) (int32, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	ids, err := s.store.IDsOf(ctx, guid)
	if err != nil || len(ids) == 0 {
		return 0, cmp.Or[error](err, serde.ErrMissing)
	}
	return int32(ids[0]), nil
}

func (c *console) newDecoding() *records.Decoding {
	return records.NewDecoding(c.registry(), pageTimeout)
}
