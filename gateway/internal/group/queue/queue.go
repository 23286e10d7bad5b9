// Package queue is the state machine of a share partition, which is one share group's progress in one partition.
//
// It has no I/O or clock of its own, and a Partition is not safe for concurrent use. It keeps these invariants:
//
//  1. A record has at most one holder, and only that member can acknowledge it.
//  2. A record that is done is never delivered again.
//  3. A record is done only if it was accepted, was given up under the rules, or is not in the log.
//  4. Where there are dead letters, a record that is given up is done only once its letter is written.
//  5. A refused acknowledgement changes nothing.
package queue

import (
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/sharestate"
)

// Rules are the group's configs that a partition obeys.
type Rules struct {
	LockDuration  time.Duration
	DeliveryLimit int16
	MaxLocks      int64 // No record is delivered for the first time while it lies this far beyond the start.
	Renewable     bool
	DeadLetters   bool
}

// A Tally counts what has happened to records.
type Tally struct {
	Delivered, Accepted, Released, Rejected int64
	Renewed                                 int64
	Expired                                 int64 // Their locks ran out.
	Exhausted                               int64 // They were given up after their last delivery.
}

// A Partition is one share partition. The zero value is not usable: see New and Restore.
type Partition struct {
	start ledger.Offset
	runs  []run // They follow each other from start on. The first is not done, and the last has been delivered or is done.

	// reached is the furthest that the end has been. The end moves back when a first delivery is undone.
	reached ledger.Offset

	restored bool // Members may hold locks that an earlier owner gave them.
	dirty    bool
	tally    Tally
}

type run struct {
	sharestate.Run
	until time.Time // When the lock runs out.
	width int64     // How many records were first delivered together with these.

	stranded bool // The member that holds these is not expected to acknowledge them. See Strand.
}

// New returns a partition that begins at an offset. With ledger.NoOffset it delivers nothing until Begin is called.
func New(start ledger.Offset) *Partition { return &Partition{start: start, dirty: true} }

// Restore returns the partition that has a stored state. Call RestartLocks before Expire.
func Restore(s sharestate.State) *Partition {
	p := &Partition{start: s.Start, restored: true}
	for _, r := range s.Runs {
		p.runs = append(p.runs, run{Run: r, width: r.Len()})
	}
	return p
}

// Started reports whether the partition has a start offset.
func (p *Partition) Started() bool { return p.start != ledger.NoOffset }

// Begin gives the partition its start offset, unless it has one.
func (p *Partition) Begin(start ledger.Offset) {
	if !p.Started() {
		p.start, p.dirty = start, true
	}
}

// Idle reports whether the group is done with every record that it has been given.
func (p *Partition) Idle() bool { return len(p.runs) == 0 }

// Dirty reports whether State has changed since the last TakeChanges.
func (p *Partition) Dirty() bool { return p.dirty }

// TakeChanges reports whether State must be stored again, and what has happened to records, both since the last call.
func (p *Partition) TakeChanges() (dirty bool, tally Tally) {
	dirty, tally = p.dirty, p.tally
	p.dirty, p.tally = false, Tally{}
	return dirty, tally
}

// State returns the partition as it is stored. Without its locks, an acquired record is as it was before that delivery.
func (p *Partition) State(withLocks bool) sharestate.State {
	kept := *p
	if !withLocks {
		kept.runs = append([]run(nil), p.runs...)
		kept.Forget(func(sharestate.Holder) bool { return true })
	}
	s := sharestate.State{Start: kept.start}
	for _, r := range kept.runs {
		s.Runs = append(s.Runs, r.Run)
	}
	return s
}

// Trim gives up the records before the log's start, except for those whose dead letters are yet to be written.
func (p *Partition) Trim(logStart ledger.Offset) {
	if !p.Started() || logStart <= p.start {
		return
	}
	p.edit([]sharestate.Range{{From: p.start, To: logStart}}, func(_ int, r *run) {
		if !r.Status.AwaitsLetter() {
			p.finish(r)
		}
	})
}

// Letters returns the records whose dead letters are yet to be written.
func (p *Partition) Letters() (runs []sharestate.Run) {
	for _, r := range p.runs {
		if r.Status.AwaitsLetter() {
			runs = append(runs, r.Run)
		}
	}
	return runs
}

// Posted marks records as done because their dead letters are durable. The ranges must be in order, and must not overlap.
func (p *Partition) Posted(ranges []sharestate.Range) {
	p.edit(ranges, func(_ int, r *run) {
		if r.Status.AwaitsLetter() {
			p.finish(r)
		}
	})
}

// end is the offset from which no record has been delivered.
func (p *Partition) end() ledger.Offset {
	if len(p.runs) == 0 {
		return p.start
	}
	return p.runs[len(p.runs)-1].To
}

func (p *Partition) finish(r *run) {
	p.dirty = p.dirty || r.Status != sharestate.Done
	*r = run{Run: sharestate.Run{Range: r.Range, Status: sharestate.Done}}
}

// edit calls change on each part of a run that lies in one of the ranges, with that range's index. The ranges must be in order,
// and must not overlap. They may reach beyond the end.
func (p *Partition) edit(ranges []sharestate.Range, change func(i int, r *run)) {
	if len(ranges) == 0 {
		return
	}
	if fresh := (sharestate.Range{From: p.end(), To: ranges[len(ranges)-1].To}); fresh.Len() > 0 {
		p.runs = append(p.runs, run{Run: sharestate.Run{Range: fresh}})
	}
	edited, i := make([]run, 0, len(p.runs)+2), 0
	for _, rest := range p.runs {
		for rest.Len() > 0 {
			for i < len(ranges) && ranges[i].To <= rest.From {
				i++
			}
			part := rest
			switch {
			case i == len(ranges):
			case rest.From < ranges[i].From:
				part.To = min(rest.To, ranges[i].From)
			default:
				part.To = min(rest.To, ranges[i].To)
				change(i, &part)
			}
			edited, rest.From = append(edited, part), part.To
		}
	}
	p.runs = edited
	p.tidy()
}

// tidy joins the runs that differ only in their offsets, and moves the start past the records that are done.
func (p *Partition) tidy() {
	joined := p.runs[:0]
	for _, r := range p.runs {
		switch n := len(joined); {
		case n == 0 && r.Status == sharestate.Done:
			p.start = r.To
		case n > 0 && alike(joined[n-1], r):
			joined[n-1].To = r.To
		default:
			joined = append(joined, r)
		}
	}
	if n := len(joined); n > 0 && joined[n-1].fresh() {
		joined = joined[:n-1]
	}
	p.runs = joined
}

func alike(a, b run) bool {
	a.Range = b.Range
	return a.Run == b.Run && a.stranded == b.stranded && a.until.Equal(b.until) && (a.width == b.width || a.fresh())
}

// fresh reports whether the records wait for their first delivery.
func (r run) fresh() bool { return r.Status == sharestate.Available && r.Deliveries == 0 }
