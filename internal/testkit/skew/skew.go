// Package skew is a wall clock that is wrong. The chaos build of silt calls it in place of package time.
package skew

import (
	"os"
	"time"
	"unsafe"
)

// Variable is the environment variable that says how wrong the clock is, such as -90s.
const Variable = "CHAOS_CLOCK_SKEW"

var skew, _ = time.ParseDuration(os.Getenv(Variable))

// Now returns the wrong time. Its monotonic reading is still right, as on a machine with a wrong clock.
func Now() time.Time { return shift(time.Now(), skew) }

// Since is [time.Since] by this clock.
func Since(t time.Time) time.Duration { return Now().Sub(t) }

// Until is [time.Until] by this clock.
func Until(t time.Time) time.Duration { return t.Sub(Now()) }

// shift moves only the wall clock reading of t, whereas Add would move the monotonic one too. It relies
// on the layout of time.Time, whose first word has the seconds from bit 30 up.
func shift(t time.Time, by time.Duration) time.Time {
	*(*int64)(unsafe.Pointer(&t)) += int64(by/time.Second) << 30
	return t
}
