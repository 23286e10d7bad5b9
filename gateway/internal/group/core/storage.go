package core

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/silt/silt/gateway/internal/group/assignor"
)

// ErrUnreadable means that a stored group is damaged, or was written by a newer version.
var ErrUnreadable = errors.New("unreadable")

// Changes is what must be stored, in one transaction, before the answers given so far are passed on.
type Changes struct {
	Generation int32 // The group epoch, unless the group is a classic one. It starts again when an empty group changes kind.
	Header     []byte
	Members    map[string][]byte // The members that changed, by id. A nil value means that the member was removed.
}

// FormatVersion is the first byte of a header and of a member. The fields follow in the order in which they are packed. Numbers
// are zigzag varints, times are in milliseconds, and strings and lists start with their length.
const FormatVersion = 1

// A Packer is a header or a member that is being packed.
type Packer []byte

// NewHeader begins a header. Its first field is the kind, which says what the other fields are, and those of the members.
func NewHeader(kind Kind) Packer { return kbin.AppendVarint(Packer{FormatVersion}, int32(kind)) }

// NewMember begins a member.
func NewMember() Packer { return Packer{FormatVersion} }

// Int packs a number.
func (p *Packer) Int(n int64) { *p = kbin.AppendVarlong(*p, n) }

// Bool packs a flag.
func (p *Packer) Bool(b bool) { *p = kbin.AppendBool(*p, b) }

// String packs a text.
func (p *Packer) String(s string) { *p = kbin.AppendVarintString(*p, s) }

// Blob packs bytes.
func (p *Packer) Blob(b []byte) {
	p.Int(int64(len(b)))
	*p = append(*p, b...)
}

// Optional packs a flag, and the text if there is one.
func (p *Packer) Optional(s *string) {
	p.Bool(s != nil)
	if s != nil {
		p.String(*s)
	}
}

// Strings packs a list of texts.
func (p *Packer) Strings(list []string) {
	p.Int(int64(len(list)))
	for _, s := range list {
		p.String(s)
	}
}

// Client packs a client's id, host and principal.
func (p *Packer) Client(c Client) {
	p.String(c.ID)
	p.String(c.Host)
	p.String(c.Principal)
}

// Assignment packs a list of topic ids, each with its list of partitions.
func (p *Packer) Assignment(assignment assignor.Assignment) {
	p.Int(int64(len(assignment)))
	for id, indexes := range assignment.ByTopic() {
		*p = kbin.AppendUuid(*p, id)
		p.Int(int64(len(indexes)))
		for _, index := range indexes {
			p.Int(int64(index))
		}
	}
}

// An Unpacker reads what a Packer wrote. It returns zeros once it has run out of bytes, and Finish reports that.
type Unpacker struct {
	kbin.Reader
	version []byte
}

// NewUnpacker begins to read a header or a member. If the version is unknown, it reads only zeros.
func NewUnpacker(data []byte) *Unpacker {
	u := &Unpacker{version: data[:min(len(data), 1)]}
	if u.knowsVersion() {
		u.Src = data[1:]
	}
	return u
}

func (u *Unpacker) knowsVersion() bool { return bytes.Equal(u.version, []byte{FormatVersion}) }

// Finish returns ErrUnreadable unless the version is known and exactly all the bytes were read.
func (u *Unpacker) Finish() error {
	switch {
	case !u.knowsVersion():
		return fmt.Errorf("%w: unknown format version %v", ErrUnreadable, u.version)
	case !u.Ok() || len(u.Src) > 0:
		return fmt.Errorf("%w: wrong length", ErrUnreadable)
	}
	return nil
}

// Blob returns a copy of the next bytes.
func (u *Unpacker) Blob() []byte { return bytes.Clone(u.VarintBytes()) }

// Optional reads a text that may be missing.
func (u *Unpacker) Optional() *string {
	if u.Bool() {
		return new(u.VarintString())
	}
	return nil
}

// Strings reads a list of texts.
func (u *Unpacker) Strings() (list []string) {
	for range u.VarintArrayLen() {
		list = append(list, u.VarintString())
	}
	return list
}

// Client reads a client.
func (u *Unpacker) Client() Client {
	return Client{ID: u.VarintString(), Host: u.VarintString(), Principal: u.VarintString()}
}

// Assignment reads partitions by topic.
func (u *Unpacker) Assignment() assignor.Assignment {
	assignment := assignor.Assignment{}
	for range u.VarintArrayLen() {
		id := u.Uuid()
		for range u.VarintArrayLen() {
			assignment[id] = append(assignment[id], u.Varint())
		}
	}
	return assignment
}
