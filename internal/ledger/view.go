package ledger

import (
	"fmt"
	"maps"
	"slices"
)

// MaxBacklog bounds the slices and entries of a shard that are not yet folded. A shard that has reached it takes no more writes.
const MaxBacklog = 1 << 16

// A View is a shard's state as of one entry, its tip. It holds every live or hidden partition, and everything that is not yet folded.
// It is only a cache, and can be rebuilt from the plain tables and the entries after the fold mark,
// which is the newest entry that has been folded into those tables.
type View struct {
	tip      Tip
	mark     Seq
	logs     map[PartitionID]*Log
	unfolded []applied
	backlog  int

	// producers holds every producer that an entry after producersAfter changed.
	producers      map[ProducerKey]changedProducer
	producersAfter Seq
}

// An applied entry is what Evict needs to know of an entry, to drop its slices once it is folded.
type applied struct {
	appended []PartitionID
	weight   int
}

type changedProducer struct {
	Producer
	at Seq
}

// NewView returns the view at a fold mark, given the live partitions in the plain tables.
func NewView(mark Tip, logs map[PartitionID]*Log) *View {
	return &View{
		tip: mark, mark: mark.Seq, logs: logs,
		producers: map[ProducerKey]changedProducer{}, producersAfter: mark.Seq,
	}
}

// Tip names the newest entry that the view holds.
func (v *View) Tip() Tip { return v.tip }

// Backlog is how much of the view counts against MaxBacklog.
func (v *View) Backlog() int { return v.backlog }

// Log returns a partition's log. It reports false if the partition does not exist as of the tip, or is hidden.
func (v *View) Log(id PartitionID) (Log, bool) {
	if l := v.logs[id]; l != nil && !l.Hidden {
		return *l, true
	}
	return Log{}, false
}

// Producer returns a producer's state if the view holds it. Otherwise the state must be read from the plain tables.
func (v *View) Producer(key ProducerKey) (Producer, bool) {
	p, ok := v.producers[key]
	return p.Producer, ok
}

// Producers returns the producers of a partition that the view holds, expired ones too.
func (v *View) Producers(id PartitionID) map[ProducerID]Producer {
	producers := map[ProducerID]Producer{}
	for key, p := range v.producers {
		if key.Partition == id {
			producers[key.Producer] = p.Producer
		}
	}
	return producers
}

// Apply adds the committed entry that follows the tip. After an error the view must be discarded.
func (v *View) Apply(at Tip, e *Entry) error {
	if at.Seq != v.tip.Seq+1 {
		return fmt.Errorf("entry %d does not follow %d", at.Seq, v.tip.Seq)
	}
	for _, id := range e.Created {
		v.logs[id] = &Log{}
	}
	appended := make([]PartitionID, len(e.Appends))
	for i, a := range e.Appends {
		l := v.logs[a.Partition]
		if l == nil || l.Head != a.Slice.Start {
			return fmt.Errorf("entry %d: offset %d is not the head of partition %d", at.Seq, a.Slice.Start, a.Partition)
		}
		l.Head, l.Recent = a.Slice.End, append(l.Recent, a.Slice)
		appended[i] = a.Partition
	}
	for _, c := range e.Producers {
		v.producers[c.Key] = changedProducer{Producer: c.Producer, at: at.Seq}
		if l := v.logs[c.Key.Partition]; l != nil {
			l.Open = withProducer(l.Open, c.Key.Producer, c.Producer)
		}
	}
	for _, a := range e.Aborts {
		if l := v.logs[a.Partition]; l != nil {
			l.Aborted = append(l.Aborted, a.AbortedTransaction)
		}
	}
	for _, s := range e.Starts {
		if l := v.logs[s.Partition]; l != nil {
			l.Start = s.Start
		}
	}
	for _, id := range e.Deleted {
		delete(v.logs, id)
	}
	for _, id := range e.Hidden {
		if l := v.logs[id]; l != nil {
			l.Hidden = true
		}
	}
	for _, r := range e.Revived {
		if l := v.logs[r.Partition]; l != nil {
			l.Hidden, l.RevivedAt = false, r.Head
		}
	}
	v.tip = at
	v.unfolded = append(v.unfolded, applied{appended: appended, weight: e.weight()})
	v.backlog += e.weight()
	return nil
}

// Evict drops from the view what the plain tables hold as of the fold mark. Folded slices are dropped at once, because
// the compactor may move them from then on. Producers stay for one more fold, so that busy ones are never read again.
func (v *View) Evict(mark Seq) {
	mark = min(mark, v.tip.Seq)
	if mark <= v.mark {
		return
	}
	folded := map[PartitionID]int{}
	for _, entry := range v.unfolded[:mark-v.mark] {
		v.backlog -= entry.weight
		for _, id := range entry.appended {
			folded[id]++
		}
	}
	for id, n := range folded {
		if l := v.logs[id]; l != nil {
			l.Recent = append([]Slice(nil), l.Recent[n:]...)
			l.Aborted = slices.DeleteFunc(slices.Clone(l.Aborted), func(a AbortedTransaction) bool { return l.Folded(a.Marker) })
		}
	}
	v.unfolded = slices.Delete(v.unfolded, 0, int(mark-v.mark))
	maps.DeleteFunc(v.producers, func(_ ProducerKey, p changedProducer) bool { return p.at <= v.mark })
	v.producersAfter, v.mark = v.mark, mark
}

// Needs lists the partitions and producers of one shard that a decision will read.
type Needs struct {
	Partitions []PartitionID
	Producers  []ProducerKey
}

// StoredProducers holds producers that were read from the plain tables when the fold mark was Mark or later.
// A producer that had no row is in the map too, with the zero value.
type StoredProducers struct {
	Mark      Seq
	Producers map[ProducerKey]Producer
}

// CopyTo copies the partitions and producers that a decision needs into its scratch state. A producer that the view lacks
// is taken from rows. CopyTo reports false if rows lacks it too, or if rows may miss a change that the view has
// already evicted. The caller must then read the rows again.
func (v *View) CopyTo(s *Scratch, shard Shard, needs Needs, rows StoredProducers) bool {
	for _, key := range needs.Producers {
		p, ok := v.Producer(key)
		if !ok {
			if p, ok = rows.Producers[key]; !ok || rows.Mark < v.producersAfter {
				return false
			}
		}
		s.Producers[key] = p
	}
	for _, id := range needs.Partitions {
		if l := v.logs[id]; l != nil {
			s.logs[id] = *l
		}
	}
	s.open[shard] = v.backlog < MaxBacklog
	return true
}
