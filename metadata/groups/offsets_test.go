package groups_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/groups"
	"github.com/silt/silt/metadata/internal/dbtest"
	"github.com/silt/silt/metadata/internal/storetest"
)

type offsets = map[groups.TopicPartition]*groups.CommittedOffset

// A rig is one group, which commits offsets for one topic.
type rig struct {
	*dbtest.Database
	store  *storetest.Process
	fence  groups.Fence
	topic  [16]byte
	sender ledger.Sender
}

func newRig(t *testing.T) *rig {
	db := dbtest.New(t)
	return newRigOn(t, db, storetest.Start(db))
}

func newRigOn(t *testing.T, db *dbtest.Database, store *storetest.Process) *rig {
	r := &rig{Database: db, store: store, fence: groups.Fence{Group: "billing \x00", Generation: 1}}
	r.topic = r.store.CreateTopic("orders", 100).ID
	r.takeOver()
	_, err := r.store.Groups.Write(t.Context(), []groups.Claim{r.fence.Claim}, []groups.Write{{ID: r.fence.Group, State: state}})
	dbtest.Check(t, err)
	identity, err := r.store.Transactions.Init(t.Context(), "t", ledger.Nobody, 600_000)
	dbtest.Check(t, err)
	r.sender = ledger.Sender{Identity: identity, Implicit: true}
	return r
}

var state = &groups.StoredGroup{Generation: 1, Header: []byte{1}}

func (r *rig) takeOver() {
	r.Exec(`UPDATE coordinators SET expires_at = '-infinity'`)
	claims, err := r.store.Groups.TakeOver(r.Context(), []ledger.Shard{groups.SlotOf(r.fence.Group)})
	dbtest.Check(r, err)
	r.fence.Claim = claims[0]
}

func (r *rig) span(from, to int32, o *groups.CommittedOffset) offsets {
	all := offsets{}
	for p := from; p < to; p++ {
		all[groups.TopicPartition{Topic: r.topic, Partition: p}] = o
	}
	return all
}

func at(offset ledger.Offset) *groups.CommittedOffset { return &groups.CommittedOffset{Offset: offset} }

func (r *rig) write(w groups.Write) {
	r.Helper()
	w.ID, w.Generation = r.fence.Group, &r.fence.Generation
	if fenced, err := r.store.Groups.Write(r.Context(), []groups.Claim{r.fence.Claim}, []groups.Write{w}); err != nil || len(fenced) > 0 {
		r.Fatal(fenced, err)
	}
}

func (r *rig) commit(o offsets) { r.write(groups.Write{Offsets: o}) }

func (r *rig) hold(o offsets) {
	dbtest.Check(r, r.store.Transactions.CommitOffsets(r.Context(), "t", r.sender, r.fence, o))
}

func (r *rig) end(commit bool) {
	var err error
	r.sender.Identity, err = r.store.Transactions.End(r.Context(), "t", r.sender, commit)
	dbtest.Check(r, err)
}

func (r *rig) wantStored(blocks, rows int64) {
	r.Helper()
	dbtest.WantEqual(r, "blocks", r.Number(`SELECT count(*) FROM offset_blocks`), blocks)
	dbtest.WantEqual(r, "rows", r.Number(`SELECT count(*) FROM group_offsets`), rows)
}

// want reads the offsets in every way. Later arguments override earlier ones.
func (r *rig) want(layers ...offsets) {
	r.Helper()
	want, wantBare := map[groups.TopicPartition]groups.CommittedOffset{}, map[groups.TopicPartition]ledger.Offset{}
	for _, layer := range layers {
		for p, o := range layer {
			want[p], wantBare[p] = groups.CommittedOffset{Offset: o.Offset, Metadata: o.Metadata}, o.Offset
		}
	}
	for _, partitions := range [][]groups.TopicPartition{nil, slices.Collect(maps.Keys(r.span(0, 100, nil)))} {
		if got, err := r.store.Groups.Offsets(r.Context(), r.fence.Group, partitions); err != nil || !maps.Equal(got.Committed, want) {
			r.Fatalf("got %v, %v\nwant %v", got.Committed, err, want)
		}
	}
	bare := map[groups.TopicPartition]ledger.Offset{}
	dbtest.Check(r, r.store.Groups.EachOffset(r.Context(), []ledger.Shard{r.fence.Claim.Slot}, func(_ []byte, p groups.TopicPartition, o ledger.Offset) {
		if _, twice := bare[p]; twice {
			r.Errorf("partition %d is stored twice", p.Partition)
		}
		bare[p] = o
	}))
	if !maps.Equal(bare, wantBare) {
		r.Fatalf("EachOffset gave %v\nwant %v", bare, wantBare)
	}
}

func TestOnlyACommitOfManyNeighboursMakesABlockAndLaterOnesUseIt(t *testing.T) {
	r := newRig(t)
	r.commit(r.span(29, 35, at(1)))
	r.wantStored(0, 6)
	r.commit(r.span(0, 8, at(2)))
	r.takeOver()
	r.commit(r.span(7, 9, at(3)))
	r.wantStored(1, 3)
	r.want(r.span(29, 35, at(1)), r.span(0, 8, at(2)), r.span(7, 9, at(3)))
}

func TestNoBlockIsMadeWhileTheFirstReleaseMayRun(t *testing.T) {
	r := newRig(t)
	r.Exec(`UPDATE version_gate SET version = 1`)
	r.commit(r.span(0, 32, at(1)))
	r.wantStored(0, 32)
	r.Exec(`UPDATE version_gate SET version = 2`)
	r.commit(r.span(0, 16, at(2)))
	r.wantStored(1, 0)
	r.want(r.span(0, 32, at(1)), r.span(0, 16, at(2)))
}

func TestLongMetadataStaysOutOfBlocks(t *testing.T) {
	r := newRig(t)
	long := r.span(31, 32, &groups.CommittedOffset{Metadata: strings.Repeat("x", 4096)})
	r.commit(r.span(0, 32, at(1)))
	r.commit(long)
	r.commit(r.span(0, 31, at(2)))
	r.wantStored(0, 32)
	r.want(r.span(0, 31, at(2)), long)
}

func TestTheOffsetThatWasSentLaterWinsBetweenABlockAndATransaction(t *testing.T) {
	r := newRig(t)
	r.commit(r.span(0, 32, at(1)))
	r.hold(r.span(0, 20, at(2)))
	r.commit(r.span(10, 32, at(3)))
	r.end(true)
	r.want(r.span(0, 10, at(2)), r.span(10, 32, at(3)))
}

func TestEachOffsetOfABlockExpiresInItsOwnTime(t *testing.T) {
	r := newRig(t)
	wantOld := func(old bool) {
		t.Helper()
		ages, err := r.store.Groups.OffsetAges(t.Context(), r.fence.Claim.Slot)
		dbtest.Check(t, err)
		dbtest.WantEqual(t, "ages", ages[r.fence.Group], []groups.OffsetAge{{Topic: r.topic, Old: old}})
	}
	r.commit(r.span(0, 4, at(1)))
	r.commit(r.span(4, 8, &groups.CommittedOffset{Offset: 2, Retention: 2 * groups.OffsetRetention}))
	r.Exec(`UPDATE group_offsets SET retained_from = retained_from - interval '8 days'`)
	r.commit(r.span(8, 40, at(3)))
	r.wantStored(2, 0)
	wantOld(true)

	r.write(groups.Write{Expired: []groups.OffsetExpiry{{Topic: r.topic}}})
	r.want(r.span(4, 8, at(2)), r.span(8, 40, at(3)))
	wantOld(false)

	r.commit(r.span(32, 40, &groups.CommittedOffset{Retention: 3 * groups.OffsetRetention}))
	dbtest.WantEqual(t, "blocks that are kept longer", r.Number(`SELECT count(*) FROM offset_blocks WHERE retained_from > now() + '13 days'`), 1)
}

func TestTheAuditNamesABlockThatIsDamagedOrHasRowsBesideIt(t *testing.T) {
	r := newRig(t)
	r.commit(r.span(0, 96, at(1)))
	r.Exec(`UPDATE offset_blocks SET ages = '' WHERE first_partition = 0;
		INSERT INTO group_offsets SELECT o.* FROM offset_blocks AS b, offsets_in(b) AS o WHERE first_partition = 32 AND partition = 63`)
	var found []string
	dbtest.Check(t, r.store.Groups.AuditBlocks(t.Context(), func(_ string, fault error) {
		_, text, _ := strings.Cut(fault.Error(), " partitions ")
		found = append(found, text)
	}))
	dbtest.WantEqual(t, "findings", found, []string{
		"0 to 31: a block of offsets is damaged, or is from a newer release", "32 to 63: they have both a block of offsets and rows",
	})
}

const damageFirstBlock = `UPDATE offset_blocks SET offsets = substr(offsets, 2) WHERE first_partition = 0`

func TestADamagedBlockFailsOnlyTheReadsOfItsOwnPartitions(t *testing.T) {
	r := newRig(t)
	r.commit(r.span(0, 40, at(1)))
	r.Exec(damageFirstBlock)
	read := func(partition int32) error {
		_, err := r.store.Groups.Offsets(t.Context(), r.fence.Group, []groups.TopicPartition{{Topic: r.topic, Partition: partition}})
		return err
	}
	dbtest.WantError(t, "a read of the damaged block", read(31), groups.ErrDamagedBlock)
	dbtest.Check(t, read(32))
	visited := 0
	dbtest.Check(t, r.store.Groups.EachOffset(t.Context(), []ledger.Shard{r.fence.Claim.Slot}, func([]byte, groups.TopicPartition, ledger.Offset) {
		visited++
	}))
	dbtest.WantEqual(t, "offsets that were visited", visited, 8)
}

func TestWritesLeaveADamagedBlockAloneAndCountOnceItIsRemoved(t *testing.T) {
	r := newRig(t)
	r.commit(r.span(0, 32, at(1)))
	r.Exec(damageFirstBlock + `; UPDATE offset_blocks SET retained_from = 'epoch'`)
	r.commit(r.span(0, 16, at(2)))
	r.commit(r.span(0, 1, nil))
	r.hold(r.span(16, 20, at(3)))
	r.end(true)
	r.write(groups.Write{Expired: []groups.OffsetExpiry{{Topic: r.topic}}})
	r.wantStored(1, 19)
	r.Exec(`DELETE FROM offset_blocks WHERE NOT is_sound(offset_blocks)`)
	r.want(r.span(1, 16, at(2)), r.span(16, 20, at(3)))
}

func TestADamagedBlockGoesWithItsTopic(t *testing.T) {
	r := newRig(t)
	r.commit(r.span(0, 32, at(1)))
	r.Exec(damageFirstBlock)
	r.write(groups.Write{Expired: []groups.OffsetExpiry{{Topic: r.topic, All: true}}})
	r.wantStored(0, 0)
}

func TestUnpackingKeepsTheLaterOfAnOffsetThatIsStoredTwice(t *testing.T) {
	r := newRig(t)
	r.commit(r.span(0, 8, at(1)))
	r.Exec(`INSERT INTO group_offsets SELECT o.* FROM offset_blocks AS b, offsets_in(b) AS o WHERE partition < 2;
		UPDATE group_offsets SET next_offset = 2, ordinal = ordinal + CASE partition WHEN 0 THEN 1 ELSE -1 END`)
	r.commit(r.span(7, 8, nil))
	r.want(r.span(0, 1, at(2)), r.span(1, 7, at(1)))
}

func TestAWriteIsRefusedUnlessItsGroupIsAsExpected(t *testing.T) {
	r := newRig(t)
	wantRefused := func(what string, generation *int32) {
		w := groups.Write{ID: r.fence.Group, Generation: generation, Offsets: r.span(0, 8, at(1))}
		fenced, err := r.store.Groups.Write(t.Context(), []groups.Claim{r.fence.Claim}, []groups.Write{w})
		dbtest.Check(t, err)
		dbtest.WantEqual(t, "slots refused for "+what, len(fenced), 1)
	}
	wantRefused("another generation", new(int32(2)))
	wantRefused("a group that exists already", nil)
	r.write(groups.Write{Deleted: true})
	wantRefused("a group that is gone", new(int32(0)))
	r.wantStored(0, 0)
}

func TestAnyMixOfWritesLeavesEachPartitionItsLastOffset(t *testing.T) {
	r, random := newRig(t), rand.New(rand.NewPCG(1, 0))
	some := func(step int) offsets {
		from := random.Int32N(70)
		o := &groups.CommittedOffset{Offset: ledger.Offset(step), Metadata: fmt.Sprint(step)}
		if random.IntN(20) == 0 {
			o.Metadata = strings.Repeat("x", 300)
		}
		return r.span(from, from+1+random.Int32N([]int32{3, 30}[random.IntN(2)]), o)
	}
	committed, pending, open := offsets{}, offsets{}, false
	for step := range 300 {
		w := groups.Write{Offsets: some(step)}
		switch choice := random.IntN(20); {
		case open && choice > 12:
			r.end(choice%2 == 0)
			if choice%2 == 0 {
				maps.Copy(committed, pending)
			}
			pending, open = offsets{}, false
		case choice == 0:
			maps.Copy(pending, w.Offsets)
			open = true
			r.hold(w.Offsets)
			continue
		case choice == 1:
			w.Deleted, w.State, committed, pending = true, state, offsets{}, offsets{}
		case choice == 2:
			w.Expired, committed = []groups.OffsetExpiry{{Topic: r.topic, All: true}}, offsets{}
		case choice < 6:
			for p := range some(step) {
				w.Offsets[p] = nil
			}
		}
		r.write(w)
		maps.DeleteFunc(pending, func(p groups.TopicPartition, _ *groups.CommittedOffset) bool { _, later := w.Offsets[p]; return later })
		maps.Copy(committed, w.Offsets)
		maps.DeleteFunc(committed, func(_ groups.TopicPartition, o *groups.CommittedOffset) bool { return o == nil })
		r.want(committed)
	}
}
