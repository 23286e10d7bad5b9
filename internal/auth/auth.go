// Package auth finds out who a client is: by SASL, by its certificate, or by HTTP Basic.
package auth

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"

	"github.com/silt/silt/internal/access"
)

// FailureDelay is how long the answer to a failed login is held back, which slows the guessing of passwords.
const FailureDelay = 100 * time.Millisecond

// ErrRefused is all that a client is told about a failed login. The errors that wrap it give the reason for the log, and hold no secret.
var ErrRefused = errors.New("authentication failed")

func refusal(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrRefused, fmt.Sprintf(format, args...))
}

// An Identity is whom a client has proved to be.
type Identity struct {
	User    string
	Expires time.Time // When the client's token expires. It is zero for a password.

	// These fields identify the credential that the password matched. They are zero after a login with a token.
	mechanism access.Mechanism
	storedKey []byte
}

// Revoked reports whether the credential that the client logged in with has since been changed or deleted.
func (id Identity) Revoked(p *access.Policy) bool {
	return id.storedKey != nil && !bytes.Equal(id.storedKey, p.Verifiers[access.Credential{User: id.User, Mechanism: id.mechanism}].StoredKey)
}

// An Exchange is one login. It is given each message of the client, until it returns an identity or an error.
type Exchange func(ctx context.Context, message []byte) (answer []byte, done *Identity, err error)

// A Cluster is what logins need to know of the cluster whose users they check.
type Cluster struct {
	// Secret is the same in every process, so they all make up the same salt for an unknown user.
	Secret []byte
	// Policy returns this process's copy of the security settings, without waiting.
	Policy func() *access.Policy
	// FreshPolicy brings that copy up to date.
	FreshPolicy func(context.Context) (*access.Policy, error)
}

// Logins checks passwords against the cluster's users, and tokens against their issuer.
type Logins struct {
	cluster Cluster
	tokens  *Tokens
	// hashing limits how many passwords are hashed at once, so that a flood of wrong ones takes at most half of the processors.
	hashing chan struct{}
	decoy   []byte // The key from which the salts of unknown users are derived.

	log        *slog.Logger
	logFailure rate.Sometimes
	results    *prometheus.CounterVec
}

// NewLogins returns the logins of a cluster. tokens may be nil.
func NewLogins(cluster Cluster, tokens *Tokens, log *slog.Logger, metrics prometheus.Registerer) *Logins {
	return &Logins{
		cluster: cluster, tokens: tokens, hashing: make(chan struct{}, max(1, runtime.GOMAXPROCS(0)/2)),
		decoy: access.SHA256.Sign(cluster.Secret, "salts of unknown users"),
		log:   log, logFailure: rate.Sometimes{Interval: time.Second},
		results: promauto.With(metrics).NewCounterVec(prometheus.CounterOpts{
			Name: "silt_logins_total", Help: "SASL logins, and those that the console, the schema registry or the Iceberg catalog refused.",
		}, []string{"result"}),
	}
}

// Succeeded counts a login.
func (l *Logins) Succeeded() { l.results.WithLabelValues("accepted").Inc() }

// Failed counts a login that failed, and logs at most one a second.
func (l *Logins) Failed(client string, err error) {
	l.results.WithLabelValues("refused").Inc()
	l.logFailure.Do(func() { l.log.Info("a login failed", "client", client, "err", err) })
}

// Mechanisms lists the SASL mechanisms that Begin knows.
func (l *Logins) Mechanisms() []string {
	mechanisms := []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"}
	if l.tokens != nil {
		mechanisms = append(mechanisms, "OAUTHBEARER")
	}
	return mechanisms
}

// Begin starts a login. It returns nil if the mechanism is not one of Mechanisms.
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

// plain is the Exchange of SASL PLAIN (RFC 4616).
func (l *Logins) plain(ctx context.Context, message []byte) ([]byte, *Identity, error) {
	parts := strings.Split(string(message), "\x00")
	if len(parts) != 3 || parts[0] != "" && parts[0] != parts[1] {
		return nil, nil, refusal("the PLAIN message is malformed, or asks to act as another user")
	}
	identity, err := l.checkPassword(ctx, parts[1], parts[2])
	return nil, identity, err
}

// policy returns the security settings to check a login against. It refreshes them first, so that a user can log in the moment that
// it is created. It waits only briefly for that and then uses the last known settings, so that logins go on while Postgres is unreachable.
func (l *Logins) policy(ctx context.Context) *access.Policy {
	refreshed := make(chan struct{})
	go func() {
		defer close(refreshed)
		_, _ = l.cluster.FreshPolicy(ctx)
	}()
	select {
	case <-refreshed:
	case <-time.After(250 * time.Millisecond):
	}
	return l.cluster.Policy()
}

// verifier returns a credential's verifier, and the error to report if the password does not match it. For an unknown user it makes up
// a verifier, so that neither the answers nor their timing reveal which users exist. The error leaves out an unknown user's name,
// because that name is often a password that was typed into the wrong field.
func (l *Logins) verifier(p *access.Policy, id access.Credential) (_ access.Verifier, wrong error) {
	if v, known := p.Verifiers[id]; known {
		return v, refusal("wrong password for %q", id.User)
	}
	salt := id.Mechanism.Sign(l.decoy, id.User)[:access.SaltBytes]
	return access.Verifier{Iterations: access.MinIterations, Salt: salt}, refusal("unknown user, or none for this mechanism")
}

// checkPassword accepts the password of any of a user's SCRAM credentials.
func (l *Logins) checkPassword(ctx context.Context, user, password string) (_ *Identity, wrong error) {
	p := l.policy(ctx)
	user = p.UserNamed(user)
	select {
	case l.hashing <- struct{}{}:
		defer func() { <-l.hashing }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	for _, m := range access.Mechanisms {
		v, err := l.verifier(p, access.Credential{User: user, Mechanism: m})
		if m.Recognises(v, password) {
			return &Identity{User: user, mechanism: m, storedKey: v.StoredKey}, nil
		}
		if wrong == nil || v.StoredKey != nil {
			wrong = err
		}
	}
	return nil, wrong
}
