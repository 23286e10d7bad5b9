package client

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/silt/silt/cmd/internal/cli"
	"github.com/silt/silt/cmd/silt/internal/client/registry"
	"github.com/silt/silt/internal/show"
)

// asLevelSays has a schema checked against whichever versions the subject's level names.
const asLevelSays = -2

// A reference is written as NAME=SUBJECT:VERSION. Without a version it is to the latest.
type reference sr.SchemaReference

func (r reference) String() string { return fmt.Sprintf("%s=%s:%d", r.Name, r.Subject, r.Version) }

func (r *reference) UnmarshalText(text []byte) error {
	name, subject, _ := strings.Cut(string(text), "=")
	var version versionNumber
	if i := strings.LastIndex(subject, ":"); i >= 0 && version.UnmarshalText([]byte(subject[i+1:])) == nil {
		subject = subject[:i]
	}
	*r = reference{Name: show.Trim(name), Subject: show.Trim(subject), Version: int(version)}
	if r.Name == "" || r.Subject == "" {
		return fmt.Errorf("%q is not NAME=SUBJECT or NAME=SUBJECT:VERSION, such as money.proto=money:1", text)
	}
	return nil
}

type schemaType struct{ sr.SchemaType }

func (t *schemaType) UnmarshalText(text []byte) error {
	word := strings.NewReplacer("-", "", "_", "", " ", "").Replace(strings.ToLower(show.Trim(string(text))))
	types := map[string]sr.SchemaType{"avro": sr.TypeAvro, "protobuf": sr.TypeProtobuf, "proto": sr.TypeProtobuf, "json": sr.TypeJSON, "jsonschema": sr.TypeJSON}
	var known bool
	if t.SchemaType, known = types[word]; !known {
		return fmt.Errorf("the type is avro, protobuf or json, not %q", text)
	}
	return nil
}

// candidateFlags describe a schema that is offered to a subject.
type candidateFlags struct {
	subjectArgument
	File      string      `arg:"" help:"The schema's file, or - for standard input."`
	Type      *schemaType `env:"SILT_SCHEMA_TYPE" placeholder:"TYPE" help:"avro, protobuf or json (what the file's name or text shows, or else the subject's)."`
	Reference []reference `sep:"none" placeholder:"NAME=SUBJECT[:VERSION]" help:"Where to find a type or a file that the schema names. It can be repeated."`
	Normalize bool        `help:"Take schemas that differ only in the order of their properties for the same."`
}

// read returns the schema, and a context whose requests carry --normalize.
func (f candidateFlags) read(ctx context.Context, r *registry.Client) (_ context.Context, s sr.Schema, err error) {
	file := os.Stdin
	if f.File != "-" {
		if file, err = os.Open(f.File); err != nil {
			return nil, s, err
		}
		defer file.Close()
	}
	if s.Schema, err = registry.ReadText(file); err != nil {
		return nil, s, fmt.Errorf("%s: %w", file.Name(), err)
	}
	if s.Type, err = f.typeOf(ctx, r, s.Schema); err != nil {
		return nil, s, err
	}
	for _, ref := range f.Reference {
		found, err := lookUpVersion(ctx, r, subjectName(ref.Subject), versionNumber(ref.Version))
		if err != nil {
			return nil, s, fmt.Errorf("--reference %s: %w", ref.Name, err)
		}
		ref.Version = found.Version
		s.References = append(s.References, sr.SchemaReference(ref))
	}
	if f.Normalize {
		ctx = sr.WithParams(ctx, sr.Normalize)
	}
	return ctx, s, nil
}

func (f candidateFlags) typeOf(ctx context.Context, r *registry.Client, text string) (sr.SchemaType, error) {
	if f.Type != nil {
		return f.Type.SchemaType, nil
	}
	if guess, sure := registry.GuessType(f.File, text); sure {
		return guess, nil
	}
	latest, err := r.SchemaByVersion(ctx, string(f.Subject), registry.Latest)
	if registry.Missing(err) {
		return 0, fmt.Errorf("neither the name nor the text of %s shows its format; give --type avro, protobuf or json", f.File)
	}
	return latest.Type, r.Explain(err)
}

// A verdict says what registering a schema would do.
type verdict struct {
	Subject    subjectName `json:"subject"`
	Compatible bool        `json:"compatible"`
	Reasons    []string    `json:"reasons"`
	Existing   bool        `json:"existing"` // The subject had the schema before.
	Version    int         `json:"version,omitempty"`
	ID         int         `json:"id,omitempty"`
}

// judge looks the schema up first, because registering an old version again succeeds even if the later ones are not compatible with it.
func (f candidateFlags) judge(ctx context.Context, r *registry.Client, s sr.Schema) (verdict, error) {
	v := verdict{Subject: f.Subject, Compatible: true, Reasons: []string{}}
	found, err := r.LookupSchema(ctx, string(f.Subject), s)
	if !registry.Missing(err) {
		v.Existing, v.Version, v.ID = true, found.Version, found.ID
		return v, r.Explain(err)
	}
	checked, err := r.CheckCompatibility(sr.WithParams(ctx, sr.Verbose), string(f.Subject), asLevelSays, s)
	if v.Compatible = checked.Is; !v.Compatible {
		v.Reasons = append(v.Reasons, checked.Messages...)
	}
	return v, r.Explain(err)
}

// report prints the verdict, and returns an error if it is a refusal.
func (v verdict) report(f cli.JSONFlag) (err error) {
	switch subject := show.Name(string(v.Subject)); {
	case f.JSON:
		err = f.Print(v)
	case v.Existing:
		fmt.Printf("Subject %s has this schema already, as version %d with id %d.\n", subject, v.Version, v.ID)
	case v.ID != 0:
		fmt.Printf("Registered version %d of %s, with id %d.\n", v.Version, subject, v.ID)
	case v.Compatible:
		fmt.Printf("Subject %s would take this schema as a new version.\n", subject)
	}
	if v.Compatible {
		return err
	}
	return fmt.Errorf("subject %q refuses the schema:\n  %s", v.Subject, strings.Join(v.Reasons, "\n  "))
}

type checkSchemaCommand struct {
	candidateFlags
	cli.JSONFlag
}

func (c *checkSchemaCommand) Run(ctx context.Context, r *registry.Client) error {
	ctx, s, err := c.read(ctx, r)
	if err != nil {
		return err
	}
	v, err := c.judge(ctx, r, s)
	if err != nil {
		return err
	}
	return v.report(c.JSONFlag)
}

type registerSchemaCommand struct {
	candidateFlags
	cli.JSONFlag
	cli.DryRunFlag
}

func (c *registerSchemaCommand) Run(ctx context.Context, r *registry.Client) error {
	ctx, s, err := c.read(ctx, r)
	if err != nil {
		return err
	}
	v, err := c.judge(ctx, r, s)
	if err != nil {
		return err
	}
	if v.Compatible && !v.Existing && !c.DryRun {
		if v.ID, err = r.RegisterSchema(ctx, string(c.Subject), s, -1, -1); err != nil {
			return r.Explain(err)
		}
		found, err := r.LookupSchema(ctx, string(c.Subject), s)
		if err != nil {
			return fmt.Errorf("the schema is registered with id %d, but its version is not known: %w", v.ID, r.Explain(err))
		}
		v.Version = found.Version
	}
	if err := v.report(c.JSONFlag); err != nil {
		return err
	}
	return c.StopIfDryRun()
}
