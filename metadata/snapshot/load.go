package snapshot

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/silt/silt/internal/archive"
	"github.com/silt/silt/metadata/internal/pg"
)

// TRUNCATE costs the same for any size, but it makes new files and blocks readers. So a table is emptied with DELETE unless it is
// larger than 8 MiB.
const selectLoadHints = `
SELECT name, (SELECT count(*) > 1 FROM pg_index WHERE indrelid = name::regclass AND indisunique),
       pg_relation_size(name::regclass) > 8 << 20 AND has_table_privilege(name, 'TRUNCATE')
FROM archived_tables`

// Views are built from the entry at the fold mark onwards, and the next commit takes the number after the newest.
const selectTornShards = `
SELECT ARRAY(SELECT shard FROM shards LEFT JOIN folds AS f USING (shard),
                  LATERAL (SELECT count(*) AS entries, max(seq) AS newest FROM journal WHERE shard = shards.shard AND seq >= f.mark) AS j
             WHERE j.entries IS DISTINCT FROM j.newest - f.mark + 1 ORDER BY shard)`

// Load replaces the contents of the archived tables by what a plan's steps give, and has the archive go on from resume. It is one
// transaction, so it changes nothing if it fails or is killed. No other process may use the database meanwhile.
//
// Columns are matched by name. If a step has an older schema, the columns that it lacks get their defaults, and tables and columns
// that have been dropped since are skipped. A step with a newer schema fails with archive.ErrNewer.
func (s *Store) Load(ctx context.Context, steps iter.Seq2[archive.Step, error], resume Resume) error {
	return s.pool.Work.Bulk(ctx, func(tx *pg.Pipeline) error {
		QueueCaptureOff(tx)
		tables, err := beginLoad(ctx, tx)
		if err != nil {
			return err
		}
		for step, err := range steps {
			if err != nil {
				return err
			}
			if err := loadStep(ctx, tables, step); err != nil {
				return fmt.Errorf("load %s: %w", step.Key(), err)
			}
		}
		for _, name := range slices.Sorted(maps.Keys(tables)) {
			if err := tables[name].finish(ctx); err != nil {
				return fmt.Errorf("load table %s: %w", name, err)
			}
		}
		QueueResume(tx, resume)
		return checkJournal(ctx, tx)
	})
}

func beginLoad(ctx context.Context, tx *pg.Pipeline) (map[string]*tableLoad, error) {
	var tables []Table
	var name string
	var hints loadHints
	hintsOf := map[string]loadHints{}
	QueueTables(tx, &tables)
	pg.EachRow(tx.Queue(selectLoadHints), []any{&name, &hints.otherUnique, &hints.truncate}, func() error {
		hintsOf[name] = hints
		return nil
	})
	if err := tx.Send(ctx); err != nil {
		return nil, err
	}
	loads := map[string]*tableLoad{}
	for _, t := range tables {
		loads[t.Name] = &tableLoad{Table: t, loadHints: hintsOf[t.Name], tx: tx}
	}
	return loads, nil
}

func loadStep(ctx context.Context, tables map[string]*tableLoad, step archive.Step) error {
	own := pg.OwnSchema()
	if step.Schema > own {
		return fmt.Errorf("it was %w: its schema has version %d, and this release knows %d", archive.ErrNewer, step.Schema, own)
	}
	for _, section := range step.Sections {
		t, known := tables[section.Table]
		switch {
		case known:
			if err := t.add(ctx, section, origin{scanned: !step.Changes, older: step.Schema < own}); err != nil {
				return fmt.Errorf("table %s: %w", t.Name, err)
			}
		case step.Schema == own:
			return fmt.Errorf("the database does not archive a table %q", section.Table)
		}
	}
	return nil
}

func checkJournal(ctx context.Context, tx *pg.Pipeline) error {
	var torn []int16
	pg.ScanRow(tx.Queue(selectTornShards), &torn)
	if err := tx.Send(ctx); err != nil || len(torn) == 0 {
		return err
	}
	return fmt.Errorf("%w: it lacks entries of the journals of shards %v", archive.ErrBroken, torn)
}
