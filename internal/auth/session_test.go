package auth

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/silt/silt/internal/access"
)

func TestASessionTokenIsGoodOnlyAsItWasIssued(t *testing.T) {
	policy := &access.Policy{Verifiers: map[access.Credential]access.Verifier{
		{User: "ann", Mechanism: access.SHA512}: {StoredKey: []byte("key")},
		{User: "bob", Mechanism: access.SHA512}: {StoredKey: []byte("key")},
	}}
	logins := func(secret string) *Logins {
		return NewLogins(Cluster{
			Secret: []byte(secret), Policy: func() *access.Policy { return policy },
			FreshPolicy: func(context.Context) (*access.Policy, error) { return policy, nil },
		}, nil, slog.New(slog.DiscardHandler), nil)
	}
	own, later := logins("own"), time.Now().Add(time.Hour)
	good := own.sessionToken(Identity{User: "ann", Expires: later, storedKey: []byte("key")})
	if id, err := logins("own").checkSession(t.Context(), good); err != nil || id.User != "ann" {
		t.Fatalf("another gateway takes it for %+v, %v", id, err)
	}
	for what, token := range map[string]string{
		"expired":                own.sessionToken(Identity{User: "ann", Expires: time.Now().Add(-time.Second), storedKey: []byte("key")}),
		"for an old password":    own.sessionToken(Identity{User: "ann", Expires: later, storedKey: []byte("old")}),
		"for a user who is gone": own.sessionToken(Identity{User: "cy", Expires: later}),
		"of another cluster":     logins("other").sessionToken(Identity{User: "ann", Expires: later, storedKey: []byte("key")}),
		"with another name":      strings.Replace(good, "YW5u", "Ym9i", 1),
		"empty":                  sessionPrefix,
	} {
		if _, err := own.checkSession(t.Context(), token); err == nil {
			t.Errorf("a token that is %s was accepted", what)
		}
	}
}
