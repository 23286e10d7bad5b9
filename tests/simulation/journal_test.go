package simulation

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/segments"
)

// A shard is one journal, and the plain tables as they were at its last fold.
type shard struct {
	journal   [][]byte
	mark      ledger.Seq
	logs      map[ledger.PartitionID]ledger.Log
	producers map[ledger.ProducerKey]ledger.Producer
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func (s *shard) after(seq ledger.Seq) (entries []*ledger.Entry) {
	for _, packed := range s.journal[seq:] {
		entries = append(entries, must(ledger.UnpackEntry(packed)))
	}
	return entries
}

func (db *database) append(entries ledger.Entries) {
	for shard, e := range entries {
		db.shards[shard].journal = append(db.shards[shard].journal, e.Pack())
	}
}

func (db *database) fold(shard ledger.Shard) {
	s := &db.shards[shard]
	folded := ledger.Fold(s.after(s.mark))
	s.mark = ledger.Seq(len(s.journal))
	for _, l := range folded.Logs {
		before := s.logs[l.Partition]
		s.logs[l.Partition] = ledger.Log{Start: max(before.Start, l.Start), Head: max(before.Head, l.Head)}
		db.rows[l.Partition] = append(db.rows[l.Partition], ledger.Rows(ledger.Partition{ID: l.Partition, Shard: shard}, l.Slices)...)
		db.aborted[l.Partition] = append(db.aborted[l.Partition], l.Aborted...)
	}
	for _, c := range folded.Producers {
		s.producers[c.Key] = must(ledger.UnpackProducer(c.Producer.Pack()))
	}
}

func (s *shard) rebuild() *ledger.View {
	logs := map[ledger.PartitionID]*ledger.Log{}
	for id, log := range s.logs {
		logs[id] = &log
	}
	for key, p := range s.producers {
		if log := logs[key.Partition]; p.Open {
			log.Open = append(log.Open, ledger.OpenTransaction{Producer: key.Producer, First: p.OpenSince})
		}
	}
	return ledger.NewView(ledger.Tip{Seq: s.mark}, logs)
}

// withView brings the process's view of a shard up to date, and calls use with it. The caller holds the database's lock.
func (p *process) withView(shard ledger.Shard, use func(*ledger.View)) {
	p.viewing.Lock()
	defer p.viewing.Unlock()
	s, v := &p.db.shards[shard], p.views[shard]
	if trimmed := v != nil && v.Tip().Seq < s.mark && p.luck.IntN(2) == 0; v == nil || trimmed {
		v = s.rebuild()
	}
	for _, e := range s.after(v.Tip().Seq) {
		must(0, v.Apply(ledger.Tip{Seq: v.Tip().Seq + 1}, e))
	}
	v.Evict(s.mark)
	p.views[shard] = v
	use(v)
}

// scratch returns the state that the ledger needs to decide about some producers' batches. The caller holds the database's lock.
func (p *process) scratch(keys ...ledger.ProducerKey) *ledger.Scratch {
	scratch := ledger.NewScratch()
	for _, key := range keys {
		shard := partitions[key.Partition].Shard
		s := &p.db.shards[shard]
		needs := ledger.Needs{Partitions: []ledger.PartitionID{key.Partition}, Producers: []ledger.ProducerKey{key}}
		rows := ledger.StoredProducers{Mark: s.mark, Producers: map[ledger.ProducerKey]ledger.Producer{key: s.producers[key]}}
		p.withView(shard, func(v *ledger.View) {
			if !v.CopyTo(scratch, shard, needs, rows) {
				panic("a view wants rows that are newer than the fold mark")
			}
		})
	}
	return scratch
}

// Commit implements segmenter.Journal, as do the methods after it.
func (p *process) Commit(ctx context.Context, chunks []ledger.Chunk, admit func()) ([][]ledger.Verdict, error) {
	if chunks[0].Segment.Writer != chunks[len(chunks)-1].Segment.Writer {
		return nil, metadata.ErrTooLate
	}
	if ctx.Err() != nil || p.travel(p.databaseRoute()) != nil {
		return nil, metadata.ErrUnavailable
	}
	admit() // This stands for a presumed try that Postgres refuses.
	verdicts, err := p.commit(chunks, admit, p.travel(p.databaseRoute()) != nil)
	if errors.Is(err, metadata.ErrClosed) {
		return nil, err
	}
	// If the reply is lost, the real store keeps asking Postgres until it has settled the outcome. Seal stands in for that call.
	for lost := p.travel(p.databaseRoute()); lost != nil; _, lost = p.Seal(ctx, chunks[0].Segment) {
		if !sleep(ctx, 100*time.Millisecond) {
			return nil, metadata.ErrUnknown
		}
	}
	if chunks[0].Segment.Writer != p.Writer() { // The database has been recovered since the chunks were named.
		return nil, metadata.ErrUnknown
	}
	return verdicts, err
}

func (p *process) commit(chunks []ledger.Chunk, admit func(), commitIsLost bool) ([][]ledger.Verdict, error) {
	db, first := p.db, chunks[0]
	db.mu.Lock()
	defer db.mu.Unlock()
	if err := p.admit(); err != nil {
		return nil, err
	}
	if first.Segment.Writer != p.Writer() {
		return nil, metadata.ErrUnknown
	}
	refusal, allowed := metadata.ErrTooLate, db.mayCommit(first.Segment)
	if first.Spooled {
		refusal, allowed = metadata.ErrSealed, db.describe(first.Segment).State == segments.Unsealed
	}
	if !allowed {
		return nil, refusal
	}
	scratch, transaction := p.scratch(keysOf(chunks...)...), db.transaction.clone()
	scratch.Transactions = map[string]*ledger.Transaction{transactionalID: &transaction.Transaction}
	admit()
	decision := ledger.Decide(scratch, chunks, time.Now().UnixMilli())
	if commitIsLost {
		p.seal(first.Segment)
		return nil, refusal
	}

	rows, length := rowsOf(chunks, decision.Verdicts), db.describe(first.Segment).Bytes
	transactional := slices.ContainsFunc(chunks, func(c ledger.Chunk) bool {
		return slices.ContainsFunc(c.Batches, func(b ledger.Batch) bool { return b.Transaction != nil })
	})
	p.remember(record{
		entries: decision.Entries,
		fits: func(db *database) bool {
			return (!first.Spooled || db.isOpenAt(first.Segment, length)) && (!transactional || db.transaction.version == transaction.version)
		},
		apply: func(db *database) {
			if len(decision.Enrolled) > 0 {
				db.setTransaction(transaction)
			}
			db.extend(rows)
		},
	})
	for shard := range decision.Entries {
		p.withView(shard, func(*ledger.View) {}) // A process's views have its own commits at once.
	}
	return decision.Verdicts, nil
}

func keysOf(chunks ...ledger.Chunk) (keys []ledger.ProducerKey) {
	for _, c := range chunks {
		for _, b := range c.Batches {
			key, _ := b.ProducerKey()
			keys = append(keys, key)
		}
	}
	return keys
}

// rowsOf returns what each chunk adds to its segment's row. The State is Stored if the chunk is a segment of its own.
func rowsOf(chunks []ledger.Chunk, verdicts [][]ledger.Verdict) []segments.Segment {
	rows := make([]segments.Segment, len(chunks))
	for i, c := range chunks {
		rows[i] = segments.Segment{ID: c.Segment, Bytes: c.Bytes}
		if !c.Spooled {
			rows[i].State = segments.Stored
		}
		for j, v := range verdicts[i] {
			if v.Outcome == ledger.Stored {
				rows[i].LiveBytes += c.Batches[j].Length
			}
		}
	}
	return rows
}

func (db *database) extend(rows []segments.Segment) {
	for _, s := range rows {
		if s.State == segments.Stored {
			db.add(s)
			continue
		}
		row := db.segments[s.ID]
		row.Bytes, row.LiveBytes = s.Bytes, row.LiveBytes+s.LiveBytes
	}
}

func (db *database) setTransaction(t transactionRow) {
	db.transaction = t.clone()
	db.transaction.version++
}

// DoneThrough raises the writer's floor. The segmenter calls it while it holds its lock, so the update runs in the background.
func (p *process) DoneThrough(through segment.ID) {
	if through.Writer != p.Writer() {
		return
	}
	go func() {
		_ = update(p.ctx, p, func(db *database) error { // If this fails, the next call raises the floor.
			db.floors[through.Writer] = max(db.floors[through.Writer], through.Number)
			return nil
		})
	}()
}

func (p *process) StillEarly(b *ledger.Batch) bool {
	p.viewing.Lock()
	defer p.viewing.Unlock()
	key, _ := b.ProducerKey()
	v := p.views[b.Partition.Shard]
	if v == nil {
		return true
	}
	producer, known := v.Producer(key)
	return !known || producer.Judge(b).Outcome == ledger.Early
}

func (p *process) MayHaveForgotten(id ledger.ProducerID) bool {
	return int64(id) <= p.forgottenThrough.Load()
}

// A transactionChange changes a transactional id, and returns the markers that this calls for. spare is an unused producer id.
type transactionChange func(t *ledger.Transaction, spare ledger.ProducerID) (*ledger.Ending, error)

// changeTransaction stores a change together with its markers, and returns the producer's next identity.
func (p *process) changeTransaction(change transactionChange) (ledger.Identity, error) {
	return query(p.ctx, p, func(db *database) (ledger.Identity, error) {
		t := db.transaction.clone()
		ending, err := change(&t.Transaction, ledger.ProducerID(p.names.Add(1)))
		if err != nil {
			return ledger.Nobody, err
		}
		r := record{
			fits:  func(db *database) bool { return db.transaction.version == t.version },
			apply: func(db *database) { db.setTransaction(t) },
		}
		if ending != nil {
			var keys []ledger.ProducerKey
			for _, enrolled := range ending.Partitions {
				keys = append(keys, ending.Key(enrolled))
			}
			r.entries, _ = ledger.End(p.scratch(keys...), ending, time.Now().UnixMilli()) // No shard is ever full.
		}
		p.remember(r)
		return t.Identity, nil
	})
}
