package routing

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/silt/silt/internal/ledger"
)

func TestTheBusiestOfUpToTwentyGatewaysHasAtMostAQuarterOverTheMean(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for n := 1; n <= 20; n++ {
		for range 20 {
			// Which node ids a zone has is a matter of chance.
			leases := gateways(60)
			for _, i := range random.Perm(len(leases))[:n] {
				leases[i].Zone = "a"
			}
			routes, load := NewRoutes(leases).In("a"), make([]int, len(leases))
			for shard := range ledger.Shard(ledger.Shards) {
				leader := routes.Leader(shard) - 1
				load[leader]++
				if leases[leader].Zone != "a" {
					t.Fatalf("shard %d is routed out of the zone", shard)
				}
			}
			if 4*slices.Max(load)*n > 5*ledger.Shards {
				t.Fatalf("%d gateways lead %v shards", n, load)
			}
		}
	}
}

func TestAClientIDNamesAZoneThatHasAGateway(t *testing.T) {
	leases := gateways(4)
	leases[0].Zone, leases[1].Zone, leases[2].Zone = "eu-1", "eu-1-b", "leaving"
	leases[2].Draining = true
	routes := NewRoutes(leases)
	for clientID, want := range map[string]string{
		"silt_zone=eu-1":                         "eu-1",
		"billing,SILT_ZONE=EU-1,more":            "eu-1",
		"silt_zone=eu-1-StreamThread-1-consumer": "eu-1",
		"silt_zone=eu-1-b-producer":              "eu-1-b",
		"silt_zone=eu-10":                        "",
		"silt_zone=leaving":                      "",
		"silt_zone=":                             "",
		"eu-1":                                   "",
	} {
		if got := routes.ZoneOf(clientID); got != want {
			t.Errorf("%q is in zone %q, want %q", clientID, got, want)
		}
	}
}
