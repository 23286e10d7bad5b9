package gateway

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/silt/silt/internal/pause"
	"github.com/silt/silt/metadata"
)

const (
	// routesSpread is how long it takes every gateway to stop naming one that drains.
	routesSpread = metadata.RenewInterval + 250*time.Millisecond
	// Clients are sent away until none has come for quietTime, or for maxSendAway at most.
	quietTime   = 250 * time.Millisecond
	maxSendAway = 3 * time.Second
)

// drain is how far a gateway has got with leaving. Each context ends when its stage begins.
type drain struct {
	sendingAway, closing context.Context
	sendAway, close      context.CancelFunc
	turnedAway           *atomic.Int64
}

func newDrain() drain {
	d := drain{turnedAway: new(atomic.Int64)}
	d.sendingAway, d.sendAway = context.WithCancel(context.Background())
	d.closing, d.close = context.WithCancel(context.Background())
	return d
}

// turnsAway reports whether a produce or fetch is to be answered NOT_LEADER_OR_FOLLOWER.
// Many clients look for a new leader only after an error.
func (d drain) turnsAway() bool {
	if d.sendingAway.Err() == nil {
		return false
	}
	d.turnedAway.Add(1)
	return true
}

// untilSentAway is the context of a wait that a drain cuts short.
func (s *server) untilSentAway(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(s.drain.sendingAway, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

// leave returns once the clients have moved to other gateways, and the cluster needs nothing in the spool.
func (s *server) leave(running context.Context) error {
	ctx, cancel := context.WithTimeout(running, s.cfg.DrainTimeout)
	defer cancel()
	s.web.Ready.Store(false)
	s.log.Info("draining")

	othersServe := s.members.Drain(ctx)
	s.quorum.Leave()
	return errors.Join(s.drainClients(ctx, othersServe), s.quorum.AwaitEmpty(ctx))
}

// drainClients returns once every request that was read is answered.
func (s *server) drainClients(ctx context.Context, othersServe bool) error {
	if othersServe {
		pause.For(ctx, min(routesSpread, s.cfg.DrainTimeout/4))
	}
	s.drain.sendAway()
	if othersServe {
		s.awaitQuiet(ctx)
	}
	s.closeListeners()
	s.drain.close()

	closed := make(chan struct{})
	go func() {
		s.conns.Wait()
		close(closed)
	}()
	select {
	case <-closed:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("requests were still unanswered after the drain timeout of %s", s.cfg.DrainTimeout)
	}
}

func (s *server) awaitQuiet(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, min(maxSendAway, s.cfg.DrainTimeout/4))
	defer cancel()
	for pause.For(ctx, quietTime) {
		if s.drain.turnedAway.Swap(0) == 0 {
			return
		}
	}
}
