package archive

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/silt/silt/internal/bucket"
)

// harms are the ways in which an object can go bad.
var harms = map[string]func(r *rig, key string){
	"flipped":   (*rig).flip,
	"cut short": func(r *rig, key string) { r.put(key, r.get(key)[:50]) },
	"emptied":   func(r *rig, key string) { r.put(key, nil) },
	"misplaced": func(r *rig, key string) { r.put(key, r.get(Number(2).Key())) },
	"missing":   func(r *rig, key string) { r.remove(key) },
}

func eachHarm(t *testing.T, test func(r *rig, older, newer Checkpoint, harm func(key string))) {
	for name, harm := range harms {
		t.Run(name, func(t *testing.T) {
			r, older, newer := twoCheckpoints(t)
			test(r, older, newer, func(key string) { harm(r, key) })
		})
	}
}

func TestAPlanIsTheNewestNamedCheckpointAndTheIncrementsAfterItsBase(t *testing.T) {
	r, _, newer := twoCheckpoints(t)
	r.copyRows()
	r.put(Folder+"increments/notes.txt", []byte("not Silt's"))
	r.flip(Number(4).Key())

	if r.wantPlan(keysOf(newer, 5, 6, 7, 8, 9)).Stale() {
		t.Error("the plan is stale")
	}
}

func TestPartsAloneAreNoArchive(t *testing.T) {
	r := newRig(t)
	r.copyRows()
	r.wantNoPlan(ErrEmpty)
}

func TestADamagedCheckpointIsNamedAndTheOlderOneIsRolledForward(t *testing.T) {
	eachHarm(t, func(r *rig, older, newer Checkpoint, harm func(string)) {
		harm(newer.Part(1).Key())
		r.wantPlan(keysOf(older, 1, 2, 3, 4, 5, 6, 7, 8, 9), newer.Part(1).Key())

		harm(older.Part(0).Key())
		r.wantNoPlan(ErrBroken, newer.Part(1).Key(), older.Part(0).Key())
	})
}

func TestAnotherCheckpointsOrClustersPartIsDamage(t *testing.T) {
	r, older, newer := twoCheckpoints(t)
	key := newer.Part(0).Key()
	foreign := must(DecodePart(r.get(key)))
	foreign.Cluster[0]++
	for _, data := range [][]byte{r.get(older.Part(0).Key()), must(foreign.Encode())} {
		r.put(key, data)
		r.wantPlan(keysOf(older, 1, 2, 3, 4, 5, 6, 7, 8, 9), key)
	}
}

func TestDamagedNewestIncrementsAreNamedAndTheChainGoesOnAfterThem(t *testing.T) {
	r, _, newer := twoCheckpoints(t)
	r.flip(Number(9).Key())
	r.put(Number(8).Key(), nil)
	if !r.wantPlan(keysOf(newer, 5, 6, 7), Number(9).Key(), Number(8).Key()).Stale() {
		t.Error("the plan is not stale")
	}

	r.restore()
	r.extend(2)
	r.wantPlan(keysOf(newer, 5, 6, 7, 10, 11))
}

func TestACheckpointIsNotUsedWithoutTheIncrementThatNamesIt(t *testing.T) {
	r, older, _ := twoCheckpoints(t)
	r.remove(keysOf(Checkpoint{}, 7, 8, 9)...)
	r.newest = 6
	r.flip(Number(6).Key())
	r.wantPlan(keysOf(older, 1, 2, 3, 4, 5), Number(6).Key())
}

func TestABreakThatNoCheckpointCoversIsAnError(t *testing.T) {
	for _, n := range []Number{5, 6, 8} {
		eachHarm(t, func(r *rig, _, _ Checkpoint, harm func(string)) {
			harm(n.Key())
			r.wantNoPlan(ErrBroken, n.Key())
		})
	}
}

func TestAnIncrementOfAnotherHistoryBreaksTheChain(t *testing.T) {
	r, _, _ := twoCheckpoints(t)
	other := must(DecodeIncrement(r.get(Number(7).Key())))
	other.ID++
	r.put(other.Key(), must(other.Encode()))
	r.wantNoPlan(ErrBroken, other.Key()+" is damaged: it is not the one that increment 8 follows")
}

func TestAnOlderCheckpointIsNotRolledAcrossIncrementsThatWereGivenUp(t *testing.T) {
	r, _, newer := twoCheckpoints(t)
	fresh := r.giveUp()
	r.wantPlan(keysOf(fresh, 10))

	r.flip(fresh.Part(0).Key())
	if !r.wantPlan(keysOf(newer, 5, 6, 7, 8, 9), fresh.Part(0).Key()).Stale() {
		t.Error("the plan is not stale")
	}
	r.extend(1)
	r.wantNoPlan(ErrBroken, fresh.Part(0).Key())
}

func TestANewerFormatIsNotMistakenForDamage(t *testing.T) {
	r, _, _ := twoCheckpoints(t)
	r.fromTheFuture(9)
	r.wantNoPlan(ErrNewer, Number(9).Key())
}

// hooked calls before ahead of each GET, which fails if that does.
type hooked struct {
	bucket.Bucket
	before func(key string, length int64) error
}

func (h hooked) GetRange(ctx context.Context, key string, position, length int64) ([]byte, error) {
	if err := h.before(key, length); err != nil {
		return nil, err
	}
	return h.Bucket.GetRange(ctx, key, position, length)
}

func TestAFailedRequestIsNotMistakenForDamage(t *testing.T) {
	r, _, newer := twoCheckpoints(t)
	errDown, whole := errors.New("down"), r.bucket
	for _, failing := range []string{Number(9).Key(), Number(5).Key(), newer.Part(1).Key()} {
		r.bucket = hooked{whole, func(key string, _ int64) error {
			if key == failing {
				return errDown
			}
			return nil
		}}
		r.wantNoPlan(errDown)
	}
}

func TestReadEndsAtAnObjectThatWasLostAfterThePlan(t *testing.T) {
	r, _, _ := twoCheckpoints(t)
	plan := must(NewPlan(t.Context(), r.bucket))
	r.remove(Number(7).Key())
	var last error
	for _, last = range plan.Read(t.Context(), r.bucket) {
		t.Log(last)
	}
	if !errors.Is(last, bucket.ErrNotFound) {
		t.Errorf("the last step has the error %v", last)
	}
}

// The clock is simulated, so the time counts round trips and not the speed of this machine.
func TestAThousandIncrementsAreFetchedInParallel(t *testing.T) {
	// The shared codecs make channels when first used, and no other test could use channels that were made under synctest.
	compressor().EncodeAll([]byte("x"), nil)
	decompressor()
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		first := r.giveUp()
		r.extend(999)
		r.bucket = hooked{r.bucket, func(string, int64) error {
			time.Sleep(27 * time.Millisecond)
			return nil
		}}
		want := keysOf(first)
		for n := range r.newest {
			want = append(want, (n + 1).Key())
		}
		start := time.Now()
		r.wantPlan(want)
		if took := time.Since(start); took > 2*time.Second {
			t.Errorf("planning and reading took %v", took)
		}
	})
}

func TestLargeObjectsAreNotAllFetchedAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var entries []Entry
		for n := range Number(10) {
			entries = append(entries, Entry{Name{Number: n + 1}, prefetchBytes / 3})
		}
		var mu sync.Mutex
		asked := 0
		b := hooked{before: func(string, int64) error {
			mu.Lock()
			defer mu.Unlock()
			asked++
			return bucket.ErrNotFound
		}}
		for f := range fetch(t.Context(), b, entries) {
			synctest.Wait()
			if want := min(int(f.Number)+2, len(entries)); asked != want {
				t.Errorf("at object %d, %d were asked for, want %d", f.Number, asked, want)
			}
		}
	})
}

func TestACheckpointsChangesApplyAfterAllOfItsRows(t *testing.T) {
	r := newRig(t)
	c := Checkpoint{ID: NewID(), Parts: 4}
	for i := range c.Parts {
		part := Part{PartHeader{Cluster: testCluster, Checkpoint: c.ID, Index: i, Changes: i%2 == 0}, sectionsFor(c.Part(i))}
		r.put(part.Key(), must(part.Encode()))
	}
	r.name(c)
	r.wantPlan([]string{c.Part(1).Key(), c.Part(3).Key(), c.Part(0).Key(), c.Part(2).Key(), Number(1).Key()})
}
