package auth

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/time/rate"
)

// keyLifetime is how long a key is trusted after its issuer has withdrawn it.
const keyLifetime = 5 * time.Minute

// errIssuerAway means that a token could not be checked. The token may be valid, so its client may try again.
var errIssuerAway = errors.New("cannot get the issuer's keys")

// issuerKeys holds the keys that an issuer publishes. An oidc.RemoteKeySet fetches them again only when it cannot verify a signature,
// and so would never notice that a key was withdrawn. issuerKeys therefore starts a new key set after each keyLifetime.
type issuerKeys struct {
	issuer string
	client *http.Client
	loaded atomic.Pointer[oidc.RemoteKeySet] // The last key set that succeeded in fetching the keys.

	mu      sync.Mutex
	url     string
	newest  *oidc.RemoteKeySet
	expires time.Time
}

func newIssuerKeys(issuer string) *issuerKeys {
	return &issuerKeys{issuer: issuer, client: &http.Client{Timeout: 5 * time.Second, Transport: paced{rate.NewLimiter(2, 4)}}}
}

func (k *issuerKeys) current(ctx context.Context) (*oidc.RemoteKeySet, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.url == "" {
		provider, err := oidc.NewProvider(oidc.ClientContext(ctx, k.client), k.issuer)
		if err != nil {
			return nil, err
		}
		var discovered struct {
			URL string `json:"jwks_uri"`
		}
		if err := provider.Claims(&discovered); err != nil {
			return nil, err
		}
		k.url = discovered.URL
	}
	if time.Now().After(k.expires) {
		k.newest = oidc.NewRemoteKeySet(oidc.ClientContext(context.Background(), k.client), k.url)
		k.expires = time.Now().Add(keyLifetime)
	}
	return k.newest, nil
}

// verify checks a token's signature and returns its payload. While the issuer is unreachable, it uses the keys that were last fetched.
func (k *issuerKeys) verify(ctx context.Context, token string) ([]byte, error) {
	keys, err := k.current(ctx)
	if err == nil {
		var payload []byte
		// The library wraps another error only if it could not fetch the keys. Any other result is a verdict on the token.
		if payload, err = keys.VerifySignature(ctx, token); errors.Unwrap(err) == nil {
			k.loaded.Store(keys)
			return payload, err
		}
	}
	if last := k.loaded.Load(); last != nil && last != keys {
		if payload, err := last.VerifySignature(ctx, token); err == nil {
			return payload, nil
		}
	}
	return nil, fmt.Errorf("%w: %.300s", errIssuerAway, err.Error())
}

// A signatureCheck is an oidc.KeySet that remembers its error. The oidc verifier passes on only the error's text,
// in which errors.Is could not find errIssuerAway.
type signatureCheck struct {
	keys *issuerKeys
	err  error
}

func (s *signatureCheck) VerifySignature(ctx context.Context, token string) (payload []byte, _ error) {
	payload, s.err = s.keys.verify(ctx, token)
	return payload, s.err
}

func isSafe(u *url.URL) bool {
	return u.Scheme == "https" || u.Scheme == "http" && (u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback())
}

// paced is an HTTP transport that limits the rate of requests to the issuer. Each forged token causes the keys
// to be fetched again, so without a limit a client could flood the issuer.
type paced struct{ *rate.Limiter }

func (p paced) RoundTrip(req *http.Request) (*http.Response, error) {
	if !isSafe(req.URL) {
		return nil, errors.New("they are not served over TLS")
	}
	if err := p.Wait(req.Context()); err != nil {
		return nil, err
	}
	return http.DefaultTransport.RoundTrip(req)
}
