package schemas

import (
	"context"
	"errors"

	"github.com/silt/silt/internal/schema"
	"github.com/silt/silt/internal/serde"
	"github.com/silt/silt/metadata/internal/pg"
)

const errNoSchema = serde.Unusable("the registry does not have it")

// Sources returns the registry as those who decode records need it.
func (s *Store) Sources() serde.Registry { return sources{s} }

type sources struct{ store *Store }

func (s sources) ByID(ctx context.Context, id int32) (source schema.Source, _ error) {
	found, err := s.store.Schema(ctx, ID(id))
	if errors.Is(err, pg.ErrNotFound) {
		return source, errNoSchema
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
	return schema.Source{}, errNoSchema
}
