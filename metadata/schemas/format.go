package schemas

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/google/uuid"
)

// An ID names one schema for good. Records carry it in four bytes.
type ID int32

// A Digest is the SHA-256 of a packed Content.
type Digest [sha256.Size]byte

// A Reference lets a schema use what a version of a subject defines.
type Reference struct {
	Name    string `json:"name"`
	Subject string `json:"subject"`
	Version int32  `json:"version"`
	// ID is that version's schema. A subject that was deleted for good can give a version's number to another schema, and a schema
	// that refers to the new one must not pass for one that referred to the old.
	ID ID `json:"id"`
}

// Content is all that makes one schema differ from another.
type Content struct {
	Type       string      `json:"type"`
	References []Reference `json:"references,omitempty"`
	// Metadata and RuleSet are JSON objects that only clients interpret.
	Metadata json.RawMessage `json:"metadata,omitempty"`
	RuleSet  json.RawMessage `json:"ruleSet,omitempty"`
	Text     string          `json:"-"`
}

// A Schema is a Content with its names. It is shared, and must not be changed.
type Schema struct {
	ID   ID
	GUID uuid.UUID
	Content
}

const formatVersion = 1

// ErrDamaged means that a stored schema cannot be read.
var ErrDamaged = errors.New("the stored schema is damaged, or is from a newer release")

// pack returns the format's version, a line of JSON with all but the text, and the text.
func (c Content) pack() []byte {
	header, err := json.Marshal(c)
	if err != nil {
		panic(fmt.Sprintf("schemas: the metadata or the rules are not JSON: %v", err))
	}
	return bytes.Join([][]byte{{formatVersion}, header, {'\n'}, []byte(c.Text)}, nil)
}

// Digest is the same for equal contents.
func (c Content) Digest() Digest { return sha256.Sum256(c.pack()) }

func unpack(packed, digest []byte) (c Content, _ error) {
	sum := sha256.Sum256(packed)
	header, text, whole := bytes.Cut(packed, []byte{'\n'})
	if !bytes.Equal(sum[:], digest) || !whole || packed[0] != formatVersion || json.Unmarshal(header[1:], &c) != nil {
		return Content{}, ErrDamaged
	}
	c.Text = string(text)
	return c, nil
}
