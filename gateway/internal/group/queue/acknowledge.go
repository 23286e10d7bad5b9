package queue

import (
	"slices"
	"sort"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/sharestate"
)

// What a member can say of a record, as the protocol numbers it.
const (
	Gap int8 = iota // No record has the offset.
	Accept
	Release
	Reject
	Renew
)

// An Acknowledgement is a member's verdict on the offsets from First to Last. It has one type for all of them, or one for each.
type Acknowledgement struct {
	First, Last ledger.Offset
	Types       []int8
}

// CheckAcknowledgements refuses a partition's acknowledgements unless they are in order and have no type above highest.
func CheckAcknowledgements(acks []Acknowledgement, highest int8) *kerr.Error {
	previous := ledger.NoOffset
	for _, a := range acks {
		switch {
		case a.First > a.Last, a.First < previous, len(a.Types) == 0:
			return kerr.InvalidRequest
		case len(a.Types) > 1 && ledger.Offset(len(a.Types)-1) != a.Last-a.First:
			return kerr.InvalidRequest
		case slices.Min(a.Types) < Gap || slices.Max(a.Types) > highest:
			return kerr.InvalidRequest
		}
		previous = a.Last
	}
	return nil
}

// Acknowledge applies all of a member's acknowledgements, or none. They must have passed CheckAcknowledgements.
// Offsets before the start are passed over, since retention may have taken them while the member worked.
func (p *Partition) Acknowledge(now time.Time, rules Rules, member string, acks []Acknowledgement) *kerr.Error {
	var ranges []sharestate.Range
	var types []int8
	for _, a := range acks {
		if a.Last < p.start {
			continue
		}
		from := max(a.First, p.start)
		if refused := p.checkHeld(member, from, a.Last); refused != nil {
			return refused
		}
		if len(ranges) > 0 && from < ranges[len(ranges)-1].To || !rules.Renewable && slices.Contains(a.Types, Renew) {
			return kerr.InvalidRecordState
		}
		if len(a.Types) == 1 {
			ranges, types = append(ranges, sharestate.Range{From: from, To: a.Last + 1}), append(types, a.Types[0])
			continue
		}
		for offset := from; offset <= a.Last; offset++ {
			ranges, types = append(ranges, sharestate.Range{From: offset, To: offset + 1}), append(types, a.Types[offset-a.First])
		}
	}
	p.edit(ranges, func(i int, r *run) { p.apply(now, rules, types[i], r) })
	return nil
}

// checkHeld refuses the offsets from first to last unless the member holds them all.
func (p *Partition) checkHeld(member string, first, last ledger.Offset) *kerr.Error {
	if last >= p.end() {
		if p.Idle() || p.restored || last < p.reached {
			return kerr.InvalidRecordState
		}
		return kerr.InvalidRequest // Nobody was ever given that record.
	}
	for _, r := range p.runs[sort.Search(len(p.runs), func(i int) bool { return p.runs[i].To > first }):] {
		if r.From > last {
			break
		}
		if r.Status != sharestate.Acquired || r.Holder.Member != member {
			return kerr.InvalidRecordState
		}
	}
	return nil
}

func (p *Partition) apply(now time.Time, rules Rules, verdict int8, r *run) {
	switch verdict {
	case Gap:
		p.finish(r)
	case Accept:
		p.tally.Accepted += r.Len()
		p.finish(r)
	case Release:
		p.tally.Released += r.Len()
		p.release(rules, r)
	case Reject:
		p.tally.Rejected += r.Len()
		p.giveUp(rules, r, sharestate.Rejected)
	case Renew:
		p.tally.Renewed += r.Len()
		r.until = now.Add(rules.LockDuration)
	}
}

// release ends a delivery that did not succeed.
func (p *Partition) release(rules Rules, r *run) {
	if r.Deliveries < rules.DeliveryLimit {
		p.unlock(r, sharestate.Available)
		return
	}
	p.tally.Exhausted += r.Len()
	p.giveUp(rules, r, sharestate.Exhausted)
}

func (p *Partition) giveUp(rules Rules, r *run, why sharestate.Status) {
	if rules.DeadLetters {
		p.unlock(r, why)
	} else {
		p.finish(r)
	}
}

func (p *Partition) unlock(r *run, next sharestate.Status) {
	r.Status, r.Holder, r.until, r.stranded = next, sharestate.Holder{}, time.Time{}, false
	p.dirty = true
}
