package reader

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/silt/silt/internal/batch"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/progress"
)

// backlogSliceBytes is so large that three slices fill the catch-up cache.
const backlogSliceBytes = cacheBytes / 8

// newBacklog returns a rig in which each partition has one slice, in a segment of its own, with the given number of batches.
func newBacklog(t *testing.T, partitions, batches int) *rig {
	r := newRig(t, partitions)
	for _, p := range r.partitions {
		var slice []batch.Batch
		for range batches {
			slice = append(slice, record(strings.Repeat("x", backlogSliceBytes/batches), 1))
		}
		r.writeTo([]ledger.Partition{p}, slice...)
	}
	r.fallBehind()
	r.setGrace(time.Hour) // However slow the machine, no reader counts as gone.
	return r
}

func (r *rig) setGrace(d time.Duration) {
	r.catchUp.mu.Lock()
	defer r.catchUp.mu.Unlock()
	r.catchUp.minGrace = d
}

// consume reads the partitions up to an offset, as a consumer does. Each fetch takes at most one batch from each partition.
func (r *rig) consume(end ledger.Offset, partitions ...ledger.Partition) {
	var wants []Want
	for _, p := range partitions {
		wants = append(wants, Want{Partition: p, MaxBytes: backlogSliceBytes/int64(end) + 1000})
	}
	for deadline := time.Now().Add(time.Minute); len(wants) > 0; {
		results, release := r.Fetch(r.Context(), Fetch{Wants: wants, Arrived: time.Now(), MaxBytes: backlogSliceBytes})
		release()
		var unserved, served []Want
		for i, w := range wants {
			res := results[i]
			switch {
			case res.Err != nil && !errors.Is(res.Err, ErrWaiting) || time.Now().After(deadline):
				r.Errorf("a reader is stuck at offset %d, with error %v", w.Offset, res.Err)
				return
			case len(res.Batches) == 0:
				unserved = append(unserved, w)
			case w.Offset+1 < end:
				r.wantOffsets(res, w.Offset)
				w.Offset++
				served = append(served, w)
			}
		}
		wants = slices.Concat(unserved, served)
	}
}

// hold fetches from each of the partitions, and does not release the responses, as if they were still being sent.
func (r *rig) hold(partitions []ledger.Partition) (releases []func()) {
	for _, p := range partitions {
		results, release := r.Fetch(r.Context(), Fetch{Wants: []Want{{Partition: p, MaxBytes: 1}}, Arrived: time.Now(), MaxBytes: 1})
		r.wantOffsets(results[0], 0)
		releases = append(releases, release)
	}
	return releases
}

func TestManyReadersThatAreBehindDownloadEachSliceOnce(t *testing.T) {
	const readers, each = 8, 3
	r := newBacklog(t, readers*each, 4)
	var wg sync.WaitGroup
	for i := range readers {
		wg.Go(func() { r.consume(4, r.partitions[i*each:][:each]...) })
	}
	wg.Wait()
	r.wantGets(readers * each)
}

func TestOneReaderOfManyPartitionsFinishesTheSlicesThatItHasBegun(t *testing.T) {
	r := newBacklog(t, 24, 4)
	r.consume(4, r.partitions...)
	r.wantGets(24)
}

func TestTheFirstPartitionGetsABatchOfAnySizeWhileAnotherCatchesUp(t *testing.T) {
	r := newBacklog(t, 2, 4)
	large, behind := r.partitions[0], r.partitions[1]
	r.hold([]ledger.Partition{behind})[0]()
	results, release := r.Fetch(t.Context(), Fetch{Arrived: time.Now(), MaxBytes: 1 << 30, Wants: []Want{
		{Partition: large, MaxBytes: 1}, {Partition: behind, Offset: 1, MaxBytes: backlogSliceBytes},
	}})
	defer release()
	r.wantOffsets(results[0], 0)
	r.wantOffsets(results[1], 1, 2, 3)
}

func TestNothingIsLoadedWhileResponsesFillTheCacheAndReadersThenGoInTurn(t *testing.T) {
	r := newBacklog(t, 5, 1)
	releases := r.hold(r.partitions[:3])
	earlier, later := r.partitions[3], r.partitions[4]
	wantWaiting := func(p ledger.Partition) {
		t.Helper()
		if res := r.read(0, 1, p)[0]; !errors.Is(res.Err, ErrWaiting) || res.Head != 1 {
			t.Fatalf("got %d batches, head %d and error %v", len(res.Batches), res.Head, res.Err)
		}
	}
	wantWaiting(earlier)
	r.wantGets(3)

	releases[0]()
	wantWaiting(later)
	r.wantOffsets(r.read(0, 1, earlier)[0], 0)
	r.wantOffsets(r.read(0, 1, later)[0], 0)
	r.wantGets(5)
}

func TestReadersThatNeverComeBackHoldNobodyUp(t *testing.T) {
	r := newBacklog(t, 4, 4)
	r.setGrace(minGrace)
	for _, release := range r.hold(r.partitions[:3]) {
		release()
	}
	r.consume(4, r.partitions[3])
}

func TestASlowDownloadIsNoFailureButASilentOneIs(t *testing.T) {
	for name, moving := range map[string]bool{"slow": true, "silent": false} {
		t.Run(name, func(t *testing.T) {
			r := newBacklog(t, 1, 1)
			downloading, finish := context.WithCancel(t.Context())
			r.edit(func() {
				r.onGet = func(ctx context.Context) {
					for ; downloading.Err() == nil; time.Sleep(10 * time.Millisecond) {
						if moving {
							progress.Report(ctx)
						}
					}
				}
			})
			if err := r.read(0, 1, r.partitions...)[0].Err; err == nil || errors.Is(err, ErrWaiting) != moving {
				t.Errorf("got error %v", err)
			}
			finish()
			r.wantOffsets(r.read(0, 1, r.partitions...)[0], 0)
			r.wantGets(1)
		})
	}
}

func TestRecordLargerThanTheCacheIsServedAndThenDropped(t *testing.T) {
	r := newRig(t, 2)
	r.write(record(strings.Repeat("x", cacheBytes), 1))
	r.fallBehind()
	r.consume(1, r.partitions...)
	r.wantGets(2)
	if r.catchUp.bytes != 0 {
		t.Errorf("the cache still counts %d bytes", r.catchUp.bytes)
	}
}

func TestFreshSegmentsThatAreBeingSentStillCountAgainstTheTail(t *testing.T) {
	r := newRig(t, 6)
	for _, p := range r.partitions {
		id := r.writeTo([]ledger.Partition{p}, record(strings.Repeat("x", cacheBytes/5), 1))
		r.Keep(id, 0, r.objects[id.Key()])
		if p == r.partitions[0] {
			defer r.hold([]ledger.Partition{p})[0]()
		}
	}
	r.wantOffsets(r.read(0, 1, r.partitions[0])[0], 0)
	r.wantOffsets(r.read(0, 1, r.partitions[5])[0], 0)
	r.wantGets(0)
	if r.tail.bytes > r.tail.limit {
		t.Errorf("the tail counts %d bytes", r.tail.bytes)
	}
}

func TestWhatReadersThatWereBehindHaveLeftIsDroppedOnceItIsIdle(t *testing.T) {
	r := newBacklog(t, 2, 1)
	defer r.hold(r.partitions[:1])[0]()
	r.consume(1, r.partitions[1])
	wantExtents := func(after time.Duration, want int) {
		t.Helper()
		r.dropIdle(time.Now().Add(after))
		r.catchUp.mu.Lock()
		defer r.catchUp.mu.Unlock()
		if got := r.catchUp.order.Len(); got != want {
			t.Errorf("after %v the cache has %d extents, want %d", after, got, want)
		}
	}
	wantExtents(0, 2)
	wantExtents(2*time.Hour, 1) // The one that is still being sent.
}
