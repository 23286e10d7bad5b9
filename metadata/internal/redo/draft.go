package redo

import (
	"container/list"
	"slices"
	"time"
)

// A Draft collects what is to be remembered of one transaction while it runs. Its zero value is empty.
type Draft struct {
	// Stamp becomes that of the records. A transaction that has none is not remembered.
	Stamp int64
	// Drawn is the number that the transaction last drew from the sequence. It is also the Stamp, unless that is a spare one.
	Drawn int64
	// Receipt is set if the transaction writes one.
	Receipt Receipt

	current Record
	steps   map[string]int // The place of each chain in the current record.
	records []Record
	rows    []row

	// These belong to the Keeper.
	place     *list.Element
	life      int64
	bytes     int64
	doubtful  bool
	settledAt time.Time
}

// A Receipt is a number that a transaction writes in the row of a lane, by which its process can later tell whether a database has
// that transaction. A lane is used by one transaction at a time, and its numbers rise.
type Receipt struct {
	Lane   int16
	Number int64
}

// A row is one row of a statement whose arguments are arrays. See Draft.Latest.
type row struct {
	key    rowKey
	values []byte
}

type rowKey struct{ sql, name string }

// Add adds a statement to run when the record is replayed.
func (d *Draft) Add(sql string, args ...any) {
	d.current.Statements = append(d.current.Statements, NewStatement(sql, args...))
}

// Append adds journal entries, whose bytes must not change afterwards.
func (d *Draft) Append(entries []Entry) { d.current.Entries = append(d.current.Entries, entries...) }

// Appends reports whether the transaction adds entries to the journal.
func (d *Draft) Appends() bool { return len(d.current.Entries) > 0 }

// Consumed notes an Input.
func (d *Draft) Consumed(in Input) { d.current.Inputs = append(d.current.Inputs, in) }

// Found notes the position of a chain that the transaction has locked.
func (d *Draft) Found(c Chain, position int64) {
	if d.steps == nil {
		d.steps = map[string]int{}
	}
	d.steps[c.Name] = len(d.current.Steps)
	d.current.Steps = append(d.current.Steps, Step{Chain: c, From: position, To: position})
}

// Move notes that the transaction moves a chain from one position to a higher one.
func (d *Draft) Move(c Chain, from, to int64) {
	d.Found(c, from)
	d.current.Steps[d.steps[c.Name]].To = to
}

// Restamp moves a chain that was Found to the transaction's stamp, and returns the position, which the caller must store in the row.
// The position rises even if a restore has set the stamps back.
func (d *Draft) Restamp(chain string) int64 {
	i, found := d.steps[chain]
	if !found {
		return d.Stamp
	}
	s := &d.current.Steps[i]
	s.To = max(d.Stamp, s.From+1)
	return s.To
}

// Remove notes that the transaction deletes the row of a chain that was Found.
func (d *Draft) Remove(chain string) {
	d.Restamp(chain)
	d.current.Steps[d.steps[chain]].Removes = true
}

// Apart puts whatever fn adds in a record of its own, which is replayed whether or not the rest of the transaction is.
func (d *Draft) Apart(fn func()) {
	outer, steps := d.current, d.steps
	d.current, d.steps = Record{}, nil
	fn()
	d.finishRecord()
	d.current, d.steps = outer, steps
}

func (d *Draft) finishRecord() {
	if !d.current.empty() {
		d.records = append(d.records, d.current)
	}
	d.current, d.steps = Record{}, nil
}

// Latest remembers a row that replaces any earlier one with the same SQL and key. Such rows are replayed before all records, many
// to a statement. The statement gets an array for each of the values, and then one of the rows' stamps, by which it must tell
// whether the database has something newer.
func (d *Draft) Latest(sql, key string, values ...any) {
	d.rows = append(d.rows, row{key: rowKey{sql, key}, values: packArgs(values)})
}

// finished returns copies of the draft's records. A doubtful record is left out if no other record could ever prove it.
func (d *Draft) finished() []Record {
	records := slices.Clone(d.records)
	for i := range records {
		records[i].Stamp, records[i].Doubtful = d.Stamp, d.doubtful
	}
	return slices.DeleteFunc(records, func(r Record) bool { return r.Doubtful && len(r.Entries)+len(r.Steps) == 0 })
}
