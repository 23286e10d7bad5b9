package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/sr"
	"golang.org/x/term"

	"github.com/silt/silt/cmd/internal/cli"
	"github.com/silt/silt/cmd/silt/internal/client/registry"
	"github.com/silt/silt/internal/show"
)

// SchemasCommand is silt schemas.
type SchemasCommand struct {
	List     listSchemasCommand     `cmd:"" default:"withargs" help:"List the subjects, each with its latest version."`
	Describe describeSubjectCommand `cmd:"" help:"Show a subject's versions, its level of compatibility and its mode."`
	Show     showSchemaCommand      `cmd:"" help:"Show the text of a schema."`
	Register registerSchemaCommand  `cmd:"" help:"Add a schema to a subject, unless the subject has it already."`
	Check    checkSchemaCommand     `cmd:"" help:"Say whether a subject would take a schema, and why not. Exits 1 if it would not."`
	Alter    alterSubjectCommand    `cmd:"" help:"Set the level of compatibility or the mode, of a subject or of the whole registry."`
	Delete   deleteSchemaCommand    `cmd:"" help:"Delete a subject, or one of its versions."`
	Import   importSchemasCommand   `cmd:"" help:"Copy another registry into this one, with its ids. It can be run again."`

	schemaClientFlags
}

// A subjectName is a subject as it is typed. An empty one is refused, and so are dots, since in a URL they would lead to the whole registry.
type subjectName string

func (s *subjectName) UnmarshalText(text []byte) error {
	if *s = subjectName(show.Trim(string(text))); *s == "" || *s == "." || *s == ".." {
		return errors.New("a subject needs a name, such as orders-value")
	}
	return nil
}

type subjectArgument struct {
	Subject subjectName `arg:"" help:"The subject. That of a topic's values is TOPIC-value, and that of its keys TOPIC-key."`
}

// A versionNumber is a version as it is typed. It is 0 if none was.
type versionNumber int

func (v *versionNumber) UnmarshalText(text []byte) error {
	word := strings.ToLower(show.Trim(string(text)))
	n, err := strconv.ParseInt(strings.TrimPrefix(word, "v"), 10, 32)
	if word == "latest" {
		n = registry.Latest
	} else if err != nil || n < 1 {
		return fmt.Errorf("a version is a number from 1 on, or latest, not %q", text)
	}
	*v = versionNumber(n)
	return nil
}

func errNoSubject(subject subjectName) error {
	return fmt.Errorf("there is no subject %q; silt schemas lists them, and a topic's is usually named TOPIC-value", subject)
}

// lookUpVersion returns a version that is not deleted, and by default the latest.
func lookUpVersion(ctx context.Context, r *registry.Client, subject subjectName, version versionNumber) (sr.SubjectSchema, error) {
	found, err := r.SchemaByVersion(ctx, string(subject), int(cmp.Or(version, registry.Latest)))
	switch {
	case registry.Missing(err) && version > 0:
		return found, fmt.Errorf("there is no version %d of subject %q; silt schemas describe lists a subject's versions", version, subject)
	case registry.Missing(err):
		return found, errNoSubject(subject)
	}
	return found, r.Explain(err)
}

// A listedVersion is a version as JSON.
type listedVersion struct {
	Subject    string               `json:"subject,omitempty"`
	Version    int                  `json:"version,omitempty"`
	ID         int                  `json:"id"`
	Type       sr.SchemaType        `json:"type"`
	Deleted    bool                 `json:"deleted"`
	References []sr.SchemaReference `json:"references"`
	Schema     string               `json:"schema,omitempty"`
}

func listVersion(v registry.Version) listedVersion {
	return listedVersion{
		Subject: v.Subject, Version: v.Version, ID: v.ID, Type: v.Type, Deleted: v.Deleted,
		References: append([]sr.SchemaReference{}, v.References...),
	}
}

func (v listedVersion) state() string {
	if v.Deleted {
		return "deleted"
	}
	return "live"
}

type listSchemasCommand struct {
	// Deleted has a variable of its own, since SILT_DELETED is for silt topics.
	Deleted bool `env:"SILT_DELETED_SUBJECTS" help:"List the soft-deleted subjects too."`
	cli.JSONFlag
}

func (c *listSchemasCommand) Run(ctx context.Context, r *registry.Client) error {
	listing := ctx
	if c.Deleted {
		listing = registry.WithDeleted(ctx)
	}
	subjects, err := r.Subjects(listing)
	if err != nil {
		return r.Explain(err)
	}
	slices.Sort(subjects)
	newest, err := registry.Each(ctx, subjects, func(ctx context.Context, subject string) (registry.Version, error) {
		v, err := r.Newest(ctx, subject)
		if registry.Missing(err) { // It has gone since it was listed.
			return registry.Version{}, nil
		}
		return v, err
	})
	if err != nil {
		return r.Explain(err)
	}
	var list []listedVersion
	table := show.NewTable("SUBJECT", "TYPE", "VERSION", "ID", "STATE")
	for _, v := range newest {
		if row := listVersion(v); v.Subject != "" && (c.Deleted || !v.Deleted) {
			list = append(list, row)
			table.Row(row.Subject, row.Type, row.Version, row.ID, row.state())
		}
	}
	return cli.PrintList(c.JSONFlag, list, table, "There are no subjects that you may see. silt schemas register makes one.")
}

type describeSubjectCommand struct {
	Subject subjectName `arg:"" optional:"" help:"The subject. Without one, only the level and the mode of the whole registry are shown."`
	cli.JSONFlag
}

func (c *describeSubjectCommand) Run(ctx context.Context, r *registry.Client) error {
	var described struct {
		Subject       subjectName      `json:"subject,omitempty"`
		Compatibility registry.Setting `json:"compatibility"`
		Mode          registry.Setting `json:"mode"`
		Versions      []listedVersion  `json:"versions,omitempty"`
	}
	var err error
	described.Subject = c.Subject
	if described.Compatibility, err = r.InForce(ctx, registry.Level, string(c.Subject)); err != nil {
		return r.Explain(err)
	}
	if described.Mode, err = r.InForce(ctx, registry.Mode, string(c.Subject)); err != nil {
		return r.Explain(err)
	}
	settings := show.NewTable("SETTING", "VALUE", "FROM")
	settings.Row(registry.Level, described.Compatibility.Value, described.Compatibility.From)
	settings.Row(registry.Mode, described.Mode.Value, described.Mode.From)
	if c.Subject == "" {
		return c.Print(described, settings)
	}
	versions, err := r.Versions(ctx, string(c.Subject))
	if err != nil {
		return r.Explain(err)
	}
	if len(versions) == 0 && !described.Compatibility.Own() && !described.Mode.Own() {
		return errNoSubject(c.Subject)
	}
	table := show.NewTable("VERSION", "ID", "TYPE", "STATE", "REFERENCES")
	for _, v := range versions {
		row := listVersion(v)
		described.Versions = append(described.Versions, row)
		var references []string
		for _, ref := range v.References {
			references = append(references, reference(ref).String())
		}
		table.Row(row.Version, row.ID, row.Type, row.state(), cmp.Or(strings.Join(references, ","), "-"))
	}
	return c.Print(described, table, settings)
}

type showSchemaCommand struct {
	Subject subjectName   `arg:"" optional:"" help:"The subject."`
	Version versionNumber `arg:"" optional:"" help:"The version (the latest)."`
	ID      *int          `name:"id" env:"SILT_SCHEMA_ID" placeholder:"N" help:"In place of a subject, the id that a record carries."`
	cli.JSONFlag
}

// Validate checks the flags. Kong calls it before Run.
func (c *showSchemaCommand) Validate() error {
	if (c.Subject == "") == (c.ID == nil) {
		return errors.New("give either a subject or --id")
	}
	return nil
}

func (c *showSchemaCommand) Run(ctx context.Context, r *registry.Client) error {
	found, err := c.find(ctx, r)
	if err != nil {
		return err
	}
	text := strings.TrimSpace(found.Schema.Schema)
	if c.JSON {
		shown := listVersion(found)
		shown.Schema = text
		return c.Print(shown)
	}
	text = show.Indented(text)
	if term.IsTerminal(int(os.Stdout.Fd())) {
		text = show.Text(text)
	}
	_, err = fmt.Println(text)
	return err
}

func (c *showSchemaCommand) find(ctx context.Context, r *registry.Client) (found registry.Version, err error) {
	if c.ID != nil {
		found.ID = *c.ID
		if found.Schema, err = r.SchemaByID(ctx, *c.ID); registry.Missing(err) {
			return found, fmt.Errorf("there is no schema with id %d", *c.ID)
		}
		return found, r.Explain(err)
	}
	if found.SubjectSchema, err = lookUpVersion(ctx, r, c.Subject, c.Version); err != nil && c.Version > 0 {
		if deleted, err := r.SchemaByVersion(registry.WithDeleted(ctx), string(c.Subject), int(c.Version)); err == nil {
			return registry.Version{SubjectSchema: deleted, Deleted: true}, nil
		}
	}
	return found, err
}
