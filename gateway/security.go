package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/silt/silt/internal/access"
	"github.com/silt/silt/internal/auth"
)

// Security says how clients prove who they are, and whether ACLs decide what they may do.
type Security struct {
	TLSCert, TLSKey string // PEM files, for the ssl:// and sasl_ssl:// listeners.
	TLSClientCA     string // With it, the clients of an ssl:// listener need a certificate.

	AdminPassword string
	Superusers    []string // Principals besides User:admin.
	ACLs          bool     // Turns them on for the whole cluster.

	OAuthIssuer, OAuthAudience, OAuthClaim string
	SessionLifetime                        time.Duration // Zero means that a login lasts as long as its proof.
}

// security is what a gateway has made of its Security.
type security struct {
	certificates *auth.Certificates
	tokens       *auth.Tokens
	logins       *auth.Logins

	logDenial, logFailure rate.Sometimes
}

// prepareSecurity checks all that needs no Postgres.
func (s *server) prepareSecurity() (err error) {
	cfg := &s.cfg.Security
	cfg.OAuthIssuer, cfg.OAuthAudience = strings.TrimSpace(cfg.OAuthIssuer), strings.TrimSpace(cfg.OAuthAudience)
	s.security.logDenial.Interval, s.security.logFailure.Interval = time.Second, time.Second
	uses := func(protocols ...protocol) bool {
		return slices.ContainsFunc(s.listeners, func(l listener) bool { return slices.Contains(protocols, l.protocol) })
	}
	switch encrypts := uses(ssl, saslSSL); {
	case encrypts && (cfg.TLSCert == "" || cfg.TLSKey == ""):
		return errors.New("an ssl:// or sasl_ssl:// listener needs --tls-cert and --tls-key")
	case !encrypts && cfg.TLSCert+cfg.TLSKey != "":
		return errors.New("--tls-cert and --tls-key would protect nothing; put ssl:// or sasl_ssl:// before a --listen address")
	case !uses(ssl) && cfg.TLSClientCA != "":
		return errors.New("--tls-client-ca needs an ssl:// listener; the clients of a sasl_ssl:// one log in instead")
	case !uses(saslPlaintext, saslSSL) && cfg.OAuthIssuer != "":
		return errors.New("--oauth-issuer would protect nothing; put sasl_ssl:// or sasl_plaintext:// before a --listen address")
	case cfg.OAuthIssuer == "" && cfg.OAuthAudience != "":
		return errors.New("--oauth-audience needs --oauth-issuer")
	case cfg.SessionLifetime != 0 && cfg.SessionLifetime < time.Second:
		return errors.New("--session-lifetime must be 0 or at least 1s")
	case encrypts:
		if s.security.certificates, err = auth.LoadCertificates(cfg.TLSCert, cfg.TLSKey, cfg.TLSClientCA, s.log); err != nil {
			return err
		}
	}
	if cfg.Superusers, err = auth.ParseSuperusers(cfg.Superusers); err != nil {
		return err
	}
	if cfg.OAuthIssuer != "" {
		s.security.tokens, err = auth.NewTokens(cfg.OAuthIssuer, cfg.OAuthAudience, cmp.Or(strings.TrimSpace(cfg.OAuthClaim), "sub"))
	}
	return err
}

// identifies reports whether a listener's clients must say who they are.
func (s *server) identifies(l listener) bool {
	return l.protocol.sasl || l.protocol.tls && s.cfg.Security.TLSClientCA != ""
}

// recordSecurity puts in Postgres what must hold for the whole cluster, whatever flags another process is given.
func (s *server) recordSecurity(ctx context.Context) (err error) {
	cfg := s.cfg.Security
	var refused error
	err = s.store.ChangePolicy(ctx, func(p *access.Policy) access.Change {
		change := access.Change{Enforce: cfg.ACLs && !p.Enforced, Guard: !p.Guarded && slices.ContainsFunc(s.listeners, s.identifies)}
		if cfg.AdminPassword != "" {
			refused = auth.SetPassword(&change, p, access.Admin, cfg.AdminPassword)
		} else if change.Enforce && len(cfg.Superusers) == 0 && !p.HasUser(access.Admin) {
			refused = errors.New("--acls needs --admin-password or --superusers, or nobody could create the first ACL")
		}
		if refused != nil {
			return access.Change{}
		}
		return change
	})
	if err == nil {
		_, err = s.store.FreshPolicy(ctx)
	}
	if err != nil {
		return fmt.Errorf("record the security settings: %w", err)
	}
	if refused != nil {
		return refused
	}
	if s.security.logins, err = auth.NewLogins(ctx, s.store, s.security.tokens); err == nil {
		s.web.Guard(s.security.logins.PageGuard(cfg.Superusers))
	}
	return err
}

// warnings says what a listener leaves open beyond loopback, and whether it is closed to all.
func (s *server) warnings(l listener, p *access.Policy) (texts []string) {
	if l.protocol.sasl && len(p.Verifiers) == 0 && s.security.tokens == nil {
		texts = append(texts, "nobody can log in, because there are no users; --admin-password creates the first")
	}
	switch {
	case l.onLoopback():
	case !s.identifies(l) && p.Enforced:
		texts = append(texts, "no authentication: anyone who can reach this address can do what ACLs allow "+access.Anonymous)
	case !s.identifies(l):
		texts = append(texts, "no authentication: anyone who can reach this address can read and write every topic")
	case !l.protocol.tls:
		texts = append(texts, "no TLS: passwords, tokens and records can be read on the network")
	}
	return texts
}

// readPolicy returns the security settings as Postgres has them now, to a caller who may see them.
func (c *conn) readPolicy(ctx context.Context) (*access.Policy, error) {
	if err := permitOf(ctx).cluster(); err != nil {
		return nil, err
	}
	return c.store.FreshPolicy(ctx)
}

// changePolicy changes them for a caller who may.
func (c *conn) changePolicy(ctx context.Context, decide func(*access.Policy) access.Change) error {
	if err := permitOf(ctx).cluster(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, adminPatience)
	defer cancel()
	return c.store.ChangePolicy(ctx, decide)
}
