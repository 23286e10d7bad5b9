package auth

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/silt/silt/internal/access"
	"github.com/silt/silt/internal/pause"
)

const (
	maxRemembered = 10_000
	// A login is checked again after this time, so that a token stops working soon after its issuer has withdrawn the key.
	rememberFor = time.Minute
)

// Requests finds out who has sent an HTTP request. Hashing a password takes milliseconds, so it remembers the logins that succeeded.
type Requests struct {
	logins       *Logins
	certificates *Certificates
	key          []byte // Logins are remembered by an HMAC under this key, so that no password stays in memory.

	mu         sync.Mutex
	remembered map[string]Identity
}

// Requests returns a checker of HTTP requests. certificates may be nil if no request comes over TLS.
func (l *Logins) Requests(certificates *Certificates) *Requests {
	return &Requests{logins: l, certificates: certificates, key: []byte(rand.Text()), remembered: map[string]Identity{}}
}

// Identify returns the principal that a request's password or token proves, or else its client certificate. It fails with ErrRefused
// if the request proves none.
func (q *Requests) Identify(r *http.Request) (principal string, err error) {
	switch {
	case r.Header.Get("Authorization") != "":
		principal, err = q.byHeader(r)
	case r.TLS != nil && len(r.TLS.PeerCertificates) > 0:
		principal, err = q.byCertificate(r)
	default:
		return "", refusal("no login") // Some clients always ask once without a password, so this does not count as a failure.
	}
	if err == nil && principal == access.Anonymous { // ACLs may not apply to that principal.
		err = refusal("%s is kept for clients that do not log in", access.Anonymous)
	}
	return principal, q.noteFailure(r, err)
}

// noteFailure counts a refusal and holds its answer back. It returns err.
func (q *Requests) noteFailure(r *http.Request, err error) error {
	if errors.Is(err, ErrRefused) {
		q.logins.Failed(r.RemoteAddr, err)
		pause.For(r.Context(), FailureDelay)
	}
	return err
}

// byCertificate checks the chain again, because a connection can outlast a certificate or its authority.
func (q *Requests) byCertificate(r *http.Request) (string, error) {
	chain := r.TLS.PeerCertificates
	subject, err := Subject(chain[0])
	if err == nil {
		err = q.certificates.Watch(chain).Check()
	}
	if err != nil {
		return "", refusal("%v", err)
	}
	return access.Principal(subject), nil
}

func (q *Requests) byHeader(r *http.Request) (string, error) {
	key := string(access.SHA256.Sign(q.key, r.Header.Get("Authorization")))
	q.mu.Lock()
	known := q.remembered[key]
	q.mu.Unlock()
	if time.Now().Before(known.Expires) && !known.Revoked(q.logins.cluster.Policy()) {
		return access.Principal(known.User), nil
	}
	identity, err := q.check(r.Context(), r)
	if err != nil {
		return "", err
	}
	if until := time.Now().Add(rememberFor); identity.Expires.IsZero() || identity.Expires.After(until) {
		identity.Expires = until
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.remembered) == maxRemembered {
		clear(q.remembered)
	}
	q.remembered[key] = *identity
	return access.Principal(identity.User), nil
}

func (q *Requests) check(ctx context.Context, r *http.Request) (*Identity, error) {
	if user, password, given := r.BasicAuth(); given {
		return q.logins.checkPassword(ctx, user, password)
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	token = strings.TrimSpace(token)
	switch bearer := strings.EqualFold(scheme, "Bearer"); {
	case bearer && strings.HasPrefix(token, sessionPrefix):
		return q.logins.checkSession(ctx, token)
	case bearer && q.logins.tokens != nil:
		return q.logins.tokens.check(ctx, token, "")
	}
	return nil, refusal("the Authorization header has neither a password nor a token that this gateway could check")
}
