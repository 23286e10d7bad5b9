package journal

import (
	"errors"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/internal/pg"
)

// The read begins with the newest entry that the view already has, as a check. If that entry is gone, the journal has been trimmed
// past the view. If it has another id, the view belongs to a history that a failover ended. Either way the view must be rebuilt.
const selectEntriesFrom = `
SELECT v.shard, (SELECT mark FROM folds WHERE shard = v.shard), j.seq, j.id, CASE WHEN j.seq > v.seq THEN j.entry END
FROM unnest($1::smallint[], $2::bigint[]) AS v (shard, seq),
     LATERAL (SELECT seq, id, entry FROM journal WHERE shard = v.shard AND seq >= v.seq ORDER BY seq) AS j`

// selectShards reads all that is needed to rebuild views. It is one statement, so that the fold mark, the tables and the entries are
// all of one moment.
const selectShards = `
SELECT f.shard, f.mark, l.ids, l.starts, l.heads, l.hidden, l.revivals, o.partitions, o.producers, o.firsts, j.ids, j.entries
FROM folds AS f,
     LATERAL (SELECT array_agg(partition_id) AS ids, array_agg(start_offset) AS starts, array_agg(head) AS heads,
                     array_agg(hidden) AS hidden, array_agg(revived_at) AS revivals
              FROM logs WHERE shard = f.shard AND NOT deleted) AS l,
     LATERAL (SELECT array_agg(partition_id) AS partitions, array_agg(producer_id) AS producers, array_agg(open_since) AS firsts
              FROM producers WHERE shard = f.shard AND open_since IS NOT NULL) AS o,
     LATERAL (SELECT array_agg(id ORDER BY seq) AS ids, array_agg(entry ORDER BY seq) AS entries
              FROM journal WHERE shard = f.shard AND seq >= f.mark) AS j
WHERE f.shard = ANY ($1)`

// A catchUp brings views up to date. It adds its statements to the caller's round trip, and makes none of its own.
type catchUp struct {
	views   *Views
	began   time.Time
	reports map[ledger.Shard]*report
}

// A report is what Postgres said of one shard.
type report struct {
	from ledger.Tip                         // The view's tip when the read was queued. It is zero if the view is being rebuilt.
	logs map[ledger.PartitionID]*ledger.Log // The logs in the plain tables, if the view is being rebuilt.
	mark ledger.Seq
	run  []link
	err  error
}

func (r *report) add(tip ledger.Tip, packed []byte) {
	l := link{tip: tip}
	if len(r.run) > 0 && r.err == nil {
		l.entry, r.err = ledger.UnpackEntry(packed)
	}
	r.run = append(r.run, l)
}

func (r *report) newest() ledger.Tip { return r.run[len(r.run)-1].tip }

// queueCatchUp queues the reads for those of the shards that are not stopped. Call apply on the result once db has been sent.
func (vs *Views) queueCatchUp(db *pg.Pipeline, shards []ledger.Shard) *catchUp {
	c := &catchUp{views: vs, began: time.Now(), reports: make(map[ledger.Shard]*report, len(shards))}
	var loaded, missing []int16
	var seqs []int64
	for _, id := range shards {
		sh := &vs.shards[id]
		sh.mu.Lock()
		switch {
		case sh.view != nil:
			c.reports[id] = &report{from: sh.view.Tip()}
			loaded, seqs = append(loaded, int16(id)), append(seqs, int64(sh.view.Tip().Seq))
		case !sh.isStopped():
			c.reports[id] = &report{}
			missing = append(missing, int16(id))
		}
		sh.mu.Unlock()
	}
	if len(loaded) > 0 {
		c.queueEntries(db, loaded, seqs)
	}
	if len(missing) > 0 {
		c.queueRebuilds(db, missing)
	}
	return c
}

func (c *catchUp) queueEntries(db *pg.Pipeline, shards []int16, seqs []int64) {
	var shard int16
	var mark, seq, id int64
	var packed []byte
	pg.EachRow(db.Queue(selectEntriesFrom, shards, seqs), []any{&shard, &mark, &seq, &id, &packed}, func() error {
		r := c.reports[ledger.Shard(shard)]
		r.mark = ledger.Seq(mark)
		r.add(ledger.Tip{Seq: ledger.Seq(seq), ID: id}, packed)
		return nil
	})
}

func (c *catchUp) queueRebuilds(db *pg.Pipeline, shards []int16) {
	var shard int16
	var mark int64
	var partitions, starts, heads, revivals, ids []int64
	var hidden []bool
	var openIn, openBy, openSince []int64
	var entries [][]byte
	dest := []any{&shard, &mark, &partitions, &starts, &heads, &hidden, &revivals, &openIn, &openBy, &openSince, &ids, &entries}
	pg.EachRow(db.Queue(selectShards, shards), dest, func() error {
		r := c.reports[ledger.Shard(shard)]
		r.mark, r.logs = ledger.Seq(mark), make(map[ledger.PartitionID]*ledger.Log, len(partitions))
		for i, id := range partitions {
			r.logs[ledger.PartitionID(id)] = &ledger.Log{
				Start: ledger.Offset(starts[i]), Head: ledger.Offset(heads[i]), Hidden: hidden[i], RevivedAt: ledger.Offset(revivals[i]),
			}
		}
		for i, id := range openIn {
			if l := r.logs[ledger.PartitionID(id)]; l != nil {
				l.Open = append(l.Open, ledger.OpenTransaction{Producer: ledger.ProducerID(openBy[i]), First: ledger.Offset(openSince[i])})
			}
		}
		for i, id := range ids {
			r.add(ledger.Tip{Seq: r.mark + ledger.Seq(i), ID: id}, entries[i])
		}
		if len(ids) == 0 {
			r.err = errors.New("the journal is empty")
		}
		return nil
	})
}

// apply updates the views, and drops any that has diverged from the journal. Afterwards c.reports holds only the shards whose newest
// entry is now known.
func (c *catchUp) apply() {
	for id, r := range c.reports {
		sh := &c.views.shards[id]
		sh.mu.Lock()
		if diverged := r.logs == nil && (len(r.run) == 0 || r.run[0].tip != r.from); diverged {
			sh.replace(nil)
			delete(c.reports, id)
		} else if err := c.advance(sh, r); err != nil {
			c.views.stop(id, err)
			delete(c.reports, id)
		} else {
			c.views.overhear(id, r.run)
		}
		sh.mu.Unlock()
	}
}

func (c *catchUp) advance(sh *shard, r *report) error {
	if r.err != nil {
		return r.err
	}
	if r.logs != nil && (sh.view == nil || sh.view.Tip().Seq < r.mark) {
		c.views.metrics.rebuilds.Inc()
		sh.replace(ledger.NewView(r.run[0].tip, r.logs))
	}
	return sh.extend(r.run, r.mark, c.began)
}

// stop makes this process refuse a shard's reads and writes, after an entry that it could not understand. To go on past that entry
// would hand out its offsets again. The caller holds the shard's mutex.
func (vs *Views) stop(id ledger.Shard, cause error) {
	sh := &vs.shards[id]
	if sh.stopped == nil {
		vs.pool.Log.Error("stopped serving a shard", "shard", id, "err", cause)
	}
	sh.replace(nil)
	sh.stopped, sh.stoppedAt = cause, time.Now()
}
