// Package skew is a wall clock that is wrong. The chaos build of silt calls it in place of package time.
package skew

import (
	"os"
	"time"
	"unsafe"
)

// Variable holds the error, such as -90s.
const Variable = "CHAOS_CLOCK_SKEW"

var skew, _ = time.ParseDuration(os.Getenv(Variable))

// Now leaves the monotonic reading alone, as a machine with a wrong clock does.
func Now() time.Time { return shift(time.Now(), skew) }

// Since is [time.Since] by this clock.
func Since(t time.Time) time.Duration { return Now().Sub(t) }

// Until is [time.Until] by this clock.
func Until(t time.Time) time.Duration { return t.Sub(Now()) }

// shift relies on the layout of time.Time, since Add would move both readings: its first word has the seconds from bit 30 up.
func shift(t time.Time, by time.Duration) time.Time {
	*(*int64)(unsafe.Pointer(&t)) += int64(by/time.Second) << 30
	return t
}
