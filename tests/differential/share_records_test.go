//go:build compat

package differential

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/testkit/wire"
)

const (
	acceptType  int8 = 1
	releaseType int8 = 2
	renewType   int8 = 4

	// lastDelivery is the one at which a worker accepts a record at once. The brokers shrink later ones by rules of their own.
	lastDelivery = 4
)

type (
	shareAck      = kmsg.ShareAcknowledgeRequestTopicPartitionAcknowledgementBatch
	acquiredRange = kmsg.ShareFetchResponseTopicPartitionAcquiredRecord
)

func (q *queue) fetchRequest(member string, epoch int32) *kmsg.ShareFetchRequest {
	return &kmsg.ShareFetchRequest{
		Version: 1, GroupID: &q.name, MemberID: &member, ShareSessionEpoch: epoch, MaxBytes: 1 << 20, MaxRecords: 1000, BatchSize: 1000,
		Topics: []kmsg.ShareFetchRequestTopic{{TopicID: q.topic.id, Partitions: []kmsg.ShareFetchRequestTopicPartition{{}}}},
	}
}

// warmUp has the resident member acquire the first batch on each broker, and keep it. Kafka answers with no records until it
// has loaded the partition's state.
func (s *sequence) warmUp(q *queue) {
	resident, onKafka, onSilt := s.connect(), q.fetchRequest("resident", 0), q.fetchRequest("resident", 0)
	s.ids.translate(onSilt)
	for l, req := range map[*link]*kmsg.ShareFetchRequest{resident.kafka: onKafka, resident.silt: onSilt} {
		req.MaxWaitMillis, req.MinBytes = 1000, 1
		eventually(s.t, "the queue's first records", func() bool { return s.parted || len(acquiredIn(query(l, req))) > 0 })
	}
}

func acquiredIn(resp *kmsg.ShareFetchResponse) (ranges []acquiredRange) {
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			ranges = append(ranges, p.AcquiredRecords...)
		}
	}
	return ranges
}

// nextEpoch is usually the right one for w's session. Sometimes it closes the session, or is wrong.
func (s *sequence) nextEpoch(w *worker) int32 { return mostly(s, w.sessionEpoch, -1, w.sessionEpoch+2) }

// answered follows the session through an answer to a request at an epoch.
func (w *worker) answered(epoch int32, code int16) {
	if code != 0 {
		return
	}
	if w.sessionEpoch = epoch + 1; epoch == -1 {
		w.held = nil
	}
}

// verdicts returns acknowledgements of some of the records that w holds, and now and then a bad one.
func (s *sequence) verdicts(w *worker, highest int8) (acks []shareAck) {
	for _, offset := range w.held {
		kind, n := oneOf(s, acceptType, releaseType, int8(s.IntN(int(highest)+1))), len(acks)
		switch {
		case s.oneIn(3):
		case n > 0 && acks[n-1].LastOffset+1 == offset && s.oneIn(2):
			acks[n-1].LastOffset, acks[n-1].AcknowledgeTypes = offset, append(acks[n-1].AcknowledgeTypes, kind)
		default:
			acks = append(acks, shareAck{FirstOffset: offset, LastOffset: offset, AcknowledgeTypes: []int8{kind}})
		}
	}
	if s.oneIn(10) {
		first := oneOf[int64](s, 0, 1000) // The resident holds the one, and nobody the other.
		acks = slices.Insert(acks, s.IntN(len(acks)+1), shareAck{
			FirstOffset: first, LastOffset: mostly(s, first, first-1), AcknowledgeTypes: mostly(s, []int8{acceptType}, []int8{}, []int8{5}, []int8{1, 1}),
		})
	}
	return acks
}

// forget drops the records that w has acknowledged with anything but a renewal.
func (w *worker) forget(acks []shareAck) {
	w.held = slices.DeleteFunc(w.held, func(offset int64) bool {
		return slices.ContainsFunc(acks, func(a shareAck) bool {
			return a.FirstOffset <= offset && offset <= a.LastOffset && a.AcknowledgeTypes[min(int(offset-a.FirstOffset), len(a.AcknowledgeTypes)-1)] != renewType
		})
	})
}

func (s *sequence) shareFetch() {
	q := s.readyQueue()
	if s.oneIn(2) {
		s.enqueue()
	}
	w, version := oneOf(s, q.workers...), s.version(kmsg.ShareFetch)
	req := q.fetchRequest(w.id, s.nextEpoch(w))
	if version >= 2 && s.oneIn(2) { // In the other mode, how far a broker rounds up is its own choice.
		req.ShareAcquireMode, req.MaxRecords = 1, 1+s.Int32N(5)
	}
	var acks []shareAck
	if s.oneIn(2) {
		acks = s.verdicts(w, renewType-1)
	}
	for _, a := range acks {
		p := &req.Topics[0].Partitions[0]
		p.AcknowledgementBatches = append(p.AcknowledgementBatches, kmsg.ShareFetchRequestTopicPartitionAcknowledgementBatch(a))
		req.MaxRecords = 0 // Kafka fetches while it stores the acknowledgements, so it may or may not see their effect.
	}
	resp := s.finish(s.start(w.pair, version, req)).(*kmsg.ShareFetchResponse)
	if len(resp.Topics) > 0 && resp.Topics[0].Partitions[0].AcknowledgeErrorCode == 0 {
		w.forget(acks)
	}
	w.answered(req.ShareSessionEpoch, resp.ErrorCode)
	s.hold(w, acquiredIn(resp))
	s.awaitRelease(req.ShareSessionEpoch)
}

func (s *sequence) hold(w *worker, ranges []acquiredRange) {
	var tired []shareAck
	for _, r := range ranges {
		if r.DeliveryCount >= lastDelivery {
			tired = append(tired, shareAck{FirstOffset: r.FirstOffset, LastOffset: r.LastOffset, AcknowledgeTypes: []int8{acceptType}})
		}
		for offset := r.FirstOffset; offset <= r.LastOffset; offset++ {
			w.held = append(w.held, offset)
		}
	}
	if slices.Sort(w.held); tired != nil {
		s.acknowledge(w, 1, w.sessionEpoch, tired)
	}
}

func (s *sequence) shareAcknowledge() {
	w, version := oneOf(s, s.readyQueue().workers...), s.version(kmsg.ShareAcknowledge)
	if w.sessionEpoch == 0 && !s.oneIn(5) {
		s.shareFetch()
		return
	}
	s.acknowledge(w, version, s.nextEpoch(w), s.verdicts(w, renewType))
}

func (s *sequence) acknowledge(w *worker, version int16, epoch int32, acks []shareAck) {
	req := &kmsg.ShareAcknowledgeRequest{GroupID: &s.queue.name, MemberID: &w.id, ShareSessionEpoch: epoch, IsRenewAck: !s.oneIn(10)}
	if acks != nil {
		req.Topics = []kmsg.ShareAcknowledgeRequestTopic{{
			TopicID: s.queue.topic.id, Partitions: []kmsg.ShareAcknowledgeRequestTopicPartition{{AcknowledgementBatches: acks}},
		}}
	}
	resp := s.finish(s.start(w.pair, version, req)).(*kmsg.ShareAcknowledgeResponse)
	if len(errorCodes(resp)) == 0 {
		w.forget(acks)
	}
	w.answered(epoch, resp.ErrorCode)
	s.awaitRelease(epoch)
}

// awaitRelease waits for Kafka to release the records of a session that has closed, which it does after its answer. It stores
// share state in order, so that is done once a later change is stored. The change is to a group of no sequence.
func (s *sequence) awaitRelease(epoch int32) {
	if epoch != -1 {
		return
	}
	for range 2 {
		query(s.main.kafka, &kmsg.AlterShareGroupOffsetsRequest{GroupID: s.markerName(), Topics: []kmsg.AlterShareGroupOffsetsRequestTopic{
			{Topic: s.queue.topic.name, Partitions: []kmsg.AlterShareGroupOffsetsRequestTopicPartition{{}}},
		}})
	}
}

// joinAcquired leaves out of an answer what is the broker's own choice: where a range of acquired records is split, and
// whether batches without any are sent along.
func (s *sequence) joinAcquired(resp *kmsg.ShareFetchResponse) {
	for _, t := range resp.Topics {
		for i := range t.Partitions {
			p := &t.Partitions[i]
			var joined []acquiredRange
			for _, r := range p.AcquiredRecords {
				if n := len(joined) - 1; n >= 0 && joined[n].LastOffset+1 == r.FirstOffset && joined[n].DeliveryCount == r.DeliveryCount {
					joined[n].LastOffset = r.LastOffset
				} else {
					joined = append(joined, r)
				}
			}
			whole, _, err := wire.SplitBatches(p.Records)
			must(s.t, err)
			p.AcquiredRecords, p.Records = joined, []byte{}
			for _, b := range whole {
				if slices.ContainsFunc(joined, func(r acquiredRange) bool {
					return r.FirstOffset <= b.FirstOffset+int64(b.LastOffsetDelta) && b.FirstOffset <= r.LastOffset
				}) {
					p.Records = append(p.Records, b.Bytes()...)
				}
			}
		}
	}
}
