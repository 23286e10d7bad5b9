package journal

import (
	"bytes"
	"context"
	"fmt"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/groups"
	"github.com/silt/silt/metadata/internal/pg"
	"github.com/silt/silt/metadata/internal/redo"
)

// This file has what package memory needs to find the journal's lost entries, and to put them back.

const selectTransactionStamp = `SELECT coalesce((SELECT stamp FROM transactions WHERE id = $1), 0)`

const selectTips = `
SELECT s.shard, j.seq, j.id
FROM shards AS s, LATERAL (SELECT seq, id FROM journal WHERE shard = s.shard ORDER BY seq DESC LIMIT 1) AS j`

var topicsChain = redo.Chain{Name: "topics", Read: redo.NewStatement(selectTopicsVersion)}

func transactionChainName(id string) string { return "transaction " + id }

func transactionChain(id string) redo.Chain {
	return redo.Chain{Name: transactionChainName(id), Read: redo.NewStatement(selectTransactionStamp, []byte(id)), Unique: true}
}

// rememberInputs notes how far a transaction has consumed the partitions whose offsets it commits.
func (ts *Transactions) rememberInputs(tx *pg.Pipeline, offsets map[groups.TopicPartition]*groups.CommittedOffset) {
	ts.views.catalog.mu.RLock()
	defer ts.views.catalog.mu.RUnlock()
	for p, o := range offsets {
		if t := ts.views.catalog.byID[p.Topic]; t != nil && p.Partition >= 0 && int(p.Partition) < len(t.Partitions) {
			tx.Draft().Consumed(redo.Input{Partition: t.Partitions[p.Partition], Offset: o.Offset})
		}
	}
}

// Seen returns how far the views have seen the journals and the topics get.
func (vs *Views) Seen() (seen redo.Seen) {
	for id := range vs.shards {
		sh := &vs.shards[id]
		sh.mu.Lock()
		if sh.view != nil {
			seen.Tips[id] = sh.view.Tip()
		}
		sh.mu.Unlock()
	}
	vs.catalog.mu.RLock()
	defer vs.catalog.mu.RUnlock()
	seen.Steps = []redo.Step{{Chain: topicsChain, From: vs.catalog.version, To: vs.catalog.version}}
	return seen
}

// overhear has those entries of a run remembered that only drop old records. If a compactor wrote one and it is lost, the entries that
// follow it could not be replayed without it.
func (vs *Views) overhear(shard ledger.Shard, run []link) {
	for i, l := range run {
		if l.entry == nil || len(l.entry.Starts) == 0 {
			continue
		}
		if packed := l.entry.Pack(); bytes.Equal(packed, (&ledger.Entry{Starts: l.entry.Starts}).Pack()) {
			vs.pool.Keeper.Overhear(redo.Entry{Shard: shard, Previous: run[i-1].tip, ID: l.tip.ID, Packed: packed})
		}
	}
}

// QueueTips queues a read of each journal's newest entry.
func QueueTips(db *pg.Pipeline, tips *[ledger.Shards]ledger.Tip) {
	var shard ledger.Shard
	var tip ledger.Tip
	pg.EachRow(db.Queue(selectTips), []any{&shard, &tip.Seq, &tip.ID}, func() error {
		tips[shard] = tip
		return nil
	})
}

// QueueEntries queues the insertion of entries that have their places in the journals.
func QueueEntries(tx *pg.Pipeline, entries []redo.Entry) {
	shards, seqs, ids := make([]int16, len(entries)), make([]int64, len(entries)), make([]int64, len(entries))
	packed := make([][]byte, len(entries))
	for i, e := range entries {
		shards[i], seqs[i], ids[i], packed[i] = int16(e.Shard), int64(e.Tip().Seq), e.ID, e.Packed
	}
	tx.Queue(insertEntries, shards, seqs, ids, packed)
}

// ReadViews builds views of the shards that are the caller's own to change.
func ReadViews(ctx context.Context, pool *pg.Pool, shards []ledger.Shard) (map[ledger.Shard]*ledger.View, error) {
	vs, views := NewViews(pool, nil), map[ledger.Shard]*ledger.View{}
	for _, id := range shards {
		db := pool.Work.Pipeline()
		read := vs.queueCatchUp(db, []ledger.Shard{id})
		if err := db.Send(ctx); err != nil {
			return nil, err
		}
		read.apply()
		if views[id] = vs.shards[id].view; views[id] == nil {
			return nil, fmt.Errorf("cannot read shard %d: %w", id, vs.shards[id].stopped)
		}
	}
	return views, nil
}
