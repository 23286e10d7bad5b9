package ledger

import (
	"testing"
)

func TestViewTakesOnlyTheNextEntry(t *testing.T) {
	s := newShardTest(t)
	for _, seq := range []Seq{1, 3} {
		if s.view.Apply(Tip{Seq: seq}, &Entry{}) == nil {
			t.Errorf("entry %d was applied after entry 1", seq)
		}
	}
	gap := &Entry{Appends: []Append{{Partition: orders.ID, Slice: Slice{Start: 1, End: 2}}}}
	if s.view.Apply(Tip{Seq: 2}, gap) == nil {
		t.Error("a slice past the head was applied")
	}
}

func TestViewKeepsWhatIsUnfolded(t *testing.T) {
	s := newShardTest(t)
	for range 3 {
		s.commit(plain(10))
	}
	before := s.log()
	s.view.Evict(3)
	after := s.log()
	wantEqual(t, "recent slices", after.Recent, before.Recent[2:])
	wantEqual(t, "folded offsets", []bool{after.Folded(19), after.Folded(20), after.Folded(30)}, []bool{true, false, false})
	wantEqual(t, "a log that was handed out", before.Recent[0].Start, 0)
}

func TestRowsOlderThanAnEvictionAreNotTrusted(t *testing.T) {
	s := newShardTest(t)
	b := sequenced(0, 0, 1)
	key, _ := b.ProducerKey()
	s.commit(b)
	copies := func(rowsMark Seq) bool {
		rows := StoredProducers{Mark: rowsMark, Producers: map[ProducerKey]Producer{key: {}}}
		return s.view.CopyTo(NewScratch(), orders.Shard, Needs{Producers: []ProducerKey{key}}, rows)
	}
	s.view.Evict(2)
	wantEqual(t, "the view still has the producer", copies(0), true)
	s.commit(plain(1))
	s.view.Evict(3)
	wantEqual(t, "rows from before its entry was folded", copies(1), false)
	wantEqual(t, "rows from after", copies(2), true)
}

func TestJoinStopsAtAGapAndAtTheHead(t *testing.T) {
	run := func(bounds ...Offset) (slices []Slice) {
		for i := 0; i < len(bounds); i += 2 {
			slices = append(slices, Slice{Start: bounds[i], End: bounds[i+1]})
		}
		return slices
	}
	log := Log{Head: 40, Recent: run(20, 30, 30, 40)}
	wantEqual(t, "an index that meets the recent slices", log.Join(run(0, 10, 10, 20), 12), run(10, 20, 20, 30, 30, 40))
	wantEqual(t, "one that is ahead of the view", log.Join(run(10, 20, 20, 30, 30, 40, 40, 50), 12), run(10, 20, 20, 30, 30, 40))
	wantEqual(t, "one that stops short", log.Join(run(0, 10), 0), run(0, 10))
	wantEqual(t, "one with a gap", log.Join(run(0, 5, 10, 20), 0), run(0, 5))
	wantEqual(t, "one that lacks the offset", len(log.Join(run(10, 20), 5)), 0)
}

func TestOnlyIdleProducersExpire(t *testing.T) {
	idle, busy := ProducerKey{Producer: 1}, ProducerKey{Producer: 2}
	b := sequenced(0, 0, 1)
	s := NewScratch()
	s.Producers[idle], s.Producers[busy] = Producer{}.after(&b, 0, 99), Producer{}.after(&b, 1, 100)
	wantEqual(t, "changes", Expire(s, 0, []ProducerKey{idle, busy}, 100)[0].Producers, []ProducerChange{{Key: idle}})
}
