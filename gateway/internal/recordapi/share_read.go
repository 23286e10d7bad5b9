package recordapi

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/silt/silt/gateway/internal/coordinator"
	"github.com/silt/silt/gateway/internal/group/queue"
	"github.com/silt/silt/gateway/reader"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/sharestate"
)

// viewAge is how old a view may be if it has all of the offered records. The regular poll keeps views younger than this.
const viewAge = 250 * time.Millisecond

// read loads the batches of the offers. It gives the response the errors that the client must hear of.
func (f *shareFetch) read(ctx context.Context, offers coordinator.Offers) (results []reader.Result, release func()) {
	fetch := reader.Fetch{
		Arrived: time.Now().Add(-viewAge), MaxBytes: f.h.withinQuota(f.r, int64(f.req.MaxBytes)), ReadCommitted: offers.ReadCommitted,
	}
	for _, o := range offers.Offered {
		partition := f.targets[o.Key].Partition
		fetch.Wants = append(fetch.Wants, reader.Want{Partition: partition, Offset: o.From, Until: o.To, MaxBytes: fetch.MaxBytes})
		if log := f.h.Views.Logs([]ledger.Partition{partition})[0]; log.Head < o.To || offers.ReadCommitted && log.Stable() < o.To {
			fetch.Arrived = time.Now()
		}
	}
	results, release = f.h.Reader.Fetch(ctx, fetch)
	for i, o := range offers.Offered {
		// An ACL may have been deleted during the wait.
		err := cmp.Or(f.r.Permit.Group(f.session.group), f.r.Permit.Topic(f.targets[o.Key].Topic.Name), results[i].Err)
		results[i].Err = err
		// If retention has overtaken the offer, the owner soon sees that too.
		if err != nil && ctx.Err() == nil && !errors.Is(err, reader.ErrWaiting) && !errors.Is(err, reader.ErrOutOfRange) {
			f.resp.part(o.Key).err = err
		}
	}
	return results, release
}

// readingOf describes what a read from an offset has found. It looks only at the batches' headers. It leaves out the markers of
// transactions, so that the owner finishes them: librdkafka does not acknowledge a fetch that has nothing else.
func readingOf(from ledger.Offset, result reader.Result) (reading queue.Reading) {
	if len(result.Batches) == 0 {
		return reading
	}
	reading.Range = sharestate.Range{From: from, To: result.Batches[len(result.Batches)-1].End()}
	for _, b := range result.Batches {
		aborted := b.Transactional() && slices.ContainsFunc(result.Aborted, func(a ledger.AbortedTransaction) bool {
			return int64(a.Producer) == b.ProducerID() && a.First <= b.Base && b.Base < a.Marker
		})
		if b.Count() > 0 && !b.Control() && !aborted {
			reading.Batches = append(reading.Batches, sharestate.Range{From: b.Base, To: b.End()})
		}
	}
	return reading
}
