package salvage_test

import (
	"testing"

	"github.com/silt/silt/cluster/salvage"
	"github.com/silt/silt/internal/segment"
)

func (r *rig) needed(spools ...salvage.Copies) bool {
	needed, err := salvage.Needed(r.Context(), salvage.Config{Store: salvage.StoreOf(r.open()), Bucket: r.bucket, Spools: spools})
	r.ok(err)
	return needed
}

func TestStoppedClusterNeedsASalvageOnlyIfAnUnknownGatewayHasWritten(t *testing.T) {
	r := newRig(t)
	r.commit(r.chunk(r.plain("a")))
	r.put(r.chunk(r.plain("never committed")))
	r.want("needed for a known writer's orphan", r.needed(), false)
	r.put(chunkAs(segment.ID{Writer: 7, Number: 1}, r.plain("b")))
	r.want("needed for an unknown writer's chunk", r.needed(), true)
	r.wantLog("a")
	r.run(salvage.Config{})
	r.want("needed once that is salvaged", r.needed(), false)
}

func TestStoppedClusterNeedsASalvageIfTheLastOneWasKilled(t *testing.T) {
	r := newRig(t)
	r.put(r.chunk(r.plain("a")))
	_, err := r.try(salvage.Config{Bucket: &failingBucket{Bucket: r.bucket}})
	r.want("the run failed", err != nil, true)
	r.want("needed", r.needed(), true)
}

func TestSpoolIsSearchedAfterARestoreThatTookTheClusterForStopped(t *testing.T) {
	r := newRig(t)
	a := r.newHolder()
	r.openLost(a).append(r.chunk(r.plain("a")))
	r.want("needed with the spool", r.needed(a), true)
	r.want("needed without it", r.needed(), false)
	r.ok(salvage.JumpIDs(t.Context(), salvage.Config{Store: salvage.StoreOf(r.open()), Bucket: r.bucket}))
	r.searchLate(a)
	r.wantLog("a")
}
