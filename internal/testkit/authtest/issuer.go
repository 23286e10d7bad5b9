package authtest

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/rand"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/coreos/go-oidc/v3/oidc/oidctest"
)

// Audience is the audience of an Issuer's tokens.
const Audience = "silt"

// An Issuer serves discovery and keys on loopback. At /token it gives any client a token whose subject is the client's id.
type Issuer struct {
	URL  string
	Down atomic.Bool // While it is set, every answer is an error.

	tb    testing.TB
	mu    sync.Mutex
	key   *ecdsa.PrivateKey
	keyID string
}

// StartIssuer runs an Issuer until the test ends.
func StartIssuer(tb testing.TB) *Issuer {
	tb.Helper()
	i := &Issuer{tb: tb}
	i.Rotate()
	server := httptest.NewServer(http.HandlerFunc(i.serve))
	tb.Cleanup(server.Close)
	i.URL = server.URL
	return i
}

// Flags returns the flags that make a gateway trust the issuer.
func (i *Issuer) Flags() []string {
	return []string{"--oauth-issuer", i.URL, "--oauth-audience", Audience}
}

// Rotate withdraws the issuer's key, and signs later tokens with a new one.
func (i *Issuer) Rotate() {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.key, i.keyID = newKey(i.tb), rand.Text()
}

// Claims override a token's default claims, which make it valid for an hour.
type Claims map[string]any

// Token returns a signed JWT.
func (i *Issuer) Token(subject string, changes Claims) string {
	claims := Claims{"iss": i.URL, "aud": Audience, "sub": subject, "iat": time.Now().Unix(), "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(claims, changes)
	text, err := json.Marshal(claims)
	must(i.tb, err)
	i.mu.Lock()
	defer i.mu.Unlock()
	return oidctest.SignIDToken(i.key, i.keyID, oidc.ES256, string(text))
}

func (i *Issuer) serve(w http.ResponseWriter, r *http.Request) {
	switch {
	case i.Down.Load():
		http.Error(w, "down", http.StatusServiceUnavailable)
	case r.URL.Path == "/token":
		client, _, _ := r.BasicAuth()
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(map[string]string{"access_token": i.Token(cmp.Or(client, r.FormValue("client_id")), nil)})
	default:
		i.mu.Lock()
		defer i.mu.Unlock()
		server := oidctest.Server{PublicKeys: []oidctest.PublicKey{{PublicKey: i.key.Public(), KeyID: i.keyID, Algorithm: oidc.ES256}}}
		server.SetIssuer(i.URL)
		server.ServeHTTP(w, r)
	}
}
