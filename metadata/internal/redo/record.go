// Package redo is what a process remembers of its transactions, so that they can be done again in a database that has lost them.
// It does no I/O: package memory deposits the records in Postgres and replays them.
//
// A transaction fills in a Draft. Once it has committed, a Keeper holds the draft's records until the archive has their effects.
// After a loss, Plan decides from all the survivors' records which ones follow from what the database has.
package redo

import (
	"slices"

	"github.com/silt/silt/internal/ledger"
)

// A Record is a part of a transaction that is replayed whole or not at all.
//
// A record that has an entry, or a step that moves its chain, is replayed only if the database is exactly where the record found it,
// and so at most once. Any other record is replayed even if the database has it already. Its statements must therefore do no harm
// when they are repeated in order.
type Record struct {
	// Stamp orders the records of all processes. It is drawn from a sequence while the transaction holds its locks.
	Stamp int64
	// Doubtful is set if the process never learned whether the transaction committed.
	Doubtful bool

	Entries    []Entry
	Steps      []Step
	Inputs     []Input
	Statements []Statement
}

// A Statement is SQL with its packed arguments. A record carries the SQL itself, so a process of another release can replay it.
type Statement struct {
	SQL  string
	args []byte
}

// An Entry is a row of the journal, with the entry that it follows.
type Entry struct {
	Shard    ledger.Shard
	Previous ledger.Tip
	ID       int64
	Packed   []byte
}

// Tip names the entry.
func (e Entry) Tip() ledger.Tip { return ledger.Tip{Seq: e.Previous.Seq + 1, ID: e.ID} }

// A Chain is the history of something that transactions change one at a time, such as a row. Each change raises its position.
type Chain struct {
	Name string    // The same in all processes.
	Read Statement // Returns the position that a database has, as one bigint.
	// Unique is set if no two transactions ever try to move the chain to the same position, not even if one of them fails.
	Unique bool
	// Removable is set if the row may be deleted at any moment. A record that does not follow is then no sign of a loss.
	Removable bool
}

// A Step says where a transaction found a chain and where it left it. If the two are equal, the transaction only relied on it.
type Step struct {
	Chain
	From, To int64
	Removes  bool // The transaction deleted the row, so the next one finds position 0.
}

func (s Step) moves() bool { return s.To != s.From }

// next is the position at which the next transaction finds the chain.
func (s Step) next() int64 {
	if s.Removes {
		return 0
	}
	return s.To
}

// An Input says that a transaction has consumed a partition up to an offset.
type Input struct {
	Partition ledger.Partition
	Offset    ledger.Offset
}

func (r *Record) empty() bool { return len(r.Entries)+len(r.Steps)+len(r.Statements) == 0 }

// essential reports whether something was lost if the record cannot be replayed.
func (r *Record) essential() bool {
	return len(r.Entries) > 0 || len(r.Steps) == 0 || slices.ContainsFunc(r.Steps, func(s Step) bool { return !s.Removable })
}

// Bytes estimates the memory that the record takes.
func (r *Record) Bytes() int64 {
	const perRecord, perItem = 256, 96
	n := perRecord + perItem*(len(r.Entries)+len(r.Steps)+len(r.Inputs)+len(r.Statements))
	for _, e := range r.Entries {
		n += cap(e.Packed)
	}
	for _, s := range r.Steps {
		n += len(s.Name) + cap(s.Read.args)
	}
	for _, s := range r.Statements {
		n += cap(s.args)
	}
	return int64(n)
}
