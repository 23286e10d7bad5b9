package recordapi

import (
	"iter"
	"net"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/gateway/internal/group/queue"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/shares"
)

// A shareFetchResponse encodes itself, as a fetchResponse does. It has the partitions that the request names, and those that have
// records or an error.
type shareFetchResponse struct {
	*kmsg.ShareFetchResponse
	parts   []*sharePart
	places  map[shares.Key]*sharePart
	release func() // Nil without records.
}

var _ api.DirectResponse = (*shareFetchResponse)(nil)

// A sharePart is the answer for one partition.
type sharePart struct {
	shares.Key
	err, ackErr error
	batches     []ledger.LogBatch
	deliveries  []queue.Delivery
}

// part returns the answer for a partition, which it adds to the response on first use.
func (r *shareFetchResponse) part(key shares.Key) *sharePart {
	if r.places[key] == nil {
		r.places[key] = &sharePart{Key: key}
		r.parts = append(r.parts, r.places[key])
	}
	return r.places[key]
}

// deliver gives the part its deliveries, and those of the batches that have any of their records.
func (p *sharePart) deliver(deliveries []queue.Delivery, batches []ledger.LogBatch) {
	p.err, p.deliveries = nil, deliveries
	for _, b := range batches {
		for len(deliveries) > 0 && deliveries[0].To <= b.Base {
			deliveries = deliveries[1:]
		}
		if len(deliveries) > 0 && deliveries[0].From < b.End() {
			p.batches = append(p.batches, b)
		}
	}
}

func (r *shareFetchResponse) bytes() (n int) {
	for _, p := range r.parts {
		n += batchBytes(p.batches)
	}
	return n
}

// ErrorCodes yields both error codes of each partition.
func (r *shareFetchResponse) ErrorCodes() iter.Seq[int16] {
	return func(yield func(int16) bool) {
		for _, p := range r.parts {
			if !yield(api.ReadCodes.Code(p.err)) || !yield(api.ReadCodes.Code(p.ackErr)) {
				return
			}
		}
	}
}

// Release lets the reader reuse the memory that the batches are in.
func (r *shareFetchResponse) Release() {
	if r.release != nil {
		r.release()
	}
}

// Buffers encodes the response after its header. It drops the parts, so that only the buffers still refer to the batches.
func (r *shareFetchResponse) Buffers(header []byte) net.Buffers {
	var topics [][16]byte
	byTopic := map[[16]byte][]*sharePart{}
	for _, p := range r.parts {
		if byTopic[p.Topic] == nil {
			topics = append(topics, p.Topic)
		}
		byTopic[p.Topic] = append(byTopic[p.Topic], p)
	}
	e := fetchEncoder{flexible: true, open: kbin.AppendInt32(header, r.ThrottleMillis)}
	e.explain(nil)
	e.open = kbin.AppendInt32(e.open, r.AcquisitionLockTimeoutMillis)
	e.length(len(topics))
	for _, id := range topics {
		e.open = kbin.AppendUuid(e.open, id)
		e.length(len(byTopic[id]))
		for _, p := range byTopic[id] {
			e.sharePart(p)
		}
		e.noTags()
	}
	e.length(0) // No endpoints of new leaders.
	e.noTags()
	r.parts, r.places = nil, nil
	return append(e.done, e.open)
}

func (e *fetchEncoder) sharePart(p *sharePart) {
	e.open = kbin.AppendInt32(e.open, p.Partition)
	e.explain(p.err)
	e.explain(p.ackErr)
	e.open = kbin.AppendInt32(kbin.AppendInt32(e.open, -1), -1) // No new leader, and no epoch.
	e.noTags()
	e.length(batchBytes(p.batches))
	for _, b := range p.batches {
		e.batch(b)
	}
	e.length(len(p.deliveries))
	for _, d := range p.deliveries {
		e.open = kbin.AppendInt64(kbin.AppendInt64(e.open, int64(d.From)), int64(d.To-1))
		e.open = kbin.AppendInt16(e.open, d.Count)
		e.noTags()
	}
	e.noTags()
}

// explain writes an error's code and message.
func (e *fetchEncoder) explain(err error) {
	code, message := api.ReadCodes.Explain(err)
	e.open = kbin.AppendCompactNullableString(kbin.AppendInt16(e.open, code), message)
}
