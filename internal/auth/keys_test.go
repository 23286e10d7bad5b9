package auth

import (
	"errors"
	"testing"
	"time"

	"github.com/silt/silt/internal/testkit/authtest"
)

func TestKeysOutlastAnOutageOfTheirIssuerButNotTheirWithdrawal(t *testing.T) {
	issuer := authtest.StartIssuer(t)
	tokens, err := NewTokens(issuer.URL, authtest.Audience, "sub")
	if err != nil {
		t.Fatal(err)
	}
	want := func(token string, wanted error) {
		t.Helper()
		if _, err := tokens.check(t.Context(), token, ""); !errors.Is(err, wanted) {
			t.Fatalf("got %v, want %v", err, wanted)
		}
	}
	age := func() { tokens.keys.expires = time.Time{} }
	old := issuer.Token("alice", nil)

	issuer.Down.Store(true)
	want(old, errIssuerAway)
	issuer.Down.Store(false)
	want(old, nil)

	issuer.Down.Store(true)
	age()
	want(old, nil)
	issuer.Rotate()
	want(issuer.Token("alice", nil), errIssuerAway)

	issuer.Down.Store(false)
	want(old, ErrRefused)
	want(issuer.Token("alice", nil), nil)

	issuer.Down.Store(true)
	age()
	want(old, errIssuerAway)
}
