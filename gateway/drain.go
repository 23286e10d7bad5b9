package gateway

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/silt/silt/internal/pause"
	"github.com/silt/silt/metadata/leases"
)

const (
	// routesSpread is how long it takes until no gateway routes clients to one that has begun to drain.
	routesSpread = leases.RenewInterval + 250*time.Millisecond
	// Clients are sent away until none has come for quietTime, or for maxSendAway at most.
	quietTime   = 250 * time.Millisecond
	maxSendAway = 3 * time.Second
)

// leave drains the gateway. It returns once the clients have moved to other gateways and the cluster needs nothing from the
// spool, or when the drain times out.
func (s *server) leave(running context.Context) error {
	ctx, cancel := context.WithTimeout(running, s.cfg.DrainTimeout)
	defer cancel()
	s.web.Ready.Store(false)
	s.log.Info("draining")

	othersServe := s.members.Drain(ctx)
	s.quorum.Leave()
	return errors.Join(s.drainClients(ctx, othersServe), s.quorum.AwaitEmpty(ctx))
}

// drainClients sends the clients away and closes their connections. It returns once every request that was read is answered.
func (s *server) drainClients(ctx context.Context, othersServe bool) error {
	if othersServe {
		pause.For(ctx, min(routesSpread, s.cfg.DrainTimeout/4))
	}
	s.drain.SendAway()
	if othersServe {
		s.awaitQuiet(ctx)
	}
	s.closeListeners()
	s.drain.Close()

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
		if s.drain.Quiet() {
			return
		}
	}
}
