package routing

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/silt/silt/internal/ledger"
)

const (
	zoneKey = "silt_zone="
	// settleTime is how long a route must have stayed away before clients are made to follow it.
	settleTime = 5 * time.Second
)

var zoneName = regexp.MustCompile(`^[a-z0-9._-]{0,63}$`)

// ParseZone returns a zone's name in the form in which names are compared.
func ParseZone(s string) (string, error) {
	zone := strings.ToLower(strings.TrimSpace(s))
	if !zoneName.MatchString(zone) {
		return "", fmt.Errorf("%q is not up to 63 letters, digits, dots, dashes and underscores", s)
	}
	return zone, nil
}

// ZoneOf returns the zone that a client id names, or "" unless that has a gateway. Kafka Streams and others
// add to the id that they are given, so the name may go on after a dash, or any other mark.
func (r *Routes) ZoneOf(clientID string) (zone string) {
	if len(r.zones) == 0 {
		return ""
	}
	_, named, _ := strings.Cut(strings.ToLower(clientID), zoneKey)
	named = strings.TrimSpace(named)
	for known := range r.zones {
		rest, found := strings.CutPrefix(named, known)
		if found && len(known) > len(zone) && (rest == "" || !isAlphanumeric(rest[0])) {
			zone = known
		}
	}
	return zone
}

func isAlphanumeric(b byte) bool { return 'a' <= b && b <= 'z' || '0' <= b && b <= '9' }

// A history is what this gateway remembers of earlier routes.
type history struct {
	// led is when it last led each shard, for the clients of each zone that has gateways and of "".
	led     map[string]*[ledger.Shards]time.Time
	moves   moves
	serving []int32 // The gateways of the newest routes.
}

func (h *history) after(r *Routes, node int32, now time.Time) *history {
	next := history{led: map[string]*[ledger.Shards]time.Time{}, serving: r.serving}
	switch {
	case h != nil:
		next.moves = h.moves.after(r, node, now)
	case len(r.Gateways) > 1:
		next.moves = moves{}.after(r, node, now)
	default:
		next.moves = moves{}.after(r, node, time.Time{}) // The first gateway takes over from nobody.
	}
	for _, zone := range append(slices.Collect(maps.Keys(r.zones)), "") {
		var led [ledger.Shards]time.Time
		if h != nil {
			led = *cmp.Or(h.led[zone], h.led[""]) // Until a zone has gateways, its clients are routed like those of none.
		}
		for shard := range ledger.Shard(ledger.Shards) {
			if r.In(zone).Leader(shard) == node {
				led[shard] = now
			}
		}
		next.led[zone] = &led
	}
	return &next
}

// Left returns when a shard's route for a zone's clients left this gateway. It reports false unless that has settled.
func (m *Membership) Left(zone string, shard ledger.Shard) (at time.Time, settled bool) {
	led := m.led.Load().led[zone]
	if led == nil || m.Routes().In(zone).Leader(shard) == m.NodeID() {
		return at, false
	}
	return led[shard], time.Since(led[shard]) > settleTime
}
