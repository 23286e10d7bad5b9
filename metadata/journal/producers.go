package journal

import (
	"context"
	"maps"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/internal/pg"
)

const maxExpiriesPerEntry = 10_000

// Producer ids come from a row and not from a Postgres sequence, because a sequence can hand out its last values again after a
// failover.
const issueProducerID = `UPDATE producer_ids SET issued_through = issued_through + 1 WHERE one RETURNING issued_through`

const replayProducerID = `UPDATE producer_ids SET issued_through = greatest(issued_through, $1) WHERE one`

const forgetProducersThrough = `
UPDATE producer_ids SET forgotten_through = greatest(forgotten_through, least($1, issued_through)) WHERE one`

const selectIdleProducers = `
SELECT partition_id, producer_id FROM producers
WHERE shard = $1 AND written_at < (extract(epoch FROM now() - $2::interval) * 1000)::bigint LIMIT $3`

const selectPartitionProducers = `SELECT producer_id, packed FROM producers WHERE shard = $1 AND partition_id = $2`

// Producers issues producer ids, and reads and expires what partitions remember of producers.
type Producers struct {
	pool  *pg.Pool
	views *Views
}

// NewProducers returns a Producers that reads and appends through the views.
func NewProducers(pool *pg.Pool, views *Views) *Producers {
	return &Producers{pool: pool, views: views}
}

// OfPartition returns what a partition remembers of its producers. The caller must have just confirmed the partition's log, so that
// its view is loaded and current.
func (ps *Producers) OfPartition(ctx context.Context, p ledger.Partition) (map[ledger.ProducerID]ledger.Producer, error) {
	// The view is read before the table. A view drops a producer only once it has been folded, so whatever the view lacks by then is
	// in the table.
	sh := &ps.views.shards[p.Shard]
	sh.mu.Lock()
	if sh.view == nil {
		sh.mu.Unlock()
		return nil, pg.ErrUnavailable
	}
	producers := sh.view.Producers(p.ID)
	sh.mu.Unlock()

	var id ledger.ProducerID
	var packed []byte
	db := ps.pool.Work.Pipeline()
	pg.EachRow(db.Queue(selectPartitionProducers, p.Shard, p.ID), []any{&id, &packed}, func() (err error) {
		if _, held := producers[id]; !held {
			producers[id], err = ledger.UnpackProducer(packed)
		}
		return err
	})
	err := db.Send(ctx)
	maps.DeleteFunc(producers, func(_ ledger.ProducerID, p ledger.Producer) bool { return !p.Known() })
	return producers, err
}

// NewID returns an id that no producer has had.
func (ps *Producers) NewID(ctx context.Context) (id ledger.ProducerID, err error) {
	err = ps.pool.Work.Transact(ctx, func(tx *pg.Pipeline) error {
		queueNewProducerID(tx, &id)
		tx.QueueStamp()
		return nil
	})
	return id, err
}

func queueNewProducerID(tx *pg.Pipeline, id *ledger.ProducerID) {
	pg.EachRow(tx.Queue(issueProducerID), []any{id}, func() error {
		tx.Draft().Add(replayProducerID, *id)
		return nil
	})
}

// ExpireIdle makes the partitions of the shards that are routed here forget the producers that have not written to them for the idle
// time.
func (ps *Producers) ExpireIdle(ctx context.Context, routedHere func(ledger.Shard) bool, idle time.Duration) error {
	for shard := range ledger.Shard(ledger.Shards) {
		if !routedHere(shard) {
			continue
		}
		var keys []ledger.ProducerKey
		var key ledger.ProducerKey
		db := ps.pool.Work.Pipeline()
		pg.EachRow(db.Queue(selectIdleProducers, shard, idle, maxExpiriesPerEntry), []any{&key.Partition, &key.Producer},
			func() error {
				keys = append(keys, key)
				return nil
			})
		if err := db.Send(ctx); err != nil {
			return err
		}
		if len(keys) > 0 {
			if err := ps.expire(ctx, shard, keys, idle); err != nil {
				return err
			}
		}
	}
	return nil
}

// expire forgets producers by appending an entry, and not by deleting their rows. A producer may have written again since the last
// fold, and every view has to forget it at the same point in the journal.
func (ps *Producers) expire(ctx context.Context, shard ledger.Shard, keys []ledger.ProducerKey, idle time.Duration) error {
	var highest ledger.ProducerID
	n := &ledger.Needs{Producers: keys}
	for _, key := range keys {
		highest, n.Partitions = max(highest, key.Producer), append(n.Partitions, key.Partition)
	}
	return ps.pool.Work.Transact(ctx, func(tx *pg.Pipeline) error {
		tx.Remembering(func() { tx.Queue(forgetProducersThrough, highest) })
		locked, err := ps.views.lock(ctx, tx, needs{shard: n})
		if err != nil {
			return err
		}
		return locked.append(tx, ledger.Expire(locked.scratch, shard, keys, locked.now-idle.Milliseconds()))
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
