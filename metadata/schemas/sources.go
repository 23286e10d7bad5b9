package schemas

import (
	"cmp"
	"context"
	"errors"

	"github.com/google/uuid"

	"github.com/silt/silt/internal/schema"
	"github.com/silt/silt/internal/serde"
	"github.com/silt/silt/metadata/internal/pg"
)

// Sources returns the registry as those who decode records need it.
func (s *Store) Sources() serde.Registry { return sources{s} }

type sources struct{ store *Store }

func (s sources) ByID(ctx context.Context, id int32) (source schema.Source, _ error) {
	found, err := s.store.Schema(ctx, ID(id))
	if errors.Is(err, pg.ErrNotFound) {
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

func (s sources) ByVersion(ctx context.Context, name string, version int) (schema.Source, error) {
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

func (s sources) IDOf(ctx context.Context, guid uuid.UUID) (int32, error) {
	ids, err := s.store.IDsOf(ctx, guid)
	if err != nil || len(ids) == 0 {
		return 0, cmp.Or[error](err, serde.ErrMissing)
	}
	return int32(ids[0]), nil
}
