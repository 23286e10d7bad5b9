package registry

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/twmb/franz-go/pkg/sr"
)

// Steps is how many changes the plan has.
func (p Plan) Steps() int { return len(p.Copy) + len(p.Delete) + len(p.Levels) }

func (p Plan) subjects() []string {
	subjects := []string{Global}
	for _, v := range slices.Concat(p.Copy, p.Delete) {
		subjects = append(subjects, v.Subject)
	}
	for _, change := range p.Levels {
		subjects = append(subjects, change.Subject)
	}
	return slices.Compact(slices.Sorted(slices.Values(subjects)))
}

// Import carries out a plan, and calls stepped after each change. Meanwhile the whole registry is in the mode IMPORT, so that no
// client takes an id that is still to come. The modes are put back even if it fails, or ctx ends.
func (c *Client) Import(ctx context.Context, p Plan, stepped func()) (err error) {
	if p.Steps() == 0 {
		return nil
	}
	modes, err := c.owned(ctx, Mode, p.subjects())
	if err != nil {
		return c.Explain(err)
	}
	importing := sr.ModeImport.String()
	maps.DeleteFunc(modes, func(_, mode string) bool { return mode == "" || mode == importing })
	// A change that is cut off could still be applied after its mode was put back, so each is awaited.
	lasting := context.WithoutCancel(ctx)
	for _, subject := range slices.Sorted(maps.Keys(modes)) {
		refusal := c.Set(sr.WithParams(lasting, sr.Force), Mode, subject, importing)
		if answer, answered := errors.AsType[*sr.ResponseError](refusal); !answered || sr.IsServerError(answer.ErrorCode) {
			defer func() { err = errors.Join(err, c.restoreMode(lasting, subject, modes[subject])) }()
		}
		if refusal != nil {
			return fmt.Errorf("set the mode IMPORT: %w", c.Explain(refusal))
		}
	}
	for _, step := range c.steps(lasting, p) {
		if ctx.Err() != nil {
			return errors.New("interrupted")
		}
		if err := step.do(); err != nil {
			return fmt.Errorf("%s: %w", step.what, c.Explain(err))
		}
		stepped()
	}
	return nil
}

func (c *Client) restoreMode(ctx context.Context, subject, mode string) error {
	err := c.Set(ctx, Mode, subject, mode)
	if err == nil {
		return nil
	}
	whose := fmt.Sprintf("%q", subject)
	if subject == Global {
		whose = "--global"
	}
	return fmt.Errorf("a mode may still be IMPORT, which silt schemas alter %s --mode %s ends: %w", whose, mode, c.Explain(err))
}

// copyVersion does not use the library's RegisterSchema, which would leave out the GUID, by which some serializers name a schema.
func (c *Client) copyVersion(ctx context.Context, v Version) error {
	var answer struct{ ID int }
	err := c.Do(ctx, http.MethodPost, versionsPath(v.Subject), v, &answer)
	if err == nil && answer.ID != v.ID {
		err = fmt.Errorf("it has got id %d in place of %d", answer.ID, v.ID)
	}
	return err
}

type step struct {
	what string
	do   func() error
}

func (c *Client) steps(ctx context.Context, p Plan) (steps []step) {
	for _, v := range p.Copy {
		steps = append(steps, step{"copy " + v.String(), func() error { return c.copyVersion(ctx, v) }})
	}
	for _, v := range p.Delete {
		steps = append(steps, step{"soft-delete " + v.String(), func() error { return c.DeleteSchema(ctx, v.Subject, v.Version, sr.SoftDelete) }})
	}
	// The levels come last, because a registry may drop a subject's level with its last version.
	for _, change := range p.Levels {
		steps = append(steps, step{fmt.Sprintf("set the level of %q", change.Subject), func() error { return c.Set(ctx, Level, change.Subject, change.To) }})
	}
	return steps
}
