package skew

import (
	"testing"
	"time"
)

func TestOnlyTheWallClockMoves(t *testing.T) {
	for _, by := range []time.Duration{-10 * time.Minute, 90 * time.Second} {
		now := time.Now()
		if skewed := shift(now, by); skewed.Sub(now) != 0 || skewed.UnixNano()-now.UnixNano() != int64(by) {
			t.Errorf("%v shifted by %v is %v", now, by, skewed)
		}
	}
}
