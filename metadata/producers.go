package metadata

import (
	"context"
	"maps"
	"time"

	"github.com/silt/silt/internal/ledger"
)

const (
	// producerExpiry is how long a partition remembers a producer that has stopped writing to it.
	producerExpiry        = 7 * 24 * time.Hour
	producerSweepInterval = 10 * time.Minute
	maxExpiriesPerEntry   = 10_000
)

// A sequence would not do: a failover can hand out its last values again.
const issueProducerID = `UPDATE producer_ids SET issued_through = issued_through + 1 WHERE one RETURNING issued_through`

const forgetProducersThrough = `
UPDATE producer_ids SET forgotten_through = greatest(forgotten_through, least($1, issued_through)) WHERE one`

const selectIdleProducers = `
SELECT partition_id, producer_id FROM producers
WHERE shard = $1 AND written_at < (extract(epoch FROM now() - $2::interval) * 1000)::bigint LIMIT $3`

const selectPartitionProducers = `SELECT producer_id, packed FROM producers WHERE shard = $1 AND partition_id = $2`

// Producers returns what a partition remembers of its producers. The caller has just confirmed its log.
func (s *Store) Producers(ctx context.Context, p ledger.Partition) (map[ledger.ProducerID]ledger.Producer, error) {
	// The view is read first: whatever it has evicted by then is in the rows.
	sh := &s.shards[p.Shard]
	sh.mu.Lock()
	if sh.view == nil {
		sh.mu.Unlock()
		return nil, ErrUnavailable
	}
	producers := sh.view.Producers(p.ID)
	sh.mu.Unlock()

	var id ledger.ProducerID
	var packed []byte
	db := read(s.work)
	eachRow(db.queue(selectPartitionProducers, p.Shard, p.ID), []any{&id, &packed}, func() (err error) {
		if _, held := producers[id]; !held {
			producers[id], err = ledger.UnpackProducer(packed)
		}
		return err
	})
	err := db.send(ctx)
	maps.DeleteFunc(producers, func(_ ledger.ProducerID, p ledger.Producer) bool { return !p.Known() })
	return producers, err
}

// NewProducerID returns an id that no producer has had.
func (s *Store) NewProducerID(ctx context.Context) (id ledger.ProducerID, err error) {
	err = transact(ctx, s.work, func(tx *session) error {
		scanRow(tx.queue(issueProducerID), &id)
		return nil
	})
	return id, err
}

// MayHaveForgotten reports whether a partition that does not know the producer can have lost its state,
// by expiry or because the topic was deleted and created again.
func (s *Store) MayHaveForgotten(id ledger.ProducerID) bool {
	return int64(id) <= s.forgottenThrough.Load()
}

// StillEarly reports whether an early batch's predecessor is still missing from this process's view.
func (s *Store) StillEarly(b *ledger.Batch) bool {
	key, _ := b.ProducerKey()
	sh := &s.shards[b.Partition.Shard]
	sh.mu.Lock()
	defer sh.mu.Unlock()
	p, held := sh.producer(key)
	return !held || p.Judge(b).Outcome == ledger.Early
}

// producer returns what the view holds of a producer. The caller holds the lock.
func (sh *shard) producer(key ledger.ProducerKey) (ledger.Producer, bool) {
	if sh.view == nil {
		return ledger.Producer{}, false
	}
	return sh.view.Producer(key)
}

func (s *Store) expireProducers(ctx context.Context, routedHere func(ledger.Shard) bool, idle time.Duration) error {
	for shard := range ledger.Shard(ledger.Shards) {
		if !routedHere(shard) {
			continue
		}
		var keys []ledger.ProducerKey
		var key ledger.ProducerKey
		db := read(s.work)
		eachRow(db.queue(selectIdleProducers, shard, idle, maxExpiriesPerEntry), []any{&key.Partition, &key.Producer},
			func() error {
				keys = append(keys, key)
				return nil
			})
		if err := db.send(ctx); err != nil {
			return err
		}
		if len(keys) > 0 {
			if err := s.expire(ctx, shard, keys, idle); err != nil {
				return err
			}
		}
	}
	return nil
}

// expire appends an entry rather than deleting rows: a producer may have written again since the last fold,
// and every view has to forget it at the same point.
func (s *Store) expire(ctx context.Context, shard ledger.Shard, keys []ledger.ProducerKey, idle time.Duration) error {
	var highest ledger.ProducerID
	n := &ledger.Needs{Producers: keys}
	for _, key := range keys {
		highest, n.Partitions = max(highest, key.Producer), append(n.Partitions, key.Partition)
	}
	return transact(ctx, s.work, func(tx *session) error {
		tx.queue(forgetProducersThrough, highest)
		t, err := s.takeTurn(ctx, tx, needs{shard: n})
		if err != nil {
			return err
		}
		return t.append(tx, ledger.Expire(t.scratch, shard, keys, t.now-idle.Milliseconds()))
	})
}

// producerColumns is producers' keys as the arrays that unnest takes.
type producerColumns struct {
	shards                []int16
	partitions, producers []int64
}

func (c *producerColumns) add(shard ledger.Shard, key ledger.ProducerKey) {
	c.shards = append(c.shards, int16(shard))
	c.partitions = append(c.partitions, int64(key.Partition))
	c.producers = append(c.producers, int64(key.Producer))
}
