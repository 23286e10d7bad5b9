//go:build chaos && linux

package chaos

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/testkit/history"
	"github.com/silt/silt/internal/testkit/wire"
)

const (
	keys               = 200
	transactionTimeout = 10 * time.Second
)

// send writes the worker's next record. failed may be nil if no error is allowed.
func (w *worker) send(client *kgo.Client, write history.Write, failed func(error)) {
	w.sent++
	id := history.ID{Producer: w.name, Number: w.sent}
	write.Key, write.Sent = fmt.Sprint(w.luck.IntN(keys)), w.now()
	w.record(func(h *history.History) { h.Writes[id] = &write })
	record := &kgo.Record{Topic: write.Topic, Partition: write.Index, Key: []byte(write.Key), Value: valueOf(id)}
	if write.Tombstone {
		record.Value, record.Headers = nil, []kgo.RecordHeader{{Key: "id", Value: record.Value}}
	}
	client.Produce(w.lasting, record, func(record *kgo.Record, err error) {
		switch {
		case err == nil:
			w.record(func(h *history.History) {
				write.Offset, write.Acknowledged, write.Answered = record.Offset, true, w.now()
				if write.Transaction != 0 {
					h.Timelines[write.Transaction].Identity = history.Identity{Producer: record.ProducerID, Epoch: record.ProducerEpoch}
				}
			})
			if write.Transaction == 0 {
				w.done.Add(1)
			}
		case failed != nil:
			failed(err)
		case w.lasting.Err() == nil:
			w.anomaly(history.ClientError, "%s failed: %v", id, err)
		}
	})
}

func (w *worker) anywhere() history.Place {
	return history.Place{Partition: history.Partition{Topic: writtenTopics[w.luck.IntN(len(writtenTopics))], Index: w.luck.Int32N(partitions)}}
}

func (w *worker) anyCodec() kgo.Opt {
	codecs := []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()}
	return kgo.ProducerBatchCompression(codecs[w.luck.IntN(len(codecs))])
}

// produce writes through one client, and then closes it. The client's buffer is small, so a single stuck partition stops all of its writes.
func (w *worker) produce(idempotent bool, opts ...kgo.Opt) {
	client := w.client(w.name, append(opts, w.anyCodec(), kgo.MaxBufferedRecords(200))...)
	defer client.Close()
	for range 500 + w.luck.IntN(500) {
		for range 1 + w.luck.IntN(8) {
			w.send(client, history.Write{Place: w.anywhere(), Idempotent: idempotent}, nil)
		}
		if !w.rest(50 * time.Millisecond) {
			break
		}
	}
	_ = client.Flush(w.lasting) // It fails only if the crew is abandoned, which is an anomaly of its own.
}

// sendOnce writes the worker's next record through the gateway at addr, without a sequence number and without a retry. Only for such
// a record does a second copy in the log show that a recovery has committed it twice.
func (w *worker) sendOnce(addr string, to history.Place) (acknowledged bool) {
	conn, err := wire.Dial(w.lasting, addr)
	if err != nil {
		return false
	}
	defer conn.Close()
	conn.Timeout = requestTimeout
	w.sent++
	id := history.ID{Producer: w.name, Number: w.sent}
	write := &history.Write{Place: to, Once: true, Key: fmt.Sprint(w.luck.IntN(keys)), Sent: w.now()}
	w.record(func(h *history.History) { h.Writes[id] = write })
	batch := wire.NewBatch(wire.Uncompressed, wire.Record{Timestamp: time.Now().UnixMilli(), Key: []byte(write.Key), Value: valueOf(id)})
	resp, err := (&kmsg.ProduceRequest{
		Version: 9, Acks: -1, TimeoutMillis: int32(requestTimeout.Milliseconds()),
		Topics: []kmsg.ProduceRequestTopic{{Topic: to.Topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: to.Index, Records: batch.Bytes()}}}},
	}).RequestWith(w.lasting, conn)
	if err != nil || !w.excuse(w.name, kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode)) {
		return false
	}
	w.record(func(*history.History) {
		write.Offset, write.Acknowledged, write.Answered = resp.Topics[0].Partitions[0].BaseOffset, true, w.now()
	})
	w.done.Add(1)
	return true
}

func (w *worker) anyGateway() (addr string) { return w.seeds[w.luck.IntN(len(w.seeds))] }

// transact runs transactions through one client until the first error. Now and then it stops early, with a transaction left open.
func (w *worker) transact(opts ...kgo.Opt) {
	client := w.client(w.name, append(opts, w.anyCodec(), kgo.TransactionalID(fmt.Sprint(w.name, w.abandoned)), kgo.TransactionTimeout(transactionTimeout))...)
	defer client.Close()
	for w.rest(50 * time.Millisecond) {
		if !w.excuse(w.name, client.BeginTransaction()) || !w.transactOnce(client) {
			return
		}
	}
}

func (w *worker) transactOnce(client *kgo.Client) (goOn bool) {
	ctx, cancel := context.WithTimeout(w.lasting, transactionTimeout)
	defer cancel()
	id, size := int(w.transactions.Add(1)), 1+w.luck.IntN(8)
	timeline := &history.Transaction{Began: w.now()}
	conclude := func(outcome history.Outcome) {
		w.record(func(h *history.History) {
			h.Transactions[id], h.Timelines[id], timeline.Confirmed = outcome, timeline, w.now()
		})
	}
	conclude(history.Aborted)
	failures := make(chan error, size)
	for range size {
		w.send(client, history.Write{Place: w.anywhere(), Idempotent: true, Transaction: id}, func(err error) { failures <- err })
	}
	switch fate := w.luck.IntN(50); {
	case client.Flush(ctx) != nil:
		return false
	case len(failures) > 0:
		return w.excuse(w.name, <-failures)
	case fate == 0:
		if w.luck.IntN(20) == 0 { // Nobody takes this id again, so only its timeout ends the transaction.
			w.abandoned++
			w.count("transactions left to time out")
		}
		return false
	case fate < 10:
		return w.excuse(w.name, client.EndTransaction(ctx, kgo.TryAbort))
	}
	conclude(history.Unknown)
	if !w.excuse(w.name, client.EndTransaction(ctx, kgo.TryCommit)) {
		return false
	}
	conclude(history.Committed)
	w.done.Add(int64(size))
	return true
}

// churnTopics creates a topic, grows it, reads back what it wrote there and deletes it.
// A repeated request may find that the first, whose answer was lost, has done the work.
func (w *worker) churnTopics() {
	topic := fmt.Sprint("topic-", w.sent)
	insist := func(already error, request func(context.Context) error) bool {
		for w.lasting.Err() == nil {
			ctx, cancel := context.WithTimeout(w.lasting, 2*requestTimeout)
			err := request(ctx)
			cancel()
			if err == nil || errors.Is(err, already) {
				return true
			}
			time.Sleep(100 * time.Millisecond)
		}
		return false
	}
	write := func(partitions int32) bool {
		client := w.client(w.name)
		defer client.Close()
		for i := range 4 * partitions {
			to := history.Place{Partition: history.Partition{Topic: topic, Index: i % partitions}}
			w.send(client, history.Write{Place: to, Idempotent: true}, func(err error) {
				// A gateway that has not heard of the new partitions tells of too few, and the client then refuses the record.
				if !strings.Contains(err.Error(), "invalid record partitioning choice") && w.lasting.Err() == nil {
					w.anomaly(history.ClientError, "a write to %s failed: %v", topic, err)
				}
			})
		}
		return client.Flush(w.lasting) == nil
	}
	_ = insist(kerr.TopicAlreadyExists, func(ctx context.Context) error {
		_, err := w.admin.CreateTopic(ctx, 1, -1, topicConfigs[writtenTopics[w.luck.IntN(2)]], topic)
		return err
	}) && write(1) && insist(kerr.InvalidPartitions, func(ctx context.Context) error {
		grown, err := w.admin.UpdatePartitions(ctx, 3, topic)
		return errors.Join(err, grown.Error())
	}) && write(3) && insist(nil, func(ctx context.Context) error {
		return w.readLogs(ctx, topic, 3)
	}) && insist(kerr.UnknownTopicOrPartition, func(ctx context.Context) error {
		_, err := w.admin.DeleteTopic(ctx, topic)
		return err
	})
}
