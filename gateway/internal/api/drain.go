package api

import (
	"context"
	"sync/atomic"
)

// A Drain says how far a gateway has got with shutting down. Each of its contexts ends when that stage begins.
type Drain struct {
	SendingAway context.Context // Produces and fetches are refused, and long waits are cut short.
	Closing     context.Context // Connections are no longer read.

	SendAway, Close context.CancelFunc // They begin the two stages.

	turnedAway atomic.Bool
}

// NewDrain returns a Drain that has not begun.
func NewDrain() *Drain {
	d := &Drain{}
	d.SendingAway, d.SendAway = context.WithCancel(context.Background())
	d.Closing, d.Close = context.WithCancel(context.Background())
	return d
}

// TurnsAway reports whether a produce or fetch must be answered NOT_LEADER_OR_FOLLOWER, and if so notes that a client came.
// The error is needed because many clients look for a new leader only after one.
func (d *Drain) TurnsAway() bool {
	if d.SendingAway.Err() == nil {
		return false
	}
	d.turnedAway.Store(true)
	return true
}

// Quiet reports whether no client has been turned away since the previous call.
func (d *Drain) Quiet() bool { return !d.turnedAway.Swap(false) }

// UntilSentAway returns a context that also ends when the drain begins to send clients away.
func (d *Drain) UntilSentAway(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(d.SendingAway, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}
