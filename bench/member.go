package main

import (
	"context"
	"time"

	"github.com/silt/silt/internal/testkit/wire"
)

// A member is a consumer reduced to its group protocol. A thousand whole clients would starve the server of CPU.
type member struct {
	conn   *wire.Conn
	group  string
	roster *roster
	quit   chan struct{} // Closing it makes the member leave.
}

// A protocol is one member's side of a group protocol.
type protocol interface {
	// beat joins or sends a heartbeat, and does all that the answer calls for.
	beat(ctx context.Context) error
	leave(ctx context.Context) error
}

// run beats at whole intervals after first, however long the answers take, so the server cannot shift its phase.
func (m *member) run(ctx context.Context, p protocol, first time.Time) error {
	timer := time.NewTimer(time.Until(first))
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-m.quit:
			m.roster.release(m)
			return p.leave(ctx)
		case <-timer.C:
		}
		if err := p.beat(ctx); err != nil {
			return err
		}
		timer.Reset(heartbeatInterval - time.Since(first)%heartbeatInterval)
	}
}
