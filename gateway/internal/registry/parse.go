package registry

import (
	"context"
	"errors"
	"fmt"

	"github.com/silt/silt/internal/schema"
	"github.com/silt/silt/internal/schema/formats"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/schemas"
)

// Parsed returns the schema that has an id, parsed anew with its references. It fails with metadata.ErrNotFound if there is none.
func (g *Registry) Parsed(ctx context.Context, id schemas.ID) (schema.Schema, error) {
	return g.parseStored(ctx, permit{}, id)
}

func (g *Registry) parseStored(ctx context.Context, p permit, id schemas.ID) (schema.Schema, error) {
	stored, err := g.cfg.Store.Schema(ctx, id)
	if err != nil {
		return nil, err
	}
	source, err := g.resolve(ctx, p, stored.Content)
	if err != nil {
		return nil, err
	}
	return g.parse(ctx, source)
}

func (g *Registry) parse(ctx context.Context, source schema.Source) (schema.Schema, error) {
	if err := g.working.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer g.working.Release(1)
	parsed, err := formats.Parse(source)
	if err != nil {
		return nil, invalid(err)
	}
	return parsed, nil
}

func invalid(err error) error { return refuse(codeInvalidSchema, "Invalid schema: %.2000v", err) }

// resolve loads all that a schema refers to. The caller must be allowed to read all of it, because what parsing and comparing say of a
// schema tells of those that it refers to.
func (g *Registry) resolve(ctx context.Context, p permit, content schemas.Content) (schema.Source, error) {
	known, size := map[schemas.Reference]schemas.ID{}, 0 // The keys have only a subject and a version.
	sourceOf := func(c schemas.Content) schema.Source {
		for _, r := range c.References {
			known[schemas.Reference{Subject: r.Subject, Version: r.Version}] = r.ID
		}
		size += len(c.Text)
		return schema.Source{Format: schema.Format(c.Type), Text: c.Text, References: plainReferences(c.References)}
	}
	var failure error // One that says nothing of the schema's validity.
	source, err := sourceOf(content).Resolve(func(subject string, version int) (schema.Source, error) {
		if size > schema.MaxTotalBytes {
			return schema.Source{}, fmt.Errorf("the schema and its references have more than %d bytes", schema.MaxTotalBytes)
		}
		if failure = p.require(toRead, subject); failure != nil {
			return schema.Source{}, failure
		}
		var stored *schemas.Schema
		if stored, failure = g.cfg.Store.Schema(ctx, known[schemas.Reference{Subject: subject, Version: int32(version)}]); failure != nil {
			return schema.Source{}, failure
		}
		return sourceOf(stored.Content), nil
	})
	if err != nil && failure == nil {
		failure = invalid(err)
	}
	return source, failure
}

func plainReferences(stored []schemas.Reference) (references []schema.Reference) {
	for _, r := range stored {
		references = append(references, schema.Reference{Name: r.Name, Subject: r.Subject, Version: int(r.Version)})
	}
	return references
}

// conflicts returns why a schema may not follow some versions, which are given oldest first. It parses them one at a time.
func (c *call) conflicts(candidate schema.Schema, level schema.Level, versions []schemas.Version) ([]string, error) {
	messages := []string{}
	for i := len(versions) - 1; i >= len(versions)-level.Needs(len(versions)) && len(messages) == 0; i-- {
		earlier, err := c.parseStored(c.ctx, c.permit, versions[i].ID)
		if err != nil {
			return nil, overtaken(err)
		}
		if err := c.working.Acquire(c.ctx, 1); err != nil {
			return nil, err
		}
		func() {
			defer c.working.Release(1)
			for _, conflict := range level.Check(candidate, []schema.Version{{Number: int(versions[i].Number), Schema: earlier}}) {
				messages = append(messages, conflict.String())
			}
		}()
	}
	return messages, nil
}

// overtaken explains that a schema is missing although a version was just seen to have it.
func overtaken(err error) error {
	if errors.Is(err, metadata.ErrNotFound) {
		return refuse(codeNoSchema, "a schema that the request needs has just been deleted")
	}
	return err
}
