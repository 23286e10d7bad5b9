package bucket

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/time/rate"

	"github.com/silt/silt/internal/pause"
	"github.com/silt/silt/internal/progress"
)

const (
	linkBytesPerSecond = 5_000_000 // 40 Mbit/s.
	packetBytes        = 32 << 10
	roundTrip          = 30 * time.Millisecond
)

// linkedStore is a driver behind a slow link that its requests share. It has one object.
type linkedStore struct {
	driver
	link    *rate.Limiter
	object  []byte
	carried atomic.Int64

	buffered  int64        // This many bytes of an upload leave the process at once, and cross the link without progress reports.
	trickling atomic.Int64 // This many of the next downloads get a packet only every two seconds.
	hung      atomic.Bool  // Uploads are taken, and never answered.
}

func testLink(t *testing.T, objectBytes int, story func(*testing.T, *client, *linkedStore)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		store := &linkedStore{link: rate.NewLimiter(linkBytesPerSecond, packetBytes), object: make([]byte, objectBytes)}
		_, _ = rand.NewChaCha8([32]byte{}).Read(store.object)
		story(t, newClient(store, true), store)
	})
}

func (s *linkedStore) carry(ctx context.Context, n int) error {
	err := s.link.WaitN(ctx, n)
	if err == nil {
		s.carried.Add(int64(n))
	}
	return err
}

func (s *linkedStore) put(ctx context.Context, _ string, body parts, _ condition) error {
	progress.Report(ctx)
	if s.hung.Load() {
		<-ctx.Done()
	}
	for left := body.size(); left > 0; left -= packetBytes {
		if err := s.carry(ctx, packetBytes); err != nil {
			return err
		}
		if left > s.buffered {
			progress.Report(ctx)
		}
	}
	return nil
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func (s *linkedStore) read(ctx context.Context, _ string, wanted *download) ([]byte, error) {
	return wanted.resume(ctx, func(ctx context.Context, byteRange string) (io.ReadCloser, string, error) {
		var first, last int
		if _, err := fmt.Sscanf(byteRange, "bytes=%d-%d", &first, &last); err != nil {
			return nil, "", err
		}
		pause.For(ctx, roundTrip)
		rest, trickles := bytes.NewReader(s.object[first:last+1]), s.trickling.Add(-1) >= 0
		body := readerFunc(func(p []byte) (int, error) {
			if trickles {
				pause.For(ctx, 2*time.Second)
			}
			p = p[:min(len(p), packetBytes)]
			if err := s.carry(ctx, len(p)); err != nil {
				return 0, err
			}
			return rest.Read(p)
		})
		return progress.Body(ctx, io.NopCloser(body)), fmt.Sprintf("bytes %d-%d/%d", first, last, len(s.object)), nil
	})
}

// wantLinkUsed runs transfers side by side, and checks that together they reached at least the given share of the link's speed.
func wantLinkUsed(t *testing.T, share float64, transfers, each int, transfer func() error) {
	t.Helper()
	start := time.Now()
	var wg sync.WaitGroup
	for range transfers {
		wg.Go(func() {
			if err := transfer(); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	if got := float64(transfers*each) / linkBytesPerSecond / time.Since(start).Seconds(); got < share {
		t.Errorf("the transfers got %.2f of the link, want %.2f", got, share)
	}
}

func (s *linkedStore) download(ctx context.Context, c *client) error {
	data, err := c.GetRange(ctx, "key", 7, int64(len(s.object)-7))
	if err == nil && !bytes.Equal(data, s.object[7:]) {
		err = errors.New("the bytes differ")
	}
	return err
}

func TestDownloadsThatShareASlowLinkFinishAndLoadEachByteOnce(t *testing.T) {
	for size, downloads := range map[int]int{mib: 31, 4 * mib: 31, 64 * mib: 2} {
		testLink(t, size, func(t *testing.T, c *client, s *linkedStore) {
			wantLinkUsed(t, 0.97, downloads, size, func() error { return s.download(t.Context(), c) })
			if carried := s.carried.Load(); carried > int64(downloads*size*102/100) {
				t.Errorf("the link carried %d bytes for %d downloads of %d", carried, downloads, size)
			}
		})
	}
}

func TestAHedgeTakesOverFromAConnectionThatTrickles(t *testing.T) {
	testLink(t, 4*mib, func(t *testing.T, c *client, s *linkedStore) {
		s.trickling.Store(1)
		wantLinkUsed(t, 0.4, 1, len(s.object), func() error { return s.download(t.Context(), c) })
	})
}

func TestABacklogOfUploadsDrainsAtTheSpeedOfTheLink(t *testing.T) {
	const each = 10
	for buffered, share := range map[int64]float64{256 << 10: 0.88, 8 * mib: 0.8} {
		testLink(t, 8*mib, func(t *testing.T, c *client, s *linkedStore) {
			s.buffered = buffered
			wantLinkUsed(t, share, 8, each*len(s.object), func() error {
				for stored, failed := 0, 0; stored < each; {
					switch err := c.Put(t.Context(), "key", s.object); {
					case err == nil:
						stored++
					case failed > 0:
						return err
					default:
						failed++
					}
					// Small uploads that are quick must not take the large ones' time away.
					_ = c.Put(t.Context(), "small", s.object[:packetBytes])
				}
				return nil
			})
		})
	}
}

func TestTimeoutsDoubleTheAllowanceAndQuickSuccessesShrinkIt(t *testing.T) {
	testLink(t, mib, func(t *testing.T, c *client, s *linkedStore) {
		putRepeatedly := func(hung bool, body []byte) (last time.Duration) {
			s.hung.Store(hung)
			for range 10 {
				start := time.Now()
				if err := c.Put(t.Context(), "key", body); (err != nil) != hung {
					t.Fatalf("hung: %t, error: %v", hung, err)
				}
				last = time.Since(start)
			}
			return last
		}
		if took := putRepeatedly(true, s.object); took != maxStretch*(attemptTimeout+timeoutPerMiB) {
			t.Errorf("an upload was given %v", took)
		}
		if took := putRepeatedly(true, s.object[:100]); took > callTimeout {
			t.Errorf("a small upload was given %v", took)
		}
		putRepeatedly(false, s.object)
		if stretch := c.puts.allowance.stretch(mib); stretch != 1 {
			t.Errorf("timeouts are still %d times as long", stretch)
		}
	})
}
