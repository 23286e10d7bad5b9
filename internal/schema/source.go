package schema

import (
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"
)

// Input past one of these limits is refused.
const (
	MaxTextBytes  = 1 << 20 // Of one schema.
	MaxTotalBytes = 4 << 20 // Of a schema and all that it refers to.
	MaxReferences = 256     // Counting those of the schemas referred to, and each only once.
	MaxDepth      = 200     // Levels of nesting, in a schema's text or in a value.
)

// MaxFindings is the most that one check reports.
const MaxFindings = 20

var errTooManyReferences = fmt.Errorf("the schema has more than %d references, counting those of the schemas it refers to", MaxReferences)

// A Source is a schema as a user gives it.
type Source struct {
	Format     Format
	Text       string
	References []Reference

	// Strict also refuses mistakes that old libraries let through, such as an Avro default of the wrong type.
	// Set it for a new registration, and not for a schema that is imported or already stored.
	Strict bool
}

// A Reference makes a version of a subject available to a schema.
type Reference struct {
	Name    string // What the schema calls it: a type in Avro, an import in Protobuf, a $ref in JSON Schema.
	Subject string
	Version int
	Source  *Source // The schema referred to. Parsing needs it, and Resolve fills it in.
}

type subjectVersion struct {
	subject string
	version int
}

// Resolve returns s with the Source of every reference filled in, at every depth. It calls lookup once for each version
// and at most MaxReferences times, and wraps its errors. It changes nothing that lookup returns.
func (s Source) Resolve(lookup func(subject string, version int) (Source, error)) (Source, error) {
	found := map[subjectVersion]*Source{}
	for queue := []*Source{&s}; len(queue) > 0; queue = queue[1:] {
		from := queue[0]
		from.References = slices.Clone(from.References)
		for i, ref := range from.References {
			key := subjectVersion{ref.Subject, ref.Version}
			if found[key] == nil {
				if len(found) == MaxReferences {
					return Source{}, errTooManyReferences
				}
				source, err := lookup(ref.Subject, ref.Version)
				if err != nil {
					return Source{}, fmt.Errorf("reference %.200q: %w", ref.Name, err)
				}
				found[key] = &source
				queue = append(queue, &source)
			}
			from.References[i].Source = found[key]
		}
	}
	return s, nil
}

// Dependencies checks s against the limits on size and references. It returns the references of s and of the schemas
// that it refers to, each once, and each after those that it needs.
func (s Source) Dependencies() ([]Reference, error) {
	d := dependencies{format: s.Format, finished: map[Reference]bool{}}
	if err := d.visit(&s); err != nil {
		return nil, err
	}
	return d.order, nil
}

type dependencies struct {
	format   Format
	finished map[Reference]bool // Keys have no Source. A reference is false while its own are being visited.
	order    []Reference
	bytes    int
}

func (d *dependencies) visit(s *Source) error {
	d.bytes += len(s.Text)
	switch {
	case len(s.Text) > MaxTextBytes:
		return fmt.Errorf("the schema has %d bytes, and the limit is %d", len(s.Text), MaxTextBytes)
	case d.bytes > MaxTotalBytes:
		return fmt.Errorf("the schema and its references have more than %d bytes", MaxTotalBytes)
	case len(s.References) > MaxReferences:
		return errTooManyReferences
	case !utf8.ValidString(s.Text):
		return errors.New("the schema is not UTF-8 text")
	}
	for _, ref := range s.References {
		if err := d.follow(ref); err != nil {
			return err
		}
	}
	return nil
}

func (d *dependencies) follow(ref Reference) error {
	key := Reference{Name: ref.Name, Subject: ref.Subject, Version: ref.Version}
	finished, seen := d.finished[key]
	switch {
	case finished:
		return nil
	case seen:
		return fmt.Errorf("reference %.200q leads back to itself", ref.Name)
	case len(d.finished) == MaxReferences:
		return errTooManyReferences
	case ref.Source == nil:
		return fmt.Errorf("reference %.200q has not been resolved", ref.Name)
	case ref.Source.Format != d.format:
		return fmt.Errorf("reference %.200q is %s, and the schema is %s", ref.Name, ref.Source.Format, d.format)
	}
	d.finished[key] = false
	if err := d.visit(ref.Source); err != nil {
		return err
	}
	d.finished[key] = true
	d.order = append(d.order, ref)
	return nil
}
