package bucket

import (
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
)

func TestUploadsThatShareAFullLinkAreNotHedged(t *testing.T) {
	const each = 10
	testLink(t, 4*mib, func(t *testing.T, c *client, s *linkedStore) {
		var begun atomic.Int64
		wantLinkUsed(t, 0.99, 4, each*len(s.object), func() (err error) {
			// Uploads that began at one instant would reach the link in any order, and so overtake each other.
			time.Sleep(time.Duration(begun.Add(1)) * time.Millisecond)
			for n := 0; n < each && err == nil; n++ {
				err = c.Put(t.Context(), "key", s.object)
			}
			return err
		})
		if hedges := testutil.ToFloat64(c.puts.metrics.hedges); hedges > 0 {
			t.Errorf("sent %v hedges", hedges)
		}
	})
}

func TestAnUploadThatALaterOneOvertookIsHedged(t *testing.T) {
	testClient(t, true, func(c clientTest) {
		c.store.script = []step{{after: forever}, {after: firstThreshold / 2}, {after: 2 * firstThreshold}, {}}
		var puts sync.WaitGroup
		began, took := time.Now(), make([]time.Duration, 3)
		for i := range took {
			puts.Go(func() {
				if err := c.client.Put(c.Context(), "key", make([]byte, mib)); err != nil {
					c.Error(err)
				}
				took[i] = time.Since(began)
			})
			synctest.Wait()
		}
		puts.Wait()
		if took[0] != firstThreshold {
			c.Errorf("the stuck upload took %s", took[0])
		}
	})
}
