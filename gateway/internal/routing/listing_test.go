package routing

import (
	"errors"
	"testing"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/leases"
)

func TestEverySlotIsListedWhileAGatewayJoins(t *testing.T) {
	joined := time.Now()
	for n := 1; n <= 12; n++ {
		before, after := NewRoutes(gateways(n)), NewRoutes(gateways(n+1))
		// The old gateways with odd ids hear of the newcomer as late as they can, and the others at once.
		listed := func(asked int, since time.Duration) (times [ledger.Shards]int, loading bool) {
			for node := int32(1); node <= int32(asked); node++ {
				m := moves{}.after(before, node, joined.Add(-time.Hour))
				late := time.Duration(node%2) * leases.RenewInterval
				if int(node) > n {
					m = m.after(after, node, joined)
				} else if since >= late {
					m = m.after(after, node, joined.Add(late))
				}
				slots, err := m.toList(joined.Add(since))
				if errors.Is(err, ErrLoading) {
					loading = true
					slots, _ = m.toList(joined.Add(time.Minute)) // The client asks this gateway again.
				}
				for _, slot := range slots {
					times[slot]++
				}
			}
			return times, loading
		}
		for since := time.Duration(0); since <= loadingFor+leases.RenewInterval; since += leases.RenewInterval / 4 {
			all, loading := listed(n+1, since)
			old, _ := listed(n, since)
			for slot := range ledger.Shards {
				if all[slot] == 0 || all[slot] > 1 && !loading || old[slot] == 0 && since < listLostFor {
					t.Fatalf("%s after gateway %d joined, slot %d is listed %d times, and %d times without it", since, n+1, slot, all[slot], old[slot])
				}
			}
			if loading && since >= loadingFor+leases.RenewInterval {
				t.Errorf("%d gateways are still loading after %s", n+1, since)
			}
		}
	}
}
