package recordapi

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/internal/batch"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/leases"
	"github.com/silt/silt/segmenter"
)

// Clients look at Metadata every five minutes, or after an error. So that a new gateway gets its share sooner,
// a connection that was here when a route left is nudged with NOT_LEADER_OR_FOLLOWER, once for each partition.
// A client that comes back all the same is served, since it may have no other way in.

// maxNudge is how long the batches behind a refused one are refused too.
const maxNudge = 5 * time.Second

// nudges belongs to whoever is beginning a produce or serving a fetch, which never overlap.
type nudges struct {
	fetches  map[ledger.PartitionID]time.Time
	produces map[ledger.PartitionID]nudge
}

// A nudge refuses a batch and those behind it, until the client has gone back to that one.
type nudge struct {
	at       time.Time
	producer int64
	epoch    int16
	sequence int32
	ended    bool
}

// holdsBack reports whether b follows the refused batch. Taking it would cost an upload, after which it could only be parked.
func (n nudge) holdsBack(b batch.Batch) bool {
	return !n.ended && time.Since(n.at) < maxNudge &&
		b.ProducerID() == n.producer && b.ProducerEpoch() == n.epoch && b.BaseSequence() > n.sequence
}

// routeLeft reports whether a shard's route has left for good since the connection was opened, and since its last nudge.
func (h *Handlers) routeLeft(r *api.Request, zone string, shard ledger.Shard, nudged time.Time) bool {
	at, lasting := h.Members.Left(zone, shard)
	return lasting && at.Add(leases.RenewInterval).After(r.Conn.Opened) && at.After(nudged)
}

func (h *Handlers) nudgesFetch(r *api.Request, zone string, p ledger.Partition) bool {
	nudged := stateOf(r).nudges.fetches
	if !h.routeLeft(r, zone, p.Shard, nudged[p.ID]) {
		return false
	}
	nudged[p.ID] = time.Now()
	h.Metrics.Nudges.Inc()
	return true
}

// nudgesProduce reports whether all of a request's batches are to be refused. It never refuses only some,
// and it spares a request unless sequence numbers keep the retry from repeating or reordering records.
func (h *Handlers) nudgesProduce(r *api.Request, req *kmsg.ProduceRequest, zone string, batches []segmenter.Batch) bool {
	unsequenced := func(b segmenter.Batch) bool { return b.Data.ProducerID() < 0 }
	if req.Acks == 0 || r.Conn.MayBeKafkaJS(req) || slices.ContainsFunc(batches, unsequenced) {
		return false
	}
	produces := stateOf(r).nudges.produces
	refused := slices.ContainsFunc(batches, func(b segmenter.Batch) bool {
		last := produces[b.Partition.ID]
		return last.holdsBack(b.Data) || h.routeLeft(r, zone, b.Partition.Shard, last.at)
	})
	for _, b := range batches {
		switch last, nudged := produces[b.Partition.ID]; {
		case refused && !last.holdsBack(b.Data):
			produces[b.Partition.ID] = nudge{
				at: time.Now(), producer: b.Data.ProducerID(), epoch: b.Data.ProducerEpoch(), sequence: b.Data.BaseSequence(),
			}
		case !refused && nudged:
			last.ended = true
			produces[b.Partition.ID] = last
		}
	}
	if refused {
		h.Metrics.Nudges.Inc()
	}
	return refused
}
