package reader

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata/journal"
)

// writeBacklog writes segments with one record of about so many bytes in each of the partitions.
func (r *rig) writeBacklog(partitions []ledger.Partition, segments, bytes int) (ids []segment.ID) {
	for range segments {
		ids = append(ids, r.writeTo(partitions, record(strings.Repeat("x", bytes), 1)))
	}
	return ids
}

// A consumer asks for its partitions as a fetch session does: those that got records or an error go to the end of the queue.
type consumer struct {
	*rig
	wants    []Want
	maxBytes int64
}

func (r *rig) consumerOf(partitions []ledger.Partition, maxBytes, partitionBytes int64) *consumer {
	c := &consumer{rig: r, maxBytes: maxBytes}
	for _, p := range partitions {
		c.wants = append(c.wants, Want{Partition: p, MaxBytes: partitionBytes})
	}
	return c
}

// poll fetches once, and checks that no offset is skipped or repeated. It returns how many records came.
func (c *consumer) poll() (records int) {
	c.Helper()
	results, release := c.Fetch(c.Context(), Fetch{Wants: c.wants, Arrived: time.Now(), MaxBytes: c.maxBytes})
	defer release()
	var unserved, served []Want
	for i, w := range c.wants {
		for _, b := range results[i].Batches {
			if b.Base != w.Offset {
				c.Fatalf("got offset %d, want %d", b.Base, w.Offset)
			}
			w.Offset, records = b.End(), records+1
		}
		if w == c.wants[i] && results[i].Err == nil {
			unserved = append(unserved, w)
		} else {
			served = append(served, w)
		}
	}
	c.wants = slices.Concat(unserved, served)
	return records
}

// wantRecords polls until so many records have come, which may take no more than so many fetches.
func (c *consumer) wantRecords(records, fetches int) {
	c.Helper()
	for ; records > 0; fetches-- {
		if fetches == 0 {
			c.Fatalf("%d records have not come", records)
		}
		records -= c.poll()
	}
}

func TestReaderThatIsBehindOnManyPartitionsLoadsEachSegmentOnce(t *testing.T) {
	const partitions, segments = 60, 40 // Several times what the cache holds.
	for name, limits := range map[string]struct{ fetch, partition int64 }{
		"a fetch takes a part of a segment": {20 << 10, 1 << 20},
		"a fetch takes several segments":    {1 << 20, 1 << 20},
		"a partition takes one record":      {1 << 20, 700},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, partitions)
			r.writeBacklog(r.partitions, segments, 500)
			r.fallBehind()
			r.setGrace(time.Hour)
			r.consumerOf(r.partitions, limits.fetch, limits.partition).wantRecords(partitions*segments, 3*segments)
			r.wantGets(segments)
		})
	}
}

func TestPartitionsOfUnequalSizeStayInStepWhileTheyCatchUp(t *testing.T) {
	const segments = 40
	r := newRig(t, 4)
	busy := r.partitions[0]
	for range segments {
		r.writeTo(append(slices.Repeat([]ledger.Partition{busy}, 7), r.partitions...), record(strings.Repeat("x", 3000), 1))
	}
	r.fallBehind()
	r.setGrace(time.Hour)
	r.consumerOf(r.partitions, 1<<20, 25<<10).wantRecords(11*segments, 2*segments)
	r.wantGets(segments)
}

func TestReaderOfFewPartitionsDownloadsNoOthers(t *testing.T) {
	const segments, bytes = 4, maxHole + 1
	r := newRig(t, 5)
	r.writeBacklog(r.partitions, segments, bytes)
	r.fallBehind()
	r.setGrace(time.Hour)
	r.consumerOf([]ledger.Partition{r.partitions[1], r.partitions[3]}, 1<<20, 1<<20).wantRecords(2*segments, 2*segments)
	r.edit(func() {
		if most := int64(2 * segments * (bytes + 100)); r.downloaded > most {
			t.Errorf("%d bytes were downloaded, want %d at most", r.downloaded, most)
		}
	})
}

func TestSliceBetweenThoseOfAnotherReaderIsServedFromMemoryButChecked(t *testing.T) {
	r := newRig(t, 4)
	key := r.write(record("damaged", 1)).Key()
	r.fallBehind()
	r.edit(func() {
		data := r.objects[key]
		data[len(data)-4-len(record("damaged", 1))-3] ^= 1 // In the third partition's record.
	})
	for _, res := range r.read(0, 1<<20, r.partitions[0], r.partitions[3]) {
		r.wantOffsets(res, 0)
	}
	r.wantOffsets(r.read(0, 1<<20, r.partitions[1])[0], 0)
	r.wantGets(1)
	if res := r.read(0, 1<<20, r.partitions[2])[0]; !errors.Is(res.Err, segment.ErrCorrupt) {
		t.Errorf("got %d batches and error %v", len(res.Batches), res.Err)
	}
}

func TestPartitionsThatCannotBeReadHoldUpNoOthers(t *testing.T) {
	r := newRig(t, 40)
	stuck, others := r.partitions[:20], r.partitions[20:]
	missing := r.writeBacklog(stuck, 20, 500)[0]
	r.writeBacklog(others, 10, 100)
	r.fallBehind()
	r.edit(func() { delete(r.objects, missing.Key()) })
	r.consumerOf(r.partitions, 1<<20, 1<<20).wantRecords(10*len(others), 10)
}

func TestPartitionsThatAreAheadAreServedWhileOthersCatchUp(t *testing.T) {
	r := newRig(t, 23)
	behind, first, fresh, later := r.partitions[:20], r.partitions[20], r.partitions[21], r.partitions[22]
	r.writeBacklog(behind, 20, 500)
	r.writeBacklog([]ledger.Partition{first, later}, 1, 10)
	r.fallBehind()
	r.writeBacklog([]ledger.Partition{fresh}, 1, 10)

	f := Fetch{Arrived: time.Now(), Wants: r.consumerOf(slices.Concat([]ledger.Partition{first}, behind, r.partitions[21:]), 0, 1<<20).wants}
	logs, err := r.awaitWants(t.Context(), f)
	r.check(err)
	order := r.resumedFirst(f.Wants, func(int) bool { return true }, 1<<20)
	located, _ := r.locate(t.Context(), f, order, logs, make([]Result, len(order)), 1<<20)
	wantServed := func(want ...bool) {
		t.Helper()
		runs := r.plan(f.Wants, order, located, 1<<20).runs
		if got := []bool{runs[0] != nil, runs[21] != nil, runs[22] != nil}; !slices.Equal(got, want) {
			t.Errorf("the first, the fresh and the later partition are served: %v, want %v", got, want)
		}
	}
	wantServed(true, true, false)
	located[22][0].CommittedAt += sweepReach.Milliseconds() + 1
	wantServed(true, true, true)
}

func TestFetchesShareOneBudgetForLocationsAndGoOnWhenItIsSpent(t *testing.T) {
	const partitions, segments = 120, 40
	r := newRig(t, partitions)
	r.writeBacklog(r.partitions, segments, 10)
	r.fallBehind()
	c := r.consumerOf(r.partitions, 1<<20, 1<<20)
	heldByAFetch := func() int {
		before := r.held.n
		_, release := r.Fetch(t.Context(), Fetch{Wants: c.wants, Arrived: time.Now(), MaxBytes: 1})
		held := r.held.n - before
		release()
		if r.held.n != before {
			t.Errorf("%d slices are still counted after the answer", r.held.n-before)
		}
		return held
	}
	if held := heldByAFetch(); held < partitions*segments {
		t.Errorf("a fetch that is alone holds %d slices, want all %d", held, partitions*segments)
	}
	r.held.add(maxHeldSlices)
	if held := heldByAFetch(); held >= partitions*segments {
		t.Errorf("a fetch holds %d slices though the budget is spent, want about %d", held, minSlicesPerFetch)
	}
	c.wantRecords(partitions*segments, 3*segments)
}

func TestKeptLocationsAreUsedOnlyWhileTheyCanBeTrusted(t *testing.T) {
	w := Want{Partition: ledger.Partition{ID: 1}, Offset: 10}
	run := []ledger.Slice{{Start: 10, End: 11}, {Start: 11, End: 12}, {Start: 12, End: 13}}
	for name, test := range map[string]struct {
		after        func(*Reader)
		offset, head ledger.Offset
		want         int
	}{
		"at the same offset":          {func(*Reader) {}, 10, 20, 3},
		"further on":                  {func(*Reader) {}, 11, 20, 2},
		"at an earlier offset":        {func(*Reader) {}, 9, 20, 0},
		"when half is spent":          {func(*Reader) {}, 12, 20, 0},
		"when there is no more":       {func(*Reader) {}, 12, 13, 1},
		"when they have expired":      {func(r *Reader) { r.located.since = time.Now().Add(-locationTTL) }, 10, 20, 0},
		"when Postgres has gone back": {(*Reader).Forget, 10, 20, 0},
		"when read before it did": {func(r *Reader) {
			r.Forget()
			r.located.keep(w, run, r.located.since.Add(-time.Millisecond))
		}, 10, 20, 0},
	} {
		t.Run(name, func(t *testing.T) {
			r := &Reader{}
			r.located.keep(w, run, time.Now().Add(time.Hour)) // However slow the machine, it does not expire by itself.
			test.after(r)
			if got := r.located.find(Want{Partition: w.Partition, Offset: test.offset}, test.head); len(got) != test.want {
				t.Errorf("got %d slices, want %d", len(got), test.want)
			}
		})
	}
}

func TestSliceThatHasMovedIsLookedUpAgainThoughItsLocationWasKept(t *testing.T) {
	r := newRig(t, 1)
	r.write(record("a", 1))
	r.fallBehind()
	p := r.partitions[0]
	runs, err := r.store.Index.Locate(t.Context(), []journal.Lookup{{Partition: p.ID, Log: r.store.Views.Logs(r.partitions)[0].Log}})
	r.check(err)
	runs[0][0].Segment.Number--
	r.located.keep(Want{Partition: p}, runs[0], time.Now().Add(time.Hour))
	r.wantOffsets(r.read(0, 1<<20, p)[0], 0)
	r.wantGets(2)
}

func TestExtentIsFoundOnlyForSlicesThatLieWhollyInIt(t *testing.T) {
	c := newCache(cacheBytes, nil, nil)
	outer, inner := c.newExtent(segment.Range{Position: 100, Length: 100}, false), c.newExtent(segment.Range{Position: 120, Length: 10}, false)
	c.index(outer)
	c.index(inner)
	for s, want := range map[ledger.Slice]*extent{
		{Position: 100, Length: 100}: outer, {Position: 120, Length: 10}: inner, {Position: 120, Length: 11}: outer,
		{Position: 99, Length: 10}: nil, {Position: 100, Length: 101}: nil,
	} {
		if c.find(&s) != want {
			t.Errorf("the wrong extent for %d bytes at %d", s.Length, s.Position)
		}
	}
}

func TestAFetchOfFewPartitionsHasWhatWasWrittenSinceTheLastOne(t *testing.T) {
	r := newRig(t, 1)
	r.write(record("a", 1))
	r.fallBehind()
	p := r.partitions[0]
	r.wantOffsets(r.read(0, 1<<20, p)[0], 0)
	r.write(record("b", 2))
	r.wantOffsets(r.read(0, 1<<20, p)[0], 0, 1)
}

func TestKeptLocationsDoNotCutShortAWantWithAnEnd(t *testing.T) {
	var kept locations
	kept.keep(Want{}, []ledger.Slice{{End: 5, Length: 1}}, time.Now().Add(time.Hour))
	for until, want := range map[ledger.Offset]int{5: 1, 6: 0} {
		if got := kept.find(Want{Until: until}, 10); len(got) != want {
			t.Errorf("got %d slices for a want that ends at %d, want %d", len(got), until, want)
		}
	}
}
