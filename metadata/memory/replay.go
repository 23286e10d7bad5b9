package memory

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata/internal/pg"
	"github.com/silt/silt/metadata/internal/redo"
	"github.com/silt/silt/metadata/journal"
)

const (
	// bytesPerCommit bounds the records that one transaction replays. Postgres cannot clear away a row's old versions inside a
	// transaction, so a long one that updates the same row again and again gets slower and slower.
	bytesPerCommit = 256 << 10
	// maxFailedRecords is how many records Postgres may reject before the replay gives up.
	maxFailedRecords = 100
	// constraintViolated begins the SQLSTATE of every statement that would break a constraint.
	constraintViolated = "23"
)

const selectDepositParts = `SELECT life, part FROM deposits WHERE roll = $1 ORDER BY life, part`

const selectDepositPart = `SELECT packed FROM deposits WHERE roll = $1 AND life = $2 AND part = $3`

// An outcome is found by its deposits and not by its roll call, because a restart in the middle of a recovery begins a new roll call.
// If the row of the healer's writer is gone, the archive has been loaded over that replay and has undone it.
const selectOutcome = `
SELECT outcome FROM replays WHERE lives && $1 AND EXISTS (SELECT FROM writers WHERE id = healer) ORDER BY written_at LIMIT 1`

const insertOutcome = `INSERT INTO replays (lives, healer, outcome) VALUES ($1, $2, $3)`

const raiseStamps = `SELECT setval('offset_order', greatest($1, nextval('offset_order')))`

// An Outcome says what a replay has brought back.
type Outcome struct {
	// Complete is set if the database now has everything that was acknowledged, so that no offset can be given out a second time.
	Complete bool `json:"complete"`
	// Writers are the processes that remembered all their commits. Any batch that one of them acknowledged is now in the database, or
	// is in Lost.
	Writers []segment.WriterID `json:"writers"`
	// Lost is where the batches lie whose commits could not be replayed.
	Lost []segment.Range `json:"lost"`
	// Replayed and Refused count records. A record is refused if it builds on a commit that nobody remembers.
	Replayed int `json:"replayed"`
	Refused  int `json:"refused"`
}

// Replay rolls the database forward by the deposits of a roll call. Nothing else may write to the database meanwhile. silent says that
// a gateway which may have committed has made no deposit. The store must have registered a writer for this recovery.
//
// Replay may be killed and called again. An outcome that is not complete is stored and returned again, because the salvage that
// follows it puts other entries in the places of the lost ones. A deposit that came later is then not replayed. A complete outcome is
// worked out anew, since it holds only for the deposits that it was made from.
func (s *Store) Replay(ctx context.Context, roll int64, silent bool) (Outcome, error) {
	parts, err := s.listParts(ctx, roll)
	if err != nil {
		return Outcome{}, err
	}
	lives := slices.Sorted(maps.Keys(parts))
	outcome, found, err := s.earlierOutcome(ctx, lives)
	if err != nil || found {
		return outcome, err
	}
	var deposits []*redo.Deposit
	for _, life := range lives {
		d, err := s.readDeposit(ctx, roll, life, parts[life])
		if errors.Is(err, redo.ErrUnreadable) {
			s.pool.Log.Warn("going on without a gateway's memory", "err", err)
			silent = true
			continue
		} else if err != nil {
			return Outcome{}, err
		}
		deposits, silent = append(deposits, d), silent || d.Partial
		if !d.Partial {
			outcome.Writers = append(outcome.Writers, d.Writer)
		}
	}
	plan, err := s.rollForward(ctx, deposits, silent)
	if err != nil {
		return Outcome{}, fmt.Errorf("replay: %w", err)
	}
	outcome.Complete, outcome.Replayed, outcome.Refused = plan.Whole && !silent, len(plan.Replay), len(plan.Refused)
	if outcome.Lost, err = plan.Lost(); err != nil {
		return Outcome{}, fmt.Errorf("replay: %w", err)
	}
	return outcome, s.pool.Work.Transact(ctx, func(tx *pg.Pipeline) error {
		tx.Queue(raiseStamps, newestStamp(deposits))
		if !outcome.Complete {
			tx.Queue(insertOutcome, append([]int64{}, lives...), s.segments.Writer(), outcome)
		}
		return nil
	})
}

func newestStamp(deposits []*redo.Deposit) (stamp int64) {
	for _, d := range deposits {
		stamp = max(stamp, d.NewestStamp)
	}
	return stamp
}

// listParts returns the number of parts in each of a roll call's deposits, by their lives.
func (s *Store) listParts(ctx context.Context, roll int64) (map[int64]int, error) {
	parts := map[int64]int{}
	var life int64
	db := s.pool.Work.Pipeline()
	pg.EachRow(db.Queue(selectDepositParts, roll), []any{&life, nil}, func() error {
		parts[life]++
		return nil
	})
	return parts, db.Send(ctx)
}

func (s *Store) earlierOutcome(ctx context.Context, lives []int64) (outcome Outcome, found bool, err error) {
	db := s.pool.Work.Pipeline()
	pg.EachRow(db.Queue(selectOutcome, lives), []any{&outcome}, func() error {
		found = true
		return nil
	})
	err = db.Send(ctx)
	return outcome, found, err
}

// readDeposit reads in one snapshot, because the deposit's process may be writing it again.
func (s *Store) readDeposit(ctx context.Context, roll, life int64, parts int) (*redo.Deposit, error) {
	var packed, part []byte
	err := s.pool.Work.Snapshot(ctx, func(tx *pg.Pipeline) error {
		for i := range parts {
			pg.ScanRow(tx.Queue(selectDepositPart, roll, life, i), &part)
			if err := tx.Send(ctx); err != nil {
				return err
			}
			packed = append(packed, part...)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return redo.UnpackDeposit(packed)
}

// rollForward makes a plan and carries it out. If Postgres rejects a record, it plans again without that one, which would otherwise
// keep the database closed for good.
func (s *Store) rollForward(ctx context.Context, deposits []*redo.Deposit, silent bool) (*redo.Plan, error) {
	failed := map[*redo.Record]bool{}
	for {
		plan, err := s.plan(ctx, deposits, redo.Base{Wary: silent, Failed: failed})
		if err != nil {
			return nil, err
		}
		culprit, err := s.carryOut(ctx, plan.Replay)
		if culprit == nil || len(failed) == maxFailedRecords {
			return plan, err
		}
		s.pool.Log.Warn("a remembered commit cannot be replayed", "err", err)
		failed[culprit] = true
	}
}

func (s *Store) plan(ctx context.Context, deposits []*redo.Deposit, base redo.Base) (*redo.Plan, error) {
	var steps []redo.Step
	consumed := map[ledger.Shard]bool{}
	for _, d := range deposits {
		steps = append(steps, d.Seen.Steps...)
		for _, r := range d.Records {
			steps = append(steps, r.Steps...)
			for _, in := range r.Inputs {
				consumed[in.Partition.Shard] = true
			}
		}
	}
	db := s.pool.Work.Pipeline()
	if err := queueBase(db, &base, steps); err != nil {
		return nil, err
	}
	if err := db.Send(ctx); err != nil {
		return nil, err
	}
	if !base.Wary {
		if plan, err := redo.NewPlan(deposits, base); err != nil || plan.Whole {
			return plan, err
		}
	}
	views, err := journal.ReadViews(ctx, s.pool, slices.Collect(maps.Keys(consumed)))
	if err != nil {
		return nil, err
	}
	base.Wary, base.Views = true, views
	return redo.NewPlan(deposits, base)
}

// queueBase queues the reads of the journals' tips, and of the positions of the steps' chains.
func queueBase(db *pg.Pipeline, base *redo.Base, steps []redo.Step) error {
	journal.QueueTips(db, &base.Tips)
	base.Positions = map[string]int64{}
	for _, step := range steps {
		if _, queued := base.Positions[step.Name]; queued {
			continue
		}
		base.Positions[step.Name] = 0
		args, err := step.Read.Args()
		if err != nil {
			return err
		}
		var position int64
		pg.EachRow(db.Queue(step.Read.SQL, args...), []any{&position}, func() error {
			base.Positions[step.Name] = position
			return nil
		})
	}
	return nil
}

// carryOut replays records in order, many to a commit. If one of them breaks a constraint, it returns that record with the error.
func (s *Store) carryOut(ctx context.Context, records []*redo.Record) (culprit *redo.Record, err error) {
	for len(records) > 0 && err == nil {
		n := 0
		for bytes := int64(0); n < len(records) && bytes < bytesPerCommit; n++ {
			bytes += records[n].Bytes()
			if records[n].Stamp == 0 && len(records[n].Statements) > 0 {
				bytes = bytesPerCommit // It has groups' offsets, each of which may unpack a block. Its size says little of its work.
			}
		}
		culprit, err = s.commit(ctx, records[:n])
		records = records[n:]
	}
	return culprit, err
}

func (s *Store) commit(ctx context.Context, records []*redo.Record) (culprit *redo.Record, _ error) {
	var owners []*redo.Record // Of each statement that has not yet succeeded.
	err := s.pool.Work.Transact(ctx, func(tx *pg.Pipeline) error {
		var entries []redo.Entry
		for _, r := range records {
			entries = append(entries, r.Entries...)
			for _, statement := range r.Statements {
				args, err := statement.Args()
				if err != nil {
					return err
				}
				tx.Queue(statement.SQL, args...).Exec(func(pgconn.CommandTag) error {
					owners = owners[1:]
					return nil
				})
				owners = append(owners, r)
			}
		}
		journal.QueueEntries(tx, entries)
		return nil
	})
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok && strings.HasPrefix(failure.Code, constraintViolated) && len(owners) > 0 {
		return owners[0], err
	}
	return nil, err
}
