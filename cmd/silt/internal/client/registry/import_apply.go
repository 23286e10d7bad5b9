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

// unlocks returns the subjects whose modes could stand in the way of the plan's changes.
func (p Plan) unlocks() map[string]bool {
	subjects := map[string]bool{Global: p.Steps() > 0}
	for _, v := range slices.Concat(p.Copy, p.Delete) {
		subjects[v.Subject] = true
	}
	for _, change := range p.Levels {
		subjects[change.Subject] = true
	}
	return subjects
}

// An importMode is a subject's own mode. Next is the one that an import has replaced, and has not put back yet. Only Silt keeps that.
type importMode struct {
	Mode string `json:"mode"`
	Next string `json:"nextMode,omitempty"`
}

func (c *Client) importMode(ctx context.Context, subject string) (m importMode, _ error) {
	if err := c.Do(ctx, http.MethodGet, Mode.path(subject), nil, &m); !Missing(err) {
		return m, err
	}
	return m, nil
}

// Import carries out a plan, and calls stepped after each change. Meanwhile the whole registry is in the mode IMPORT, so that no
// client takes an id that is still to come. The modes are put back even if it fails, or ctx ends, and so are those that an earlier
// import has left behind when it was killed.
func (c *Client) Import(ctx context.Context, p Plan, stepped func()) (err error) {
	modes, err := byItem(ctx, append([]string{Global}, p.subjects...), c.importMode)
	if err != nil {
		return c.Explain(err)
	}
	// A change that is cut off could still be applied after its mode was put back, so each is awaited.
	lasting := context.WithoutCancel(ctx)
	restore := func(subject, mode string) { err = errors.Join(err, c.restoreMode(lasting, subject, mode)) }
	importing, unlocks := sr.ModeImport.String(), p.unlocks()
	for _, subject := range slices.Sorted(maps.Keys(modes)) {
		found := modes[subject]
		if found.Next != "" {
			defer restore(subject, found.Next)
		}
		if !unlocks[subject] || found.Mode == "" || found.Mode == importing {
			continue
		}
		refusal := c.Do(sr.WithParams(lasting, sr.Force), http.MethodPut, Mode.path(subject), importMode{importing, found.Mode}, nil)
		if answer, answered := errors.AsType[*sr.ResponseError](refusal); !answered || sr.IsServerError(answer.ErrorCode) {
			defer restore(subject, found.Mode)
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
