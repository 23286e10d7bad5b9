package records

import (
	"math"

	"github.com/silt/silt/internal/ledger"
)

// A lane is one partition that a walk is reading, forwards or backwards.
type lane struct {
	Partition
	backward bool
	at       ledger.Offset // The boundary between the offsets that have been read and those that have not.
	end      ledger.Offset // Where reading stops.
	pending  []Record      // The records that were chosen and are not yet on the page, in the order of reading.
	shown    int           // How many of its records are on the page.
	lastRank int64         // The rank of the last batch that was read.
	err      error

	// A log can only be fetched forwards. So a backward lane fetches the span offsets before at, and uses them only if it gets them all.
	span   ledger.Offset
	halved bool // The last fetch fell short.
}

func newLane(p Partition, at, end ledger.Offset, backward bool) *lane {
	return &lane{Partition: p, backward: backward, at: at, end: end, lastRank: math.MinInt64}
}

// unread reports whether the lane has offsets left to read.
func (l *lane) unread() bool {
	if l.backward {
		return l.at > l.end
	}
	return l.at < l.end
}

func (l *lane) finished() bool { return len(l.pending) == 0 && !l.unread() }

// hungry reports whether the lane must be read before it can give another record.
func (l *lane) hungry() bool { return len(l.pending) == 0 && l.unread() && l.err == nil }

// rankOf turns a timestamp into a number that rises in the direction of reading.
func (l *lane) rankOf(timestamp int64) int64 {
	if l.backward {
		return ^timestamp
	}
	return timestamp
}

// rank is the rank of the lane's next record, or a guess at it if that record has not been read.
func (l *lane) rank() int64 {
	if len(l.pending) > 0 {
		return l.rankOf(l.pending[0].Timestamp)
	}
	return l.lastRank
}

// cut is where the next page must begin. The pending records are beyond it, so that page reads them again.
func (l *lane) cut() ledger.Offset {
	switch {
	case len(l.pending) == 0:
		return l.at
	case l.backward:
		return l.pending[0].Offset + 1
	}
	return l.pending[0].Offset
}

// advance moves the lane to an offset, but never back, nor past its end.
func (l *lane) advance(to ledger.Offset) {
	if l.backward {
		l.at = min(l.at, max(to, l.end))
	} else {
		l.at = max(l.at, min(to, l.end))
	}
}

// left returns the offsets that have not been read.
func (l *lane) left() (from, to ledger.Offset) { return min(l.at, l.end), max(l.at, l.end) }

// want returns what to fetch next. At first that is as many offsets as records are needed.
func (l *lane) want(needed int) want {
	if l.span == 0 {
		l.span = ledger.Offset(needed)
	}
	if l.backward {
		return want{l.Partition, l.at - min(l.span, l.at-l.end), l.at}
	}
	return want{l.Partition, l.at, l.at + min(l.span, l.end-l.at)}
}

// dropBefore gives up the offsets that have been deleted since the lane's log was confirmed.
func (l *lane) dropBefore(start ledger.Offset) {
	if l.backward {
		l.end = max(l.end, min(start, l.at))
	} else {
		l.advance(start)
	}
}

// narrow halves the span after a backward fetch that got only as far as reached.
func (l *lane) narrow(reached ledger.Offset) {
	l.span, l.halved = (l.at-reached+1)/2, true
}

// widen sets the span after a fetch that covered width offsets and left the lane wanting more. room is how many times as many bytes
// would have been welcome. A span that was just halved does not grow, so the edge of a long gap is found by bisection.
func (l *lane) widen(width ledger.Offset, room int64) {
	if l.halved {
		room = 1
	}
	l.span, l.halved = min(width, math.MaxInt64/4)*ledger.Offset(min(max(room, 1), 4)), false
}

// aimPastJump sets the span of a backward lane whose fetch began with b, if b may be the empty batch that ends the gap of a jump.
// A wrong guess costs only time, because the offsets are still fetched.
func (l *lane) aimPastJump(b placed) {
	if !l.backward || b.Count() > 0 {
		return
	}
	for _, width := range []ledger.Offset{ledger.Leap, ledger.LongLeap} {
		if start := b.End() - width; 0 <= start && start <= l.at {
			l.span = l.at - start
			return
		}
	}
}
