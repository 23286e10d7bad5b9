package cluster

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/oauth"

	"github.com/silt/silt/internal/testkit/authtest"
)

// badTokens returns tokens that a gateway must refuse although it trusts the issuer.
func badTokens(t *testing.T, issuer *authtest.Issuer) map[string]string {
	encode := base64.RawURLEncoding.EncodeToString
	good, other := strings.Split(issuer.Token("alice", nil), "."), strings.Split(issuer.Token("bob", nil), ".")
	shared := encode([]byte(`{"alg":"HS256"}`)) + "." + good[1]
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(shared))
	return map[string]string{
		"unsigned":       encode([]byte(`{"alg":"none"}`)) + "." + good[1] + ".",
		"HMAC":           shared + "." + encode(mac.Sum(nil)),
		"altered":        good[0] + "." + other[1] + "." + good[2],
		"another key":    authtest.StartIssuer(t).Token("alice", authtest.Claims{"iss": issuer.URL}),
		"expired":        issuer.Token("alice", authtest.Claims{"exp": time.Now().Add(-time.Second).Unix()}),
		"endless":        issuer.Token("alice", authtest.Claims{"exp": nil}),
		"early":          issuer.Token("alice", authtest.Claims{"nbf": time.Now().Add(30 * time.Minute).Unix()}),
		"wrong audience": issuer.Token("alice", authtest.Claims{"aud": "billing"}),
		"wrong issuer":   issuer.Token("alice", authtest.Claims{"iss": issuer.URL + "/other"}),
		"no subject":     issuer.Token("", nil),
		"admin":          issuer.Token("admin", nil),
		"opaque":         secret,
	}
}

func TestOnlyATokenThatTheIssuerSignedForSiltLogsIn(t *testing.T) {
	c, issuer := newCluster(t), authtest.StartIssuer(t)
	g := c.startWithLogins(append(issuer.Flags(), "--acls")...)
	token := issuer.Token("alice", authtest.Claims{"aud": []string{"billing", authtest.Audience}, "email": "alice@example.test"})

	want(t, "the principal", principalOf(t, g.loggedIn(asBearer(token)).conn), "User:alice")
	must(t, g.connect().loginBare(asBearer(token)))
	g.loggedIn(oauth.Auth{Token: token, Zid: "alice", Extensions: map[string]string{"a": "b"}}.AsMechanism())
	g.wantRefused(oauth.Auth{Token: token, Zid: "bob"}.AsMechanism())
	for name, token := range badTokens(t, issuer) {
		t.Log(name)
		g.wantRefused(asBearer(token))
	}

	issuer.Rotate()
	g.loggedIn(asBearer(issuer.Token("alice", nil)))

	byEmail := c.startWithLogins(append(issuer.Flags(), "--oauth-claim", "email")...)
	token = issuer.Token("alice", authtest.Claims{"email": "alice@example.test"})
	want(t, "the principal", principalOf(t, byEmail.loggedIn(asBearer(token)).conn), "User:alice@example.test")
}

func TestASessionEndsWithItsTokenUnlessItGetsAnother(t *testing.T) {
	c, issuer := newCluster(t), authtest.StartIssuer(t)
	g := c.startWithLogins(issuer.Flags()...)
	expires := time.Now().Add(8 * time.Second)
	brief := asBearer(issuer.Token("alice", authtest.Claims{"exp": expires.Unix()}))
	renewed, lapsed := g.loggedIn(brief), g.loggedIn(brief)
	must(t, renewed.login(asBearer(issuer.Token("alice", nil))))

	time.Sleep(time.Until(expires))
	lapsed.wantShutOut(&kmsg.MetadataRequest{})
	renewed.brokers()
}

func TestAnIssuerThatIsDownMakesClientsRetryRatherThanGiveUp(t *testing.T) {
	c, issuer := newCluster(t), authtest.StartIssuer(t)
	issuer.Down.Store(true)
	g := c.startWithLogins(issuer.Flags()...)
	for range 2 { // First before the issuer was ever reached, and then with a new key.
		token := asBearer(issuer.Token("alice", nil))
		if err := g.connect().login(token); !errors.Is(err, io.EOF) {
			t.Fatalf("got %v, want the connection closed without a verdict", err)
		}
		issuer.Down.Store(false)
		g.loggedIn(token)
		issuer.Down.Store(true)
		g.loggedIn(token)
		issuer.Rotate()
	}
}
