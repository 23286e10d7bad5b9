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

// ErrRefused is all that a client is told of a login that failed. What wraps it is for the log, and holds no secret.
var ErrRefused = errors.New("authentication failed")

func refusal(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrRefused, fmt.Sprintf(format, args...))
}

// An Identity is whom a client has proved to be.
type Identity struct {
	User    string
	Expires time.Time // Zero if the proof does not.

	// The credential that recognised the password. A token has none.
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
	// hashing keeps a flood of wrong passwords to half of the processors.
	hashing chan struct{}
	decoy   []byte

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
			Name: "silt_logins_total", Help: "SASL logins, and passwords that the console refused.",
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
	identity, err := l.checkPassword(ctx, parts[1], parts[2])
	return nil, identity, err
}

// policy lets a user log in the moment that it is created, and go on logging in while Postgres is away.
func (l *Logins) policy(ctx context.Context) *access.Policy {
	looked := make(chan struct{})
	go func() {
		defer close(looked)
		_, _ = l.cluster.FreshPolicy(ctx)
	}()
	select {
	case <-looked:
	case <-time.After(250 * time.Millisecond):
	}
	return l.cluster.Policy()
}

// verifier makes one up for an unknown user, so that neither answers nor their timing tell who exists.
// A made-up name is not logged either: it is often a password in the wrong field.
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
