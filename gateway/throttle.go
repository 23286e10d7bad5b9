package gateway

import (
	"context"
	"encoding/binary"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/access"
	"github.com/silt/silt/internal/pause"
)

// Quotas work as Kafka's do, for each gateway apart. A client that is over its quota is answered at once
// and told how long to pause, and its connection is not read until then.

const (
	// quotaBurst is how far a client may be ahead of its quota before it is throttled.
	quotaBurst = time.Second
	// quotaFetch keeps a fetch to this much of its quota, so that a throttled consumer never pauses for long.
	quotaFetch  = 2 * time.Second
	maxThrottle = time.Hour
	// maxAllowances bounds what clients can make a gateway remember by changing their ids. Beyond it they share one.
	maxAllowances = 50_000
	mutePoll      = 250 * time.Millisecond
)

var rates = map[kmsg.Key]access.Rate{kmsg.Produce: access.Produced, kmsg.Fetch: access.Fetched}

// allowances holds, for each that is in use, the time at which it will have paid for all its bytes.
type allowances struct {
	mu    sync.Mutex
	paid  map[allowance]time.Time
	swept time.Time
}

// An allowance starts afresh when its limit changes.
type allowance struct {
	access.Quota
	limit float64
}

// charge returns how long the allowance's clients must pause.
func (a *allowances) charge(key allowance, bytes int, now time.Time) time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	if now.Sub(a.swept) > quotaBurst {
		a.swept = now
		maps.DeleteFunc(a.paid, func(_ allowance, paid time.Time) bool { return paid.Before(now) })
	}
	if _, known := a.paid[key]; !known && len(a.paid) >= maxAllowances {
		key.Entity = access.Entity{}
	}
	owed := max(a.paid[key].Sub(now), 0).Seconds() + float64(bytes)/key.limit
	a.paid[key] = now.Add(time.Duration(min(owed, maxThrottle.Seconds()) * float64(time.Second)))
	return max(a.paid[key].Sub(now)-quotaBurst, 0)
}

// A mute belongs to whoever is beginning a produce or serving a fetch, and then to the reader of the next request.
type mute struct {
	until   time.Time
	on      allowance
	renewed func() allowance // What the client would draw on now.
}

// allowanceOf has a limit of 0 if the client has no quota.
func (c *conn) allowanceOf(principal, clientID string, rate access.Rate) (a allowance) {
	a.limit, a.Quota = c.store.Policy().QuotaOf(strings.TrimPrefix(principal, "User:"), clientID, rate)
	a.Client.Name = strings.Clone(a.Client.Name[:min(len(a.Client.Name), 256)])
	return a
}

// throttle counts bytes against a client's quota, and returns until when the client is to pause.
func (c *conn) throttle(ctx context.Context, clientID string, rate access.Rate, bytes int) time.Time {
	principal, now := permitOf(ctx).caller.Principal, time.Now()
	a := c.allowanceOf(principal, clientID, rate)
	if a.limit == 0 {
		return now
	}
	wait := c.allowances.charge(a, bytes, now)
	c.metrics.throttled.Add(wait.Seconds())
	c.mute = mute{until: now.Add(wait), on: a, renewed: func() allowance { return c.allowanceOf(principal, clientID, rate) }}
	return c.mute.until
}

// inheritThrottle makes a connection's first use of a quota wait out what is owed, or reconnecting would evade it.
// It needs only the head of the frame, so the wait holds no memory that others could use.
func (c *conn) inheritThrottle(ctx context.Context, call *call, head []byte) {
	rate, limited := rates[call.key]
	if !limited || !c.mute.until.IsZero() || len(c.store.Policy().Quotas) == 0 {
		return
	}
	length := int(int16(binary.BigEndian.Uint16(head[minFrame-2:])))
	clientID := head[minFrame:min(minFrame+max(length, 0), len(head))]
	c.throttle(c.permit(call.api).into(ctx), string(clientID), rate, 0)
	c.awaitUnmuted(ctx)
}

// awaitUnmuted also ends when the quota changes, the client leaves or the gateway drains.
func (c *conn) awaitUnmuted(ctx context.Context) {
	for m := &c.mute; time.Now().Before(m.until) && m.renewed() == m.on && c.drain.sendingAway.Err() == nil && !c.clientGone(); {
		if !pause.For(ctx, min(time.Until(m.until), mutePoll)) {
			return
		}
	}
}

func throttleMillis(until time.Time) int32 { return int32(max(time.Until(until).Milliseconds(), 0)) }
