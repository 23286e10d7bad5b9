package gateway

import (
	"time"

	"github.com/silt/silt/internal/batch"
	"github.com/silt/silt/internal/cluster"
	"github.com/silt/silt/internal/ledger"
)

// Clients look at Metadata every five minutes, or after an error. So that a new gateway gets its share sooner,
// a connection that was here when a route left is nudged with NOT_LEADER_OR_FOLLOWER, once for each partition.
// A client that comes back all the same is served, since it may have no other way in.

// maxNudge ends the nudge of a producer that stays, if it rebuilds its batches so that no retry can be told.
const maxNudge = 5 * time.Second

// nudges belongs to whoever is beginning a produce or serving a fetch, which never overlap.
type nudges struct {
	opened    time.Time
	pipelined bool          // The connection has had two produces in flight.
	heldUp    time.Duration // How long its produces have taken to be read, in all.
	fetches   map[ledger.PartitionID]time.Time
	produces  map[ledger.PartitionID]*nudge
}

// A nudge refuses a batch and those behind it, until the client shows that it has gone back to that one.
type nudge struct {
	at     time.Time
	heldUp time.Duration // The connection's, by then.
	batch  uint32
	over   bool
}

func (n *nudges) arrived(overlapped bool, took time.Duration) {
	n.pipelined, n.heldUp = n.pipelined || overlapped, n.heldUp+took
}

// routes are those for the client whose request is being served alone.
func (c *conn) routes() *cluster.Routes {
	routes := c.members.Routes()
	return routes.In(routes.ZoneOf(c.clientID))
}

// routeLeft reports whether a shard's route has left for good since the connection was opened, and since its last nudge.
func (c *conn) routeLeft(zone string, shard ledger.Shard, nudged time.Time) bool {
	at, settled := c.members.Left(zone, shard)
	return settled && at.Add(cluster.RenewInterval).After(c.nudges.opened) && at.After(nudged)
}

func (c *conn) nudgesFetch(zone string, p ledger.Partition) bool {
	if !c.routeLeft(zone, p.Shard, c.nudges.fetches[p.ID]) {
		return false
	}
	c.nudges.fetches[p.ID] = time.Now()
	c.metrics.nudges.Inc()
	return true
}

// nudgesProduce spares a batch without sequence numbers if its client may have others in flight,
// because it would send them to the new gateway in any order.
func (c *conn) nudgesProduce(zone string, p ledger.Partition, b batch.Batch) bool {
	var last time.Time
	if n := c.nudges.produces[p.ID]; n != nil {
		// A batch that a quota or a lack of memory has kept unread is still behind the one that was refused.
		if !n.over && time.Since(n.at)-(c.nudges.heldUp-n.heldUp) < maxNudge && n.batch != b.Fingerprint() {
			return true
		}
		n.over, last = true, n.at
	}
	if b.ProducerID() < 0 && c.nudges.pipelined || !c.routeLeft(zone, p.Shard, last) {
		return false
	}
	c.nudges.produces[p.ID] = &nudge{at: time.Now(), heldUp: c.nudges.heldUp, batch: b.Fingerprint()}
	c.metrics.nudges.Inc()
	return true
}
