package server

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// The heap may grow by between so many percent from one garbage collection to the next. Go's default is 100. The extra collections
// are cheap: a gateway's heap is mostly records, which have no pointers to follow.
const leastGrowth, mostGrowth = 10, 50

// ballast counts as part of the heap, but is never touched and so takes no memory. It lets 16 MiB more garbage gather. Without it, a
// gateway that holds few records would collect after every hundred or so small requests.
var ballast []byte //nolint:unused // Only its size matters.

// heapTarget is the size that a gateway's heap should stay within. It leaves an eighth of the flags' memory for the rest of the process.
func (f gatewayFlags) heapTarget() int64 { return int64(f.MaxBufferedBytes+f.CacheBytes) / 8 * 7 }

// collectSooner paces the garbage collector for the rest of the process's life, unless GOGC is set. It does not use Go's memory
// limit, under which a gateway that needs more than the target would spend half of its time collecting.
func collectSooner(target int64) {
	if os.Getenv("GOGC") == "" {
		ballast = make([]byte, 32<<20)
		pace(target, 0)
	}
}

// pace sets how far the heap may grow, which so far is current, and has itself called again after the next collection.
func pace(target int64, current int) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	growth := growthWithin(target, int64(live[0].Value.Uint64()))
	if growth != current {
		debug.SetGCPercent(growth) // This stops the world.
	}
	runtime.AddCleanup(new(*byte), func(growth int) { pace(target, growth) }, growth)
}

// growthWithin returns the percentage by which a heap of so many live bytes may grow.
func growthWithin(target, live int64) int {
	return int(min(max((target-live)/(live/100+1), leastGrowth), mostGrowth))
}
