package coordinator

import (
	"testing"
	"time"
)

func TestLagIsMeasuredOnlyUntilAChangeHasSettled(t *testing.T) {
	var watch changeWatch
	now := time.Unix(1e9, 0)
	measurements := func(mark int64, known bool) (n int) {
		for range 100 {
			now = now.Add(settleTime / 4)
			if !watch.idle(now, mark, known) {
				n++
			}
		}
		return n
	}
	got := [...]int{measurements(0, true), measurements(0, true), measurements(1, true), measurements(1, false)}
	if got != [...]int{5, 0, 5, 100} {
		t.Fatalf("measurements at the start, while idle, after a change, and without a mark: %v", got)
	}
}
