package transport

import (
	"context"
	"encoding/binary"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/access"
	"github.com/silt/silt/internal/pause"
)

// mutePoll is how often a throttled connection checks whether its pause can end early.
const mutePoll = 250 * time.Millisecond

var rates = map[kmsg.Key]access.Rate{kmsg.Produce: access.Produced, kmsg.Fetch: access.Fetched, kmsg.ShareFetch: access.Fetched}

// inheritThrottle makes a connection's first produce or fetch wait until its client's earlier debt is paid. Otherwise a client
// could escape a pause by reconnecting. It takes the client id from the head of the frame, so the wait holds no memory that
// others could use.
func (c *conn) inheritThrottle(ctx context.Context, call *call, head []byte) {
	rate, limited := rates[call.key]
	if !limited || c.shared.UsedQuota() || len(c.server.Policy().Quotas) == 0 {
		return
	}
	length := int(int16(binary.BigEndian.Uint16(head[minFrame-2:])))
	clientID := head[minFrame:min(minFrame+max(length, 0), len(head))]
	c.server.Quotas.Throttle(c.newRequest(call, string(clientID)), rate, 0)
	c.awaitUnmuted(ctx)
}

// awaitUnmuted waits until a throttled client may be read again. It returns early if the quota changes,
// the client leaves or the gateway drains.
func (c *conn) awaitUnmuted(ctx context.Context) {
	for {
		left := c.shared.MutedFor()
		if left == 0 || c.server.Drain.SendingAway.Err() != nil || c.clientGone() || !pause.For(ctx, min(left, mutePoll)) {
			return
		}
	}
}
