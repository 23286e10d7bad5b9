package journal

import (
	"maps"
	"slices"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/internal/pg"
)

// contentionTerm is how long a shard counts as contended after the last sign of another writer.
const contentionTerm = time.Second

// This does not wait for a lock. Whoever has it is about to append, and batches may have to be withdrawn during the wait.
const presumeShardsFree = `
SELECT presume(count(*) = cardinality($1::smallint[])) FROM (SELECT FROM shards WHERE shard = ANY ($1) FOR NO KEY UPDATE SKIP LOCKED) AS locked`

// It is not enough that the place after the view's tip is free. The journal may have been trimmed past that place, or a failover may
// have put another entry at the tip.
//
// The result is one row, because pgx prepares a statement again if it fails after its first.
const presumeTips = `
SELECT array_agg(k.shard), array_agg((SELECT mark FROM folds WHERE shard = k.shard)),
       presume(count(*) = count(*) FILTER (
           WHERE (SELECT seq = k.seq AND id = k.id FROM journal WHERE shard = k.shard AND seq >= k.seq ORDER BY seq DESC LIMIT 1)))
FROM unnest($1::smallint[], $2::bigint[], $3::bigint[]) AS k (shard, seq, id)`

// turns follows this process's own transactions on a shard, to tell whether the next one is likely to find the shard as the last one
// left it. The shard's mutex guards it.
type turns struct {
	begun, ended   int64      // The numbers of the latest turn, and of the latest that is known to have committed.
	left           ledger.Tip // The newest entry when that one committed.
	contendedUntil time.Time
}

func (t *turns) begin() int64 {
	t.begun++
	return t.begun
}

// end notes that a turn has committed. If it finds that another process has appended, a contended shard stays so for another term.
func (t *turns) end(turn int64, found, left ledger.Tip, term time.Duration) {
	if now := time.Now(); found != t.left && now.Before(t.contendedUntil) {
		t.contendedUntil = now.Add(term)
	}
	if turn > t.ended {
		t.ended, t.left = turn, left
	}
}

// alone reports whether no turn is running, and nobody else seems to write to a shard whose view is at the given tip.
func (t *turns) alone(tip ledger.Tip) bool {
	return t.ended == t.begun && t.left == tip && !time.Now().Before(t.contendedUntil)
}

// presume is lock for a presumed transaction. It copies the state that n asks for from the views as they are, and has Postgres check
// under the shards' locks that nothing has been appended since. So whatever the caller does next is as good as done under those locks.
func (vs *Views) presume(tx *pg.Pipeline, n needs) (_ *lockedShards, err error) {
	ls := vs.newLockedShards(n)
	shards := slices.Collect(maps.Keys(n))
	numbers, seqs, ids := make([]int16, len(shards)), make([]int64, len(shards)), make([]int64, len(shards))
	for i, id := range shards {
		if !ls.presumeShard(id, *n[id]) {
			return nil, pg.ErrMustRead
		}
		tip := ls.reports[id].newest()
		numbers[i], seqs[i], ids[i] = int16(id), int64(tip.Seq), tip.ID
	}
	if ls.now, err = tx.PresumeClockAndStamp(); err != nil {
		return nil, err
	}
	tx.Queue(presumeShardsFree, numbers)
	var marked []int16
	var marks []int64
	pg.EachRow(tx.Queue(presumeTips, numbers, seqs, ids), []any{&marked, &marks, nil}, func() error {
		for i, id := range marked {
			ls.reports[ledger.Shard(id)].mark = ledger.Seq(marks[i])
		}
		return nil
	})
	tx.IfMistaken(func() { vs.noteContention(shards) })
	return ls, nil
}

// presumeShard copies a shard's state into the scratch state. It reports false if the transaction had better read it.
func (ls *lockedShards) presumeShard(id ledger.Shard, n ledger.Needs) bool {
	sh := &ls.views.shards[id]
	sh.mu.Lock()
	defer sh.mu.Unlock()
	// A full backlog would refuse the writes, and may have been folded since.
	if sh.view == nil || !sh.turns.alone(sh.view.Tip()) || sh.view.Backlog() >= ledger.MaxBacklog ||
		!sh.view.CopyTo(ls.scratch, id, n, ledger.StoredProducers{}) {
		return false
	}
	sh.used = ls.began
	ls.turns[id], ls.reports[id] = sh.turns.begin(), &report{run: []link{{tip: sh.view.Tip()}}}
	return true
}

func (vs *Views) noteContention(shards []ledger.Shard) {
	until := time.Now().Add(vs.contentionTerm)
	for _, id := range shards {
		sh := &vs.shards[id]
		sh.mu.Lock()
		sh.turns.contendedUntil = until
		sh.mu.Unlock()
	}
}
