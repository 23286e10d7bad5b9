package access

import (
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/sha512"
	"hash"

	"github.com/silt/silt/internal/text"
)

// A Mechanism is a kind of SCRAM, by its number in the Kafka protocol.
type Mechanism int8

// The mechanisms.
const (
	SHA256 Mechanism = 1
	SHA512 Mechanism = 2
)

// Kafka's bounds on a verifier's iterations.
const (
	MinIterations = 4096
	MaxIterations = 16384
)

// Mechanisms lists every Mechanism.
var Mechanisms = []Mechanism{SHA256, SHA512}

// New returns the mechanism's hash.
func (m Mechanism) New() hash.Hash {
	if m == SHA512 {
		return sha512.New()
	}
	return sha256.New()
}

// Sum hashes data.
func (m Mechanism) Sum(data []byte) []byte {
	h := m.New()
	h.Write(data)
	return h.Sum(nil)
}

// Sign returns a text's HMAC.
func (m Mechanism) Sign(key []byte, text string) []byte {
	mac := hmac.New(m.New, key)
	mac.Write([]byte(text))
	return mac.Sum(nil)
}

// A Credential names one verifier.
type Credential struct {
	User      string
	Mechanism Mechanism
}

// A Verifier is what the server stores for a password (RFC 5802). It can check the password, but cannot be used to log in.
type Verifier struct {
	Iterations           int32
	Salt                 []byte
	StoredKey, ServerKey []byte
}

// FromSalted makes a verifier from a salted password, which is what Kafka's clients send when they set a password.
func (m Mechanism) FromSalted(salted, salt []byte, iterations int32) Verifier {
	return Verifier{Iterations: iterations, Salt: salt, StoredKey: m.Sum(m.Sign(salted, "Client Key")), ServerKey: m.Sign(salted, "Server Key")}
}

// FromPassword makes a verifier from a password. Like Kafka, it does not normalise the password's bytes.
func (m Mechanism) FromPassword(password string, salt []byte, iterations int32) (Verifier, error) {
	salted, err := pbkdf2.Key(m.New, password, salt, int(iterations), m.New().Size())
	return m.FromSalted(salted, salt, iterations), err
}

// Recognises reports whether a password matches a verifier.
func (m Mechanism) Recognises(v Verifier, password string) bool {
	given, err := m.FromPassword(password, v.Salt, v.Iterations)
	return err == nil && hmac.Equal(given.StoredKey, v.StoredKey)
}

// HasUser reports whether a user has a verifier of any mechanism.
func (p *Policy) HasUser(user string) bool {
	return p.Verifiers[Credential{user, SHA256}].Salt != nil || p.Verifiers[Credential{user, SHA512}].Salt != nil
}

// UserNamed returns the stored name of the user that a client has named in a login. That is normally the decoded name.
// But the first release stored names without decoding them, so a user with exactly the bytes that were sent comes first.
func (p *Policy) UserNamed(sent string) string {
	if p.HasUser(sent) {
		return sent
	}
	return text.Decode(sent)
}
