// Package registry is the commands' client of a schema registry. It keeps to Confluent's REST API, so the registry need not be Silt's.
package registry

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/silt/silt/internal/pause"
	"github.com/silt/silt/internal/show"
	"github.com/silt/silt/internal/web"
)

const (
	requestTimeout = 30 * time.Second
	// atOnce is how many subjects or ids are read at a time.
	atOnce = 8
	// A read is tried again if the registry says that it is busy. The waits begin with firstWait, and double.
	busyRetries, firstWait = 5, 100 * time.Millisecond
)

// An Endpoint says how to reach a registry.
type Endpoint struct {
	URL        *url.URL // It holds the user and the password, if there are any.
	Token      string
	TLS        *tls.Config
	LoginFlags string // What to check if the login is refused.
}

// ParseURL reads a registry's address. Its error does not quote the text, which may hold a password.
func ParseURL(text string) (*url.URL, error) {
	u, err := url.Parse(show.Trim(text))
	// A password with a raw /, ? or # ends the host early, and the rest of it would be sent and shown as the path.
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
		return nil, errors.New("the address must be a URL that begins with http:// or https://; a password in it needs %-escapes for its signs")
	}
	u.Path, u.RawPath, u.RawQuery, u.Fragment = strings.TrimRight(u.Path, "/"), "", "", ""
	return u, nil
}

// httpClient follows no redirect. One could turn a write into a read that succeeds, or take the login elsewhere.
func (e Endpoint) httpClient() *http.Client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig, transport.MaxIdleConnsPerHost = e.TLS.Clone(), 2*atOnce
	return &http.Client{
		Transport: patient{transport}, Timeout: requestTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// patient repeats a read that a registry has turned away for the moment, as hosted ones do to limit the rate.
type patient struct{ http.RoundTripper }

func (p patient) RoundTrip(r *http.Request) (*http.Response, error) {
	for retries := 0; ; retries++ {
		resp, err := p.RoundTripper.RoundTrip(r)
		busy := err == nil && (resp.StatusCode == http.StatusTooManyRequests || resp.StatusCode == http.StatusServiceUnavailable)
		if !busy || r.Method != http.MethodGet || retries == busyRetries {
			return resp, err
		}
		resp.Body.Close()
		if !pause.For(r.Context(), firstWait<<retries) {
			return nil, r.Context().Err()
		}
	}
}

// CheckCluster returns an error unless a gateway of the cluster answers at the endpoint. It sends no login.
func CheckCluster(ctx context.Context, at Endpoint, cluster string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, at.URL.JoinPath("healthz").String(), nil)
	if err != nil {
		return err
	}
	resp, err := at.httpClient().Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.Header.Get(web.ClusterHeader) != cluster {
		return fmt.Errorf("what answers at %s is not a gateway of the brokers' cluster", at.URL)
	}
	return nil
}

// A Client is a registry that has answered.
type Client struct {
	*sr.Client
	Address    string // The URL without its login.
	loginFlags string
}

// Open connects to a registry, and asks it something at once, so that a wrong address or login shows before any work is done.
func Open(ctx context.Context, at Endpoint) (_ *Client, err error) {
	bare := *at.URL
	bare.User = nil
	c := &Client{Address: bare.String(), loginFlags: at.LoginFlags}
	options := []sr.ClientOpt{sr.URLs(c.Address), sr.HTTPClient(at.httpClient()), sr.UserAgent("silt"), sr.BearerToken(at.Token)}
	if login := at.URL.User; login != nil {
		password, _ := login.Password()
		options = append(options, sr.BasicAuth(login.Username(), password))
	}
	if c.Client, err = sr.NewClient(options...); err != nil {
		return nil, err
	}
	_, err = c.SupportedTypes(ctx)
	switch refused, answered := errors.AsType[*sr.ResponseError](err); {
	case err == nil, Denied(err):
		return c, nil
	case answered && (refused.StatusCode == http.StatusNotFound || refused.StatusCode == http.StatusUnauthorized && refused.ErrorCode == 0 && bare.Path == ""):
		return nil, fmt.Errorf("%w; check the login, and the path, which for Silt's registry is /registry", c.Explain(err))
	}
	return nil, c.Explain(err)
}

// Explain says which registry an error is from, where that is not plain. It returns nil for nil.
func (c *Client) Explain(err error) error {
	refused, answered := errors.AsType[*sr.ResponseError](err)
	failed, unanswered := errors.AsType[*url.Error](err)
	switch {
	case unanswered:
		return fmt.Errorf("the schema registry at %s does not answer: %w", c.Address, failed.Err)
	case !answered:
		return err
	case refused.StatusCode == http.StatusUnauthorized:
		return fmt.Errorf("the schema registry at %s wants a login, or has refused this one; check %s", c.Address, c.loginFlags)
	case refused.ErrorCode == 0:
		// The body may be a whole page from some other server.
		reason, _, _ := strings.Cut(string(refused.Raw), "\n")
		return fmt.Errorf("%s answers %d %s, and not as a schema registry would: %.200s", c.Address, refused.StatusCode, http.StatusText(refused.StatusCode), reason)
	case refused.StatusCode >= http.StatusInternalServerError:
		return fmt.Errorf("the schema registry at %s has failed: %w", c.Address, err)
	}
	return err
}

// Denied reports whether the registry has said that the user may not do something.
func Denied(err error) bool {
	refused, answered := errors.AsType[*sr.ResponseError](err)
	return answered && refused.StatusCode == http.StatusForbidden && refused.ErrorCode != 0
}

// Missing reports whether the registry has said that it has no such subject, version, id or setting.
func Missing(err error) bool {
	refused, answered := errors.AsType[*sr.ResponseError](err)
	return answered && sr.IsNotFoundError(refused.ErrorCode)
}
