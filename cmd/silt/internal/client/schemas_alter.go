package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/silt/silt/cmd/internal/cli"
	"github.com/silt/silt/cmd/silt/internal/client/registry"
	"github.com/silt/silt/internal/show"
)

// unsetWord is the value of --compatibility or --mode that takes a subject's own value away.
const unsetWord = "DEFAULT"

type alterSubjectCommand struct {
	Subject       subjectName `arg:"" optional:"" help:"The subject. It need not have a version yet."`
	Global        bool        `help:"In place of a subject, alter what holds for all that have no value of their own."`
	Compatibility string      `placeholder:"LEVEL" help:"none, backward, forward or full, one of the last three with -transitive, or default."`
	Mode          string      `env:"SILT_SCHEMA_MODE" placeholder:"MODE" help:"readwrite, readonly, import or default."`
	Force         bool        `help:"Allow the mode import although there are schemas."`
	cli.DryRunFlag
}

// Validate checks the flags, and spells their values as the API does. Kong calls it before Run.
func (c *alterSubjectCommand) Validate() error {
	c.Compatibility = strings.NewReplacer("-", "_", " ", "_").Replace(strings.ToUpper(show.Trim(c.Compatibility)))
	c.Mode = strings.NewReplacer("-", "", "_", "", " ", "").Replace(strings.ToUpper(show.Trim(c.Mode)))
	named := func(value string) bool { return value != "" && value != unsetWord }
	switch {
	case (c.Subject == "") != c.Global:
		return errors.New("give either a subject or --global")
	case c.Compatibility == "" && c.Mode == "":
		return errors.New("give --compatibility or --mode")
	case named(c.Compatibility) && new(sr.CompatibilityLevel).UnmarshalText([]byte(c.Compatibility)) != nil:
		return errors.New("--compatibility is none, backward, forward, full, backward-transitive, forward-transitive, full-transitive or default")
	case named(c.Mode) && new(sr.Mode).UnmarshalText([]byte(c.Mode)) != nil:
		return errors.New("--mode is readwrite, readonly, import or default")
	}
	return nil
}

func (c *alterSubjectCommand) Run(ctx context.Context, r *registry.Client) error {
	if c.Force {
		ctx = sr.WithParams(ctx, sr.Force)
	}
	// A subject that is read-only refuses a new level, so that mode is set last, and any other first.
	kinds := []registry.Kind{registry.Mode, registry.Level}
	if c.Mode == sr.ModeReadOnly.String() {
		slices.Reverse(kinds)
	}
	for _, kind := range kinds {
		if value := map[registry.Kind]string{registry.Level: c.Compatibility, registry.Mode: c.Mode}[kind]; value != "" {
			if err := c.set(ctx, r, kind, value); err != nil {
				return r.Explain(err)
			}
		}
	}
	return c.StopIfDryRun()
}

func (c *alterSubjectCommand) set(ctx context.Context, r *registry.Client, kind registry.Kind, value string) error {
	subject := string(c.Subject)
	before, err := r.InForce(ctx, kind, subject)
	if err != nil {
		return err
	}
	if c.DryRun {
		fmt.Printf("The %s of %s would go from %s to %s.\n", kind, owner(subject), show.Name(before.Value), value)
		return nil
	}
	if value == unsetWord {
		value = ""
	}
	if err := r.Set(ctx, kind, subject, value); err != nil {
		return err
	}
	after, err := r.InForce(ctx, kind, subject)
	if err == nil {
		fmt.Printf("The %s of %s is %s. It was %s.\n", kind, owner(subject), show.Name(after.Value), show.Name(before.Value))
	}
	return err
}

// owner names whose setting something is.
func owner(subject string) string {
	if subject == registry.Global {
		return "the registry"
	}
	return show.Name(subject)
}

type deleteSchemaCommand struct {
	subjectArgument
	Version versionNumber `arg:"" optional:"" help:"The version, or latest (all of them)."`
	// Permanent has no variable, like --yes, so that it only ever holds for one run.
	Permanent bool `env:"-" help:"Remove the schemas for good. Records that were written with them may no longer be readable."`
	cli.ConsentFlag
}

func (c *deleteSchemaCommand) Run(ctx context.Context, r *registry.Client) error {
	doomed, err := c.choose(ctx, r)
	if err != nil {
		return err
	}
	var named []string
	for _, v := range doomed {
		named = append(named, fmt.Sprintf("%d (id %d)", v.Version, v.ID))
	}
	consequence := "Their ids will still resolve, so records that were written with them stay readable."
	if c.Permanent {
		consequence = "This cannot be undone. Records that were written with them will not be readable, unless another subject has the same id."
	}
	fmt.Printf("These versions of %s will be deleted: %s.\n%s\n", show.Name(string(c.Subject)), strings.Join(named, ", "), consequence)
	if err := c.Confirm(ctx, "delete them"); err != nil {
		return fmt.Errorf("the versions are kept: %w", err)
	}
	if slices.ContainsFunc(doomed, func(v registry.Version) bool { return !v.Deleted }) {
		err = c.remove(ctx, r, doomed, sr.SoftDelete)
	}
	if err == nil && c.Permanent { // The API removes only what is soft-deleted.
		err = failedTo("they are soft-deleted, but not removed", c.remove(ctx, r, doomed, sr.HardDelete))
	}
	if err == nil {
		fmt.Printf("Deleted %s of %s.\n", cli.Count(int64(len(doomed)), "version"), show.Name(string(c.Subject)))
	}
	return err
}

// choose returns the versions that the command is about.
func (c *deleteSchemaCommand) choose(ctx context.Context, r *registry.Client) ([]registry.Version, error) {
	if c.Version == registry.Latest {
		latest, err := lookUpVersion(ctx, r, c.Subject, c.Version)
		return []registry.Version{{SubjectSchema: latest}}, err
	}
	versions, err := r.Versions(ctx, string(c.Subject))
	if err != nil || len(versions) == 0 {
		return nil, cmp.Or(r.Explain(err), errNoSubject(c.Subject))
	}
	versions = slices.DeleteFunc(versions, func(v registry.Version) bool { return c.Version != 0 && v.Version != int(c.Version) })
	if len(versions) == 0 {
		return nil, fmt.Errorf("there is no version %d of subject %q", c.Version, c.Subject)
	}
	versions = slices.DeleteFunc(versions, func(v registry.Version) bool { return v.Deleted && !c.Permanent })
	if len(versions) == 0 {
		return nil, errors.New("that is soft-deleted already; --permanent removes it for good")
	}
	return versions, nil
}

func (c *deleteSchemaCommand) remove(ctx context.Context, r *registry.Client, doomed []registry.Version, how sr.DeleteHow) error {
	if c.Version != 0 {
		return r.Explain(r.DeleteSchema(ctx, string(c.Subject), doomed[0].Version, how))
	}
	_, err := r.DeleteSubject(ctx, string(c.Subject), how)
	return r.Explain(err)
}
