package auth

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"fmt"
	"regexp"
	"strings"

	"github.com/silt/silt/internal/access"
)

// This file implements SCRAM (RFC 5802) without channel binding. It uses no library, because those refuse the nonce that
// librdkafka before 2.6.1 sends back.

var (
	clientFirst = regexp.MustCompile(`(?s)^([ny],(?:a=([^,]+))?,)(n=([^,]+),r=([^,]+)(?:,.*)?)$`)
	clientFinal = regexp.MustCompile(`(?s)^(c=([^,]+),r=([^,]+)(?:,.*)?),p=([^,]+)$`)
	unescape    = strings.NewReplacer("=2C", ",", "=3D", "=")
	encode      = base64.StdEncoding.EncodeToString
)

type scram struct {
	logins    *Logins
	mechanism access.Mechanism

	user, header, nonce string
	transcript          string
	verifier            access.Verifier
	wrong               error
}

func (s *scram) step(ctx context.Context, message []byte) ([]byte, *Identity, error) {
	if s.nonce == "" {
		challenge, err := s.challenge(ctx, string(message))
		return []byte(challenge), nil, err
	}
	parts := clientFinal.FindStringSubmatch(string(message))
	if parts == nil || parts[2] != encode([]byte(s.header)) || !strings.HasSuffix(parts[3], s.nonce) {
		return nil, nil, refusal("the last SCRAM message is malformed, or does not answer the challenge")
	}
	s.transcript += "," + parts[1]
	key := s.mechanism.Sign(s.verifier.StoredKey, s.transcript)
	proof, err := base64.StdEncoding.DecodeString(parts[4])
	if err != nil || len(proof) != len(key) {
		return nil, nil, refusal("the SCRAM proof is malformed")
	}
	subtle.XORBytes(key, key, proof)
	if !hmac.Equal(s.mechanism.Sum(key), s.verifier.StoredKey) {
		return nil, nil, s.wrong
	}
	identity := &Identity{User: s.user, mechanism: s.mechanism, storedKey: s.verifier.StoredKey}
	return []byte("v=" + encode(s.mechanism.Sign(s.verifier.ServerKey, s.transcript))), identity, nil
}

func (s *scram) challenge(ctx context.Context, message string) (string, error) {
	parts := clientFirst.FindStringSubmatch(message)
	if parts == nil || parts[2] != "" && parts[2] != parts[4] {
		return "", refusal("the first SCRAM message is malformed, or asks to act as another user")
	}
	p := s.logins.policy(ctx)
	s.header, s.user, s.nonce = parts[1], p.UserNamed(unescape.Replace(parts[4])), parts[5]+rand.Text()
	s.verifier, s.wrong = s.logins.verifier(p, access.Credential{User: s.user, Mechanism: s.mechanism})
	challenge := fmt.Sprintf("r=%s,s=%s,i=%d", s.nonce, encode(s.verifier.Salt), s.verifier.Iterations)
	s.transcript = parts[3] + "," + challenge
	return challenge, nil
}
