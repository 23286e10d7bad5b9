package gateway

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/silt/silt/gateway/internal/transport"
	"github.com/silt/silt/internal/access"
	"github.com/silt/silt/internal/auth"
)

// Security says how clients prove who they are, and whom ACLs bind.
type Security struct {
	TLSCert, TLSKey string // PEM files, for the ssl:// and sasl_ssl:// listeners and for Config.Web.
	TLSClientCA     string // With it, the clients of an ssl:// listener need a certificate.

	AdminPassword string   // A cluster applies each value only once.
	Superusers    []string // Principals besides User:admin.
	ACLs          bool     // Makes ACLs apply to anonymous clients too, in the whole cluster.

	PublicLag     bool // Name groups and topics in the metrics even if the cluster has logins or ACLs.
	PublicClients bool // The same for principals and client ids.

	OAuthIssuer, OAuthAudience, OAuthClaim string
	SessionLifetime                        time.Duration // Zero means that a login lasts as long as its password or token is valid.
}

// security holds what a gateway has built from its Security settings.
type security struct {
	certificates *auth.Certificates
	tokens       *auth.Tokens
	logins       *auth.Logins
}

// prepareSecurity checks the security flags and loads the certificates. It does not need Postgres.
func (s *server) prepareSecurity() (err error) {
	cfg := &s.cfg.Security
	cfg.OAuthIssuer, cfg.OAuthAudience = strings.TrimSpace(cfg.OAuthIssuer), strings.TrimSpace(cfg.OAuthAudience)
	switch encrypts := s.listensWith(transport.SSL, transport.SASLSSL); {
	case encrypts && (cfg.TLSCert == "" || cfg.TLSKey == ""):
		return errors.New("an ssl:// or sasl_ssl:// listener needs --tls-cert and --tls-key")
	case !encrypts && s.cfg.Web == "" && cfg.TLSCert+cfg.TLSKey != "":
		return errors.New("--tls-cert and --tls-key would protect nothing; put ssl:// or sasl_ssl:// before a --listen address, or give --web")
	case !s.listensWith(transport.SSL) && cfg.TLSClientCA != "":
		return errors.New("--tls-client-ca needs an ssl:// listener; the clients of a sasl_ssl:// one log in instead")
	case !s.listensWith(transport.SASLPlaintext, transport.SASLSSL) && cfg.OAuthIssuer != "":
		return errors.New("--oauth-issuer would protect nothing; put sasl_ssl:// or sasl_plaintext:// before a --listen address")
	case cfg.OAuthIssuer == "" && cfg.OAuthAudience != "":
		return errors.New("--oauth-audience needs --oauth-issuer")
	case cfg.SessionLifetime != 0 && cfg.SessionLifetime < time.Second:
		return errors.New("--session-lifetime must be 0 or at least 1s")
	case cfg.TLSCert+cfg.TLSKey != "":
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

func (s *server) listensWith(protocols ...transport.Protocol) bool {
	return slices.ContainsFunc(s.listeners, func(l transport.Listener) bool { return slices.Contains(protocols, l.Protocol) })
}

// identifies reports whether a listener's clients must say who they are.
func (s *server) identifies(l transport.Listener) bool {
	return l.Protocol.SASL || l.Protocol.TLS && s.cfg.Security.TLSClientCA != ""
}

// encryption returns the TLS settings of a listener, or nil if it has no TLS.
func (s *server) encryption(l transport.Listener) *tls.Config {
	if !l.Protocol.TLS {
		return nil
	}
	return s.security.certificates.Config(!l.Protocol.SASL && s.identifies(l))
}

// recordSecurity stores in Postgres the settings that must hold for the whole cluster, whatever flags another process is given.
// It then sets up logins.
func (s *server) recordSecurity(ctx context.Context) (err error) {
	cfg := s.cfg.Security
	var refused error
	err = s.store.Policy.Change(ctx, func(p *access.Policy) (change access.Change) {
		change, refused = s.securityChange(p)
		return change
	})
	if err == nil {
		_, err = s.store.Policy.Fresh(ctx)
	}
	if err != nil {
		return fmt.Errorf("record the security settings: %w", err)
	}
	if refused != nil {
		return refused
	}
	if cfg.AdminPassword != "" && !s.store.Policy.Current().IsAdminPassword(cfg.AdminPassword) {
		s.log.Warn("this --admin-password was applied before, and admin has been changed since; only a new value resets it")
	}
	secret, err := s.store.Binding.PeerSecret(ctx)
	if err != nil {
		return err
	}
	users := auth.Cluster{Secret: secret, Policy: s.store.Policy.Current, FreshPolicy: s.store.Policy.Fresh}
	s.security.logins = auth.NewLogins(users, s.security.tokens, s.log, s.web.Metrics)
	s.web.Guard(s.security.logins.PageGuard(cfg.Superusers))
	return nil
}

// securityChange returns what this gateway's flags change in a policy. It refuses flags under which
// ACLs would deny everything for good, because there is no ACL yet and no superuser to create one.
func (s *server) securityChange(p *access.Policy) (access.Change, error) {
	cfg, identifies := s.cfg.Security, slices.ContainsFunc(s.listeners, s.identifies)
	// Whoever gives both --web and a password expects the console to ask for it, whatever the listeners do.
	guards := identifies || s.cfg.Web != "" && cfg.AdminPassword != ""
	change := access.Change{Enforce: cfg.ACLs && !p.Enforced, Guard: guards && !p.Guarded}
	if cfg.AdminPassword != "" {
		if err := p.ApplyAdminPassword(&change, s.clusterID, cfg.AdminPassword); err != nil {
			return access.Change{}, err
		}
	}
	switch {
	case !identifies && !change.Enforce, len(cfg.Superusers) > 0, len(p.ACLs) > 0:
		return change, nil
	case identifies && !s.listensWith(transport.SASLPlaintext, transport.SASLSSL):
		return access.Change{}, errors.New("--tls-client-ca needs a certificate's subject in --superusers, such as User:CN=ops, " +
			"or nobody could create the first ACL")
	case p.HasUser(access.Admin), len(change.Verifiers) > 0:
		return change, nil
	default:
		return access.Change{}, errors.New("logins and --acls need a new --admin-password or --superusers, or nobody could create the first ACL")
	}
}

// warnings returns what to log about a listener: that nobody can log in to it, or what it leaves open to the network.
func (s *server) warnings(l transport.Listener, p *access.Policy) (texts []string) {
	if l.Protocol.SASL && len(p.Verifiers) == 0 && s.security.tokens == nil {
		texts = append(texts, "nobody can log in, because there are no users; --admin-password creates the first")
	}
	switch {
	case l.OnLoopback():
	case !s.identifies(l) && p.Enforced:
		texts = append(texts, "no authentication: anyone who can reach this address can do what ACLs allow "+access.Anonymous)
	case !s.identifies(l):
		texts = append(texts, "no authentication: anyone who can reach this address can read and write every topic")
	case !l.Protocol.TLS:
		texts = append(texts, "no TLS: passwords, tokens and records can be read on the network")
	}
	return texts
}
