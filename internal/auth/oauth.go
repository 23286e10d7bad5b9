package auth

import (
	"context"
	"errors"
	"net/url"
	"regexp"

	"github.com/coreos/go-oidc/v3/oidc"

	"github.com/silt/silt/internal/access"
)

// algorithms lists the accepted signatures. It leaves out "none" and those that use a shared secret,
// so that only a key that the issuer publishes can verify a token.
var algorithms = []string{
	oidc.RS256, oidc.RS384, oidc.RS512, oidc.ES256, oidc.ES384, oidc.ES512, oidc.PS256, oidc.PS384, oidc.PS512, oidc.EdDSA,
}

// Tokens checks the JWTs of an OpenID Connect issuer.
type Tokens struct {
	keys            *issuerKeys
	audience, claim string
}

// NewTokens returns a checker of an issuer's tokens. claim names the JWT claim that holds the user's name.
// The issuer is not contacted until the first login, so a gateway can start while the issuer is down.
func NewTokens(issuer, audience, claim string) (*Tokens, error) {
	u, err := url.Parse(issuer)
	switch {
	case err != nil || u.Host == "" || u.User != nil || !isSafe(u):
		return nil, errors.New("--oauth-issuer must be an https:// URL without a password, or an http:// one on loopback")
	case audience == "":
		return nil, errors.New("--oauth-issuer needs --oauth-audience, or a token for any other service would do")
	}
	return &Tokens{keys: newIssuerKeys(issuer), audience: audience, claim: claim}, nil
}

func (t *Tokens) check(ctx context.Context, raw, actAs string) (*Identity, error) {
	signature := &signatureCheck{keys: t.keys}
	token, err := oidc.NewVerifier(t.keys.issuer, signature, &oidc.Config{ClientID: t.audience, SupportedSigningAlgs: algorithms}).Verify(ctx, raw)
	if errors.Is(signature.err, errIssuerAway) {
		return nil, signature.err
	}
	var claims map[string]any
	if err == nil {
		err = token.Claims(&claims)
	}
	if err != nil {
		return nil, refusal("%.200v", err)
	}
	switch user, _ := claims[t.claim].(string); {
	case user == "" || actAs != "" && actAs != user:
		return nil, refusal("the token has no claim %q, or the client asks to act as another user", t.claim)
	case user == access.Admin:
		return nil, refusal("only its password logs %s in", access.Admin)
	default:
		return &Identity{User: user, Expires: token.Expiry}, nil
	}
}

var bearerMessage = regexp.MustCompile(`^[ny],(?:a=([^,]+))?,\x01(?:[^\x01]+\x01)*?auth=(?i:bearer) +([^\x01]+)\x01(?:[^\x01]+\x01)*\x01$`)

// bearer is one OAUTHBEARER login (RFC 7628). A refusal takes two steps there: the server sends the error as a challenge,
// and fails the login only once the client has acknowledged it.
type bearer struct {
	tokens  *Tokens
	refused error
}

func (b *bearer) step(ctx context.Context, message []byte) ([]byte, *Identity, error) {
	if b.refused != nil {
		return nil, nil, b.refused
	}
	parts := bearerMessage.FindStringSubmatch(string(message))
	if parts == nil {
		return nil, nil, refusal("the OAUTHBEARER message is malformed")
	}
	identity, err := b.tokens.check(ctx, parts[2], unescape.Replace(parts[1]))
	if errors.Is(err, ErrRefused) {
		b.refused = err
		return []byte(`{"status":"invalid_token"}`), nil, nil
	}
	return nil, identity, err
}
