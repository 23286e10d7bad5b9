package server

import (
	"runtime"
	"runtime/metrics"
	"testing"
	"time"
)

func TestGarbageTakesOnlyTheRoomThatTheLiveHeapLeaves(t *testing.T) {
	const mib = 1 << 20
	for live, want := range map[int64]int{0: 50, 200 * mib: 50, 300 * mib: 33, 380 * mib: 10, 4000 * mib: 10} {
		if got := growthWithin(400*mib, live); got != want {
			t.Errorf("a heap of %d MiB may grow by %d%%, want %d%%", live/mib, got, want)
		}
	}
}

func TestCollectorsPaceFollowsTheLiveHeapUpAndDown(t *testing.T) {
	const target = 256 << 20
	await := func(want uint64) {
		t.Helper()
		growth := []metrics.Sample{{Name: "/gc/gogc:percent"}}
		for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); {
			runtime.GC()
			metrics.Read(growth)
			if growth[0].Value.Uint64() == want {
				return
			}
		}
		t.Fatalf("the heap may grow by %d%%, want %d%%", growth[0].Value.Uint64(), want)
	}
	t.Setenv("GOGC", "")
	collectSooner(target)
	await(mostGrowth)
	records := make([]byte, target)
	await(leastGrowth)
	runtime.KeepAlive(records)
	await(mostGrowth)
}
