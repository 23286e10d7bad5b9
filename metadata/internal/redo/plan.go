package redo

import (
	"cmp"
	"maps"
	"slices"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
)

// A Base is the database onto which records are replayed. It is an earlier state of the history that the records belong to.
type Base struct {
	Tips      [ledger.Shards]ledger.Tip
	Positions map[string]int64 // Of every chain that the deposits name.
	// Failed are records whose statements Postgres has rejected.
	Failed map[*Record]bool

	// Wary is set if commits may have been lost that nobody remembers. Views must then have the shards of all the records' inputs.
	// Making the plan changes them.
	Wary  bool
	Views map[ledger.Shard]*ledger.View
}

// Has reports whether the base has got as far as a process has seen.
func (b *Base) Has(seen Seen) bool {
	for shard, tip := range seen.Tips {
		if own := b.Tips[shard]; tip != (ledger.Tip{}) && tip != own && tip.Seq >= own.Seq {
			return false
		}
	}
	return !slices.ContainsFunc(seen.Steps, func(s Step) bool { return b.Positions[s.Name] < s.To })
}

// A Plan says what to replay.
type Plan struct {
	Replay []*Record // In order.
	// Refused are the committed records that do not follow, because they build on a commit that nobody remembers.
	Refused []*Record
	// Whole is set if nothing is refused, and the replay takes the database as far as any of the processes has seen it.
	Whole bool
}

// NewPlan decides which of the deposits' records to replay. It leaves out those that the base has already, so making a plan again
// after a part of one was carried out gives the rest.
func NewPlan(deposits []*Deposit, base Base) (*Plan, error) {
	p := &planner{Base: base, passed: maps.Clone(base.Positions), trims: map[ledger.Tip]Entry{}}
	p.Positions = maps.Clone(base.Positions)
	var records []*Record
	for _, d := range deposits {
		for i := range d.Records {
			records = append(records, &d.Records[i])
		}
		for _, e := range d.Trims {
			p.trims[e.Previous] = e
		}
	}
	slices.SortStableFunc(records, func(a, b *Record) int { return cmp.Compare(a.Stamp, b.Stamp) })

	for _, r := range p.absent(p.committed(records, deposits)) {
		switch {
		case p.follows(r):
			p.replay(r)
		case r.essential():
			p.plan.Refused = append(p.plan.Refused, r)
		}
	}
	for shard := range ledger.Shard(ledger.Shards) {
		p.bridge(shard, ledger.Tip{})
	}
	p.plan.Whole = len(p.plan.Refused) == 0 && !slices.ContainsFunc(deposits, func(d *Deposit) bool { return !p.Has(d.Seen) })
	return &p.plan, p.err
}

// A planner's Base is the database as it will be once the plan so far has been carried out.
type planner struct {
	Base
	// passed is the highest position that each chain is known to have had. It is above the chain's position if the row is gone.
	passed map[string]int64
	trims  map[ledger.Tip]Entry // By the entry that they follow.
	plan   Plan
	err    error
}

type point struct {
	chain    string
	position int64
}

// committed leaves out each doubtful record unless something proves that it committed: a later record builds on it, or a process has
// seen it. To replay one that did not commit could give its offsets to other records than a gateway that died gave them to.
func (p *planner) committed(records []*Record, deposits []*Deposit) []*Record {
	tips, points := map[ledger.Tip]bool{}, map[point]bool{}
	for previous := range p.trims {
		tips[previous] = true
	}
	for _, d := range deposits {
		for _, tip := range d.Seen.Tips {
			tips[tip] = true
		}
		for _, s := range d.Seen.Steps {
			points[point{s.Name, s.To}] = true
		}
	}
	entryProves := func(e Entry) bool { return tips[e.Tip()] }
	stepProves := func(s Step) bool {
		return s.next() != s.From && points[point{s.Name, s.next()}] && (s.Unique || !p.Wary)
	}
	var kept []*Record
	for _, r := range slices.Backward(records) {
		if r.Doubtful && !slices.ContainsFunc(r.Entries, entryProves) && !slices.ContainsFunc(r.Steps, stepProves) {
			continue
		}
		for _, e := range r.Entries {
			tips[e.Previous] = true
		}
		for _, s := range r.Steps {
			// This record accounts for the position, so an earlier one that tried for the same position has failed.
			delete(points, point{s.Name, s.next()})
			points[point{s.Name, s.From}] = true
		}
		kept = append(kept, r)
	}
	slices.Reverse(kept)
	return kept
}

// absent leaves out the records that the base has. A base that has a record has all that the record builds on, even if the rows that
// would show it have since been deleted.
func (p *planner) absent(records []*Record) []*Record {
	hasEntry := func(e Entry) bool {
		own := p.Tips[e.Shard]
		return own == e.Tip() || own.Seq > e.Tip().Seq
	}
	hasStep := func(s Step) bool { return s.moves() && p.passed[s.Name] >= s.To }
	var lacking []*Record
	for _, r := range slices.Backward(records) {
		// Entries decide if there are any, because their ids tell one history from another.
		if !slices.ContainsFunc(r.Entries, hasEntry) && (len(r.Entries) > 0 || !slices.ContainsFunc(r.Steps, hasStep)) {
			lacking = append(lacking, r)
			continue
		}
		for _, s := range r.Steps {
			p.passed[s.Name] = max(p.passed[s.Name], s.To)
		}
	}
	slices.Reverse(lacking)
	return lacking
}

// follows reports whether the database is where the record found it. It may first plan the trims that lead up to the record.
func (p *planner) follows(r *Record) bool {
	for _, e := range r.Entries {
		p.bridge(e.Shard, e.Previous)
		if p.Tips[e.Shard] != e.Previous {
			return false
		}
	}
	for _, s := range r.Steps {
		if s.moves() && p.Positions[s.Name] != s.From || p.passed[s.Name] < s.From {
			return false
		}
	}
	return !p.Failed[r] && (!p.Wary || !slices.ContainsFunc(r.Inputs, p.lost))
}

// lost reports whether a transaction has consumed records that the database lacks, or whose own transaction has not ended there.
// Those records will come again at other offsets, so to commit what was made of them would make it twice.
func (p *planner) lost(in Input) bool {
	log, _ := p.Views[in.Partition.Shard].Log(in.Partition.ID)
	return in.Offset > log.Stable()
}

// bridge plans the trims that follow a shard's newest entry, until it comes to the given one. A trim is the only entry that is safe to
// replay without the rest of its transaction.
func (p *planner) bridge(shard ledger.Shard, until ledger.Tip) {
	for p.Tips[shard] != until {
		e, heard := p.trims[p.Tips[shard]]
		if !heard || e.Shard != shard {
			return
		}
		p.replay(&Record{Entries: []Entry{e}})
	}
}

func (p *planner) replay(r *Record) {
	for _, e := range r.Entries {
		p.Tips[e.Shard] = e.Tip()
		if view := p.Views[e.Shard]; view != nil && p.err == nil {
			var entry *ledger.Entry
			if entry, p.err = ledger.UnpackEntry(e.Packed); p.err == nil {
				p.err = view.Apply(e.Tip(), entry)
			}
		}
	}
	for _, s := range r.Steps {
		if s.moves() {
			p.Positions[s.Name], p.passed[s.Name] = s.next(), max(p.passed[s.Name], s.To)
		}
	}
	if len(r.Entries)+len(r.Statements) > 0 {
		p.plan.Replay = append(p.plan.Replay, r)
	}
}

// Lost returns where the batches of the refused records lie. Each partition's are in the order of their offsets.
func (p *Plan) Lost() (ranges []segment.Range, _ error) {
	for _, r := range p.Refused {
		for _, e := range r.Entries {
			entry, err := ledger.UnpackEntry(e.Packed)
			if err != nil {
				return nil, err
			}
			for _, a := range entry.Appends {
				if s := a.Slice; s.InSegment() {
					ranges = append(ranges, segment.Range{Segment: s.Segment, Position: s.Position, Length: s.Length})
				}
			}
		}
	}
	return ranges, nil
}
