package api

import (
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/silt/silt/internal/access"
)

// Quotas work as Kafka's do, and each gateway counts on its own. A client that is over its quota is answered at once and told
// how long to pause. Its connection is not read until the pause is over.

const (
	// quotaBurst is how far a client may be ahead of its quota before it is throttled.
	quotaBurst  = time.Second
	maxThrottle = time.Hour
	// maxAllowances bounds what clients can make a gateway remember by changing their ids. Beyond it, new ids share one allowance.
	maxAllowances = 50_000
)

// Quotas counts the bytes of a gateway's clients against their quotas.
type Quotas struct {
	policy     func() *access.Policy
	throttled  prometheus.Counter
	allowances allowances
}

// NewQuotas returns Quotas that call policy for the current limits, and add the seconds of each pause to throttled.
func NewQuotas(policy func() *access.Policy, throttled prometheus.Counter) *Quotas {
	return &Quotas{policy: policy, throttled: throttled, allowances: allowances{paid: map[allowance]time.Time{}}}
}

// Limit returns the quota of a request's client in bytes per second, or 0 if it has none.
func (q *Quotas) Limit(r *Request, rate access.Rate) float64 {
	return q.allowanceOf(r.Permit.Caller.Principal, r.ClientID, rate).limit
}

// Throttle counts bytes against the quota of a request's client, and returns the time until which the client must pause.
func (q *Quotas) Throttle(r *Request, rate access.Rate, bytes int) time.Time {
	principal, clientID, now := r.Permit.Caller.Principal, r.ClientID, time.Now()
	a := q.allowanceOf(principal, clientID, rate)
	if a.limit == 0 {
		return now
	}
	wait := q.allowances.charge(a, bytes, now)
	q.throttled.Add(wait.Seconds())
	r.Conn.mute = mute{until: now.Add(wait), on: a, renewed: func() allowance { return q.allowanceOf(principal, clientID, rate) }}
	return r.Conn.mute.until
}

// allowanceOf returns the allowance that a client draws on. Its limit is 0 if the client has no quota.
func (q *Quotas) allowanceOf(principal, clientID string, rate access.Rate) (a allowance) {
	a.limit, a.Quota = q.policy().QuotaOf(strings.TrimPrefix(principal, "User:"), clientID, rate)
	a.Client.Name = strings.Clone(a.Client.Name[:min(len(a.Client.Name), 256)])
	return a
}

// allowances tracks debts. For each allowance in use, it holds the time at which the rate will have paid for all bytes so far.
type allowances struct {
	mu    sync.Mutex
	paid  map[allowance]time.Time
	swept time.Time
}

// An allowance is one quota at one limit. The limit is part of it, so that a debt is forgotten when the limit changes.
type allowance struct {
	access.Quota
	limit float64
}

// charge adds bytes to an allowance's debt, and returns how long its clients must pause.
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

// A mute is the pause that a quota has imposed on a connection. It needs no lock: it is set while a produce is begun or a fetch
// is served, and the goroutine that reads requests checks it only after that.
type mute struct {
	until   time.Time
	on      allowance
	renewed func() allowance // Returns the allowance that the client would draw on now.
}

// UsedQuota reports whether any of the connection's requests has been counted against a quota.
func (c *Conn) UsedQuota() bool { return !c.mute.until.IsZero() }

// MutedFor returns how much longer the connection must go unread. It returns 0 once the quota that caused the pause has changed.
func (c *Conn) MutedFor() time.Duration {
	left := time.Until(c.mute.until)
	if left <= 0 || c.mute.renewed() != c.mute.on {
		return 0
	}
	return left
}

// ThrottleMillis returns the milliseconds that are left of a pause, for a response's throttle time.
func ThrottleMillis(until time.Time) int32 { return int32(max(time.Until(until).Milliseconds(), 0)) }
