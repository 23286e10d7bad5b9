package compactor

import (
	"context"
	"io/fs"
	"strings"
	"testing"

	"github.com/silt/silt/internal/segment"
)

func TestFullBucketIsFreedOfATopicThatWasNeverMerged(t *testing.T) {
	r := newRig(t)
	kept, doomed, w := r.topic("kept"), r.topic("doomed"), r.worker()
	w.sizes = defaultSizes
	r.produce(
		send{to: kept, records: []string{"a=1"}},
		send{to: doomed, records: []string{"a=secret" + strings.Repeat("x", 1<<20)}},
	)
	r.check(w.reserve.Fill(r.Context(), 32<<20)) // As in a larger cluster.
	reserved := w.size("reserve/")

	w.fillBucket()
	w.runUntilIdle()
	r.want("bytes in reserve while a merge would free nothing", w.size("reserve/"), reserved)

	r.deleteTopic("doomed")
	w.runUntilIdle()
	r.want("in the bucket", r.objects.holds("secret"), false)
	r.wantRecords(kept, "0:a=1")
}

func TestFullBucketIsFreedThoughTheReserveHasRoomForOnlyOneRewrite(t *testing.T) {
	r := newRig(t)
	kept, doomed, w := r.topic("kept"), r.topic("doomed"), r.worker()
	w.sizes = defaultSizes
	w.sizes.fullSlice, w.sizes.largeSlice = 1<<20, 1<<30 // The two topics are to share merged segments.
	for range 2 {
		r.write(kept, nil, ancient, "a="+strings.Repeat("x", 3<<20))
		r.write(doomed, nil, ancient, "a=secret"+strings.Repeat("x", 4<<20))
		w.runUntilIdle()
	}
	r.want("segments", len(w.keys(segment.Folder)), 2)
	r.check(w.reserve.Fill(r.Context(), 32<<20))

	w.fillBucket()
	r.deleteTopic("doomed")
	for range 3 {
		w.runUntilIdle()
		r.exec(`UPDATE segments SET rewrite_at = now() WHERE rewrite_at IS NOT NULL`) // Make the failed rewrites due again.
	}
	r.want("in the bucket", r.objects.holds("secret"), false)
	r.want("kept", len(r.read(kept, 1)), 2)
}

// A strict bucket has an access policy that does not cover the reserve's keys.
type strict struct{ *hooked }

func (b strict) Put(ctx context.Context, key string, body []byte) error {
	if strings.HasPrefix(key, "reserve/") {
		return fs.ErrPermission
	}
	return b.hooked.Put(ctx, key, body)
}

func TestBucketThatRefusesTheReserveIsStillKeptClean(t *testing.T) {
	r := newRig(t)
	kept, doomed, w := r.topic("kept"), r.topic("doomed"), r.worker()
	w.use(strict{w.hooked})
	r.write(kept, nil, ancient, "a=1")
	r.write(doomed, nil, ancient, "a=secret")
	w.runUntilIdle()
	r.deleteTopic("doomed")
	w.runUntilIdle()
	r.want("in the bucket", r.objects.holds("secret"), false)
	r.wantRecords(kept, "0:a=1")
	r.want("warnings", strings.Count(r.logged.String(), "cannot keep a reserve"), 1)
}
