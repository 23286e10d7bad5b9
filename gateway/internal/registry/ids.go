package registry

import (
	"encoding/json"
	"errors"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/silt/silt/internal/schema"
	"github.com/silt/silt/internal/schema/protobuf"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/schemas"
)

// described is a schema as clients get it.
type described struct {
	Subject    string          `json:"subject,omitempty"`
	Version    int32           `json:"version,omitempty"`
	ID         schemas.ID      `json:"id"`
	GUID       uuid.UUID       `json:"guid"`
	SchemaType string          `json:"schemaType,omitempty"` // Empty for Avro, as old clients expect.
	References []reference     `json:"references,omitempty"`
	Metadata   json.RawMessage `json:"metadata,omitempty"`
	RuleSet    json.RawMessage `json:"ruleSet,omitempty"`
	Schema     string          `json:"schema"`
	Deleted    bool            `json:"deleted,omitempty"`
	MaxID      schemas.ID      `json:"maxId,omitempty"`
}

func (c *call) describe(s *schemas.Schema) (d described, err error) {
	d = described{ID: s.ID, GUID: s.GUID, Metadata: s.Metadata, RuleSet: s.RuleSet, Schema: s.Text}
	if schema.Format(s.Type) != schema.Avro {
		d.SchemaType = s.Type
	}
	for _, r := range s.References {
		d.References = append(d.References, reference{r.Name, r.Subject, r.Version})
	}
	if schema.Format(s.Type) == schema.Protobuf && strings.EqualFold(c.query.Get("format"), "serialized") {
		d.Schema, err = c.serialized(s.ID)
	}
	return d, err
}

// serialized returns a Protobuf schema as a FileDescriptorProto in base64. That has nothing of the files that it imports but the
// names that it uses, so it needs no ACL on them.
func (c *call) serialized(id schemas.ID) (string, error) {
	notes, key := c.cfg.Store.Notes(), schemas.NoteKey{ID: id, About: "serialized"}
	if text, noted := notes.Get(key); noted {
		return text, nil
	}
	parsed, err := c.Parsed(c.ctx, id)
	if err != nil {
		return "", overtaken(err)
	}
	text := parsed.(*protobuf.Schema).Serialized()
	notes.Set(key, text, len(text))
	return text, nil
}

// textOf turns a handler that describes a schema into one that answers with its text alone.
func textOf(describe handler) handler {
	return func(c *call) (any, error) {
		d, err := describe(c)
		if err != nil {
			return nil, err
		}
		return rawText(d.(described).Schema), nil
	}
}

// readID returns a schema if the caller may read it. A denial names no subject.
func (c *call) readID(id schemas.ID) (*schemas.Schema, error) {
	stored, err := c.cfg.Store.Schema(c.ctx, id)
	if errors.Is(err, metadata.ErrNotFound) {
		return nil, refuse(codeNoSchema, "Schema %d not found", id)
	} else if err != nil {
		return nil, err
	}
	allowed, err := c.permit.mayReadID(c.ctx, id)
	if err == nil && !allowed {
		err = c.permit.deny("read any subject that has schema %d", id)
	}
	return stored, err
}

func (c *call) idInPath() (schemas.ID, error) {
	id, err := strconv.ParseInt(c.r.PathValue("id"), 10, 32)
	if err != nil {
		return 0, refuse(codeNoSchema, "%.40q is not a schema's id", c.r.PathValue("id"))
	}
	return schemas.ID(id), nil
}

func (c *call) schemaInPath() (*schemas.Schema, error) {
	id, err := c.idInPath()
	if err != nil {
		return nil, err
	}
	return c.readID(id)
}

// checkID tells an import beforehand whether an id is taken, which no other route does once the id's schema is erased. What the
// schema refers to may not have been imported yet, so it comes as it would be stored, and is not parsed.
func (c *call) checkID() (any, error) {
	if err := c.permit.requireAdmin(); err != nil {
		return nil, err
	}
	id, err := c.idInPath()
	if err != nil {
		return nil, err
	}
	var sub submission
	if err := c.decode(&sub); err != nil {
		return nil, err
	}
	format, err := schema.ParseFormat(sub.SchemaType)
	if err != nil {
		return nil, invalid(err)
	}
	content := sub.content(format)
	content.References = sub.References
	taken, err := c.cfg.Store.Taken(c.ctx, id, content.Digest())
	return map[string]bool{"taken": taken}, err
}

func (c *call) getSchema() (any, error) {
	stored, err := c.schemaInPath()
	if err != nil {
		return nil, err
	}
	d, err := c.describe(stored)
	if err == nil && c.flag("fetchMaxId") {
		d.MaxID, err = c.cfg.Store.MaxID(c.ctx)
	}
	return d, err
}

// listUses lists what item makes of each version that has the schema in the path. It leaves out those for which item returns nil.
func (c *call) listUses(item func(schemas.Version) any) (any, error) {
	stored, err := c.schemaInPath()
	return listing(func(add func(any) bool) error {
		for v, err := range c.cfg.Store.Uses(c.ctx, stored.ID) {
			if err != nil {
				return err
			}
			if !c.shows(v.Deleted) || !c.permit.may(toRead, v.Subject) {
				continue
			}
			if made := item(v); made != nil && !add(made) {
				break
			}
		}
		return nil
	}), err
}

func (c *call) listVersionsOfID() (any, error) {
	return c.listUses(func(v schemas.Version) any { return map[string]any{"subject": v.Subject, "version": v.Number} })
}

func (c *call) listSubjectsOfID() (any, error) {
	var last string
	return c.listUses(func(v schemas.Version) any {
		if v.Subject == last {
			return nil
		}
		last = v.Subject
		return last
	})
}

// readable returns the ids whose schemas the caller may read.
func (c *call) readable(ids []schemas.ID) (allowed []schemas.ID, _ error) {
	for _, id := range ids {
		may, err := c.permit.mayReadID(c.ctx, id)
		if err != nil {
			return nil, err
		}
		if may {
			allowed = append(allowed, id)
		}
	}
	return allowed, nil
}

// idsOfGUID does not tell a GUID that the caller may not read from an unknown one, because a GUID can be worked out from a guess
// at the schema.
func (c *call) idsOfGUID() ([]schemas.ID, error) {
	guid, err := uuid.Parse(c.r.PathValue("guid"))
	if err != nil {
		return nil, refuse(codeNoSchema, "%.60q is not a GUID", c.r.PathValue("guid"))
	}
	ids, err := c.cfg.Store.IDsOf(c.ctx, guid)
	if err == nil {
		ids, err = c.readable(ids)
	}
	if err == nil && len(ids) == 0 {
		err = refuse(codeNoSchema, "Schema %s not found among those that the caller may read", guid)
	}
	return ids, err
}

func (c *call) getByGUID() (any, error) {
	ids, err := c.idsOfGUID()
	if err != nil {
		return nil, err
	}
	stored, err := c.readID(ids[0])
	if err != nil {
		return nil, err
	}
	return c.describe(stored)
}

func (c *call) listIDsOfGUID() (any, error) {
	ids, err := c.idsOfGUID()
	return listOf(ids, func(id schemas.ID) any { return map[string]any{"context": ".", "id": id} }), err
}

func listOf[T any](items []T, show func(T) any) listing {
	return func(add func(any) bool) error {
		for _, item := range items {
			if !add(show(item)) {
				break
			}
		}
		return nil
	}
}
