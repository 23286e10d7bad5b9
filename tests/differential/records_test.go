//go:build compat

package differential

import (
	"bytes"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/testkit/wire"
)

const (
	transactionalBit = 0x10
	controlBit       = 0x20

	maxRecords = 4 // In a batch.
)

// timestamp returns a time about an hour ago. Kafka would start a new segment at a marker that is much newer than the records.
func (s *sequence) timestamp() int64 { return began.Add(-time.Hour).UnixMilli() + s.Int64N(20) }

func (s *sequence) batch() wire.Batch {
	records := make([]wire.Record, 1+s.IntN(maxRecords))
	for i := range records {
		r := &records[i]
		r.Timestamp, r.Key = s.timestamp(), mostly(s, []byte{byte('a' + s.IntN(4))}, nil, []byte{})
		r.Value = mostly(s, bytes.Repeat([]byte{'v'}, s.IntN(30)), nil, bytes.Repeat([]byte{'w'}, 300))
		if s.oneIn(5) {
			r.Headers = []kmsg.Header{{Key: "h", Value: oneOf(s, nil, []byte("x"))}}
		}
	}
	return wire.NewBatch(oneOf(s, wire.Uncompressed, oneOf(s, wire.Codecs...)), records...)
}

// damaged returns a batch that no broker should store.
func (s *sequence) damaged() []byte {
	b := s.batch()
	raw := b.Bytes()
	switch s.IntN(9) {
	case 0:
		raw[len(raw)-1] ^= 1
		return raw
	case 1:
		return raw[:oneOf(s, 0, 5, 30, len(raw)-1)]
	case 2:
		return slices.Concat(raw, raw)
	case 3:
		return wire.MessageSet(1, wire.Uncompressed, wire.Record{Timestamp: s.timestamp(), Value: []byte("old")})
	case 4:
		b.NumRecords++
	case 5:
		b.LastOffsetDelta++
	case 6:
		b.Attributes |= controlBit
	case 7:
		b = b.From(strangerID, 0, -1)
	case 8:
		b = wire.NewBatch(wire.Uncompressed, wire.Record{Key: []byte("k"), Timestamp: began.Add(48 * time.Hour).UnixMilli()})
	}
	return b.Bytes()
}

func (s *sequence) produce() {
	if !s.oneIn(3) {
		s.produceAs(s.initialised(oneOf(s, s.producers...)))
		return
	}
	req := &kmsg.ProduceRequest{Acks: mostly(s, oneOf[int16](s, -1, 1), 2), TimeoutMillis: timeoutMillis}
	places := s.places()
	aim(&req.Topics, places, func(p *kmsg.ProduceRequestTopicPartition, _ place) {
		p.Records = s.batch().Bytes()
		if s.oneIn(6) {
			p.Records = s.damaged()
		}
	})
	stored(ask(s, req), places)
}

// stored returns the places that took their batch, and notes how far their logs have got.
func stored(resp *kmsg.ProduceResponse, places []place) (took []place) {
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			for _, at := range places {
				if p.ErrorCode == 0 && (t.Topic == at.name || t.TopicID == at.id) && p.Partition == at.index && at.exists() {
					at.ends[at.index], took = max(at.ends[at.index], p.BaseOffset+1), append(took, at)
				}
			}
		}
	}
	return took
}

// offset returns an offset that is usually within the partition's log.
func (s *sequence) offset(at place) int64 {
	var end int64
	if at.exists() {
		end = at.ends[at.index]
	}
	return mostly(s, s.Int64N(end+1), end+2, end+1000, -1, -5)
}

func (s *sequence) fetch() {
	req := kmsg.NewPtrFetchRequest()
	req.IsolationLevel, req.MinBytes = oneOf[int8](s, 0, 1), s.Int32N(2)
	req.MaxBytes = oneOf[int32](s, 1<<20, 1<<20, 1<<20, s.Int32N(400))
	req.SessionID, req.SessionEpoch = 0, mostly[int32](s, -1, 0, 3)
	aim(&req.Topics, s.places(), func(p *kmsg.FetchRequestTopicPartition, at place) {
		p.FetchOffset, p.PartitionMaxBytes = s.offset(at), oneOf[int32](s, 1<<20, 1<<20, s.Int32N(400))
	})
	ask(s, req)
}

func (s *sequence) listOffsets() {
	req := kmsg.NewPtrListOffsetsRequest()
	req.IsolationLevel, req.TimeoutMillis = oneOf[int8](s, 0, 1), timeoutMillis
	places := s.places()
	aim(&req.Topics, mostly(s, places, slices.Concat(places, places)), func(p *kmsg.ListOffsetsRequestTopicPartition, _ place) {
		p.Timestamp = mostly(s, oneOf(s, -1, -2, -3, s.timestamp(), s.timestamp()), 0, -4, -5, -6, -7, 1<<60)
	})
	ask(s, req)
}

type logStart struct {
	topic     string
	partition int32
	offset    int64
}

func (s *sequence) deleteRecords() {
	req := &kmsg.DeleteRecordsRequest{TimeoutMillis: timeoutMillis}
	aim(&req.Topics, s.places(), func(p *kmsg.DeleteRecordsRequestTopicPartition, at place) {
		p.Offset = s.offset(at) / oneOf[int64](s, 1, 3)
	})
	for _, t := range ask(s, req).Topics {
		for _, p := range t.Partitions {
			s.starts = append(s.starts, logStart{t.Topic, p.Partition, p.LowWatermark})
		}
	}
}

func (s *sequence) offsetForLeaderEpoch() {
	req := kmsg.NewPtrOffsetForLeaderEpochRequest()
	aim(&req.Topics, s.places(), func(p *kmsg.OffsetForLeaderEpochRequestTopicPartition, _ place) { p.LeaderEpoch = 0 })
	ask(s, req)
}
