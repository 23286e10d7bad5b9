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
	expired, longExpired cutoff // The second is earlier by the slack.
	excess, muchExcess   int64
}

// A cutoff is the times before which a batch must have been both stamped and committed.
// The commit counts so that old records can be loaded into a topic, and read before they go.
type cutoff struct{ stamp, commit int64 }

func (c cutoff) covers(stamp, commit int64) bool { return stamp < c.stamp && commit <= c.commit }

// NewRetention applies a topic's limits to a partition of so many bytes. Times are in milliseconds.
func NewRetention(s topicconfig.Settings, bytes, now, maxSlack int64) Retention {
	never := cutoff{stamp: math.MinInt64}
	r := Retention{expired: never, longExpired: never, excess: -1}
	if s.RetentionMs >= 0 && s.RetentionMs < now {
		stay := min(s.RetentionMs, s.SegmentMs)
		withSlack := func(age int64) int64 { return age + min(age/slackShare, maxSlack) }
		r.expired = cutoff{stamp: now - s.RetentionMs, commit: now - stay}
		r.longExpired = cutoff{stamp: now - withSlack(s.RetentionMs), commit: now - withSlack(stay)}
	}
	if s.RetentionBytes >= 0 {
		r.excess, r.muchExcess = bytes-s.RetentionBytes, s.RetentionBytes/slackShare
	}
	return r
}

// Concerns reports whether anything may be dropped from a partition whose first batch has that stamp.
func (r Retention) Concerns(firstStamp int64) bool {
	return firstStamp < r.expired.stamp || r.excess > 0
}

// drops is asked of one slice or batch after another, oldest first. As on Kafka, retention.bytes are always left.
func (r *Retention) drops(bytes, stamp, commit int64) bool {
	if bytes > 0 && !r.expired.covers(stamp, commit) && bytes > r.excess {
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
			case r.drops(s.Length, s.Stamp(), s.CommittedAt):
				e.Start = s.End
			default:
				old := r.longExpired.covers(row.FirstStamp, row.FirstCommit())
				if s.Merged && s.Start == e.Start && (old || r.excess > r.muchExcess) {
					e.Inside = &rows[i]
					if !old {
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
func (r *Retention) ExpireInside(row ledger.Row, batches []ledger.LogBatch) ledger.Offset {
	start := row.Start()
	for _, b := range batches {
		if !r.drops(int64(len(b.Batch)), row.Slices[0].StampOf(b), row.ArrivalOf(b).Latest) {
			break
		}
		start = b.End()
	}
	return start
}
