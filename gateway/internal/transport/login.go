package transport

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/access"
	"github.com/silt/silt/internal/auth"
	"github.com/silt/silt/internal/pause"
)

// reloginGap is the least time between an earlier answer and the answer to a handshake that begins a re-authentication. While
// the Java client re-authenticates, it takes only one response each time that its socket wakes it. If TLS decrypts the
// handshake's answer together with earlier ones, the client sleeps until those requests time out.
const reloginGap = 100 * time.Millisecond

// A login says who a connection's client is. Only the goroutine that reads requests changes it.
type login struct {
	caller      access.Caller
	identity    auth.Identity
	certificate *auth.ClientCertificate // Nil unless the client has shown one.
	required    bool                    // The listener asks for SASL.
	pending     bool                    // The client has yet to log in for the first time.
	failed      bool
	mechanism   string
	exchange    auth.Exchange // Set from a handshake until the last token.
	bare        bool          // The next frame is a token without a Kafka header.
}

// shakeHands sets up TLS, and takes the principal from the client's certificate if the listener asks for one.
func (c *conn) shakeHands(ctx context.Context) error {
	if c.encrypted == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, c.server.Limits.SlowTimeout)
	defer cancel()
	err := c.encrypted.HandshakeContext(ctx)
	if errors.Is(err, io.EOF) {
		return err // A load balancer's probe closes without a handshake, which is not a fault.
	}
	if err != nil {
		return fmt.Errorf("%w: %w", errTLS, err)
	}
	if chain := c.encrypted.ConnectionState().PeerCertificates; len(chain) > 0 {
		subject, err := auth.Subject(chain[0])
		if err != nil {
			return fmt.Errorf("%w: %w", errTLS, err)
		}
		c.login.caller.Principal, c.login.certificate = access.Principal(subject), c.server.Certificates.Watch(chain)
	}
	return nil
}

// admits returns an error if the state of the login forbids a request to this API.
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
	case l.identity.Revoked(c.server.Policy()):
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

// exchangeBareToken serves one step of a login after a v0 handshake, where tokens are frames without a Kafka header.
func (c *conn) exchangeBareToken(ctx context.Context) error {
	size, err := c.readSize(0, c.server.Limits.MaxSmallRequestBytes)
	if err != nil {
		return err
	}
	token, hold, err := c.receiveOther(ctx, size)
	if err != nil {
		return err
	}
	answer, err := c.exchangeToken(ctx, token)
	hold.Release()
	if err != nil {
		return err
	}
	return c.write(net.Buffers{append(binary.BigEndian.AppendUint32(nil, uint32(len(answer))), answer...)}, c.server.Limits.SlowTimeout, func() {})
}

func (c *conn) exchangeToken(ctx context.Context, token []byte) ([]byte, error) {
	l := &c.login
	checking, cancel := context.WithTimeout(ctx, c.server.Limits.SlowTimeout)
	defer cancel()
	answer, identity, err := l.exchange(checking, token)
	switch {
	case identity == nil:
	case !l.pending && identity.User != l.identity.User:
		err = fmt.Errorf("%w: a re-authentication must keep the user", auth.ErrRefused)
	case access.Principal(identity.User) == access.Anonymous: // ACLs may not apply to that principal.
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
	if lifetime := c.server.SessionLifetime; lifetime > 0 && (identity.Expires.IsZero() || time.Until(identity.Expires) > lifetime) {
		identity.Expires = time.Now().Add(lifetime)
	}
	l.identity, l.caller.Principal = *identity, access.Principal(identity.User)
	l.pending, l.exchange, l.bare = false, nil, false
	c.server.Logins.Succeeded()
	return answer, nil
}

func (c *conn) failLogin(err error) {
	c.login.failed = true
	c.server.Logins.Failed(c.socket.RemoteAddr().String(), err)
}
