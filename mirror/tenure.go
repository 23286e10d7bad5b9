package mirror

import "time"

// A tenure is an unbroken stretch of time in which a mirror may write what it reads of groups' offsets. Each renewal that finds the
// mirror leading extends it to a quietPeriod after that renewal began. A successor waits that long before the last copy of a promotion.
type tenure struct{ since, until time.Time }

// renewed returns the tenure after a renewal of the lease, which was asked for and answered at the given times.
func (t tenure) renewed(asked, answered time.Time, leads bool) tenure {
	switch {
	case !leads:
		return tenure{}
	case answered.After(t.until):
		t.since = answered
	}
	return tenure{t.since, asked.Add(quietPeriod)}
}

func (t tenure) covers(from, to time.Time) bool { return !from.Before(t.since) && to.Before(t.until) }
