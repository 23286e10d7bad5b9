package routing

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata"
)

// A client lists groups or transactions by asking every gateway that it knows of for those of its slots. Gateways hear
// of a change up to a RenewInterval apart, and the client hears of it from any one of them. So that no slot is left out,
// a gateway goes on listing the slots that it has lost. So that few are listed twice, one that has only gained makes the client wait.
const (
	listLostFor = 3 * metadata.RenewInterval
	// loadingFor lasts until the gateway that lost a slot has stopped listing it, even if it heard of the change later.
	loadingFor = listLostFor + metadata.RenewInterval + metadata.RenewInterval/4
)

// ErrLoading means that slots are moving to this gateway, and that it should be asked for its list again.
var ErrLoading = errors.New("the gateway is taking over from another")

// moves is which slots are routed to a gateway, and when each last came or went.
type moves [ledger.Shards]struct {
	here bool
	at   time.Time
}

func (m moves) after(r *Routes, node int32, now time.Time) moves {
	for slot := range ledger.Shard(ledger.Shards) {
		if here := r.Leader(slot) == node; here != m[slot].here {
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
	// One that has also lost slots must answer now. A client that asks again may not ask their new gateway.
	if gained && !lost {
		return nil, ErrLoading
	}
	return slots, nil
}

// SlotsToList returns the slots whose groups and transactional ids this gateway lists.
func (m *Membership) SlotsToList(ctx context.Context) ([]ledger.Shard, error) {
	known := m.history.Load()
	leases, err := m.cfg.Store.Leases(ctx, nil)
	if err != nil {
		return nil, err
	}
	// The client may have heard that a gateway is gone before this one has taken its share of the slots.
	for _, node := range known.serving {
		if !slices.ContainsFunc(leases, func(l metadata.Lease) bool { return l.NodeID == node && !l.Expired }) {
			return nil, ErrLoading
		}
	}
	return known.moves.toList(time.Now())
}
