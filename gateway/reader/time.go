package reader

import (
	"context"
	"time"

	"github.com/silt/silt/internal/ledger"
)

// A Stamp is a record's offset and timestamp.
type Stamp struct {
	Offset    ledger.Offset
	Timestamp int64
}

// NoStamp stands for a record that does not exist.
var NoStamp = Stamp{Offset: ledger.NoOffset, Timestamp: -1}

// FirstAtOrAfter finds a partition's first record whose timestamp is at least the given one.
func (r *Reader) FirstAtOrAfter(ctx context.Context, partition ledger.Partition, timestamp int64, arrived time.Time) (Stamp, error) {
	log, err := r.confirmedLog(ctx, partition, arrived)
	if err != nil {
		return NoStamp, err
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	// The loop goes round again if a slice matched only because of a record that lies before the log's start.
	for from := log.Start; ; {
		slice, found, err := r.cfg.Index.SliceAtTime(ctx, partition.ID, log, from, timestamp)
		if err != nil || !found {
			return NoStamp, err
		}
		if stamp, err := r.search(ctx, newPiece(partition.ID, &slice, from), timestamp); err != nil || stamp != NoStamp {
			return stamp, err
		}
		from = slice.End
	}
}

// search loads one piece, and returns its first record from p.next on whose timestamp is at least the given one.
func (r *Reader) search(ctx context.Context, p *piece, timestamp int64) (Stamp, error) {
	from, run := p.next.offset, []*piece{p}
	if !p.Reaches(from) {
		return NoStamp, nil
	}
	defer r.release(run)
	for len(r.takeTurn(ctx, [][]*piece{run}, nil)[0]) == 0 {
		if ctx.Err() != nil {
			return NoStamp, ErrWaiting
		}
		r.release(run)
	}
	batches, err := r.batches(ctx, nil, p)
	if err == nil {
		p.served, p.next.offset = true, p.End
	}
	for _, b := range batches {
		b = b.Stamped()
		if b.MaxTimestamp() < timestamp || b.End() <= from {
			continue
		}
		if delta, stamped, found, err := b.FirstAtOrAfter(timestamp, int32(max(from-b.Base, 0))); err != nil || found {
			return Stamp{Offset: b.Base + ledger.Offset(delta), Timestamp: stamped}, err
		}
	}
	return NoStamp, err
}

// Newest finds the first of the records that have a partition's largest timestamp.
func (r *Reader) Newest(ctx context.Context, partition ledger.Partition, arrived time.Time) (Stamp, error) {
	log, err := r.confirmedLog(ctx, partition, arrived)
	if err != nil {
		return NoStamp, err
	}
	largest, err := r.cfg.Index.MaxTimestamp(ctx, partition.ID, log)
	if err != nil || largest < 0 {
		return NoStamp, err
	}
	if stamp, err := r.FirstAtOrAfter(ctx, partition, largest, arrived); stamp != NoStamp || err != nil {
		return stamp, err
	}
	// No visible record has that timestamp. Its record lies before the log's start, or was folded after the view was confirmed. So
	// bisect to find the largest timestamp among the other records. That takes at most one search for each bit of a timestamp.
	best := NoStamp
	for low, high := int64(0), largest; low <= high; {
		middle := low + (high-low)/2
		stamp, err := r.FirstAtOrAfter(ctx, partition, middle, arrived)
		switch {
		case err != nil:
			return NoStamp, err
		case stamp == NoStamp:
			high = middle - 1
		case stamp.Timestamp >= high:
			return stamp, nil
		default:
			best, low = stamp, stamp.Timestamp+1
		}
	}
	return best, nil
}

func (r *Reader) confirmedLog(ctx context.Context, partition ledger.Partition, arrived time.Time) (ledger.Log, error) {
	logs, err := r.Logs(ctx, []ledger.Partition{partition}, arrived)
	if err != nil {
		return ledger.Log{}, err
	}
	return logs[0].Log, logs[0].Err
}
