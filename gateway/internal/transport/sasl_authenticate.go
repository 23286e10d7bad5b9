package transport

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/internal/auth"
)

// saslAuthenticate serves SaslAuthenticate, v0-2, which carries one token of a login.
func (c *conn) saslAuthenticate(ctx context.Context, req *kmsg.SASLAuthenticateRequest) kmsg.Response {
	resp, l := api.ResponseTo[*kmsg.SASLAuthenticateResponse](req), &c.login
	if l.exchange == nil {
		resp.ErrorCode, resp.ErrorMessage = api.AdminCodes.Explain(api.Refuse(kerr.IllegalSaslState, "no SASL handshake has begun a login"))
		return resp
	}
	answer, err := c.exchangeToken(ctx, req.SASLAuthBytes)
	switch {
	case errors.Is(err, auth.ErrRefused):
		resp.ErrorCode, resp.ErrorMessage = kerr.SaslAuthenticationFailed.Code, new("Authentication failed: invalid credentials")
	case err != nil:
		return nil // The connection closes unanswered: clients retry after that, but take any error code as final.
	case l.exchange == nil && !l.identity.Expires.IsZero():
		resp.SessionLifetimeMillis = max(time.Until(l.identity.Expires).Milliseconds(), 1)
	}
	resp.SASLAuthBytes = answer
	return resp
}
