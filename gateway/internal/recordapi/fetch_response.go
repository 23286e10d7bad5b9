package recordapi

import (
	"errors"
	"iter"
	"net"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/gateway/reader"
	"github.com/silt/silt/internal/batch"
	"github.com/silt/silt/internal/ledger"
)

const (
	// A batch begins with its base offset, length and leader epoch, which its checksum does not cover.
	batchPrefix = 8 + 4 + 4
	// A batch smaller than this is cheaper to copy than to send as its own buffer in a vectored write.
	copyBelow = 2 << 10
)

// A fetchResponse is encoded here and not by kmsg, so that batches go from the cache to the socket without a copy.
type fetchResponse struct {
	*kmsg.FetchResponse
	readCommitted bool
	targets       []fetchTarget
	results       []reader.Result // One for each target. It is ignored if the target has an error.
	release       func()
}

var _ api.DirectResponse = (*fetchResponse)(nil)

func (r *fetchResponse) bytes() (n int) {
	for i, t := range r.targets {
		if t.Err == nil {
			n += batchBytes(r.results[i].Batches)
		}
	}
	return n
}

func batchBytes(batches []ledger.LogBatch) (n int) {
	for _, b := range batches {
		n += len(b.Batch)
	}
	return n
}

// ErrorCodes yields the error code of each partition.
func (r *fetchResponse) ErrorCodes() iter.Seq[int16] {
	return func(yield func(int16) bool) {
		for _, t := range r.targets {
			if !yield(api.ReadCodes.Code(t.Err)) {
				return
			}
		}
	}
}

// Release lets the reader reuse the memory that the batches are in.
func (r *fetchResponse) Release() { r.release() }

// Buffers encodes the response after its header. It drops the results, so that only the buffers still refer to the batches.
func (r *fetchResponse) Buffers(header []byte) net.Buffers {
	e := fetchEncoder{version: r.Version, flexible: r.IsFlexible(), readCommitted: r.readCommitted}
	e.open = slices.Grow(header, r.copiedBytes())
	e.open = kbin.AppendInt32(e.open, r.ThrottleMillis)
	if e.version >= 7 {
		e.open = kbin.AppendInt32(kbin.AppendInt16(e.open, 0), r.SessionID) // No error.
	}
	topics := 0
	api.ByTopic(r.targets, func(api.TopicRef, int, int) { topics++ })
	e.length(topics)
	api.ByTopic(r.targets, func(ref api.TopicRef, from, to int) {
		e.topic(ref)
		e.length(to - from)
		for i := from; i < to; i++ {
			e.partition(r.targets[i], r.results[i])
		}
		e.noTags()
	})
	e.noTags()
	r.results = nil
	return append(e.done, e.open)
}

// copiedBytes estimates how much of the response is not sent from the cache.
func (r *fetchResponse) copiedBytes() int {
	const partitionHeader = 48
	n := partitionHeader * len(r.targets)
	for _, result := range r.results {
		for _, b := range result.Batches {
			if len(b.Batch) < batchPrefix+copyBelow {
				n += len(b.Batch)
			} else {
				n += batch.HeaderSize
			}
		}
	}
	return n
}

type fetchEncoder struct {
	version                 int16
	flexible, readCommitted bool
	done                    net.Buffers
	open                    []byte
}

func (e *fetchEncoder) topic(ref api.TopicRef) {
	switch {
	case ref.ByID:
		e.open = kbin.AppendUuid(e.open, ref.ID)
	case e.flexible:
		e.open = kbin.AppendCompactString(e.open, ref.Name)
	default:
		e.open = kbin.AppendString(e.open, ref.Name)
	}
}

func (e *fetchEncoder) partition(t fetchTarget, result reader.Result) {
	if t.Err != nil {
		result = reader.Result{Start: -1, Stable: -1, Head: -1}
	}
	e.open = kbin.AppendInt32(e.open, t.Index)
	e.open = kbin.AppendInt16(e.open, api.ReadCodes.Code(t.Err))
	e.open = kbin.AppendInt64(e.open, int64(result.Head))
	e.open = kbin.AppendInt64(e.open, int64(result.Stable))
	if e.version >= 5 {
		e.open = kbin.AppendInt64(e.open, int64(result.Start))
	}
	// As on Kafka, the list is empty for a partition that does not exist, and null after any other error.
	unknown := errors.Is(t.Err, kerr.UnknownTopicOrPartition) || errors.Is(t.Err, kerr.UnknownTopicID)
	if unknown || e.readCommitted && t.Err == nil {
		e.length(len(result.Aborted))
	} else {
		e.length(-1)
	}
	for _, a := range result.Aborted {
		e.open = kbin.AppendInt64(kbin.AppendInt64(e.open, int64(a.Producer)), int64(a.First))
		e.noTags()
	}
	if e.version >= 11 {
		e.open = kbin.AppendInt32(e.open, -1) // No preferred replica.
	}
	// The records are never null, because librdkafka would reject the whole response.
	e.length(batchBytes(result.Batches))
	for _, b := range result.Batches {
		e.batch(b)
	}
	e.noTags()
}

func (e *fetchEncoder) batch(b ledger.LogBatch) {
	e.open = kbin.AppendInt64(e.open, int64(b.Base))
	e.open = append(e.open, b.Batch[8:12]...)
	e.open = kbin.AppendInt32(e.open, -1)
	rest := b.Batch[batchPrefix:]
	if b.AppendTime != 0 {
		e.open, rest = append(e.open, b.HeaderAppendedAt(b.AppendTime)[batchPrefix:]...), b.Batch[batch.HeaderSize:]
	}
	if len(rest) < copyBelow {
		e.open = append(e.open, rest...)
		return
	}
	e.done, e.open = append(e.done, e.open, rest), e.open[len(e.open):]
}

// length writes the length of an array or of bytes, where -1 is null.
func (e *fetchEncoder) length(n int) {
	if e.flexible {
		e.open = kbin.AppendUvarint(e.open, uint32(n+1))
	} else {
		e.open = kbin.AppendInt32(e.open, int32(n))
	}
}

func (e *fetchEncoder) noTags() {
	if e.flexible {
		e.open = append(e.open, 0)
	}
}
