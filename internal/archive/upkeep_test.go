package archive

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
)

func TestACheckpointIsDueWhenIncrementsOutweighItOrAreTooMany(t *testing.T) {
	const mib = 1 << 20
	for backlog, want := range map[Backlog]bool{
		{}:                          true,
		{100 * mib, 999, 100 * mib}: false,
		{100 * mib, 1000, mib}:      true,
		{100 * mib, 30, 101 * mib}:  true,
		{100 * mib, 29, 500 * mib}:  false,
		{1000, 500, 16 * mib}:       false,
		{1000, 500, 17 * mib}:       true,
	} {
		if got := backlog.CheckpointDue(); got != want {
			t.Errorf("%+v: due is %v", backlog, got)
		}
	}
}

func (r *rig) survey() Survey { return must(NewSurvey(r.Context(), r.bucket)) }

func (r *rig) wantObsolete(want ...[]string) {
	r.Helper()
	got, all := r.survey().Obsolete(), slices.Concat(want...)
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(all))) {
		r.Errorf("obsolete are %v, want %v", got, all)
	}
}

func TestTheBacklogCountsFromTheNewestCheckpointsBase(t *testing.T) {
	r, _, _ := twoCheckpoints(t)
	r.copyRows()
	plan := must(NewPlan(t.Context(), r.bucket))
	if got, want := r.survey().Backlog(), (Backlog{Bytes(plan.Parts), 5, Bytes(plan.Increments)}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestACheckpointIsDueWhenAnIncrementAfterTheNewestIsMissing(t *testing.T) {
	r, _, _ := twoCheckpoints(t)
	r.extend(2)
	r.remove(Number(2).Key()) // Only the older checkpoint needs this one.
	if r.survey().Backlog().CheckpointDue() {
		t.Error("a checkpoint is due although a restore would work")
	}
	r.remove((r.newest - 1).Key())
	if !r.survey().Backlog().CheckpointDue() {
		t.Error("no checkpoint is due although the archive is broken")
	}
}

func TestTwoCheckpointsAreKeptWithTheirIncrements(t *testing.T) {
	r, older, _ := twoCheckpoints(t)
	third := r.copyRows()
	r.wantObsolete()

	r.name(third)
	r.wantObsolete(keysOf(older, 1, 2, 3, 4))
}

func TestAnAbandonedCheckpointGoesOnceALaterOneHasBegun(t *testing.T) {
	r, _, _ := twoCheckpoints(t)
	abandoned := r.copyRows()
	r.extend(1)
	r.wantObsolete()

	r.copyRows()
	r.wantObsolete(keysOf(abandoned))
}

func TestAListingThatMissedIncrementsDoomsNoCheckpoint(t *testing.T) {
	r, _, _ := twoCheckpoints(t)
	r.name(r.copyRows())
	r.copyRows()
	r.remove(Number(10).Key())
	r.wantObsolete()
}

func TestAUselessCheckpointDoesNotDisplaceAKeptOne(t *testing.T) {
	for name, spoil := range map[string]func(*rig){
		"a part is missing": func(r *rig) { r.remove(r.name(r.copyRows()).Part(1).Key()) },
		"the increment that names it is damaged": func(r *rig) {
			r.name(r.copyRows())
			r.flip(r.newest.Key())
		},
		"a restore passed over it": func(r *rig) {
			r.flip(r.giveUp().Part(0).Key())
			r.restore()
			r.extend(1)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r, _, _ := twoCheckpoints(t)
			spoil(r)
			r.wantObsolete()
		})
	}
}

func TestDeletingWhatIsObsoleteNeverChangesARestore(t *testing.T) {
	for seed := range uint64(30) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random, r := rand.New(rand.NewPCG(seed, 0)), newRig(t)
			r.giveUp()
			var begun *Checkpoint
			var late []string // What an earlier survey doomed, which a paused archiver deletes only now.
			for range 40 {
				switch step := random.IntN(10); {
				case step < 2:
					begun = new(r.copyRows())
				case step < 6:
					r.write(begun)
					begun = nil
				case step == 6:
					r.giveUp()
					begun = nil
				case step == 7:
					r.write(begun)
					r.flip(r.newest.Key())
					r.restore()
					r.extend(1)
					begun = nil
				default:
					r.extend(1)
				}
				before := must(NewPlan(t.Context(), r.bucket))
				r.remove(late...)
				late = r.survey().Obsolete()
				if random.IntN(2) == 0 {
					r.remove(late...)
				}
				if after := must(NewPlan(t.Context(), r.bucket)); !reflect.DeepEqual(after, before) || len(after.Damaged) > 0 {
					t.Fatalf("the plan was %+v and is %+v", before, after)
				}
				r.wantDamaged(r.verify(true).Damaged)
			}
			if r.survey().Increments[0].Number == 1 {
				t.Error("no increment was ever deleted")
			}
		})
	}
}
