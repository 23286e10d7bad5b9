package routing

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/leases"
)

func gateways(n int) []leases.Lease {
	all := make([]leases.Lease, n)
	for i := range all {
		all[i] = leases.Lease{NodeID: int32(i + 1), Process: int64(i + 1)}
	}
	return all
}

func TestShardsAreSpreadEvenlyAndFewMove(t *testing.T) {
	for n := 2; n <= 20; n++ {
		before, after := NewRoutes(gateways(n-1)), NewRoutes(gateways(n))
		load, moved := make([]int, n), 0
		for shard := range ledger.Shard(ledger.Shards) {
			load[after.Leader(shard)-1]++
			if before.Leader(shard) != after.Leader(shard) {
				moved++
			}
		}
		if slices.Max(load)-slices.Min(load) > 1 {
			t.Errorf("%d gateways lead %v shards", n, load)
		}
		if moved > load[n-1]+ledger.Shards/5 {
			t.Errorf("gateway %d took %d shards, and %d moved", n, load[n-1], moved)
		}
	}
}

func TestDrainingGatewayIsListedButLeadsNothing(t *testing.T) {
	all := gateways(3)
	all[0].Draining = true
	r := NewRoutes(all)
	for shard := range ledger.Shard(ledger.Shards) {
		replicas := r.Replicas(shard, 3)
		if want := map[int32][]int32{2: {2, 3, 2}, 3: {3, 2, 3}}[r.Leader(shard)]; !slices.Equal(replicas, want) {
			t.Errorf("shard %d has replicas %v", shard, replicas)
		}
	}
	if len(r.Gateways) != 3 || r.Controller() != 2 {
		t.Errorf("%d gateways are listed, with %d as the controller", len(r.Gateways), r.Controller())
	}
	if last := NewRoutes(all[:1]); last.Leader(0) != 1 {
		t.Error("the last gateway does not lead while it drains")
	}
}

func TestNobodyIsDroppedUntilATermAfterAnOutage(t *testing.T) {
	var list liveList
	now, all := time.Now(), gateways(2)
	liveAfter := func(d time.Duration) int {
		now = now.Add(d)
		return len(list.update(all, now))
	}
	for range 10 {
		liveAfter(leases.RenewInterval)
	}
	all[1].Expired = true
	if liveAfter(time.Minute) != 2 {
		t.Fatal("a gateway was dropped as soon as Postgres was back")
	}
	for waited := leases.RenewInterval; waited < metadata.LeaseTerm; waited += leases.RenewInterval {
		if liveAfter(leases.RenewInterval) != 2 {
			t.Fatalf("a gateway was dropped %s after the outage", waited)
		}
	}
	if liveAfter(leases.RenewInterval) != 1 {
		t.Fatal("a dead gateway was kept")
	}
	if liveAfter(time.Minute) != 1 {
		t.Fatal("an outage brought a dead gateway back")
	}
}

func TestClientsOfOneGatewayAreSpreadAndMoveOnlyToANewOne(t *testing.T) {
	const clients, n = 400, 4
	before, after := NewRoutes(gateways(n-1)), NewRoutes(gateways(n))
	load := make([]int, n)
	for i := range clients {
		client := fmt.Sprint("10.0.0.", i, " orders")
		routes := after.AllToOne(client)
		leader := routes.Leader(0)
		load[leader-1]++
		for shard := range ledger.Shard(ledger.Shards) {
			if routes.Leader(shard) != leader {
				t.Fatalf("%s has the leaders %d and %d", client, leader, routes.Leader(shard))
			}
		}
		if old := before.AllToOne(client).Leader(0); leader != old && leader != n {
			t.Errorf("%s moved from %d to %d", client, old, leader)
		}
	}
	if slices.Min(load) < clients/n/2 {
		t.Errorf("the gateways have %v clients", load)
	}
}
