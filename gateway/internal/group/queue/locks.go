package queue

import (
	"slices"
	"time"

	"github.com/silt/silt/internal/sharestate"
)

// Locked reports whether any member holds a record.
func (p *Partition) Locked() bool {
	return slices.ContainsFunc(p.runs, func(r run) bool { return r.Status == sharestate.Acquired })
}

// Expire releases the records whose locks have run out.
func (p *Partition) Expire(now time.Time, rules Rules) {
	p.eachLock(func(r *run) {
		if !now.Before(r.until) {
			p.tally.Expired += r.Len()
			p.takeBack(rules, r)
		}
	})
}

// RestartLocks gives every lock its whole duration again. It is for when the members could not reach the partition until now.
func (p *Partition) RestartLocks(now time.Time, rules Rules) {
	p.eachLock(func(r *run) { r.until = now.Add(rules.LockDuration) })
}

// EndSession releases the records that a session still holds. The delivery counts, or a record that crashes its consumer would
// be delivered for ever.
func (p *Partition) EndSession(rules Rules, holder sharestate.Holder) {
	p.eachLock(func(r *run) {
		if r.Holder == holder {
			p.tally.Released += r.Len()
			p.takeBack(rules, r)
		}
	})
}

// Forget makes the records of some holders available again, as if that delivery had not happened. It is for sessions that end
// with their gateway, which is no fault of the records.
func (p *Partition) Forget(lost func(sharestate.Holder) bool) {
	p.eachLock(func(r *run) {
		if lost(r.Holder) {
			p.undo(r)
		}
	})
}

// Strand notes that a member now fetches through this holder's gateway, and reports whether that strands any records. Clients drop
// the acknowledgements of what they got from a partition's earlier leader. The member may still be working on those records, so
// they stay locked. But the partition does not wait for them, and their delivery does not count if they come back.
func (p *Partition) Strand(moved sharestate.Holder) (found bool) {
	for i := range p.runs {
		r := &p.runs[i]
		if r.Status == sharestate.Acquired && !r.stranded && r.Holder.Member == moved.Member && r.Holder.Gateway != moved.Gateway {
			r.stranded, found = true, true
		}
	}
	return found
}

// takeBack ends a delivery that its member has not acknowledged.
func (p *Partition) takeBack(rules Rules, r *run) {
	if r.stranded {
		p.undo(r)
	} else {
		p.release(rules, r)
	}
}

// undo makes records available as if their delivery had not happened.
func (p *Partition) undo(r *run) {
	r.Deliveries--
	p.unlock(r, sharestate.Available)
}

func (p *Partition) eachLock(change func(*run)) {
	for i := range p.runs {
		if p.runs[i].Status == sharestate.Acquired {
			change(&p.runs[i])
		}
	}
	p.tidy()
}
