package journal

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/internal/pg"
	"github.com/silt/silt/metadata/internal/redo"
)

const lockShards = `SELECT FROM shards WHERE shard = ANY ($1) ORDER BY shard FOR NO KEY UPDATE`

const selectProducers = `
SELECT k.partition_id, k.producer_id, p.packed
FROM unnest($1::smallint[], $2::bigint[], $3::bigint[]) AS k (shard, partition_id, producer_id),
     LATERAL (SELECT packed FROM producers
              WHERE shard = k.shard AND partition_id = k.partition_id AND producer_id = k.producer_id LIMIT 1) AS p`

const insertEntries = `
INSERT INTO journal (shard, seq, id, entry)
SELECT * FROM unnest($1::smallint[], $2::bigint[], $3::bigint[], $4::bytea[])`

// maxLockedReads bounds the round trips that bring the views of locked shards up to their newest entries. One is usual, and a view
// that must be rebuilt takes a second.
const maxLockedReads = 4

// needs lists, for each shard that a transaction may append to, the partitions and producers whose state it must know.
type needs map[ledger.Shard]*ledger.Needs

func (n needs) of(shard ledger.Shard) *ledger.Needs {
	if n[shard] == nil {
		n[shard] = &ledger.Needs{}
	}
	return n[shard]
}

// lockedShards is the shards that one transaction has locked, with a copy of their newest state. Nobody else can append to them
// until the transaction ends.
type lockedShards struct {
	views   *Views
	scratch *ledger.Scratch
	now     int64 // Milliseconds, by Postgres's clock.
	began   time.Time
	reports map[ledger.Shard]*report // A shard that is stopped has none.
	turns   map[ledger.Shard]int64
	added   map[ledger.Shard]link
}

func (vs *Views) newLockedShards(n needs) *lockedShards {
	var partitions, producers int
	for _, shard := range n {
		partitions, producers = partitions+len(shard.Partitions), producers+len(shard.Producers)
	}
	return &lockedShards{
		views: vs, scratch: ledger.NewScratchFor(partitions, producers), began: time.Now(),
		reports: map[ledger.Shard]*report{}, turns: map[ledger.Shard]int64{},
	}
}

// lock locks the shards in n, and copies the state that n asks for. It also sends whatever tx has queued.
func (vs *Views) lock(ctx context.Context, tx *pg.Pipeline, n needs) (*lockedShards, error) {
	return vs.lockAnd(ctx, tx, n, func() {})
}

// lockAnd is like lock, and calls lockMore to queue any locks that come after the shards' in the lock order.
func (vs *Views) lockAnd(ctx context.Context, tx *pg.Pipeline, n needs, lockMore func()) (*lockedShards, error) {
	ls := vs.newLockedShards(n)
	pending := slices.Collect(maps.Keys(n))
	for _, id := range pending {
		sh := &vs.shards[id]
		sh.mu.Lock()
		sh.used, ls.turns[id] = ls.began, sh.turns.begin()
		sh.mu.Unlock()
	}
	// The lock is a statement of its own. A statement that also read the journal would not see the entry of the transaction that it
	// had waited for.
	tx.Queue(lockShards, pending)
	lockMore()
	// The clock is read under the shards' locks, so the times of a shard's entries follow their order.
	tx.QueueClockAndStamp(&ls.now)
	for range maxLockedReads {
		catchUp := vs.queueCatchUp(tx, pending)
		rows := vs.queueProducers(tx, pending, n)
		if tx.Empty() {
			return ls, nil // All the remaining shards are stopped.
		}
		if err := tx.Send(ctx); err != nil {
			return nil, err
		}
		catchUp.apply()
		pending = slices.DeleteFunc(pending, func(id ledger.Shard) bool {
			return ls.copyShard(id, catchUp.reports[id], *n[id], rows)
		})
		if len(pending) == 0 {
			return ls, nil
		}
	}
	return nil, fmt.Errorf("%w: the views of shards %v keep changing", pg.ErrUnavailable, pending)
}

// queueProducers queues a read of the producers that the views lack. The map that it returns is filled when tx is sent. It must be
// queued after the read of the fold marks, so that the producers' rows are at least as new as those marks.
func (vs *Views) queueProducers(tx *pg.Pipeline, shards []ledger.Shard, n needs) map[ledger.ProducerKey]ledger.Producer {
	rows := map[ledger.ProducerKey]ledger.Producer{}
	var missing producerColumns
	for _, id := range shards {
		sh := &vs.shards[id]
		sh.mu.Lock()
		for _, key := range n[id].Producers {
			if _, held := sh.producer(key); !held {
				rows[key] = ledger.Producer{}
				missing.add(id, key)
			}
		}
		sh.mu.Unlock()
	}
	if len(rows) == 0 {
		return rows
	}
	var key ledger.ProducerKey
	var packed []byte
	q := tx.Queue(selectProducers, missing.shards, missing.partitions, missing.producers)
	pg.EachRow(q, []any{&key.Partition, &key.Producer, &packed}, func() (err error) {
		rows[key], err = ledger.UnpackProducer(packed)
		return err
	})
	return rows
}

// copyShard copies a shard's state into the scratch state, if its view is at the newest entry. It reports whether the shard needs no
// more reading, either because it was copied or because it is stopped.
func (ls *lockedShards) copyShard(id ledger.Shard, r *report, n ledger.Needs, rows map[ledger.ProducerKey]ledger.Producer) bool {
	sh := &ls.views.shards[id]
	sh.mu.Lock()
	defer sh.mu.Unlock()
	if sh.isStopped() {
		return true
	}
	if r == nil || sh.view == nil || sh.view.Tip() != r.newest() ||
		!sh.view.CopyTo(ls.scratch, id, n, ledger.StoredProducers{Mark: r.mark, Producers: rows}) {
		return false
	}
	ls.reports[id] = r
	return true
}

// append queues the insertion of the entries, each after its shard's newest.
func (ls *lockedShards) append(tx *pg.Pipeline, entries ledger.Entries) error {
	rows := make([]redo.Entry, 0, len(entries))
	ls.added = make(map[ledger.Shard]link, len(entries))
	for shard, e := range entries {
		r := ls.reports[shard]
		if r == nil {
			return fmt.Errorf("%w: shard %d is stopped", pg.ErrUnavailable, shard)
		}
		row := redo.Entry{Shard: shard, Previous: r.newest(), ID: rand.Int64(), Packed: e.Pack()}
		ls.added[shard], rows = link{tip: row.Tip(), entry: e}, append(rows, row)
	}
	QueueEntries(tx, rows)
	tx.Draft().Append(rows)
	return nil
}

// publish shows the entries to this process's readers, and lets later transactions presume that they are the newest. Call it only once
// they are known to be committed.
func (ls *lockedShards) publish() {
	var appended ledger.ShardSet
	for _, id := range slices.Sorted(maps.Keys(ls.reports)) {
		r := ls.reports[id]
		run := []link{{tip: r.newest()}}
		if added, ok := ls.added[id]; ok {
			run, appended = append(run, added), appended.With(id)
		}
		// Each mutex is held to the end. A fetch that the first shard wakes would otherwise find the rest behind, and wait for a refresh.
		sh := &ls.views.shards[id]
		sh.mu.Lock()
		defer sh.mu.Unlock()
		sh.turns.end(ls.turns[id], r.newest(), run[len(run)-1].tip, ls.views.contentionTerm)
		if err := sh.extend(run, r.mark, ls.began); err != nil {
			ls.views.stop(id, err)
		}
	}
	ls.views.noteAppends(appended)
}

// missedReply notes that the reply to COMMIT was lost. A presumed transaction has then not learned the fold marks, so it must not
// confirm the views.
func (ls *lockedShards) missedReply() { ls.began = time.Time{} }
