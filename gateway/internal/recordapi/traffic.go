package recordapi

import (
	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/gateway/internal/meter"
	"github.com/silt/silt/metadata/journal"
)

// notePartition adds what a request did in one partition to its traffic. topic is nil if the request has not found it, as after a
// denial. It is then looked up by ref, so that a topic's traffic shows who is refused there.
func (h *Handlers) notePartition(r *api.Request, topic *journal.Topic, ref api.TopicRef, p meter.Part) {
	if topic == nil && ref.ByID {
		topic = h.Topics.ByID(ref.ID)
	} else if topic == nil {
		topic = h.Topics.ByName(ref.Name)
	}
	if topic != nil {
		p.Topic = topic.Name
	}
	if len(r.Parts) == 0 || r.Parts[len(r.Parts)-1].Topic != p.Topic {
		r.Parts = append(r.Parts, p)
		return
	}
	last := &r.Parts[len(r.Parts)-1]
	last.Bytes, last.Records, last.Failed = last.Bytes+p.Bytes, last.Records+p.Records, last.Failed || p.Failed
}

// noteFetch counts whole batches, as they are sent, but no transaction's marker as a record.
func (h *Handlers) noteFetch(r *api.Request, resp *fetchResponse) {
	for i, t := range resp.targets {
		p := meter.Part{Failed: t.Err != nil}
		if t.Err == nil {
			for _, b := range resp.results[i].Batches {
				p.Bytes += int64(len(b.Batch))
				if !b.Control() {
					p.Records += int64(b.Count())
				}
			}
		}
		h.notePartition(r, t.Topic, t.Ref, p)
	}
}

// noteShareFetch counts the bytes of whole batches, but only the records that the member has acquired.
func (h *Handlers) noteShareFetch(r *api.Request, resp *shareFetchResponse) {
	for _, part := range resp.parts {
		p := meter.Part{Bytes: int64(batchBytes(part.batches)), Failed: part.err != nil || part.ackErr != nil}
		for _, d := range part.deliveries {
			p.Records += d.Len()
		}
		h.notePartition(r, nil, api.TopicRef{ID: part.Topic, ByID: true}, p)
	}
}
