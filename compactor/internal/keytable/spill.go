package keytable

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"hash/maphash"
	"os"

	"github.com/silt/silt/internal/crc"
)

const (
	// Piles is how many parts a Spill divides its keys into. Only one at a time has to fit into memory.
	Piles = 256
	// A pile is written and read in blocks of about this size.
	spillBlockBytes = 32 << 10
)

var (
	errPileTooLarge = errors.New("there are too many keys")
	errSpillDamaged = errors.New("the temporary file is damaged")
)

// A Spill does a Table's job in a temporary file, for more keys than memory holds.
//
// Its methods must be called in this order: Put for every record, by rising offset; Resolve for each pile; and then Superseded,
// by rising offset. A key's hash picks its pile, so all records of a key are in one pile, and each pile can be resolved by itself.
type Spill struct {
	file           *os.File
	size, maxBytes int64
	seed           maphash.Seed
	piles          [Piles]pile
	err            error // The first failure of the file.
}

// A pile is a list of entries by rising offset. An entry is a varint for the step from the previous offset, then a tag and a name as in a Table.
// Once the pile is resolved it has only the superseded records, with empty names.
type pile struct {
	blocks []block
	data   []byte // What is not yet written, or what is left of the block that is being read.
	offset int64  // The offset of the last entry that was written or read.
}

type block struct {
	position int64
	length   int
	checksum uint32
}

// NewSpill creates a file in folder, or in the system's temporary folder if that is "". The spill is full after maxBytes of keys.
// The file is unlinked at once, so it leaves nothing behind however the process ends.
func NewSpill(folder string, maxBytes int64) (*Spill, error) {
	file, err := os.CreateTemp(folder, "silt-keys-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &Spill{file: file, maxBytes: maxBytes, seed: maphash.MakeSeed()}, nil
}

// Close closes the file, which frees its disk space.
func (s *Spill) Close() error { return s.file.Close() }

// Put adds a record. It returns false if the file is full or has failed. Resolve reports a failure.
func (s *Spill) Put(key []byte, offset int64) bool {
	if s.err != nil || s.size >= s.maxBytes {
		return false
	}
	var digest [sha256.Size]byte
	tag, name := identify(key, &digest)
	s.write(s.pileOf(name), offset, tag, name)
	return true
}

// Resolve finds the superseded records of one pile, with a Table of at most tableBytes.
func (s *Spill) Resolve(index, tableBytes int) error {
	p, newest := &s.piles[index], New(tableBytes)
	s.flush(p)
	for r := (pile{blocks: p.blocks}); s.more(&r); {
		if tag, name := r.next(); !newest.put(tag, name, r.offset) {
			return errPileTooLarge
		}
	}
	var superseded pile
	for r := (pile{blocks: p.blocks}); s.more(&r); {
		if offset, _ := newest.get(r.next()); offset > r.offset {
			s.write(&superseded, r.offset+1, 0, nil)
		}
	}
	s.flush(&superseded)
	// A resolved pile stores each offset plus one, so that an entry for offset 0 differs from a pile of which nothing has been read yet.
	*p = pile{blocks: superseded.blocks}
	return s.err
}

// Superseded reports whether this record was put, and a later record with the same key was put too.
func (s *Spill) Superseded(key []byte, offset int64) (bool, error) {
	var digest [sha256.Size]byte
	_, name := identify(key, &digest)
	p := s.pileOf(name)
	for p.offset <= offset && s.more(p) {
		p.next()
	}
	return p.offset == offset+1, s.err
}

func (s *Spill) pileOf(name []byte) *pile { return &s.piles[maphash.Bytes(s.seed, name)%Piles] }

func (s *Spill) write(p *pile, offset int64, tag byte, name []byte) {
	p.data = append(append(binary.AppendUvarint(p.data, uint64(offset-p.offset)), tag), name...)
	p.offset = offset
	if len(p.data) >= spillBlockBytes {
		s.flush(p)
	}
}

func (s *Spill) flush(p *pile) {
	if len(p.data) > 0 && s.err == nil {
		_, s.err = s.file.WriteAt(p.data, s.size)
		p.blocks = append(p.blocks, block{position: s.size, length: len(p.data), checksum: crc.Of(p.data)})
		s.size += int64(len(p.data))
	}
	p.data = p.data[:0]
}

// more reports whether a pile has another entry, and reads its block if need be.
func (s *Spill) more(p *pile) bool {
	if len(p.data) == 0 && len(p.blocks) > 0 && s.err == nil {
		b := p.blocks[0]
		p.blocks, p.data = p.blocks[1:], make([]byte, b.length)
		_, s.err = s.file.ReadAt(p.data, b.position)
		if s.err == nil && crc.Of(p.data) != b.checksum {
			s.err = errSpillDamaged
		}
	}
	return len(p.data) > 0 && s.err == nil
}

// next moves on to the entry that more has found.
func (p *pile) next() (tag byte, name []byte) {
	step, n := binary.Uvarint(p.data)
	tag = p.data[n]
	name = p.data[n+1:][:min(tag, maxNameBytes)]
	p.offset, p.data = p.offset+int64(step), p.data[n+1+len(name):]
	return tag, name
}
