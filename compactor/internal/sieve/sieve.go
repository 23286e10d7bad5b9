// Package sieve decides which records key compaction keeps. It does no I/O and reads no clock.
//
// A pass first notes the newest offset of each key among the dirty batches, which are those that no pass has compacted yet.
// It then sifts all batches from the partition's start, and drops the records that have a newer one. As long as the sifted
// batches are stored in order, the partition is correct after each of them, so a pass may be stopped at any point.
package sieve

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"sort"

	"github.com/silt/silt/internal/batch"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/topicconfig"
)

// A Policy is a topic's configs, and the time at which they are applied. Times are in milliseconds.
type Policy struct {
	topicconfig.Settings
	Now   int64
	Grace int64 // How long a reader may go on using slices that have been replaced.
}

// hold is how long a tombstone or a marker is kept after the records that it covered have been removed.
func (p Policy) hold() int64 { return min(max(p.DeleteRetentionMs, p.Grace), math.MaxInt64/2) }

// Newest is the latest timestamp that a cleanable row may have.
func (p Policy) Newest() int64 {
	if p.MinCompactionLagMs == 0 {
		return math.MaxInt64
	}
	return p.Now - p.MinCompactionLagMs
}

// ripe reports whether the tombstones and markers that are waiting to be removed have waited long enough.
func (p Policy) ripe(c ledger.Cleaning) bool {
	return c.RipeningTo > 0 && c.RipeningSince > 0 && p.Now-c.RipeningSince >= p.hold()
}

// Urgency ranks a partition for key compaction, and is 0 if no pass is due. It is the dirty ratio,
// or 2 if tombstones are ripe or max.compaction.lag.ms has passed. The highest goes first.
func (p Policy) Urgency(d ledger.Dirt) float64 {
	if p.ripe(d.Cleaning) || d.CleanableBytes > 0 && p.Now-d.OldestCleanable > p.MaxCompactionLagMs {
		return 2
	}
	if ratio := float64(d.CleanableBytes) / float64(max(d.CleanableBytes+d.CleanBytes, 1)); ratio > p.MinDirtyRatio {
		return ratio
	}
	return 0
}

// ErrKeysLost means that a pass cannot go on because its Keys have failed. Nothing is wrong with the batch.
var ErrKeysLost = errors.New("the noted keys cannot be read")

// Keys remembers the records that a pass notes. Each method is called in order of rising offset.
type Keys interface {
	// Put returns false if there is no room for the record.
	Put(key []byte, offset int64) bool
	// Superseded reports whether a later record with the key was put.
	Superseded(key []byte, offset int64) (bool, error)
}

// A Pass is one round of key compaction in a partition.
type Pass struct {
	policy Policy
	dirt   ledger.Dirt
	keys   Keys
	lost   error // The first error that keys returned.

	cleanTo, examinedTo ledger.Offset
	ripeTo              ledger.Offset
	full                bool

	// survives has an entry for each producer with sifted batches whose marker is still to come. It says whether any of them was kept.
	survives map[int64]bool
	lingers  bool // The pass has kept a tombstone or a marker that a later pass must remove.
}

// New begins a pass. keys must be empty.
func New(policy Policy, d ledger.Dirt, keys Keys) *Pass {
	p := &Pass{policy: policy, dirt: d, keys: keys, survives: map[int64]bool{}}
	p.cleanTo, p.examinedTo = max(d.CleanTo, d.Start), max(d.ExaminedTo, d.Start)
	if policy.ripe(d.Cleaning) {
		p.ripeTo = d.RipeningTo
	}
	return p
}

// NoteFromStart makes the pass note the clean batches too. That is needed for Keys that can answer only about records which were put,
// as a Spill does. The caller must then give the pass up, unless it gets at least as far as the partition was already clean.
func (p *Pass) NoteFromStart() { p.cleanTo = p.dirt.Start }

// CleanTo returns, before any call of Note, the offset from which batches are to be noted.
// Afterwards it returns the offset up to which they are to be sifted.
func (p *Pass) CleanTo() ledger.Offset { return p.cleanTo }

// Notes reports whether the batches of the next row are to be noted. A record of an open transaction
// must supersede nothing, because it may yet be aborted.
func (p *Pass) Notes(row ledger.Row) bool {
	cleanable := row.Tier > 0 && row.End() <= p.dirt.Stable && row.Slices[0].Stamp() <= p.policy.Newest()
	return !p.full && (cleanable || row.End() <= p.dirt.CleanTo)
}

// Full reports whether the pass ran out of room for keys, so that another has to follow.
func (p *Pass) Full() bool { return p.full }

// Note records the keys of the next batch. The last batch that is noted will not be sifted: it is kept whole,
// because consumers need it to reach the end of the partition.
func (p *Pass) Note(b ledger.LogBatch, aborted Aborted) error {
	if p.full || b.End() <= p.cleanTo {
		return nil
	}
	p.cleanTo, p.examinedTo = max(p.cleanTo, b.Base), max(p.examinedTo, b.End())
	if b.Control() || aborted.holds(b) {
		return nil
	}
	return b.EachRecord(func(r batch.Record) {
		offset := b.Base + ledger.Offset(r.OffsetDelta)
		if !p.full && r.Key != nil && offset >= p.cleanTo && !p.keys.Put(r.Key, int64(offset)) {
			p.full, p.cleanTo, p.examinedTo = true, offset, offset
		}
	})
}

// Sift returns what is kept of the next batch, or nil if nothing is. now must be later than the moment at which the batch was read.
func (p *Pass) Sift(b ledger.LogBatch, aborted Aborted, now int64) (kept batch.Batch, err error) {
	switch {
	case b.Base >= p.cleanTo:
		return b.Batch, nil
	case b.Control():
		return p.siftMarker(b, now), nil
	case !aborted.holds(b):
		kept, err = b.Filter(func(r batch.Record) bool { return p.keeps(b.Base+ledger.Offset(r.OffsetDelta), r) })
	}
	if b.Transactional() {
		p.survives[b.ProducerID()] = p.survives[b.ProducerID()] || kept != nil
	}
	if p.lost != nil {
		return nil, fmt.Errorf("%w: %w", ErrKeysLost, p.lost)
	}
	return kept, err
}

func (p *Pass) keeps(offset ledger.Offset, r batch.Record) bool {
	if offset >= p.cleanTo {
		return true
	}
	// A record without a key is from before the topic was compacted. Kafka drops it too.
	if r.Key == nil {
		return false
	}
	superseded, err := p.keys.Superseded(r.Key, int64(offset))
	p.lost = cmp.Or(p.lost, err)
	if superseded || r.Tombstone && offset < p.ripeTo {
		return false
	}
	p.lingers = p.lingers || r.Tombstone
	return true
}

// siftMarker returns what is kept of a transaction's marker. The marker's wait for removal starts only in a pass that finds
// its records already gone. The pass that drops the records cannot start it, because that pass could be paused
// before it stores its result, and readers would meanwhile still load those records.
func (p *Pass) siftMarker(b ledger.LogBatch, now int64) batch.Batch {
	survives, hasRecords := p.survives[b.ProducerID()]
	delete(p.survives, b.ProducerID())
	horizon, stamped := b.DeleteHorizon()
	if !hasRecords && stamped && horizon <= now && b.Base < p.ripeTo {
		return nil
	}
	p.lingers = p.lingers || !survives
	if !hasRecords && !stamped {
		return b.WithDeleteHorizon(now + p.policy.hold())
	}
	return b.Batch
}

// Result is what to record once all that the pass kept is stored.
func (p *Pass) Result() ledger.Cleaning {
	c := p.dirt.Cleaning
	c.CleanTo, c.ExaminedTo = p.cleanTo, p.examinedTo
	if c.RipeningTo == p.ripeTo { // Otherwise older tombstones are still waiting, and the pass that removes them starts the next wait.
		c.RipeningTo, c.RipeningSince = 0, 0
		if p.lingers {
			c.RipeningTo = p.cleanTo
		}
	}
	return c
}

// Aborted holds each producer's aborted transactions, in order.
type Aborted map[ledger.ProducerID][]ledger.AbortedTransaction

// NewAborted groups transactions by producer. They must be in the order of their markers.
func NewAborted(all []ledger.AbortedTransaction) Aborted {
	a := Aborted{}
	for _, t := range all {
		a[t.Producer] = append(a[t.Producer], t)
	}
	return a
}

func (a Aborted) holds(b ledger.LogBatch) bool {
	all := a[ledger.ProducerID(b.ProducerID())]
	i := sort.Search(len(all), func(i int) bool { return all[i].Marker > b.Base })
	return b.Transactional() && i < len(all) && all[i].First <= b.Base
}
