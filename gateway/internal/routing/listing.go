package routing

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/leases"
)

// To list groups or transactions, a client asks every gateway that it knows of, and each answers for its own slots. When a slot
// moves, the gateways learn of it up to a RenewInterval apart, and the client learns of it from any one of them. So that no slot
// is left out, a gateway goes on listing a slot for listLostFor after losing it. So that few slots are listed twice, a gateway
// that has gained slots and lost none makes the client wait for loadingFor.
const (
	listLostFor = 3 * leases.RenewInterval
	// loadingFor lasts until the gateway that lost a slot has stopped listing it, even if it heard of the change later.
	loadingFor = listLostFor + leases.RenewInterval + leases.RenewInterval/4
)

// ErrLoading means that slots are moving to this gateway, and that it should be asked for its list again.
var ErrLoading = errors.New("the gateway is taking over from another")

// moves says, for each slot, whether it is routed to a gateway and when that last changed.
type moves [ledger.Shards]struct {
	here bool
	at   time.Time
}

func (m moves) after(r *Routes, node int32, now time.Time) moves {
	for slot := range ledger.Shard(ledger.Shards) {
		if here := r.Coordinator(slot) == node; here != m[slot].here {
			m[slot].here, m[slot].at = here, now
		}
	}
	return m
}

func (m moves) toList(now time.Time) (slots []ledger.Shard, _ error) {
	var gained, lost bool
	for slot := range ledger.Shard(ledger.Shards) {
		switch age := now.Sub(m[slot].at); {
		case m[slot].here:
			slots, gained = append(slots, slot), gained || age < loadingFor
		case age < listLostFor:
			slots, lost = append(slots, slot), true
		}
	}
	// A gateway that has also lost slots must answer now. If it made the client wait, it would no longer list those slots, and the
	// client's retry might not go to their new gateway.
	if gained && !lost {
		return nil, ErrLoading
	}
	return slots, nil
}

// SlotsToList returns the slots whose groups and transactional ids this gateway lists.
func (m *Membership) SlotsToList(ctx context.Context) ([]ledger.Shard, error) {
	known := m.history.Load()
	all, err := m.cfg.Leases.List(ctx)
	if err != nil {
		return nil, err
	}
	// Make the client wait if a gateway in the routes has lost its lease. The client may already know that it is gone, and so not
	// ask it, while this gateway has not yet taken its share of the slots.
	for _, node := range known.serving {
		if !slices.ContainsFunc(all, func(l leases.Lease) bool { return l.NodeID == node && !l.Expired }) {
			return nil, ErrLoading
		}
	}
	return known.moves.toList(time.Now())
}
