package iceberg

import (
	"errors"
	"net/http"
	"net/netip"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/access"
	"github.com/silt/silt/internal/auth"
)

const maxFormBytes = 16 << 10

// loggedIn refuses every anonymous caller of a secured cluster, as the schema registry does.
func loggedIn(serve handler) handler {
	return func(c *call) error {
		c.mayRead = func(string) bool { return true }
		if !c.Policy().Secured() {
			return serve(c)
		}
		principal, err := c.Logins.Identify(c.r)
		if errors.Is(err, auth.ErrRefused) {
			return refuse(http.StatusUnauthorized, "NotAuthorizedException",
				"log in as one of the cluster's users, with its password, a token or a client certificate")
		} else if err != nil {
			return err
		}
		if !auth.IsSuperuser(principal, c.Superusers) {
			from, _ := netip.ParseAddrPort(c.r.RemoteAddr) // A listener for TCP gives no other form.
			policy, caller := c.Policy(), access.Caller{Principal: principal, Host: from.Addr().Unmap().WithZone("")}
			c.mayRead = func(topic string) bool {
				return policy.Allows(caller, kmsg.ACLOperationRead, kmsg.ACLResourceTypeTopic, topic)
			}
		}
		return serve(c)
	}
}

// getToken is OAuth's token endpoint, with a user's name and password as the client's id and secret. DuckDB can send a password in no
// other way. Every grant needs the password, so a token cannot be used to get another.
func (c *call) getToken() error {
	c.r.Body = http.MaxBytesReader(c.w, c.r.Body, maxFormBytes)
	user, password, given := c.r.BasicAuth()
	if !given {
		user, password = c.r.PostFormValue("client_id"), c.r.PostFormValue("client_secret")
	}
	token, err := "open", error(nil) // A cluster that is not secured reads no token.
	if c.Policy().Secured() {
		token, err = c.Logins.OpenSession(c.r, user, password)
	}
	if errors.Is(err, auth.ErrRefused) {
		return c.answer(http.StatusUnauthorized, object{
			"error": "invalid_client", "error_description": "the client's id and secret must be the name and password of one of the cluster's users",
		})
	} else if err != nil {
		return err
	}
	return c.answer(http.StatusOK, object{
		"access_token": token, "token_type": "bearer", "expires_in": int(auth.SessionLifetime.Seconds()),
		"issued_token_type": "urn:ietf:params:oauth:token-type:access_token",
	})
}
