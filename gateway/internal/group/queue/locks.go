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
			p.release(rules, r)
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
			p.release(rules, r)
		}
	})
}

// Forget makes the records of some holders available again, as if that delivery had not happened. It is for sessions that end
// with their gateway, which is no fault of the records.
func (p *Partition) Forget(lost func(sharestate.Holder) bool) {
	p.eachLock(func(r *run) {
		if lost(r.Holder) {
			r.Deliveries--
			p.unlock(r, sharestate.Available)
		}
	})
}

func (p *Partition) eachLock(change func(*run)) {
	for i := range p.runs {
		if p.runs[i].Status == sharestate.Acquired {
			change(&p.runs[i])
		}
	}
	p.tidy()
}
