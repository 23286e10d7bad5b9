// Package catalog stores which Iceberg tables there are, and where the metadata file of each one is. It does not read those files.
//
// A process that writes a table calls Open for the topic, Take for the table's lease, and then Commit for each new metadata file.
//
// Commits are archived but not remembered. A database that loses commits goes back to an earlier metadata file, whose offsets say
// where to go on. So a writer waits for the archive before it deletes a file. Its API may change.
package catalog

import (
	"context"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/topicconfig"
	"github.com/silt/silt/metadata/internal/pg"
)

const (
	// Folder holds the files of all tables in the bucket.
	Folder = "tables/"
	// Namespace is the one namespace that tables are in.
	Namespace = "silt"
)

// A Store reads and changes the catalog.
type Store struct{ pool *pg.Pool }

// New returns a Store that uses the pool.
func New(pool *pg.Pool) *Store { return &Store{pool: pool} }

// A Table is a row of the catalog.
type Table struct {
	ID      [16]byte
	Name    string
	Folder  string // The beginning of the keys of all its files. It ends with a slash.
	TopicID [16]byte
	Topic   string // The topic's name, or its last one if it has been deleted.
	Mode    topicconfig.TableMode
	State   State
	Version
	CommittedAt time.Time // Zero before the first commit.

	Attended bool   // Some process that writes tables is running.
	Leased   bool   // A process is working on this table.
	Problem  string // What last kept a process from writing the table, if nothing has succeeded since.
}

// A Version is one metadata file of a table, and the figures that it amounts to.
type Version struct {
	Location      string // The file's URL, which lies in the table's folder. It is empty before the first commit.
	MetadataBytes int64  // The file's size.

	Rows        int64
	Undecodable int64           // The rows whose record could not be decoded.
	Expired     int64           // The offsets that the topic had dropped before they were written.
	Next        []ledger.Offset // For each partition, the first offset that the table has yet to take. It may lack new partitions.
}

// A State says whether a table still gets its topic's records, or why not.
type State string

// The states of a table.
const (
	On           State = "on"
	Off          State = "off" // The topic's iceberg.mode is not the table's.
	TopicDeleted State = "topic deleted"
	Dropped      State = "dropped" // Its files have yet to be deleted.
)

// Key returns the key in the bucket of one of the table's files. It reports false if the URL lies outside the table's folder.
func (t Table) Key(url string) (string, bool) {
	_, rest, found := strings.Cut(url, "/"+t.Folder)
	return t.Folder + rest, found
}

const thisIncarnation = `(SELECT pass FROM incarnation WHERE one)`

// OFFSET 0 keeps the planner from walking the whole of the index topics_name.
const selectTables = `
SELECT t.id, t.name, folder, topic_id, coalesce(live.name, topic), mode,
       CASE WHEN dropped THEN 'dropped' WHEN live.name IS NULL THEN 'topic deleted'
            WHEN live.configs->>'iceberg.mode' = mode THEN 'on' ELSE 'off' END,
       location, metadata_bytes, row_count, undecodable, expired, next_offsets, committed_at,
       (SELECT seen_at > now() - interval '15 seconds' FROM iceberg_attendance WHERE one),
       coalesce(l.expires_at > now() AND l.incarnation = ` + thisIncarnation + `, false), coalesce(l.problem, '')
FROM iceberg_tables AS t
LEFT JOIN LATERAL (SELECT name, configs, deleted_at FROM topics WHERE id = topic_id OFFSET 0) AS live ON live.deleted_at IS NULL
LEFT JOIN LATERAL (SELECT * FROM iceberg_leases WHERE table_id = t.id OFFSET 0) AS l ON true`

const (
	selectAll     = selectTables + ` ORDER BY t.name, dropped, t.id`
	selectByID    = selectTables + ` WHERE t.id = $1`
	selectByName  = selectTables + ` WHERE t.name = $1 AND NOT dropped`
	selectByTopic = selectTables + ` WHERE topic_id = $1 AND NOT dropped ORDER BY mode`
)

func queueTables(db *pg.Pipeline, tables *[]Table, sql string, args ...any) {
	var t Table
	var committedAt int64
	columns := []any{
		&t.ID, &t.Name, &t.Folder, &t.TopicID, &t.Topic, &t.Mode, &t.State,
		&t.Location, &t.MetadataBytes, &t.Rows, &t.Undecodable, &t.Expired, &t.Next, &committedAt,
		&t.Attended, &t.Leased, &t.Problem,
	}
	pg.EachRow(db.Queue(sql, args...), columns, func() error {
		if committedAt != 0 {
			t.CommittedAt = time.UnixMilli(committedAt)
		}
		*tables = append(*tables, t)
		t = Table{}
		return nil
	})
}

func (s *Store) read(ctx context.Context, sql string, args ...any) (tables []Table, err error) {
	db := s.pool.Work.Pipeline()
	queueTables(db, &tables, sql, args...)
	err = db.Send(ctx)
	return tables, err
}

func only(tables []Table, err error) (Table, error) {
	switch {
	case err != nil:
		return Table{}, err
	case len(tables) == 0:
		return Table{}, pg.ErrNotFound
	}
	return tables[0], nil
}

// All returns every table, sorted by name. That includes the dropped ones that still have files.
func (s *Store) All(ctx context.Context) ([]Table, error) { return s.read(ctx, selectAll) }

// ByID returns a table, even a dropped one, or fails with ErrNotFound.
func (s *Store) ByID(ctx context.Context, id [16]byte) (Table, error) {
	return only(s.read(ctx, selectByID, id))
}

// ByName returns the table that has a name, or fails with ErrNotFound.
func (s *Store) ByName(ctx context.Context, name string) (Table, error) {
	if !utf8.ValidString(name) || strings.Contains(name, "\x00") { // Postgres would refuse it.
		return Table{}, pg.ErrNotFound
	}
	return only(s.read(ctx, selectByName, name))
}
