package registry

import (
	"strings"

	"github.com/google/uuid"

	"github.com/silt/silt/metadata/schemas"
)

// registered leaves out the schema's text. Python's client would cache it, in another form than the one that it reads Protobuf in.
type registered struct {
	ID      schemas.ID `json:"id"`
	GUID    uuid.UUID  `json:"guid"`
	Version int32      `json:"version"`
}

func (c *call) register() (any, error) {
	if c.subject == schemas.Global {
		return nil, refuse(codeInvalidSubject, "a subject needs a name")
	}
	if err := c.permit.require(toRegister, c.subject); err != nil {
		return nil, err
	}
	var sub submission
	if err := c.decode(&sub); err != nil {
		return nil, err
	}
	return c.change(func(s schemas.Subject) (any, error) {
		k, err := c.prepare(sub, s)
		if err != nil {
			return nil, err
		}
		v, found, err := c.find(&k, s, func() (schemas.Version, bool) { return k.granted(s) })
		if err == nil && !found {
			v, err = c.add(k, s)
		}
		if err != nil {
			return nil, err
		}
		stored, err := c.cfg.Store.Schema(c.ctx, v.ID)
		if err != nil {
			return nil, overtaken(err)
		}
		return registered{v.ID, stored.GUID, v.Number}, nil
	})
}

func (c *call) add(k candidate, s schemas.Subject) (v schemas.Version, err error) {
	if v.Number, err = k.place(s); err != nil {
		return v, err
	}
	if k.id != 0 {
		err = c.permit.requireAdmin()
	} else {
		err = c.admit(k, s)
	}
	if err != nil {
		return v, err
	}
	v.ID, err = c.cfg.Store.Register(c.ctx, s, schemas.Registration{
		Content: k.content, Normal: k.digests.Normal, Number: v.Number, ID: k.id, GUID: k.guid,
	})
	return v, err
}

// admit makes the checks that an import skips.
func (c *call) admit(k candidate, s schemas.Subject) error {
	messages, err := c.judge(k, s, visible(s, false))
	if err == nil && len(messages) > 0 {
		return refuse(codeIncompatible, "Schema being registered is incompatible with an earlier schema for subject %q, whose level is %s: %s",
			s.Name, LevelOf(s), strings.Join(messages, "; "))
	}
	return err
}

// judge fails if a candidate is not valid as a new schema, and returns its conflicts with some of a subject's versions.
func (c *call) judge(k candidate, s schemas.Subject, versions []schemas.Version) ([]string, error) {
	if r := k.deleted; r != nil {
		return nil, refuse(codeInvalidSchema, "Invalid schema: reference %q is to version %d of subject %q, which is deleted", r.Name, r.Version, r.Subject)
	}
	k.source.Strict = true
	if _, err := c.parse(c.ctx, k.source); err != nil {
		return nil, err
	}
	return c.conflicts(k.parsed, LevelOf(s), versions)
}

// submitted reads the subject and the candidate of a request that changes nothing.
func (c *call) submitted() (s schemas.Subject, k candidate, err error) {
	if s, err = c.readSubject(); err != nil {
		return s, k, err
	}
	var sub submission
	if err := c.decode(&sub); err != nil {
		return s, k, err
	}
	sub.ID, sub.Version = 0, 0
	k, err = c.prepare(sub, s)
	return s, k, err
}

func (c *call) lookUp() (any, error) {
	s, k, err := c.submitted()
	if err != nil {
		return nil, err
	}
	if len(visible(s, c.flag("deleted"))) == 0 {
		return nil, noSubject(s)
	}
	v, found, err := c.find(&k, s, func() (schemas.Version, bool) { return match(s, k.digests, k.normalize, c.flag("deleted")) })
	if err != nil {
		return nil, err
	}
	if !found {
		return nil, refuse(codeNoSchema, "Schema not found")
	}
	return c.describeVersion(v)
}

// checkCompatibility compares with the version in the path, or else with those that a registration would be compared with.
func (c *call) checkCompatibility() (any, error) {
	s, k, err := c.submitted()
	if err != nil {
		return nil, err
	}
	versions := visible(s, false)
	if c.r.PathValue("version") != "" {
		number, err := c.versionNumber()
		if err != nil {
			return nil, err
		}
		// Any schema can be a subject's first, so a check against the latest of no versions passes.
		if number != latest || len(versions) > 0 {
			v, err := pick(s, number, false)
			if err != nil {
				return nil, err
			}
			versions = []schemas.Version{v}
		}
	}
	messages, err := c.judge(k, s, versions)
	return map[string]any{"is_compatible": len(messages) == 0, "messages": messages}, err
}
