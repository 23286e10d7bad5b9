package workloads

import (
	"context"
	"time"

	"github.com/silt/silt/bench/rig"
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
	// beat joins the group or sends a heartbeat, and then does whatever the answer calls for.
	beat(ctx context.Context) error
	leave(ctx context.Context) error
}

// run calls beat at first, and then at whole heartbeat intervals after it, until the member is told to quit. The times do not depend
// on how long answers take, so a server cannot shift a member's heartbeats.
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
		timer.Reset(rig.HeartbeatInterval - time.Since(first)%rig.HeartbeatInterval)
	}
}
