package catalog

import (
	"context"
	"fmt"

	"github.com/google/uuid"

	"github.com/silt/silt/internal/topicconfig"
	"github.com/silt/silt/metadata/internal/pg"
)

// MaxTables is how many tables a cluster can have.
const MaxTables = 10_000

// ErrFull means that a topic gets no table until another is dropped.
var ErrFull = fmt.Errorf("a cluster can have %d tables; drop one with `silt tables drop`", MaxTables)

// Tables are created and renamed under this lock.
const lockNames = `SELECT pg_advisory_xact_lock(hashtext('silt tables'))`

const selectTopic = `
SELECT name, coalesce(configs->>'iceberg.mode', 'off') FROM (SELECT * FROM topics WHERE id = $1 OFFSET 0) AS t WHERE deleted_at IS NULL`

const countTables = `SELECT count(*) FROM iceberg_tables`

const setAside = `UPDATE iceberg_tables SET name = name || $3 WHERE name = $1 AND NOT dropped AND id <> $2`

const upsertTable = `
INSERT INTO iceberg_tables (id, name, folder, topic_id, topic, mode) VALUES ($1, $2, $3, $4, $5, $6)
ON CONFLICT (id) DO UPDATE SET name = excluded.name, topic = excluded.topic`

// Open returns the table that a topic's records go to in its present mode, and creates it if there is none. It fails with
// ErrNotFound if the topic is deleted or its mode is off.
//
// That table has the topic's name, with underscores for dots. Another table may have the name: that of a deleted topic, or this
// topic's in the other mode. It keeps all its rows, and gets a suffix to its name.
func (s *Store) Open(ctx context.Context, topicID [16]byte) (Table, error) {
	var opened []Table
	err := s.pool.Work.Transact(ctx, func(tx *pg.Pipeline) error {
		var topic string
		var existing []Table
		var count int
		mode := topicconfig.NoTable
		tx.Queue(lockNames)
		pg.EachRow(tx.Queue(selectTopic, topicID), []any{&topic, &mode}, func() error { return nil })
		queueTables(tx, &existing, selectByTopic, topicID)
		pg.ScanRow(tx.Queue(countTables), &count)
		if err := tx.Send(ctx); err != nil {
			return err
		}
		if mode == topicconfig.NoTable {
			return pg.ErrNotFound
		}
		id, name, isNew := uuid.New(), topicconfig.NameKey(topic), true
		suffix := fmt.Sprintf("_old_%x", id[:4])
		for _, t := range existing {
			if t.Mode == mode && t.Name == name {
				opened = []Table{t}
				return nil
			} else if t.Mode == mode {
				id, isNew = t.ID, false
			}
		}
		if isNew && count >= MaxTables {
			return ErrFull
		}
		tx.Queue(setAside, name, id, suffix)
		tx.Queue(upsertTable, id, name, Folder+name+"/"+id.String()+"/", topicID, topic, mode)
		queueTables(tx, &opened, selectByID, id)
		return nil
	})
	return only(opened, err)
}
