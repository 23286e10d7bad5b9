package registry

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"github.com/twmb/franz-go/pkg/sr"
	"golang.org/x/sync/errgroup"
)

// Latest stands for a subject's newest version that is not deleted.
const Latest = -1

// A Version is one of a subject's versions.
type Version struct {
	sr.SubjectSchema
	// These hide the library's own fields, which would drop what they do not know of.
	Metadata json.RawMessage `json:"metadata,omitempty"`
	RuleSet  json.RawMessage `json:"ruleSet,omitempty"`

	Deleted bool `json:"-"` // It is soft-deleted, so its id still resolves.
}

func (v Version) String() string { return fmt.Sprintf("version %d of %q", v.Version, v.Subject) }

// WithDeleted makes the requests of a context see what is soft-deleted too.
func WithDeleted(ctx context.Context) context.Context { return sr.WithParams(ctx, sr.ShowDeleted) }

// Versions returns all of a subject's versions, the oldest first, and none if there is no such subject.
func (c *Client) Versions(ctx context.Context, subject string) ([]Version, error) {
	// The live ones are listed last, so that a version that is registered in between is not taken for a deleted one.
	all, err := c.SubjectVersions(WithDeleted(ctx), subject)
	if Missing(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	live, err := c.SubjectVersions(ctx, subject)
	if err != nil && !Missing(err) {
		return nil, err
	}
	slices.Sort(all)
	return Each(ctx, all, func(ctx context.Context, number int) (Version, error) {
		v := Version{Deleted: !slices.Contains(live, number)}
		err := c.Do(WithDeleted(ctx), http.MethodGet, fmt.Sprintf("%s/%d", versionsPath(subject), number), nil, &v)
		return v, err
	})
}

func versionsPath(subject string) string { return "/subjects/" + url.PathEscape(subject) + "/versions" }

// Newest returns a subject's latest version, or its last deleted one if all are deleted.
func (c *Client) Newest(ctx context.Context, subject string) (Version, error) {
	latest, err := c.SchemaByVersion(ctx, subject, Latest)
	if !Missing(err) {
		return Version{SubjectSchema: latest}, err
	}
	numbers, err := c.SubjectVersions(WithDeleted(ctx), subject)
	if err != nil {
		return Version{}, err
	}
	latest, err = c.SchemaByVersion(WithDeleted(ctx), subject, slices.Max(append(numbers, 1)))
	return Version{SubjectSchema: latest, Deleted: true}, err
}

// Each asks about every item, a few at a time, and returns the answers in the items' order.
func Each[Item, Answer any](ctx context.Context, items []Item, ask func(context.Context, Item) (Answer, error)) ([]Answer, error) {
	answers := make([]Answer, len(items))
	asking, ctx := errgroup.WithContext(ctx)
	asking.SetLimit(atOnce)
	for i, item := range items {
		asking.Go(func() (err error) {
			answers[i], err = ask(ctx, item)
			return err
		})
	}
	return answers, asking.Wait()
}
