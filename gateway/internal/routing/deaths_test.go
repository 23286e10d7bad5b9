package routing

import (
	"context"
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/pause"
	"github.com/silt/silt/metadata/leases"
)

// threeGateways runs a story about the routes of a gateway that knows of three, on a fake clock.
func threeGateways(t *testing.T, story func(t *testing.T, m *Membership, all []leases.Lease)) {
	synctest.Test(t, func(t *testing.T) {
		m, all := &Membership{cfg: Config{Logger: slog.New(slog.DiscardHandler)}, died: map[int64]time.Time{}}, gateways(3)
		m.noteLeases(all, time.Now())
		story(t, m, all)
	})
}

func wantLeaders(t *testing.T, m *Membership, of []leases.Lease) {
	t.Helper()
	for shard := range ledger.Shard(ledger.Shards) {
		if got, want := m.Routes().Leader(shard), NewRoutes(of).Leader(shard); got != want {
			t.Fatalf("shard %d is routed to %d, want %d", shard, got, want)
		}
	}
}

func TestADeadGatewayLosesItsShardsAndKeepsItsSlots(t *testing.T) {
	threeGateways(t, func(t *testing.T, m *Membership, all []leases.Lease) {
		before := (*history)(nil).after(m.Routes(), 1, time.Now())
		m.noteDeath(all[2])
		wantLeaders(t, m, all[:2])
		if m.LastDeparture().IsZero() {
			t.Error("the death did not count as a departure")
		}
		if after := before.after(m.Routes(), 1, time.Now()); after.moves != before.moves || !slices.Equal(after.serving, before.serving) {
			t.Error("the slots to list have changed")
		}
	})
}

func TestAZoneWhoseGatewayDiedIsServedByTheOthers(t *testing.T) {
	threeGateways(t, func(t *testing.T, m *Membership, all []leases.Lease) {
		all[0].Zone, all[1].Zone, all[2].Zone = "a", "a", "b"
		m.noteLeases(all, time.Now())
		m.noteDeath(all[2])
		for _, zone := range []string{"a", "b"} {
			if r := m.Routes().In(zone); !slices.Equal(r.serving, []int32{1, 2}) || len(r.Gateways) != 3 {
				t.Errorf("zone %s is served by %v, and told of %d gateways", zone, r.serving, len(r.Gateways))
			}
		}
	})
}

func TestOnlyARenewalAfterItsDeathBringsAGatewayBack(t *testing.T) {
	threeGateways(t, func(t *testing.T, m *Membership, all []leases.Lease) {
		m.noteDeath(all[2])
		time.Sleep(time.Second)
		all[2].Age = 1100 * time.Millisecond
		m.noteLeases(all, time.Now())
		wantLeaders(t, m, all[:2])

		time.Sleep(time.Minute) // After an outage of Postgres, a lease that has run out counts as live for a while.
		all[2].Age, all[2].Expired = 5*time.Second, true
		m.noteLeases(all, time.Now())
		wantLeaders(t, m, all[:2])

		all[2].Age, all[2].Expired = time.Second, false
		m.noteLeases(all, time.Now())
		wantLeaders(t, m, all)
	})
}

func TestARestartedGatewayIsNotTakenForItsDeadPredecessor(t *testing.T) {
	threeGateways(t, func(t *testing.T, m *Membership, all []leases.Lease) {
		m.noteDeath(all[2])
		restarted := gateways(3)
		restarted[2].Process = 77
		m.noteLeases(restarted, time.Now())
		wantLeaders(t, m, all)
	})
}

func TestALinkThatComesAndGoesMovesTheRoutesOnceAMinute(t *testing.T) {
	threeGateways(t, func(t *testing.T, m *Membership, all []leases.Lease) {
		m.cfg.AwaitDeath = func(ctx context.Context, _ leases.Lease) bool { return pause.For(ctx, time.Second/3) }
		go m.watch(t.Context(), all[2])
		moved := 0
		for range 100 {
			time.Sleep(leases.RenewInterval)
			if len(m.Routes().serving) < 3 {
				moved++
			}
			m.noteLeases(all, time.Now())
		}
		if moved != 2 {
			t.Errorf("the routes moved %d times in 100 s", moved)
		}
	})
}
