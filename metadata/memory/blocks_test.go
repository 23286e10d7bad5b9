package memory_test

import (
	"maps"
	"testing"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/groups"
	"github.com/silt/silt/metadata/internal/dbtest"
	"github.com/silt/silt/metadata/journal"
)

// commitSpan returns a write of one offset to the partitions [from, to) of the group "billing".
func commitSpan(t *journal.Topic, from, to int, offset ledger.Offset) groups.Write {
	w := groups.Write{ID: "billing", Generation: new(int32(1)), Offsets: map[groups.TopicPartition]*groups.CommittedOffset{}}
	for partition := from; partition < to; partition++ {
		maps.Copy(w.Offsets, offsetAt(t, partition, offset))
	}
	return w
}

func TestChangesToABlockOfOffsetsAreReplayedOntoAnyEarlierState(t *testing.T) {
	r := newRig(t)
	orders, fence, tp := r.createTopic(r.a, "orders", 40), r.newGroup(r.a, "billing"), r.newProducer(r.a, "stage")
	commit := func(from, to int, offset ledger.Offset) { r.write(r.a, fence, commitSpan(orders, from, to, offset)) }
	for name, change := range map[string]func(groups.Write){
		"all of it": func(groups.Write) { commit(0, 40, 2) },
		"a few":     func(groups.Write) { commit(30, 34, 2) },
		"a deletion": func(w groups.Write) {
			w.Offsets[groups.TopicPartition{Topic: orders.ID, Partition: 3}] = nil
			r.write(r.a, fence, w)
		},
		"an expiry": func(w groups.Write) {
			w.Expired = []groups.OffsetExpiry{{Topic: orders.ID, All: true}}
			r.write(r.a, fence, w)
		},
		"the group's deletion": func(w groups.Write) {
			w.Deleted, w.State = true, &groups.StoredGroup{Generation: 1, Header: []byte("again")}
			r.write(r.a, fence, w)
		},
		"a transaction": func(groups.Write) {
			tp.commitOffsets(r.b, fence, orders, 3, 2)
			tp.end(r.c, true)
		},
	} {
		t.Log(name)
		commit(0, 40, 1)
		r.a.Memory.Forget()
		r.b.Memory.Forget()
		r.c.Memory.Forget()
		before := r.backUp()
		change(commitSpan(orders, 0, 0, 0))
		want := r.state()
		r.rewind(before)
		r.heal(r.a, r.b, r.c)
		r.wantState(want)

		// This time the database has the change, and a later block that nobody remembers.
		r.write(r.start(), fence, commitSpan(orders, 0, 40, 3))
		want = r.state()
		r.heal(r.a, r.b, r.c)
		r.wantState(want)
	}
}

func TestACommitToABlockDoesNotBringBackTheOffsetOfALostTransaction(t *testing.T) {
	r := newRig(t)
	orders, fence, tp := r.createTopic(r.a, "orders", 32), r.newGroup(r.a, "billing"), r.newProducer(r.a, "stage")
	before := r.backUp()
	tp.commitOffsets(r.c, fence, orders, 31, 5)
	tp.end(r.c, true)
	r.write(r.a, fence, commitSpan(orders, 0, 31, 1))
	r.rewind(before)
	r.heal(r.a, r.b)
	dbtest.WantEqual(t, "offsets", len(must(r.a.Groups.Offsets(t.Context(), "billing", nil)).Committed), 31)
}

func TestAPartitionThatLeftItsBlockKeepsItsLastOffsetIfTheDeletionIsLost(t *testing.T) {
	r := newRig(t)
	orders, fence := r.createTopic(r.a, "orders", 32), r.newGroup(r.a, "billing")
	last := groups.TopicPartition{Topic: orders.ID, Partition: 31}
	r.write(r.a, fence, commitSpan(orders, 0, 32, 1))
	before := r.backUp()
	r.write(r.a, fence, commitSpan(orders, 0, 32, 2))
	deletion := commitSpan(orders, 0, 0, 0)
	deletion.Offsets[last] = nil
	r.write(r.c, fence, deletion)
	r.write(r.a, fence, commitSpan(orders, 0, 31, 3))
	r.rewind(before)
	r.heal(r.a, r.b)
	dbtest.WantEqual(t, "its offset", must(r.a.Groups.Offsets(t.Context(), "billing", nil)).Committed[last].Offset, 2)
}

func TestADamagedBlockDoesNotStopAReplay(t *testing.T) {
	r := newRig(t)
	orders, fence := r.createTopic(r.a, "orders", 64), r.newGroup(r.a, "billing")
	r.write(r.a, fence, commitSpan(orders, 0, 64, 1))
	before := r.backUp()
	r.write(r.a, fence, commitSpan(orders, 0, 64, 2))
	r.rewind(before)
	r.Exec(`UPDATE offset_blocks SET offsets = substr(offsets, 2) WHERE first_partition = 0`)
	dbtest.WantEqual(t, "complete", r.heal(r.a, r.b, r.c).Complete, true)
	dbtest.WantEqual(t, "replayed offsets", r.Number(`SELECT count(*) FROM group_offsets WHERE next_offset = 2`), 64)
}
