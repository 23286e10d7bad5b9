package registry

import (
	"cmp"
	"context"
	"net/http"
	"net/url"

	"github.com/twmb/franz-go/pkg/sr"
)

// A Kind is something that the whole registry has a value of, and that a subject may have its own value of.
type Kind string

// The kinds of setting.
const (
	Level Kind = "compatibility"
	Mode  Kind = "mode"
)

// Global stands for the whole registry, in place of a subject.
const Global = sr.GlobalSubject

func (k Kind) path(subject string) string {
	path := map[Kind]string{Level: "/config", Mode: "/mode"}[k]
	if subject == Global {
		return path
	}
	return path + "/" + url.PathEscape(subject)
}

// A Setting is the value that is in force for a subject.
type Setting struct {
	Value string `json:"value"`
	From  string `json:"from"` // "subject" or "registry".
}

// Own reports whether the value is the subject's own.
func (s Setting) Own() bool { return s.From == "subject" }

// Own returns the value that was set for a subject, or "" if it follows the registry's.
func (c *Client) Own(ctx context.Context, k Kind, subject string) (string, error) {
	var answer struct{ CompatibilityLevel, Mode string }
	if err := c.Do(ctx, http.MethodGet, k.path(subject), nil, &answer); err != nil && !Missing(err) {
		return "", err
	}
	return cmp.Or(answer.CompatibilityLevel, answer.Mode), nil
}

// InForce returns the value that applies to a subject.
func (c *Client) InForce(ctx context.Context, k Kind, subject string) (Setting, error) {
	if subject != Global {
		if value, err := c.Own(ctx, k, subject); value != "" || err != nil {
			return Setting{value, "subject"}, err
		}
	}
	value, err := c.Own(sr.WithParams(ctx, sr.DefaultToGlobal), k, subject)
	return Setting{value, "registry"}, err
}

// Set gives a subject its own value. An empty value takes that away.
func (c *Client) Set(ctx context.Context, k Kind, subject, value string) error {
	if value != "" {
		return c.Do(ctx, http.MethodPut, k.path(subject), map[Kind]string{k: value}, nil)
	}
	if err := c.Do(ctx, http.MethodDelete, k.path(subject), nil, nil); !Missing(err) {
		return err
	}
	return nil
}
