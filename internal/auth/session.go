package auth

import (
	"context"
	"crypto/hmac"
	"encoding/base64"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/silt/silt/internal/access"
)

// A session token stands for a password, for HTTP clients that can send only a bearer token. Nothing is stored for it: its signature
// covers the user's verifier, so every gateway can check it, and it ends when the password is changed.

const (
	// SessionLifetime is how long a session token is valid.
	SessionLifetime = time.Hour
	sessionPrefix   = "silt1."
)

// OpenSession checks a password that came with a request, and returns a token that Identify takes in its place. It fails with
// ErrRefused if the password is wrong.
func (q *Requests) OpenSession(r *http.Request, user, password string) (token string, _ error) {
	identity, err := q.logins.checkPassword(r.Context(), user, password)
	if err != nil {
		return "", q.noteFailure(r, err)
	}
	identity.Expires = time.Now().Add(SessionLifetime)
	return q.logins.sessionToken(*identity), nil
}

func (l *Logins) sessionToken(id Identity) string {
	encode := base64.RawURLEncoding.EncodeToString
	claim := fmt.Sprintf("%s%s.%d", sessionPrefix, encode([]byte(id.User)), id.Expires.Unix())
	key := access.SHA256.Sign(l.cluster.Secret, "session tokens")
	return claim + "." + encode(access.SHA256.Sign(key, claim+"."+encode(id.storedKey)))
}

// checkSession makes the token again from what it claims, and compares the two. So a malformed token needs no check of its own.
func (l *Logins) checkSession(ctx context.Context, token string) (*Identity, error) {
	encoded, rest, _ := strings.Cut(strings.TrimPrefix(token, sessionPrefix), ".")
	expiry, _, _ := strings.Cut(rest, ".")
	user, _ := base64.RawURLEncoding.DecodeString(encoded)
	seconds, _ := strconv.ParseInt(expiry, 10, 64)
	id, policy := Identity{User: string(user), Expires: time.Unix(seconds, 0)}, l.policy(ctx)
	for _, m := range access.Mechanisms {
		v, known := policy.Verifiers[access.Credential{User: id.User, Mechanism: m}]
		id.mechanism, id.storedKey = m, v.StoredKey
		if known && hmac.Equal([]byte(token), []byte(l.sessionToken(id))) && time.Now().Before(id.Expires) {
			return &id, nil
		}
	}
	return nil, refusal("the session token has expired, is for an old password, or is not this cluster's")
}
