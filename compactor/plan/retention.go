package plan

import (
	"math"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/topicconfig"
)

// A merged slice is cut only once its first batch is past a retention limit by more than the limit divided by slackShare.
// Cutting takes a GET and a rewrite. With this slack a busy partition never needs that, because its slices expire whole.
const slackShare = 10

// Retention finds the records of one partition that are beyond its topic's limits.
type Retention struct {
	expired, longExpired cutoff // longExpired is earlier than expired by the slack.
	excess, muchExcess   int64  // The bytes beyond retention.bytes, and the slack for those.
}

// A cutoff covers a batch if both its timestamp and its commit are old enough. The commit counts too
// so that records with old timestamps can be loaded into a topic, and be read before they expire.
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

// drops reports whether the next slice or batch is to be dropped, and if so takes its bytes off the excess. Call it for the oldest first.
// As on Kafka, the limit on size never leaves a partition with less than retention.bytes.
func (r *Retention) drops(bytes, stamp, commit int64) bool {
	if bytes > 0 && !r.expired.covers(stamp, commit) && bytes > r.excess {
		return false
	}
	r.excess -= bytes
	return true
}

// An Expiry is what is to be done at the front of a partition.
type Expiry struct {
	Dead  []ledger.Row  // The rows that lie wholly before the current start.
	Start ledger.Offset // The new start, as far as the index alone can tell.
	// Inside, if set, is the row, merged or left in place, that begins at Start.
	// It must be loaded to find which of its batches are to go too.
	Inside *ledger.Row
	// Excess is the bytes beyond retention.bytes, if they are the only reason for Inside.
	// The row's first batch may be larger than that, and then nothing can go.
	Excess int64
}

// Expire decides what to drop from a partition's first rows, given its current start.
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
				old := r.mayBeginTooOld(row)
				if row.Tier > 0 && s.Start == e.Start && (old || r.excess > r.muchExcess) {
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

// mayBeginTooOld reports whether a row is to be loaded because of its first batch's age. If that is unknown, the row is loaded once its
// commit is old enough, unless all of it expires within the slack anyway.
func (r *Retention) mayBeginTooOld(row ledger.Row) bool {
	if row.InPlace() && row.FirstStamp == ledger.UnknownStamp {
		slack := r.expired.stamp - r.longExpired.stamp
		return r.expired.covers(row.FirstStamp, row.FirstCommit()) && row.Slices[0].Stamp() >= r.expired.stamp+slack
	}
	return r.longExpired.covers(row.FirstStamp, row.FirstCommit())
}

// ExpireInside continues after Expire, with the batches of the Inside row that it returned. It returns the new start.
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
