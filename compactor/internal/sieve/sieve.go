// Package sieve decides which records key compaction keeps. It does no I/O and reads no clock.
//
// A pass first notes the newest offset of each key among the dirty batches, and then sifts
// all batches from the partition's start. Each of its results is right without the others,
// as long as they are stored in order, so a pass may end at any point.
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

// A Policy is a topic's configs at one time, in milliseconds.
type Policy struct {
	topicconfig.Settings
	Now   int64
	Grace int64 // How long a reader may go on with slices that have been replaced.
}

// hold is how long a tombstone or a marker outlives what it covered.
func (p Policy) hold() int64 { return min(max(p.DeleteRetentionMs, p.Grace), math.MaxInt64/2) }

// Newest is the latest timestamp that a cleanable row may have.
func (p Policy) Newest() int64 {
	if p.MinCompactionLagMs == 0 {
		return math.MaxInt64
	}
	return p.Now - p.MinCompactionLagMs
}

func (p Policy) ripe(c ledger.Cleaning) bool {
	return c.RipeningTo > 0 && c.RipeningSince > 0 && p.Now-c.RipeningSince >= p.hold()
}

// Urgency is 0 unless the partition is due for a pass. The most urgent go first.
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

// Keys remembers the records that a pass notes. Each method is called by rising offset.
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
	lost   error // The first failure of keys.

	cleanTo, examinedTo ledger.Offset
	ripeTo              ledger.Offset
	full                bool

	// survives has the producers whose batches have no marker yet, and whether any of those is kept.
	survives map[int64]bool
	lingers  bool // A tombstone or marker is kept only for a time.
}

// New begins a pass with keys that are empty.
func New(policy Policy, d ledger.Dirt, keys Keys) *Pass {
	p := &Pass{policy: policy, dirt: d, keys: keys, survives: map[int64]bool{}}
	p.cleanTo, p.examinedTo = max(d.CleanTo, d.Start), max(d.ExaminedTo, d.Start)
	if policy.ripe(d.Cleaning) {
		p.ripeTo = d.RipeningTo
	}
	return p
}

// NoteFromStart has the pass note the clean batches too, for keys that can tell only of records that were put.
// The pass must then be given up unless it gets at least as far as they go.
func (p *Pass) NoteFromStart() { p.cleanTo = p.dirt.Start }

// CleanTo is the offset from which batches are noted, and afterwards the one up to which they are sifted.
func (p *Pass) CleanTo() ledger.Offset { return p.cleanTo }

// Notes reports whether the batches of the next row are to be noted. A record of an open transaction
// must supersede nothing, because it may yet be aborted.
func (p *Pass) Notes(row ledger.Row) bool {
	cleanable := row.Tier > 0 && row.End() <= p.dirt.Stable && row.Slices[0].Stamp() <= p.policy.Newest()
	return !p.full && (cleanable || row.End() <= p.dirt.CleanTo)
}

// Full reports whether the pass ran out of room for keys, so that another has to follow.
func (p *Pass) Full() bool { return p.full }

// Note takes the next batch. The last one is kept whole: it carries readers to the end of the partition.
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

// Sift returns what is kept of the next batch, or nil. now is later than the moment at which the batch was read.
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

// siftMarker starts a marker's time only once a pass finds its records gone already. This pass could be
// paused between dropping them and storing that, and meanwhile readers would still load them.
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
	if c.RipeningTo == p.ripeTo { // Otherwise older tombstones are waiting, and their pass will see to the newer.
		c.RipeningTo, c.RipeningSince = 0, 0
		if p.lingers {
			c.RipeningTo = p.cleanTo
		}
	}
	return c
}

// Aborted is aborted transactions by producer, each in order.
type Aborted map[ledger.ProducerID][]ledger.AbortedTransaction

// NewAborted sorts out transactions that are in the order of their markers.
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
