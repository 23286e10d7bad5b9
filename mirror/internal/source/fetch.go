package source

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/batch"
)

// ErrUnreadable says that a partition's bytes are damaged.
var ErrUnreadable = errors.New("the records cannot be read")

// ErrDiverged says that the leader's log does not have Want.LastEpoch up to the offset.
var ErrDiverged = errors.New("the log has diverged")

// A Want is one partition of a fetch.
type Want struct {
	Partition
	TopicID [16]byte // If it is known, a topic that was created again under the same name is not read.
	Epoch   int32    // The leader's. A leader in any other epoch refuses the fetch.
	Offset  int64
	// LastEpoch is the leader epoch of the batch before Offset, or -1. Since Kafka 2.7 the leader checks that its log agrees.
	LastEpoch int32
	Overlap   bool // Begin with the batch before Offset.
}

// A Fetch asks one broker for records. Brokers serve its partitions in order, and the first gets a batch however large that is.
type Fetch struct {
	Node                        int32
	Wants                       []Want
	MaxBytes, MaxPartitionBytes int32
	MaxWait                     time.Duration
	Committed                   bool // Read only up to the stable offset, and list the aborted transactions.
}

// Fetched is the answer for one partition.
type Fetched struct {
	Err        error
	Records    []byte // Batches, whose CRCs are not yet checked. The first may begin before the wanted offset, and the last may be cut short.
	Upgraded   bool   // They were made from messages of an older format.
	Start, End int64  // Of the log.
	Aborted    []kmsg.FetchResponseTopicPartitionAbortedTransaction
}

// fetchByName is a request of the last version that names its topics.
type fetchByName struct{ *kmsg.FetchRequest }

func (fetchByName) MaxVersion() int16 { return 12 }

var errLeftOut = errors.New("the answer left the partition out")

// Fetch returns an answer for each want, in the same order.
func (c *Client) Fetch(ctx context.Context, f Fetch) ([]Fetched, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout+f.MaxWait)
	defer cancel()
	req, names := f.request()
	answer, err := c.kafka.Broker(int(f.Node)).Request(ctx, req)
	if err == nil {
		err = kerr.ErrorForCode(answer.(*kmsg.FetchResponse).ErrorCode)
	}
	if err != nil {
		return nil, fmt.Errorf("fetch from broker %d: %w", f.Node, err)
	}
	all, places := make([]Fetched, len(f.Wants)), make(map[Partition]int, len(f.Wants))
	for i, w := range f.Wants {
		all[i].Err, places[w.Partition] = errLeftOut, i
	}
	for _, t := range answer.(*kmsg.FetchResponse).Topics {
		if t.Topic == "" {
			t.Topic = names[t.TopicID]
		}
		for _, p := range t.Partitions {
			if i, wanted := places[Partition{t.Topic, p.Partition}]; wanted {
				all[i] = fetched(p, f.Wants[i].Offset)
			}
		}
	}
	return all, nil
}

func (f Fetch) request() (_ kmsg.Request, names map[[16]byte]string) {
	req, names := kmsg.NewPtrFetchRequest(), map[[16]byte]string{}
	req.ReplicaID, req.SessionEpoch = -1, -1
	req.MinBytes, req.MaxBytes, req.MaxWaitMillis = 1, f.MaxBytes, int32(f.MaxWait.Milliseconds())
	if f.Committed {
		req.IsolationLevel = 1
	}
	for _, w := range f.Wants {
		if n := len(req.Topics); n == 0 || req.Topics[n-1].Topic != w.Topic {
			req.Topics, names[w.TopicID] = append(req.Topics, kmsg.FetchRequestTopic{Topic: w.Topic, TopicID: w.TopicID}), w.Topic
		}
		p, t := kmsg.NewFetchRequestTopicPartition(), &req.Topics[len(req.Topics)-1]
		p.Partition, p.CurrentLeaderEpoch, p.FetchOffset, p.PartitionMaxBytes = w.Index, w.Epoch, w.Offset, f.MaxPartitionBytes
		p.LastFetchedEpoch = w.LastEpoch
		if w.Overlap {
			p.FetchOffset--
		}
		t.Partitions = append(t.Partitions, p)
	}
	if _, someHasNoID := names[[16]byte{}]; someHasNoID {
		return fetchByName{req}, names
	}
	return req, names
}

func fetched(p kmsg.FetchResponseTopicPartition, from int64) Fetched {
	if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
		return Fetched{Err: err}
	}
	if p.DivergingEpoch.EndOffset >= 0 {
		return Fetched{Err: ErrDiverged}
	}
	records, upgraded, err := batch.Upgrade(p.RecordBatches, from)
	if err != nil {
		return Fetched{Err: fmt.Errorf("%w, from offset %d: %w", ErrUnreadable, from, err)}
	}
	return Fetched{Records: records, Upgraded: upgraded, Start: p.LogStartOffset, End: p.HighWatermark, Aborted: p.AbortedTransactions}
}
