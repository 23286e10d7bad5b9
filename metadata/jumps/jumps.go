// Package jumps records each jump that followed a loss of commits, what the database knew at that moment, and how far the
// salvage of the lost chunks has got.
//
// Its API may change.
package jumps

import (
	"context"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata/internal/pg"
	"github.com/silt/silt/metadata/schemas"
)

// A Store reads and writes the records of jumps.
type Store struct{ pool *pg.Pool }

// New returns a Store that uses the pool.
func New(pool *pg.Pool) *Store { return &Store{pool: pool} }

// A Jump is the record of one jump.
type Jump struct {
	Number         int64
	At             int64              // Milliseconds, by Postgres's clock.
	FirstPartition ledger.PartitionID // The first of the partition ids that it skipped.
	Width          int64              // How many partition ids and producer ids it skipped.
	Finished       bool
	Commits        int64
	Writers        map[segment.WriterID]Writer
	// Known has the writers that have a row, and those that have expired since their segments were committed. A writer that began in
	// lost commits is never among them. Only Next sets it.
	Known map[segment.WriterID]bool
}

// Skipped reports whether a partition id is one of those that the jump skipped.
func (j Jump) Skipped(id ledger.PartitionID) bool {
	return j.FirstPartition <= id && int64(id-j.FirstPartition) < j.Width
}

// A Writer is what the database knew of a writer at a jump.
type Writer struct {
	Floor int64 // The database knew what became of every chunk with this number or a lower one.
	// Deleted is the highest number among its deleted segments. A writer opens its spooled segments in order, so each of those up to
	// this number had been given its row.
	Deleted int64
	// Lengths says, by segment number, how far each segment was committed that can hold a chunk above the floor.
	Lengths map[int64]int64
}

const selectNextJump = `
SELECT coalesce((SELECT max(number) FROM jumps), 0) + 1, next_partition_id FROM cluster WHERE one`

// A spooled segment gets its number a few seconds before its chunks do, so one at or below the floor can hold chunks above it.
// selectWriters takes the 256 newest of those, which is more than a writer makes in that time.
const selectWriters = `
SELECT w.id, w.floor, coalesce((SELECT number FROM deleted_segments WHERE writer = w.id), 0), coalesce(s.numbers, '{}'), coalesce(s.lengths, '{}')
FROM (SELECT id, max(floor) AS floor FROM (SELECT id, floor FROM writers UNION ALL SELECT writer, 0 FROM spooled) AS u GROUP BY id) AS w,
     LATERAL (SELECT array_agg(number) AS numbers, array_agg(bytes) AS lengths FROM (
         SELECT number, bytes, merged FROM segments WHERE writer = w.id AND number > w.floor
         UNION (SELECT number, bytes, merged FROM segments WHERE writer = w.id AND number <= w.floor ORDER BY number DESC LIMIT 256)
         UNION SELECT h.number, (SELECT bytes FROM segments WHERE writer = h.writer AND number = h.number), false
               FROM spooled AS h WHERE h.writer = w.id) AS known
         WHERE NOT merged AND number < $1) AS s`

const selectKnownWriters = `SELECT id FROM writers UNION ALL SELECT writer FROM deleted_segments`

const insertJump = `INSERT INTO jumps (number, jumped_at, first_partition, width) VALUES ($1, $2, $3, $4)`

const insertWriter = `INSERT INTO jump_writers (jump, writer, floor, deleted, segments, lengths) VALUES ($1, $2, $3, $4, $5, $6)`

const skipPartitionIDs = `UPDATE cluster SET next_partition_id = next_partition_id + $1 WHERE one`

const skipProducerIDs = `UPDATE producer_ids SET issued_through = issued_through + $1 WHERE one`

// A producer's earlier batches may be in a spool that is away, so any producer may have to go on from the middle of its sequence.
const forgetProducers = `UPDATE producer_ids SET forgotten_through = issued_through WHERE one`

const sealAll = `
UPDATE segments SET state = 'sealed' WHERE ctid = ANY (ARRAY(
    SELECT (SELECT ctid FROM segments WHERE writer = h.writer AND number = h.number AND state = 'open') FROM spooled AS h))`

// Next returns the jump that Record would record now, without its width.
func (s *Store) Next(ctx context.Context) (Jump, error) {
	j := Jump{Known: map[segment.WriterID]bool{}, Writers: map[segment.WriterID]Writer{}}
	db := s.pool.Work.Pipeline()
	pg.QueueClock(db, &j.At)
	pg.ScanRow(db.Queue(selectNextJump), &j.Number, &j.FirstPartition)
	var id segment.WriterID
	var floor, deleted int64
	var numbers, lengths []int64
	pg.EachRow(db.Queue(selectWriters, int64(segment.FirstSalvaged)), []any{&id, &floor, &deleted, &numbers, &lengths}, func() error {
		j.Writers[id] = writerOf(floor, deleted, numbers, lengths)
		return nil
	})
	pg.EachRow(db.Queue(selectKnownWriters), []any{&id}, func() error {
		j.Known[id] = true
		return nil
	})
	err := db.Send(ctx)
	return j, err
}

func writerOf(floor, deleted int64, numbers, lengths []int64) Writer {
	w := Writer{Floor: floor, Deleted: deleted, Lengths: make(map[int64]int64, len(numbers))}
	for i := range min(len(numbers), len(lengths)) {
		w.Lengths[numbers[i]] = lengths[i]
	}
	return w
}

// Record stores a jump that Next has returned and the caller has given a width, skips that many partition ids and producer ids,
// moves the schema ids, and seals every open segment.
func (s *Store) Record(ctx context.Context, j Jump) error {
	return s.pool.Work.Transact(ctx, func(tx *pg.Pipeline) error {
		queueSkipIDs(tx, j.Width)
		tx.Queue(forgetProducers)
		tx.Queue(insertJump, j.Number, j.At, j.FirstPartition, j.Width)
		for id, w := range j.Writers {
			numbers, lengths := []int64{}, []int64{}
			for number, length := range w.Lengths {
				numbers, lengths = append(numbers, number), append(lengths, length)
			}
			tx.Queue(insertWriter, j.Number, id, w.Floor, w.Deleted, numbers, lengths)
		}
		tx.Queue(sealAll)
		return nil
	})
}

// SkipIDs skips the partition ids, producer ids and schema ids, and records no jump.
func (s *Store) SkipIDs(ctx context.Context) error {
	return s.pool.Work.Transact(ctx, func(tx *pg.Pipeline) error {
		queueSkipIDs(tx, ledger.Leap)
		return nil
	})
}

func queueSkipIDs(tx *pg.Pipeline, width int64) {
	tx.Queue(skipPartitionIDs, width)
	tx.Queue(skipProducerIDs, width)
	schemas.QueueJump(tx, width)
}

const selectJumps = `SELECT number, jumped_at, first_partition, width, finished, commits FROM jumps ORDER BY number`

const selectJumpWriters = `SELECT jump, writer, floor, deleted, segments, lengths FROM jump_writers`

// All returns every jump, oldest first.
func (s *Store) All(ctx context.Context) (all []Jump, _ error) {
	writers := map[int64]map[segment.WriterID]Writer{}
	err := s.pool.Work.Snapshot(ctx, func(tx *pg.Pipeline) error {
		var j Jump
		pg.EachRow(tx.Queue(selectJumps), []any{&j.Number, &j.At, &j.FirstPartition, &j.Width, &j.Finished, &j.Commits}, func() error {
			j.Writers = map[segment.WriterID]Writer{}
			all, writers[j.Number] = append(all, j), j.Writers
			return nil
		})
		var id segment.WriterID
		var jump, floor, deleted int64
		var numbers, lengths []int64
		pg.EachRow(tx.Queue(selectJumpWriters), []any{&jump, &id, &floor, &deleted, &numbers, &lengths}, func() error {
			if writers[jump] != nil {
				writers[jump][id] = writerOf(floor, deleted, numbers, lengths)
			}
			return nil
		})
		return tx.Send(ctx)
	})
	return all, err
}

const selectSearched = `
SELECT coalesce((SELECT jump FROM searched_spools WHERE spool = $1), 0), coalesce((SELECT max(number) FROM jumps), 0)`

const upsertSearched = `
INSERT INTO searched_spools AS s (spool, jump) SELECT unnest($1::bigint[]), $2
ON CONFLICT (spool) DO UPDATE SET jump = greatest(s.jump, excluded.jump)`

const finishJumps = `UPDATE jumps SET finished = true WHERE number <= $1 AND NOT finished`

const selectSpools = `
SELECT ARRAY(SELECT spool FROM gateways WHERE spool <> 0 UNION SELECT unnest(holders) FROM spooled), EXISTS (SELECT FROM gateways)`

// Searched returns the newest jump after which a spool was searched for lost chunks, and the newest jump of all. 0 stands for none.
func (s *Store) Searched(ctx context.Context, spool segment.SpoolID) (searched, newest int64, err error) {
	db := s.pool.Work.Pipeline()
	pg.ScanRow(db.Queue(selectSearched, spool), &searched, &newest)
	err = db.Send(ctx)
	return searched, newest, err
}

// Finish records that the salvage after a jump has ended, and that it has searched the given spools.
func (s *Store) Finish(ctx context.Context, jump int64, spools []segment.SpoolID) error {
	return s.pool.Work.Transact(ctx, func(tx *pg.Pipeline) error {
		tx.Queue(finishJumps, jump)
		tx.Queue(upsertSearched, spools, jump)
		return nil
	})
}

// Spools returns the spools of the gateways that have a row, and those that hold a segment. known is false if no gateway has a row.
func (s *Store) Spools(ctx context.Context) (spools []segment.SpoolID, known bool, err error) {
	db := s.pool.Work.Pipeline()
	pg.ScanRow(db.Queue(selectSpools), &spools, &known)
	err = db.Send(ctx)
	return spools, known, err
}
