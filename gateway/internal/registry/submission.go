package registry

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/silt/silt/internal/schema"
	"github.com/silt/silt/metadata/schemas"
)

const (
	maxReferenceName = 1024
	maxExtraBytes    = 64 << 10 // Of a schema's metadata, and of its rules.
)

// A reference is a schemas.Reference as clients see it.
type reference struct {
	Name    string `json:"name"`
	Subject string `json:"subject"`
	Version int32  `json:"version"`
}

// A submission is the body of a registration, a lookup or a check.
type submission struct {
	Schema     string        `json:"schema"`
	SchemaType string        `json:"schemaType"`
	References referenceList `json:"references"`
	Metadata   extra         `json:"metadata"`
	RuleSet    extra         `json:"ruleSet"`
	ID         schemas.ID    `json:"id"`
	Version    int32         `json:"version"`
	GUID       string        `json:"guid"`
}

// content leaves out the references.
func (s submission) content(format schema.Format) schemas.Content {
	return schemas.Content{Type: string(format), Text: s.Schema, Metadata: json.RawMessage(s.Metadata), RuleSet: json.RawMessage(s.RuleSet)}
}

// A referenceList is refused by its size before it is decoded, which would take many times the memory. Only checkID trusts its ids.
type referenceList []schemas.Reference

func (l *referenceList) UnmarshalJSON(text []byte) error {
	const maxBytes = 128 << 10
	if len(text) > maxBytes {
		return fmt.Errorf("its references have more than %d bytes", maxBytes)
	}
	return json.Unmarshal(text, (*[]schemas.Reference)(l))
}

// An extra is a JSON object that the registry only keeps, with its keys in order. An empty object is the same as none.
type extra json.RawMessage

func (e *extra) UnmarshalJSON(text []byte) (err error) {
	if len(text) > maxExtraBytes {
		return fmt.Errorf("its metadata or ruleSet has more than %d bytes", maxExtraBytes)
	}
	decoder := json.NewDecoder(strings.NewReader(string(text)))
	decoder.UseNumber()
	var object map[string]any
	if err := decoder.Decode(&object); err != nil || len(object) == 0 {
		return err
	}
	*e, err = json.Marshal(object)
	return err
}

// A candidate is a submission that has been parsed.
type candidate struct {
	source  schema.Source
	parsed  schema.Schema
	content schemas.Content // As it would be stored.
	normal  schemas.Content
	wish
	guid uuid.UUID
	// deleted is a reference to a version that is deleted softly, if there is one.
	deleted *schemas.Reference
}

func (c *call) prepare(sub submission, s schemas.Subject) (k candidate, err error) {
	format, err := schema.ParseFormat(sub.SchemaType)
	if err != nil {
		return k, invalid(err)
	}
	if strings.TrimSpace(sub.Schema) == "" {
		return k, refuse(codeInvalidSchema, `Invalid schema: the request's field "schema" is empty; it takes the schema's text, as a string`)
	}
	k.content = sub.content(format)
	if err := c.pinReferences(&k, sub.References); err != nil {
		return k, err
	}
	if k.source, err = c.resolve(c.ctx, c.permit, k.content); err != nil {
		return k, overtaken(err)
	}
	if k.parsed, err = c.parse(c.ctx, k.source); err != nil {
		return k, err
	}
	k.normal = k.content
	k.content.Text, k.normal.Text, k.normal.References = k.parsed.Text(), k.parsed.Normalized(), sorted(k.content.References)
	// Some clients send -1 for an id or a version that they leave to the registry.
	k.wish = wish{id: max(sub.ID, 0), number: max(sub.Version, 0), normalize: c.flag("normalize") || normalizes(s)}
	if k.id != 0 {
		k.normalize = c.flag("normalize") // A setting must not change what an imported id names.
		if k.guid, err = uuid.Parse(cmp.Or(sub.GUID, uuid.Nil.String())); err != nil {
			return k, refuse(codeInvalidSchema, "%.60q is not a GUID", sub.GUID)
		}
	}
	if k.normalize {
		k.content = k.normal
	}
	k.identify()
	return k, nil
}

func (k *candidate) identify() {
	k.digests = schemas.Digests{Exact: k.content.Digest(), Normal: k.normal.Digest()}
}

func sorted(references []schemas.Reference) []schemas.Reference {
	return slices.Compact(slices.SortedFunc(slices.Values(references), func(a, b schemas.Reference) int {
		return cmp.Or(strings.Compare(a.Name, b.Name), strings.Compare(a.Subject, b.Subject), cmp.Compare(a.Version, b.Version))
	}))
}

// pinReferences finds the version and the id of each schema that a candidate refers to.
func (c *call) pinReferences(k *candidate, references []schemas.Reference) error {
	if len(references) > schema.MaxReferences {
		return invalid(fmt.Errorf("it has %d references, and the limit is %d", len(references), schema.MaxReferences))
	}
	for _, r := range references {
		name, err := subjectName(r.Subject)
		if err != nil || r.Name == "" || len(r.Name) > maxReferenceName {
			return invalid(cmp.Or(err, fmt.Errorf("a reference needs a name, of at most %d bytes", maxReferenceName)))
		}
		if err := c.permit.require(toRead, name); err != nil {
			return err
		}
		subject, err := c.cfg.Store.Subject(c.ctx, name)
		if err != nil {
			return err
		}
		v, err := pick(subject, r.Version, r.Version != latest)
		if err != nil {
			return invalid(fmt.Errorf("reference %q is to version %d of subject %q, which does not exist", r.Name, r.Version, name))
		}
		if v.Deleted {
			k.deleted = &r
		}
		k.content.References = append(k.content.References, schemas.Reference{Name: r.Name, Subject: name, Version: v.Number, ID: v.ID})
	}
	return nil
}

// find returns the version that already has a candidate. Failing that, the candidate takes the metadata and the rules that it lacks
// from the latest version, and is looked for again. Serializers send neither, and must not drop a rule such as one that encrypts a field.
func (c *call) find(k *candidate, s schemas.Subject, search func() (schemas.Version, bool)) (schemas.Version, bool, error) {
	live := visible(s, false)
	if v, found := search(); found || k.id != 0 || len(live) == 0 {
		return v, found, nil
	}
	previous, err := c.cfg.Store.Schema(c.ctx, live[len(live)-1].ID)
	if err != nil || previous.Metadata == nil && previous.RuleSet == nil {
		return schemas.Version{}, false, overtaken(err)
	}
	for _, content := range []*schemas.Content{&k.content, &k.normal} {
		if content.Metadata == nil {
			content.Metadata = previous.Metadata
		}
		if content.RuleSet == nil {
			content.RuleSet = previous.RuleSet
		}
	}
	k.identify()
	v, found := search()
	return v, found, nil
}
