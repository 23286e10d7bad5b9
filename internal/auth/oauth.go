package auth

import (
	"context"
	"errors"
	"net/url"
	"regexp"

	"github.com/coreos/go-oidc/v3/oidc"

	"github.com/silt/silt/internal/access"
)

// Only a key that the issuer publishes can sign a token: neither "none" nor a shared secret is among these.
var algorithms = []string{
	oidc.RS256, oidc.RS384, oidc.RS512, oidc.ES256, oidc.ES384, oidc.ES512, oidc.PS256, oidc.PS384, oidc.PS512, oidc.EdDSA,
}

// Tokens checks the JWTs of an OpenID Connect issuer.
type Tokens struct {
	keys            *issuerKeys
	audience, claim string
}

// NewTokens asks nothing of the issuer until the first login, so a gateway starts while it is down.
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

// bearer is RFC 7628, in which a refusal is first a challenge that the client acknowledges.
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
