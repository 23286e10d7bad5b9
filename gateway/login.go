package gateway

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/access"
	"github.com/silt/silt/internal/auth"
	"github.com/silt/silt/internal/pause"
)

// SaslHandshake, v0-1, and SaslAuthenticate, v0-2. After a v0 handshake the tokens are bare frames.
// Another handshake begins a re-authentication, which must keep the mechanism and the user.

// While the Java client re-authenticates, it takes one response each time that its socket wakes it. If TLS decrypts the
// handshake's answer together with earlier ones, it sleeps until they time out. So that answer comes reloginGap after the last.
const reloginGap = 100 * time.Millisecond

// A login is who a connection's client is. Only the goroutine that reads requests changes it.
type login struct {
	caller      access.Caller
	identity    auth.Identity
	certificate *auth.ClientCertificate // Nil unless the client has shown one.
	pending     bool                    // The client has yet to log in for the first time.
	failed      bool
	mechanism   string
	exchange    auth.Exchange // Set from a handshake until the last token.
	bare        bool
}

func (c *conn) permit(a api) permit {
	caller := c.login.caller
	return permit{needs: a.needs, server: c.server, caller: caller, exempt: auth.IsSuperuser(caller.Principal, c.cfg.Security.Superusers)}
}

// shakeHands sets up TLS, and takes the principal from the client's certificate if the listener asks for one.
func (c *conn) shakeHands(ctx context.Context) error {
	if c.encrypted == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, c.cfg.Limits.SlowTimeout)
	defer cancel()
	err := c.encrypted.HandshakeContext(ctx)
	if errors.Is(err, io.EOF) {
		return err // A load balancer's probe.
	}
	if err != nil {
		return fmt.Errorf("%w: %w", errTLS, err)
	}
	if chain := c.encrypted.ConnectionState().PeerCertificates; len(chain) > 0 {
		subject, err := auth.Subject(chain[0])
		if err != nil {
			return fmt.Errorf("%w: %w", errTLS, err)
		}
		c.login.caller.Principal, c.login.certificate = access.Principal(subject), c.security.certificates.Watch(chain)
	}
	return nil
}

// admits says why a request is not served, as far as that follows from the login.
func (c *conn) admits(key kmsg.Key) error {
	var reason string
	switch l := &c.login; {
	case l.exchange != nil && key != kmsg.SASLAuthenticate:
		reason = "a login is under way"
	case l.exchange != nil, key == kmsg.SASLHandshake:
	case l.pending && key != kmsg.ApiVersions:
		reason = "this listener needs a SASL login"
	case !l.identity.Expires.IsZero() && time.Now().After(l.identity.Expires):
		reason = "the session has expired"
	case l.identity.Revoked(c.store.Policy()):
		reason = "the password has changed, or the user was deleted"
	case l.certificate != nil:
		if err := l.certificate.Check(); err != nil {
			reason = err.Error()
		}
	}
	if reason != "" {
		return fmt.Errorf("%w: %s refused: %s", errNotLoggedIn, key.Name(), reason)
	}
	return nil
}

// Both requests are served before the next is read, because they decide how that one is treated.
func beginHandshake(ctx context.Context, c *conn, call *call) func() kmsg.Response {
	resp, again := c.saslHandshake(call.request.(*kmsg.SASLHandshakeRequest)), !c.login.pending
	return func() kmsg.Response {
		if again && c.encrypted != nil {
			pause.For(ctx, reloginGap-c.sinceLastAnswer())
		}
		return resp
	}
}

func beginAuthenticate(ctx context.Context, c *conn, call *call) func() kmsg.Response {
	resp := c.saslAuthenticate(ctx, call.request.(*kmsg.SASLAuthenticateRequest))
	return func() kmsg.Response { return resp }
}

func (c *conn) saslHandshake(req *kmsg.SASLHandshakeRequest) kmsg.Response {
	resp, l := responseTo[*kmsg.SASLHandshakeResponse](req), &c.login
	if !c.listeners[c.listener].protocol.sasl {
		resp.ErrorCode = kerr.IllegalSaslState.Code
		return resp
	}
	resp.SupportedMechanisms = c.security.logins.Mechanisms()
	if l.exchange = c.security.logins.Begin(req.Mechanism); l.exchange == nil {
		resp.ErrorCode = kerr.UnsupportedSaslMechanism.Code
		c.failLogin(fmt.Errorf("there is no mechanism %.50q", req.Mechanism))
		return resp
	}
	if !l.pending && req.Mechanism != l.mechanism {
		l.exchange = func(context.Context, []byte) ([]byte, *auth.Identity, error) {
			return nil, nil, fmt.Errorf("%w: a re-authentication must keep the mechanism", auth.ErrRefused)
		}
	}
	l.mechanism, l.bare = req.Mechanism, req.Version == 0
	return resp
}

func (c *conn) saslAuthenticate(ctx context.Context, req *kmsg.SASLAuthenticateRequest) kmsg.Response {
	resp, l := responseTo[*kmsg.SASLAuthenticateResponse](req), &c.login
	if l.exchange == nil {
		resp.ErrorCode, resp.ErrorMessage = adminCodes.explain(refuse(kerr.IllegalSaslState, "no SASL handshake has begun a login"))
		return resp
	}
	answer, err := c.exchangeToken(ctx, req.SASLAuthBytes)
	switch {
	case errors.Is(err, auth.ErrRefused):
		resp.ErrorCode, resp.ErrorMessage = kerr.SaslAuthenticationFailed.Code, new("Authentication failed: invalid credentials")
	case err != nil:
		return nil // Clients take any error code as final, and try again after a closed connection.
	case l.exchange == nil && !l.identity.Expires.IsZero():
		resp.SessionLifetimeMillis = max(time.Until(l.identity.Expires).Milliseconds(), 1)
	}
	resp.SASLAuthBytes = answer
	return resp
}

func (c *conn) exchangeBareToken(ctx context.Context) error {
	size, err := c.readSize(0, c.cfg.Limits.MaxSmallRequestBytes)
	if err != nil {
		return err
	}
	token, hold, err := c.receiveOther(ctx, size)
	if err != nil {
		return err
	}
	answer, err := c.exchangeToken(ctx, token)
	if hold.Release(); err != nil {
		return err
	}
	return c.write(net.Buffers{append(binary.BigEndian.AppendUint32(nil, uint32(len(answer))), answer...)}, c.cfg.Limits.SlowTimeout, func() {})
}

func (c *conn) exchangeToken(ctx context.Context, token []byte) ([]byte, error) {
	l := &c.login
	checking, cancel := context.WithTimeout(ctx, c.cfg.Limits.SlowTimeout)
	defer cancel()
	answer, identity, err := l.exchange(checking, token)
	switch {
	case identity == nil:
	case !l.pending && identity.User != l.identity.User:
		err = fmt.Errorf("%w: a re-authentication must keep the user", auth.ErrRefused)
	case access.Principal(identity.User) == access.Anonymous: // ACLs might not bind it.
		err = fmt.Errorf("%w: %s is kept for clients that do not log in", auth.ErrRefused, access.Anonymous)
	}
	if err != nil {
		c.failLogin(err)
		pause.For(ctx, auth.FailureDelay)
		return nil, err
	}
	if identity == nil {
		return answer, nil
	}
	if lifetime := c.cfg.Security.SessionLifetime; lifetime > 0 && (identity.Expires.IsZero() || time.Until(identity.Expires) > lifetime) {
		identity.Expires = time.Now().Add(lifetime)
	}
	l.identity, l.caller.Principal = *identity, access.Principal(identity.User)
	l.pending, l.exchange, l.bare = false, nil, false
	c.security.logins.Succeeded()
	return answer, nil
}

func (c *conn) failLogin(err error) {
	c.login.failed = true
	c.security.logins.Failed(c.socket.RemoteAddr().String(), err)
}
