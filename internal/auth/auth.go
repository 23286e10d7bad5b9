// Package auth finds out who a client is: by SASL, by its certificate, or by HTTP Basic.
package auth

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"time"

	"github.com/silt/silt/internal/access"
	"github.com/silt/silt/metadata"
)

// ErrRefused is all that a client is told of a login that failed. What wraps it is for the log, and holds no secret.
var ErrRefused = errors.New("authentication failed")

func refusal(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrRefused, fmt.Sprintf(format, args...))
}

// An Identity is whom a client has proved to be.
type Identity struct {
	User    string
	Stored  bool      // The user is one of the cluster's own, and can be deleted.
	Expires time.Time // Zero if the proof does not.
}

// An Exchange is one login. It is given each message of the client, until it returns an identity or an error.
type Exchange func(ctx context.Context, message []byte) (answer []byte, done *Identity, err error)

// Logins checks passwords against the cluster's users, and tokens against their issuer.
type Logins struct {
	store  *metadata.Store
	tokens *Tokens
	// hashing keeps a flood of wrong passwords to half of the processors.
	hashing chan struct{}
	decoy   []byte
}

// NewLogins returns the logins of a cluster. tokens may be nil.
func NewLogins(ctx context.Context, store *metadata.Store, tokens *Tokens) (*Logins, error) {
	secret, err := store.PeerSecret(ctx)
	return &Logins{
		store: store, tokens: tokens, hashing: make(chan struct{}, max(1, runtime.GOMAXPROCS(0)/2)),
		decoy: access.SHA256.Sign(secret, "salts of unknown users"),
	}, err
}

// Mechanisms lists the SASL mechanisms that Begin knows.
func (l *Logins) Mechanisms() []string {
	mechanisms := []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"}
	if l.tokens != nil {
		mechanisms = append(mechanisms, "OAUTHBEARER")
	}
	return mechanisms
}

// Begin returns nil for any other mechanism.
func (l *Logins) Begin(mechanism string) Exchange {
	switch {
	case mechanism == "PLAIN":
		return l.plain
	case mechanism == "SCRAM-SHA-256":
		return (&scram{logins: l, mechanism: access.SHA256}).step
	case mechanism == "SCRAM-SHA-512":
		return (&scram{logins: l, mechanism: access.SHA512}).step
	case mechanism == "OAUTHBEARER" && l.tokens != nil:
		return (&bearer{tokens: l.tokens}).step
	}
	return nil
}

// plain is RFC 4616.
func (l *Logins) plain(ctx context.Context, message []byte) ([]byte, *Identity, error) {
	parts := strings.Split(string(message), "\x00")
	if len(parts) != 3 || parts[0] != "" && parts[0] != parts[1] {
		return nil, nil, refusal("the PLAIN message is malformed, or asks to act as another user")
	}
	if err := l.CheckPassword(ctx, parts[1], parts[2]); err != nil {
		return nil, nil, err
	}
	return nil, &Identity{User: parts[1], Stored: true}, nil
}

// policy lets a user log in the moment that it is created, and go on logging in while Postgres is away.
func (l *Logins) policy(ctx context.Context) *access.Policy {
	looked := make(chan struct{})
	go func() {
		defer close(looked)
		_, _ = l.store.FreshPolicy(ctx)
	}()
	select {
	case <-looked:
	case <-time.After(250 * time.Millisecond):
	}
	return l.store.Policy()
}

// verifier makes one up for an unknown user, so that neither answers nor their timing tell who exists.
// A made-up name is not logged either: it is often a password in the wrong field.
func (l *Logins) verifier(p *access.Policy, id access.Credential) (_ access.Verifier, wrong error) {
	if v, known := p.Verifiers[id]; known {
		return v, refusal("wrong password for %q", id.User)
	}
	salt := id.Mechanism.Sign(l.decoy, id.User)[:saltBytes]
	return access.Verifier{Iterations: access.MinIterations, Salt: salt}, refusal("unknown user, or none for this mechanism")
}

// CheckPassword accepts the password of any of a user's SCRAM credentials.
func (l *Logins) CheckPassword(ctx context.Context, user, password string) (wrong error) {
	p := l.policy(ctx)
	select {
	case l.hashing <- struct{}{}:
		defer func() { <-l.hashing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for _, m := range access.Mechanisms {
		v, err := l.verifier(p, access.Credential{User: user, Mechanism: m})
		if m.Recognises(v, password) {
			return nil
		}
		if wrong == nil || v.StoredKey != nil {
			wrong = err
		}
	}
	return wrong
}

const saltBytes = 24

// SetPassword adds to a change what makes a password the user's for every mechanism, unless it is already.
func SetPassword(c *access.Change, p *access.Policy, user, password string) error {
	for _, m := range access.Mechanisms {
		id := access.Credential{User: user, Mechanism: m}
		if old, known := p.Verifiers[id]; known && m.Recognises(old, password) {
			continue
		}
		salt := make([]byte, saltBytes)
		_, _ = rand.Read(salt) // It never fails.
		v, err := m.FromPassword(password, salt, access.MinIterations)
		if err != nil {
			return err
		}
		if c.Verifiers == nil {
			c.Verifiers = map[access.Credential]*access.Verifier{}
		}
		c.Verifiers[id] = &v
	}
	return nil
}
