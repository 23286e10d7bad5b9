package gateway

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/routing"
	"github.com/silt/silt/internal/batch"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/segmenter"
)

// Clients look at Metadata every five minutes, or after an error. So that a new gateway gets its share sooner,
// a connection that was here when a route left is nudged with NOT_LEADER_OR_FOLLOWER, once for each partition.
// A client that comes back all the same is served, since it may have no other way in.

// maxNudge is how long the batches behind a refused one are refused too.
const maxNudge = 5 * time.Second

// nudges belongs to whoever is beginning a produce or serving a fetch, which never overlap.
type nudges struct {
	opened   time.Time
	fetches  map[ledger.PartitionID]time.Time
	produces map[ledger.PartitionID]nudge
}

// A nudge refuses a batch and those behind it, until the client has gone back to that one.
type nudge struct {
	at       time.Time
	producer int64
	epoch    int16
	sequence int32
	over     bool
}

// holdsBack reports whether b follows the refused batch. Taking it would cost an upload, after which it could only be parked.
func (n nudge) holdsBack(b batch.Batch) bool {
	return !n.over && time.Since(n.at) < maxNudge &&
		b.ProducerID() == n.producer && b.ProducerEpoch() == n.epoch && b.BaseSequence() > n.sequence
}

// routes are those for the client whose request is being served alone.
func (c *conn) routes() *routing.Routes {
	routes := c.members.Routes()
	return routes.In(routes.ZoneOf(c.clientID))
}

// routeLeft reports whether a shard's route has left for good since the connection was opened, and since its last nudge.
func (c *conn) routeLeft(zone string, shard ledger.Shard, nudged time.Time) bool {
	at, settled := c.members.Left(zone, shard)
	return settled && at.Add(metadata.RenewInterval).After(c.nudges.opened) && at.After(nudged)
}

func (c *conn) nudgesFetch(zone string, p ledger.Partition) bool {
	if !c.routeLeft(zone, p.Shard, c.nudges.fetches[p.ID]) {
		return false
	}
	c.nudges.fetches[p.ID] = time.Now()
	c.metrics.nudges.Inc()
	return true
}

// nudgesProduce reports whether all of a request's batches are to be refused. It never refuses only some,
// and it spares a request unless sequence numbers keep the retry from repeating or reordering records.
func (c *conn) nudgesProduce(req *kmsg.ProduceRequest, zone string, batches []segmenter.Batch) bool {
	unsequenced := func(b segmenter.Batch) bool { return b.Data.ProducerID() < 0 }
	if req.Acks == 0 || c.mayBeKafkaJS(req) || slices.ContainsFunc(batches, unsequenced) {
		return false
	}
	refused := slices.ContainsFunc(batches, func(b segmenter.Batch) bool {
		last := c.nudges.produces[b.Partition.ID]
		return last.holdsBack(b.Data) || c.routeLeft(zone, b.Partition.Shard, last.at)
	})
	for _, b := range batches {
		switch last, nudged := c.nudges.produces[b.Partition.ID]; {
		case refused && !last.holdsBack(b.Data):
			c.nudges.produces[b.Partition.ID] = nudge{
				at: time.Now(), producer: b.Data.ProducerID(), epoch: b.Data.ProducerEpoch(), sequence: b.Data.BaseSequence(),
			}
		case !refused && nudged:
			last.over = true
			c.nudges.produces[b.Partition.ID] = last
		}
	}
	if refused {
		c.metrics.nudges.Inc()
	}
	return refused
}
