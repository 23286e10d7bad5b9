package plan

import (
	"math"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/topicconfig"
)

// slackShare is the part of a limit by which a merged slice's first batch may exceed it before the slice is cut.
// Cutting takes a GET and a rewrite, which a busy partition never needs: its slices expire whole.
const slackShare = 10

// Retention is what a partition has beyond its topic's limits.
type Retention struct {
	before, longBefore int64 // Stamps that have expired, and that have by more than the slack.
	excess, muchExcess int64
}

// NewRetention applies a topic's limits to a partition of so many bytes. Times are in milliseconds.
func NewRetention(s topicconfig.Settings, bytes, now, maxSlack int64) Retention {
	r := Retention{before: math.MinInt64, longBefore: math.MinInt64, excess: -1}
	if s.RetentionMs >= 0 && s.RetentionMs < now {
		r.before = now - s.RetentionMs
		r.longBefore = r.before - min(s.RetentionMs/slackShare, maxSlack)
	}
	if s.RetentionBytes >= 0 {
		r.excess, r.muchExcess = bytes-s.RetentionBytes, s.RetentionBytes/slackShare
	}
	return r
}

// Concerns reports whether anything may be dropped from a partition whose first batch has that stamp.
func (r Retention) Concerns(firstStamp int64) bool { return firstStamp < r.before || r.excess > 0 }

// drops is asked of one slice or batch after another, oldest first. As on Kafka, retention.bytes are always left.
func (r *Retention) drops(bytes, stamp int64) bool {
	if bytes > 0 && stamp >= r.before && bytes > r.excess {
		return false
	}
	r.excess -= bytes
	return true
}

// An Expiry is what is to be done at the front of a partition.
type Expiry struct {
	Dead  []ledger.Row  // They lie before the start.
	Start ledger.Offset // Where the start belongs, as far as the index tells.
	// Inside is a merged row that begins there, some of whose batches have expired too.
	Inside *ledger.Row
	Excess int64 // The bytes that are too many, if only they make it so. Its first batch may be larger.
}

// Expire walks a partition's first rows.
func (r *Retention) Expire(rows []ledger.Row, start ledger.Offset) Expiry {
	e := Expiry{Start: start}
	for i, row := range rows {
		if row.End() <= start {
			e.Dead = rows[:i+1]
		}
		for _, s := range row.Slices {
			switch {
			case s.End <= start:
				r.excess -= s.Length
			case s.Start > e.Start:
				return e // A row is missing, so its age is not known.
			case r.drops(s.Length, s.Stamp()):
				e.Start = s.End
			default:
				if s.Merged && s.Start == e.Start && (row.FirstStamp < r.longBefore || r.excess > r.muchExcess) {
					if e.Inside = &rows[i]; row.FirstStamp >= r.longBefore {
						e.Excess = r.excess
					}
				}
				return e
			}
		}
	}
	return e
}

// ExpireInside goes on from Expire, through the batches of its Inside row, and returns the start.
func (r *Retention) ExpireInside(s ledger.Slice, batches []ledger.Placed) ledger.Offset {
	start := s.Start
	for _, b := range batches {
		if !r.drops(int64(len(b.Batch)), s.StampOf(b)) {
			break
		}
		start = b.End()
	}
	return start
}
