package transport

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/internal/auth"
	"github.com/silt/silt/internal/pause"
)

// beginHandshake serves SaslHandshake, v0-1. After v0, the client sends bare tokens in place of SaslAuthenticate. A handshake
// after a login begins a re-authentication, which must keep the mechanism and the user.
func (c *conn) beginHandshake(ctx context.Context, req *kmsg.SASLHandshakeRequest) func() kmsg.Response {
	resp, again := c.saslHandshake(req), !c.login.pending
	return func() kmsg.Response {
		if again && c.encrypted != nil {
			pause.For(ctx, reloginGap-c.sinceLastAnswer())
		}
		return resp
	}
}

func (c *conn) saslHandshake(req *kmsg.SASLHandshakeRequest) kmsg.Response {
	resp, l := api.ResponseTo[*kmsg.SASLHandshakeResponse](req), &c.login
	if !l.required {
		resp.ErrorCode = kerr.IllegalSaslState.Code
		return resp
	}
	resp.SupportedMechanisms = c.server.Logins.Mechanisms()
	if l.exchange = c.server.Logins.Begin(req.Mechanism); l.exchange == nil {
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
