package metadata

import (
	"context"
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
	for _, key := range keys {
		highest = max(highest, key.Producer)
	}
	return transact(ctx, s.work, func(tx *session) error {
		t, err := s.takeTurn(ctx, tx, needs{shard: {Producers: keys}})
		if err != nil {
			return err
		}
		tx.queue(forgetProducersThrough, highest)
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
