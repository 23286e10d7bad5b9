package cluster

import (
	"context"
	"errors"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/silt/silt/internal/testkit/wire"
)

const (
	adminPassword = "correct horse, battery=staple"
	saslListener  = "--listen=sasl_plaintext://127.0.0.1:0"
)

var asAdmin = asPlain("admin", adminPassword)

func asPlain(user, password string) sasl.Mechanism {
	return plain.Auth{User: user, Pass: password}.AsMechanism()
}

func asBearer(token string) sasl.Mechanism { return oauth.Auth{Token: token}.AsMechanism() }

// passwordLogins returns each mechanism that takes a password.
func passwordLogins(user, password string) []sasl.Mechanism {
	credentials := scram.Auth{User: user, Pass: password}
	return []sasl.Mechanism{asPlain(user, password), credentials.AsSha256Mechanism(), credentials.AsSha512Mechanism()}
}

// startWithLogins starts a gateway whose first listener needs a login.
func (c *cluster) startWithLogins(args ...string) gateway {
	c.t.Helper()
	return c.start(append(flags(saslListener, "--admin-password", adminPassword), args...)...)
}

func (g gateway) listener(nth int) string { return strings.Split(g.Addr(), ",")[nth] }

func (g gateway) loggedIn(m sasl.Mechanism) *client {
	g.t.Helper()
	c := connect(g.t, g.listener(0))
	must(g.t, c.login(m))
	return c
}

// wantRefused checks that a login fails for good, and that its connection is closed.
func (g gateway) wantRefused(m sasl.Mechanism) {
	g.t.Helper()
	connect(g.t, g.listener(0)).wantRefused(m)
}

func (c *client) wantRefused(m sasl.Mechanism) {
	c.t.Helper()
	if err := c.login(m); !errors.Is(err, kerr.SaslAuthenticationFailed) {
		c.t.Fatalf("a login by %s: got %v, want it refused", m.Name(), err)
	}
	must(c.t, c.conn.ExpectClose())
}

func (c *client) handshake(version int16, mechanism string) *kmsg.SASLHandshakeResponse {
	c.t.Helper()
	resp, err := (&kmsg.SASLHandshakeRequest{Version: version, Mechanism: mechanism}).RequestWith(c.t.Context(), c.conn)
	must(c.t, err)
	return resp
}

func (c *client) login(m sasl.Mechanism) error {
	c.t.Helper()
	_, err := c.loginFor(m)
	return err
}

// loginFor logs in, and returns the session's lifetime in milliseconds.
func (c *client) loginFor(m sasl.Mechanism) (lifetime int64, _ error) {
	c.t.Helper()
	wantCode(c.t, c.handshake(1, m.Name()).ErrorCode, noError)
	err := converse(c.t.Context(), m, func(token []byte) ([]byte, error) {
		resp, err := (&kmsg.SASLAuthenticateRequest{Version: 2, SASLAuthBytes: token}).RequestWith(c.t.Context(), c.conn)
		if err != nil {
			return nil, err
		}
		lifetime = resp.SessionLifetimeMillis
		if m.Name() == "OAUTHBEARER" && len(resp.SASLAuthBytes) > 0 { // franz-go gives up without the acknowledgement.
			resp = ask(c, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte{1}})
		}
		return resp.SASLAuthBytes, kerr.ErrorForCode(resp.ErrorCode)
	})
	return lifetime, err
}

// loginBare logs in with the first version of the handshake, after which SASL tokens are sent without Kafka's request headers.
func (c *client) loginBare(m sasl.Mechanism) error {
	c.t.Helper()
	wantCode(c.t, c.handshake(0, m.Name()).ErrorCode, noError)
	return converse(c.t.Context(), m, func(token []byte) ([]byte, error) {
		must(c.t, c.conn.Write(wire.Sized(token)))
		return c.conn.ReadFrame()
	})
}

func converse(ctx context.Context, m sasl.Mechanism, exchange func([]byte) ([]byte, error)) error {
	session, token, err := m.Authenticate(ctx, "")
	for done := false; !done && err == nil; {
		if token, err = exchange(token); err == nil {
			done, token, err = session.Challenge(token)
		}
	}
	return err
}

// wantShutOut checks that a request is answered by closing the connection.
func (c *client) wantShutOut(req kmsg.Request) {
	c.t.Helper()
	c.send(req)
	must(c.t, c.conn.ExpectClose())
}

func franzClient(t *testing.T, addr string, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(addr))...)
	must(t, err)
	t.Cleanup(client.Close)
	return client
}

func (g gateway) alterUsers(deletions []kadm.DeleteSCRAM, additions ...kadm.UpsertSCRAM) {
	g.t.Helper()
	admin := franzClient(g.t, g.listener(0), kgo.SASL(asAdmin))
	altered, err := kadm.NewClient(admin).AlterUserSCRAMs(g.t.Context(), deletions, additions)
	must(g.t, err)
	must(g.t, altered.Error())
}

func (g gateway) setPassword(user, password string, mechanisms ...kadm.ScramMechanism) {
	g.t.Helper()
	for _, m := range mechanisms {
		g.alterUsers(nil, kadm.UpsertSCRAM{User: user, Mechanism: m, Iterations: 4096, Password: password})
	}
}

var denied = regexp.MustCompile(`no ACL allows (.*) to DESCRIBE`)

// principalOf returns the caller's principal. It reads that from the message of a
// denial, so ACLs must be on and allow the caller nothing.
func principalOf(t *testing.T, caller kmsg.Requestor) string {
	t.Helper()
	req := kmsg.NewPtrDescribeUserSCRAMCredentialsRequest()
	resp, err := req.RequestWith(t.Context(), caller)
	must(t, err)
	wantCode(t, resp.ErrorCode, kerr.ClusterAuthorizationFailed)
	return denied.FindStringSubmatch(*resp.ErrorMessage)[1]
}
