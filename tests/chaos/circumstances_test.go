//go:build chaos && linux

package chaos

import (
	"bytes"
	"sync"
	"time"

	"github.com/silt/silt/internal/archive"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/internal/testkit/history"
	"github.com/silt/silt/internal/testkit/netfault"
	"github.com/silt/silt/internal/testkit/s3test"
)

// A circumstance is what else goes on when a disaster strikes.
type circumstance struct {
	name         string
	stopsArchive bool
	least        time.Duration // How long it goes on before the disaster, at least.
	// begin returns a function that waits for the best moment to strike, and one that ends the circumstance.
	begin func(*round) (ripen, end func())
}

var circumstances = []circumstance{
	{"calm", false, 0, func(*round) (ripen, end func()) { return nothing, nothing }},
	{"merge", false, 0, duringMerge},
	{"outage", true, 0, func(r *round) (ripen, end func()) {
		r.slow.Set([]s3test.State{s3test.Down, s3test.Stalled}[r.luck.IntN(2)])
		return nothing, func() { r.slow.Set(s3test.Up) }
	}},
	// Merges go on, and this outlasts the grace of the objects that they replace. Only the wait for the archive keeps those.
	{"archive-refused", true, 3 * time.Second, func(r *round) (ripen, end func()) {
		return nothing, eachOf(r.members(), func(m *member) func() {
			return r.spoil("writes to the archive refused", m.toBucket, 1, netfault.DropAndCut, isPut(archive.Folder))
		})
	}},
}

func nothing() {}

// isPut matches the start of a request that writes under a folder of the bucket.
func isPut(folder string) func(toServer bool, data []byte) bool {
	return func(toServer bool, data []byte) bool {
		line, _, _ := bytes.Cut(data, []byte("\r\n"))
		return toServer && bytes.HasPrefix(line, []byte("PUT ")) && bytes.Contains(line, []byte("/"+folder))
	}
}

// duringMerge strikes once a compactor is writing a merged object. Half of the time that write is held until Postgres is back,
// so that the compactor then tries to commit it to another database. Otherwise the disaster comes just before or after its commit.
func duringMerge(r *round) (ripen, end func()) {
	action, delay := netfault.Hold, time.Duration(0)
	if r.luck.IntN(2) == 0 {
		action, delay = netfault.Forward, r.upTo(300*time.Millisecond)
	}
	ripen = func() {
		merging := make(chan struct{})
		announce := sync.OnceFunc(func() { close(merging) })
		for _, m := range r.compactors {
			m.toBucket.Intercept(func(toServer bool, data []byte) netfault.Action {
				if !isPut(segment.Folder)(toServer, data) {
					return netfault.Forward
				}
				announce()
				return action
			})
		}
		select {
		case <-merging:
			time.Sleep(delay)
		case <-time.After(recovery):
			r.anomaly(history.Stuck, "nothing was merged for %v", recovery)
		}
	}
	return ripen, func() {
		for _, m := range r.compactors {
			m.toBucket.Intercept(nil)
			m.toBucket.Release()
		}
	}
}
