// Package keytable holds the newest offset of each key, in bounded memory, and never mistakes one key for another.
//
// Kafka's cleaner knows a key by its MD5, so a record can be lost to a different key with the same digest.
// Here a short key is stored whole and a long one as its SHA-256.
package keytable

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"hash/maphash"
	"math"
)

// Entries lie end to end in blocks that never move and hold no pointers for the garbage collector to follow:
//
//	position  size  field
//	       0     8  offset
//	       8     4  the next entry of the same chain
//	      12     1  tag: the length of the key, or digestTag
//	      13  0-32  name: the key, or its SHA-256
const (
	nextAt = 8
	tagAt  = 12
	nameAt = 13

	maxNameBytes = sha256.Size
	digestTag    = maxNameBytes + 1
)

const (
	positionBits  = 16
	minBlockBytes = 64 // Any one entry fits.
	maxBlockBytes = 1 << positionBits

	// These sizes are charged to the budget. They allow for the allocator's rounding.
	tableBytes       = 96
	blockHeaderBytes = 32
	refBytes         = 4
)

// A ref is an entry's block, counted from one, and its position there. Zero ends a chain.
type ref uint32

// Table is a hash table with chaining. If there is no memory for more chains, it keeps working with longer ones.
// Put must not run at the same time as any other call.
type Table struct {
	seed     maphash.Seed
	hashMask uint64 // Tests clear it to make every key collide.
	chains   []ref  // The length is a power of two.
	blocks   [][]byte
	count    int
	budget   int // The bytes left to allocate. An outgrown array is not credited back, as it may not have been collected yet.
}

// New returns a table that starts tiny. In its whole life it allocates at most maxBytes, and never more than 2 GiB.
// The first key fits however small maxBytes is.
func New(maxBytes int) *Table {
	return &Table{
		seed:     maphash.MakeSeed(),
		hashMask: math.MaxUint64,
		chains:   make([]ref, 4),
		blocks:   [][]byte{make([]byte, 0, minBlockBytes)},
		budget:   min(maxBytes, math.MaxInt32) - tableBytes - 4*refBytes - blockHeaderBytes - minBlockBytes,
	}
}

// Put sets a key's offset. It returns false if the key is new and there is no room; a known key is always updated.
func (t *Table) Put(key []byte, offset int64) bool {
	var digest [sha256.Size]byte
	tag, name := identify(key, &digest)
	return t.put(tag, name, offset)
}

func (t *Table) put(tag byte, name []byte, offset int64) bool {
	entry := t.find(tag, name)
	if entry == nil {
		if entry = t.add(tag, name); entry == nil {
			return false
		}
	}
	binary.LittleEndian.PutUint64(entry, uint64(offset))
	return true
}

// Get returns the offset that was last put for a key.
func (t *Table) Get(key []byte) (offset int64, ok bool) {
	var digest [sha256.Size]byte
	return t.get(identify(key, &digest))
}

// Superseded reports whether a later offset was put for a key. Unlike Spill.Superseded, it never fails.
func (t *Table) Superseded(key []byte, offset int64) (bool, error) {
	newest, ok := t.Get(key)
	return ok && newest > offset, nil
}

func (t *Table) get(tag byte, name []byte) (offset int64, ok bool) {
	entry := t.find(tag, name)
	if entry == nil {
		return 0, false
	}
	return int64(binary.LittleEndian.Uint64(entry)), true
}

func identify(key []byte, digest *[sha256.Size]byte) (tag byte, name []byte) {
	if len(key) <= maxNameBytes {
		return byte(len(key)), key
	}
	*digest = sha256.Sum256(key)
	return digestTag, digest[:]
}

func (t *Table) chain(name []byte) *ref {
	return &t.chains[maphash.Bytes(t.seed, name)&t.hashMask&uint64(len(t.chains)-1)]
}

func (t *Table) entry(block, position int) []byte {
	rest := t.blocks[block][position:]
	return rest[:nameAt+min(rest[tagAt], maxNameBytes)]
}

func (t *Table) find(tag byte, name []byte) []byte {
	for r := *t.chain(name); r != 0; {
		entry := t.entry(int(r>>positionBits)-1, int(r%maxBlockBytes))
		if entry[tagAt] == tag && bytes.Equal(entry[nameAt:], name) {
			return entry
		}
		r = ref(binary.LittleEndian.Uint32(entry[nextAt:]))
	}
	return nil
}

// add appends an entry for a new key, and returns it. It returns nil if there is no room.
func (t *Table) add(tag byte, name []byte) []byte {
	if last := t.blocks[len(t.blocks)-1]; cap(last)-len(last) < nameAt+len(name) && !t.addBlock() {
		return nil
	}
	if t.count >= len(t.chains) {
		t.doubleChains()
	}
	block := len(t.blocks) - 1
	position := len(t.blocks[block])
	t.blocks[block] = append(append(t.blocks[block][:position+tagAt], tag), name...)
	t.count++
	return t.link(block, position)
}

// link puts an entry at the head of its chain, and returns it.
func (t *Table) link(block, position int) []byte {
	entry := t.entry(block, position)
	head := t.chain(entry[nameAt:])
	binary.LittleEndian.PutUint32(entry[nextAt:], uint32(*head))
	*head = ref(block+1)<<positionBits | ref(position)
	return entry
}

// addBlock adds a block of twice the last one's size, up to maxBlockBytes. If the budget is too small for that,
// it tries smaller sizes. It reports false if none fits.
func (t *Table) addBlock() bool {
	headers := 0
	if len(t.blocks) == cap(t.blocks) {
		headers = 2 * len(t.blocks)
	}
	for size := min(2*cap(t.blocks[len(t.blocks)-1]), maxBlockBytes); size >= minBlockBytes; size /= 2 {
		if t.spend(size + headers*blockHeaderBytes) {
			if headers > 0 {
				t.blocks = append(make([][]byte, 0, headers), t.blocks...)
			}
			t.blocks = append(t.blocks, make([]byte, 0, size))
			return true
		}
	}
	return false
}

// doubleChains doubles the number of chains and links every entry again, unless the budget does not allow it.
func (t *Table) doubleChains() {
	if !t.spend(2 * len(t.chains) * refBytes) {
		return
	}
	t.chains = make([]ref, 2*len(t.chains))
	for block, entries := range t.blocks {
		for position := 0; position < len(entries); {
			position += len(t.link(block, position))
		}
	}
}

func (t *Table) spend(size int) bool {
	if size > t.budget {
		return false
	}
	t.budget -= size
	return true
}
