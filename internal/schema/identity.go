package schema

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
)

// An Identity is equal for schemas with the same format, text and references. Identities are stored, so neither
// the way that they are computed nor any format's Text or Normalized may change.
type Identity [sha256.Size]byte

const identityVersion = 1

func (id Identity) String() string { return hex.EncodeToString(id[:]) }

// Identify returns the identity of a schema as it was written.
func Identify(s Schema, references []Reference) Identity {
	return identify(s.Format(), s.Text(), references)
}

// IdentifyNormalized returns the identity of a schema's normalized text with its references in order.
func IdentifyNormalized(s Schema, references []Reference) Identity {
	return identify(s.Format(), s.Normalized(), NormalizeReferences(references))
}

// NormalizeReferences returns a sorted copy of references, without repeats.
func NormalizeReferences(references []Reference) []Reference {
	compare := func(a, b Reference) int {
		return cmp.Or(strings.Compare(a.Name, b.Name), strings.Compare(a.Subject, b.Subject), cmp.Compare(a.Version, b.Version))
	}
	sorted := slices.SortedFunc(slices.Values(references), compare)
	return slices.CompactFunc(sorted, func(a, b Reference) bool { return compare(a, b) == 0 })
}

func identify(format Format, text string, references []Reference) Identity {
	hashed := fmt.Appendf(nil, "%d %s %d:%s", identityVersion, format, len(text), text)
	for _, ref := range references {
		hashed = fmt.Appendf(hashed, " %d:%s %d:%s %d", len(ref.Name), ref.Name, len(ref.Subject), ref.Subject, ref.Version)
	}
	return sha256.Sum256(hashed)
}
