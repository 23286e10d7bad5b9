package compactor

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/silt/silt/internal/segment"
)

// A cramped bucket holds only so many bytes. Like a disk, it needs room for an object beside the one that it replaces.
type cramped struct {
	*hooked
	room int
}

func (b *cramped) Put(ctx context.Context, key string, body []byte) error {
	if b.size("")+len(body) > b.room {
		return syscall.ENOSPC
	}
	return b.hooked.Put(ctx, key, body)
}

func (b *cramped) Create(ctx context.Context, key string, body []byte) error {
	if b.size("")+len(body) > b.room {
		return syscall.ENOSPC
	}
	return b.hooked.Create(ctx, key, body)
}

func (b *cramped) PutParts(ctx context.Context, key string, body [][]byte) error {
	return b.Put(ctx, key, slices.Concat(body...))
}

// fillBucket leaves a worker's bucket without a free byte.
func (w *worker) fillBucket() *cramped {
	b := &cramped{w.hooked, w.size("")}
	w.use(b)
	return b
}

func TestDeletingATopicMakesRoomInAFullBucket(t *testing.T) {
	r := newRig(t)
	kept, doomed, w := r.topic("kept"), r.topic("doomed", "retention.ms", "9000000000000"), r.worker()
	r.write(kept, nil, ancient, "a=1")
	r.write(doomed, nil, ancient, "a=secret"+strings.Repeat("x", 100<<10)) // More than the archive grows by.
	w.runUntilIdle()
	reserved := w.size("reserve/")

	w.fillBucket()
	r.deleteTopic("doomed")
	w.runUntilIdle()
	r.want("in the bucket", r.objects.holds("secret"), false)
	r.want("bytes in reserve for the next time", w.size("reserve/"), reserved)
	r.wantRecords(kept, "0:a=1")
}

// In a raided bucket, another writer takes the room that the first deletions free.
type raided struct {
	*cramped
	raids *int
}

func (b raided) Delete(ctx context.Context, keys []string) ([]string, error) {
	gone, err := b.cramped.Delete(ctx, keys)
	if *b.raids > 0 {
		*b.raids--
		b.room = b.size("")
	}
	return gone, err
}

func TestFullBucketIsFreedThoughGatewaysTakeTheFirstRoom(t *testing.T) {
	r := newRig(t)
	doomed, w := r.topic("doomed"), r.worker()
	r.write(doomed, nil, ancient, "a=secret")
	w.runUntilIdle()
	w.use(raided{w.fillBucket(), new(3)})
	r.deleteTopic("doomed")
	w.runUntilIdle()
	r.want("in the bucket", r.objects.holds("secret"), false)
}

func TestFullBucketIsFreedOfATopicThatSharesItsSegments(t *testing.T) {
	r := newRig(t)
	kept, doomed, w := r.topic("kept"), r.topic("doomed"), r.worker()
	w.sizes = defaultSizes
	r.write(kept, nil, ancient, "a="+strings.Repeat("x", 1<<20))
	r.write(doomed, nil, ancient, "a=secret"+strings.Repeat("x", 2<<20))
	w.runUntilIdle()
	r.want("segments", len(w.keys(segment.Folder)), 1)
	r.check(w.reserve.Fill(r.Context(), 32<<20)) // As in a larger cluster.

	w.fillBucket()
	r.deleteTopic("doomed")
	w.runUntilIdle()
	r.want("in the bucket", r.objects.holds("secret"), false)
	r.want("kept", len(r.read(kept, 1)), 1)
}

func TestReserveGrowsWithWhatTheClusterStores(t *testing.T) {
	r := newRig(t)
	orders, w := r.topic("orders"), r.worker()
	r.write(orders, nil, ancient, "a=1")
	w.runUntilIdle()
	r.want("bytes in a small cluster's reserve", w.size("reserve/"), 256<<10)
	r.exec(`UPDATE logs SET bytes = 64 << 20`)
	w.runUntilIdle()
	r.want("bytes in a larger one's", w.size("reserve/"), 256<<10+8<<20)

	w.after = func(op string) error { return fmt.Errorf("an idle compactor sent a %s", op) }
	r.check(w.fillReserve(r.Context()))
}

func TestSegmentIsUploadedOnceHoweverLongPostgresRefusesIt(t *testing.T) {
	for name, prepare := range map[string]func(*worker){
		"a merge": func(w *worker) {
			w.rig.check(w.catchUp(w.rig.Context()))
		},
		"key compaction": func(w *worker) {
			w.runUntilIdle()
			w.rig.configure("table", "cleanup.policy", "compact")
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			table, w := r.topic("table", "min.cleanable.dirty.ratio", "0"), r.worker()
			r.write(table, nil, ancient, "a=1", "a=2")
			prepare(w)
			r.exec(`CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
				CREATE TRIGGER refuse BEFORE INSERT ON slices EXECUTE FUNCTION refuse()`)
			before := len(w.keys(segment.Folder))
			for range 5 {
				w.round()
			}
			r.want("uploads", len(w.keys(segment.Folder))-before, 1)

			r.exec(`DROP TRIGGER refuse ON slices`)
			w.round()
			r.want("uploads once Postgres has room", len(w.keys(segment.Folder))-before, 1)
			r.want("objects without rows", len(w.keys(segment.Folder))-r.number(`SELECT count(*) FROM segments`), 0)
			r.configure("table", "cleanup.policy", "compact")
			w.runUntilIdle()
			r.wantRecords(table, "1:a=2")
			r.wantNoGarbage()
		})
	}
}

func TestCostlyTaskThatKeepsFailingIsTriedEverLessOften(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCompactor(Config{Interval: time.Minute, Logger: slog.New(slog.DiscardHandler)}, nil, nil, nil)
		var tried []int
		for minute := range 34 {
			c.tryCostly(t.Context(), "merge", func(context.Context) error {
				tried = append(tried, minute)
				if minute < 30 {
					return syscall.ENOSPC
				}
				return nil
			})
			time.Sleep(time.Minute)
		}
		if want := []int{0, 1, 3, 7, 15, 23, 31, 32, 33}; !slices.Equal(tried, want) {
			t.Errorf("tried in minutes %v, want %v", tried, want)
		}
	})
}
