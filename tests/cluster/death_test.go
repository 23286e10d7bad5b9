package cluster

import (
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/testkit/netfault"
)

// startWatched starts a gateway whose peer port is behind a proxy. The function returns once another gateway is watching it.
func (c *cluster) startWatched() (_ gateway, _ *netfault.Proxy, awaitWatcher func()) {
	proxy := netfault.New(c.t, "")
	var answered, connected atomic.Bool
	proxy.Intercept(func(toServer bool, _ []byte) netfault.Action {
		if !toServer {
			answered.Store(true)
		} else if answered.Load() {
			connected.Store(true) // This is the end of the TLS handshake.
		}
		return netfault.Forward
	})
	g := c.start("--peer-advertise", proxy.Addr())
	proxy.Retarget(regexp.MustCompile(`peer"?[=:]"?([0-9.:]+)`).FindStringSubmatch(g.Log())[1])
	return g, proxy, func() { eventually(c.t, "a connection to the peer port", connected.Load) }
}

func TestAKilledGatewayLosesAllButItsGroupsBeforeItsLeaseRunsOut(t *testing.T) {
	c := newCluster(t)
	dead, _, awaitWatcher := c.startWatched()
	postgres := c.proxyPostgres()
	survivor := c.start()
	awaitMembers(dead, survivor)
	awaitWatcher()
	id, client := dead.ownGroup("billing"), survivor.connect()
	transactions := func() int32 {
		return ask(client, &kmsg.FindCoordinatorRequest{CoordinatorKey: id, CoordinatorType: 1}).NodeID
	}
	want(t, "the transaction's coordinator", transactions(), dead.NodeID())

	postgres.Stall() // The survivor cannot learn that a lease has run out.
	dead.Kill()
	eventually(t, "the route to move", func() bool { return transactions() == survivor.NodeID() })
	want(t, "the group's coordinator", client.coordinator(id), dead.NodeID())
	want(t, "brokers", client.brokers(), addresses(dead, survivor))
}

func TestAGatewayThatAnotherCannotReachGetsItsPartitionsBack(t *testing.T) {
	c := newCluster(t)
	remote, link, awaitWatcher := c.startWatched()
	watcher := c.start()
	awaitMembers(remote, watcher)
	awaitWatcher()
	client := watcher.connect()
	client.createTopic("orders", 64)
	before := client.leaders("orders")

	link.Cut()
	eventually(t, "the gateway to seem dead", func() bool { return strings.Contains(watcher.Log(), "no longer takes connections") })
	eventually(t, "the routes to return", func() bool { return slices.Equal(client.leaders("orders"), before) })
}
