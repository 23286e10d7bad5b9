package mirror

import (
	"testing"
	"time"
)

func TestALeadWritesOnlyWhatItHasReadWithinOneTenure(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	led := tenure{}.renewed(at(0), at(0), true)
	for name, c := range map[string]struct {
		tenure
		written int64
		allowed bool
	}{
		"renewed in time":             {led.renewed(at(2), at(2), true), 4, true},
		"not renewed":                 {led, 4, false},
		"replaced":                    {led.renewed(at(2), at(2), false), 2, false},
		"leading again after a pause": {led.renewed(at(9), at(9), true), 10, false},
	} {
		if allowed := c.covers(at(1), at(c.written)); allowed != c.allowed {
			t.Errorf("a lead that is %s: allowed is %t", name, allowed)
		}
	}
}
