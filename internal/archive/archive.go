// Package archive is the format of the database's copy in the bucket, and the decisions about what to read, write and delete.
// It knows nothing of Postgres or of the tables that it holds.
//
// The archive is a chain of numbered increments, each with the rows that changed since the one before. Now and then an
// increment names a checkpoint: a copy of all rows, in parts, that was begun after the increment numbered Base. The checkpoint
// and the increments after Base, applied in order, give exactly the state at the last of them, provided that they include
// the one that names it. docs/internals/storage-format.md has the bytes.
package archive

import (
	"errors"
	"math"
	"math/rand/v2"
	"time"
)

var (
	// ErrCorrupt means that an object is damaged, or is not what its key says.
	ErrCorrupt = errors.New("damaged")
	// ErrNewer means that an object is intact, but that only a later release can read it.
	ErrNewer = errors.New("written by a newer release of Silt")
	// ErrTooLarge means that the sections exceed MaxContentBytes, and cannot be one object.
	ErrTooLarge = errors.New("too large for one archive object")
)

const (
	// MaxContentBytes limits an object's sections before compression, and so the memory that decoding takes.
	MaxContentBytes = 128 << 20
	// PartBytes is the size before compression at which a writer should end a checkpoint's part.
	PartBytes = 16 << 20
)

// A Number is an increment's place in the archive. The first is 1, and 0 means none.
type Number int64

// NewID returns a random id for an increment or a checkpoint. It is never 0.
func NewID() int64 { return 1 + rand.Int64N(math.MaxInt64) }

// A Header describes an increment.
type Header struct {
	Cluster [16]byte
	Number  Number
	ID      int64 // Random for each attempt to write the increment, and never 0.
	// Previous is the ID of the increment whose state this one changes. That is the one numbered before it, unless a restore
	// had to pass over damaged increments. It is 0 if the increment follows none, and Checkpoint is then set.
	Previous    int64
	Incarnation int64       // The life of the database that wrote it.
	Schema      int64       // The version of that database's schema.
	Time        time.Time   // When its snapshot was taken. It is stored to the millisecond.
	Checkpoint  *Checkpoint // The checkpoint that this increment completes, if any.
}

// A Checkpoint names a copy of all rows.
type Checkpoint struct {
	ID    int64
	Base  Number // The newest increment at the time when the copying began, or 0 if there was none.
	Parts int    // At least 1. They are numbered from 0.
}

// An Increment holds the rows that changed between two snapshots.
type Increment struct {
	Header
	Sections []Section
}

// A PartHeader describes one part of a checkpoint.
type PartHeader struct {
	Cluster    [16]byte
	Checkpoint int64 // The checkpoint's ID.
	Base       Number
	Index      int
	Schema     int64
	// Changes says that the part holds rows that changed while the others were copied, as an increment does. Such parts apply after
	// all the others, in the order of their indexes.
	Changes bool
}

// A Part holds some of a checkpoint's rows.
type Part struct {
	PartHeader
	Sections []Section
}

// A Section holds rows of one table. An object may have several sections of a table, which apply in order.
type Section struct {
	Table   string
	Columns []Column
	Key     []int // The key's columns, as indexes into Columns.
	Rows    Rows  // Each has a value for every column, and replaces any row with the same key.
	Deleted Rows  // Each has a value for every column of the key. Deletions apply before Rows.
}

// A Column has the name and the type that Postgres gave it, such as "bigint" or "text[]".
type Column struct{ Name, Type string }

// Size returns about how many bytes the section takes before compression.
func (s Section) Size() int { return len(s.Rows.data) + len(s.Deleted.data) }
