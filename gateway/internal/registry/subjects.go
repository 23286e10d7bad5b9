package registry

import (
	"context"
	"encoding/json"
	"errors"
	"iter"
	"slices"

	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/schemas"
)

// Subjects lists the subjects whose names begin with a prefix, in order, with those that are deleted softly. Each has only its name
// and its versions. An error ends the list.
func (g *Registry) Subjects(ctx context.Context, prefix string) iter.Seq2[schemas.Subject, error] {
	return func(yield func(schemas.Subject, error) bool) {
		var s schemas.Subject
		for v, err := range g.cfg.Store.Versions(ctx, prefix) {
			if err != nil {
				yield(schemas.Subject{}, err)
				return
			}
			if v.Subject != s.Name {
				if len(s.Versions) > 0 && !yield(s, nil) {
					return
				}
				s = schemas.Subject{Name: v.Subject}
			}
			s.Versions = append(s.Versions, v)
		}
		if len(s.Versions) > 0 {
			yield(s, nil)
		}
	}
}

// listEach makes a listing of what each adds for every subject that the request asks for and the caller may read.
func (c *call) listEach(each func(s schemas.Subject, add func(any) bool) (more bool, _ error)) (any, error) {
	prefix, err := c.prefix()
	return listing(func(add func(any) bool) error {
		for s, err := range c.Subjects(c.ctx, prefix) {
			more := true
			if err == nil && c.permit.may(toRead, s.Name) {
				more, err = each(s, add)
			}
			if err != nil || !more {
				return err
			}
		}
		return nil
	}), err
}

func (c *call) listSubjects() (any, error) {
	return c.listEach(func(s schemas.Subject, add func(any) bool) (bool, error) {
		return !c.shows(len(visible(s, false)) == 0) || add(s.Name), nil
	})
}

func (c *call) shown(s schemas.Subject) []schemas.Version {
	return slices.DeleteFunc(slices.Clone(s.Versions), func(v schemas.Version) bool { return !c.shows(v.Deleted) })
}

func (c *call) listSchemas() (any, error) {
	return c.listEach(func(s schemas.Subject, add func(any) bool) (bool, error) {
		versions := c.shown(s)
		if c.flag("latestOnly") {
			versions = versions[max(len(versions)-1, 0):]
		}
		for _, v := range versions {
			if d, err := c.describeVersion(v); err != nil || !add(d) {
				return false, err
			}
		}
		return true, nil
	})
}

func (c *call) describeVersion(v schemas.Version) (described, error) {
	stored, err := c.cfg.Store.Schema(c.ctx, v.ID)
	if err != nil {
		return described{}, overtaken(err)
	}
	d, err := c.describe(stored)
	d.Subject, d.Version, d.Deleted = v.Subject, v.Number, v.Deleted
	return d, err
}

func numberOf(v schemas.Version) any { return v.Number }

func (c *call) listVersions() (any, error) {
	s, err := c.readSubject()
	if err == nil && len(visible(s, c.shows(true))) == 0 {
		err = noSubject(s)
	}
	return listOf(c.shown(s), numberOf), err
}

func (c *call) versionInPath(deletedToo bool) (schemas.Version, error) {
	number, err := c.versionNumber()
	if err != nil {
		return schemas.Version{}, err
	}
	s, err := c.readSubject()
	if err != nil {
		return schemas.Version{}, err
	}
	return pick(s, number, deletedToo)
}

func (c *call) getVersion() (any, error) {
	v, err := c.versionInPath(c.flag("deleted"))
	if err != nil {
		return nil, err
	}
	return c.describeVersion(v)
}

func (c *call) listReferrers() (any, error) {
	v, err := c.versionInPath(c.r.PathValue("version") != "latest")
	if err != nil {
		return nil, err
	}
	ids, err := c.cfg.Store.Referrers(c.ctx, v)
	if err == nil {
		ids, err = c.readable(ids)
	}
	return listOf(ids, func(id schemas.ID) any { return id }), err
}

// getByMetadata answers with the newest version whose metadata has each parameter key with the value beside it.
func (c *call) getByMetadata() (any, error) {
	s, err := c.readSubject()
	if err != nil {
		return nil, err
	}
	for _, v := range slices.Backward(c.shown(s)) {
		stored, err := c.cfg.Store.Schema(c.ctx, v.ID)
		if errors.Is(err, metadata.ErrNotFound) {
			continue
		} else if err != nil {
			return nil, err
		}
		if hasProperties(stored.Metadata, c.query["key"], c.query["value"]) {
			return c.describeVersion(v)
		}
	}
	return nil, refuse(codeNoSchema, "no version of subject %q has that metadata", s.Name)
}

func hasProperties(text json.RawMessage, keys, values []string) bool {
	var given struct{ Properties map[string]string }
	if json.Unmarshal(text, &given) != nil {
		return false
	}
	return slices.EqualFunc(keys, values, func(key, value string) bool { return given.Properties[key] == value })
}

func (c *call) deleteSubject() (any, error) {
	if err := c.permit.require(toDelete, c.subject); err != nil {
		return nil, err
	}
	return c.change(func(s schemas.Subject) (any, error) {
		versions, err := subjectDeletion(s, c.flag("permanent"))
		if err != nil {
			return nil, err
		}
		return listOf(versions, numberOf), c.delete(s, versions)
	})
}

func (c *call) deleteVersion() (any, error) {
	number, err := c.versionNumber()
	if err != nil {
		return nil, err
	}
	if err := c.permit.require(toDelete, c.subject); err != nil {
		return nil, err
	}
	return c.change(func(s schemas.Subject) (any, error) {
		v, err := versionDeletion(s, number, c.flag("permanent"))
		if err != nil {
			return nil, err
		}
		return v.Number, c.delete(s, []schemas.Version{v})
	})
}

func (c *call) delete(s schemas.Subject, versions []schemas.Version) error {
	switch err := c.cfg.Store.Delete(c.ctx, s, versions, c.flag("permanent")); {
	case !errors.Is(err, schemas.ErrReferenced):
		return err
	case c.flag("permanent"):
		return refuse(codeReferenced, "a version that is deleted softly still refers to this one of %q; delete that permanently first", s.Name)
	}
	return refuse(codeReferenced, "another schema refers to this version of %q; delete the versions that have it first", s.Name)
}
