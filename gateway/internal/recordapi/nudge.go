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

// Clients ask for Metadata only every five minutes, or after an error. So that a new gateway gets its share sooner, a connection
// that was open when a route moved away is nudged: it gets NOT_LEADER_OR_FOLLOWER once for each partition. A client that comes
// back anyway is served, because it may be unable to reach any other gateway.

// maxNudge is how long, after a batch is refused, the producer's later batches for that partition are refused too.
const maxNudge = 5 * time.Second

// nudges holds a connection's latest nudge for each partition. It needs no lock, because it is used only while a produce is
// begun or a fetch is served, and those never overlap.
type nudges struct {
	fetches  map[ledger.PartitionID]time.Time
	produces map[ledger.PartitionID]nudge
}

// A nudge records a refused batch. The batches that follow it are refused too, until the client has sent that one again.
type nudge struct {
	at       time.Time
	producer int64
	epoch    int16
	sequence int32
	ended    bool
}

// holdsBack reports whether b follows the refused batch. Accepting b would cost an upload, and b still could not commit before
// that batch.
func (n nudge) holdsBack(b batch.Batch) bool {
	return !n.ended && time.Since(n.at) < maxNudge &&
		b.ProducerID() == n.producer && b.ProducerEpoch() == n.epoch && b.BaseSequence() > n.sequence
}

// routeLeft reports whether a shard's route has moved away from this gateway for good, both since the connection was opened and
// since the time nudged.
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

// nudgesProduce reports whether all of a request's batches are to be refused. It never refuses only some of them. It refuses a
// request only if sequence numbers will keep the retry from repeating or reordering records.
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
