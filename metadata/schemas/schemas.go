// Package schemas stores the schema registry: schemas by id, the versions of subjects, and their settings. It does not parse schemas.
//
// A caller reads a Subject, decides on a change without holding any lock, and passes that Subject back with the change. The change
// fails with ErrConflict if the subject is no longer the same. Its API may change.
package schemas

import (
	"context"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/silt/silt/metadata/internal/pg"
	"github.com/silt/silt/metadata/internal/recent"
	"github.com/silt/silt/metadata/internal/redo"
)

// cacheBytes bounds the schemas that a process keeps in memory, and noteBytes its Notes.
const (
	cacheBytes = 64 << 20
	noteBytes  = 16 << 20
)

// readers is how many of the pool's connections may read the registry at once.
const readers = 3

const (
	selectHead    = `SELECT version, purges, next_id, archived_id, entries, bytes FROM schema_registry WHERE one`
	selectVersion = `SELECT version FROM schema_registry WHERE one`
)

var registryChain = redo.Chain{Name: "schema registry", Read: redo.NewStatement(selectVersion)}

// A head is the row of schema_registry.
type head struct {
	version, purges    int64
	nextID, archivedID int64
	Usage
}

func (h *head) fields() []any {
	return []any{&h.version, &h.purges, &h.nextID, &h.archivedID, &h.Entries, &h.Bytes}
}

// Usage is what counts against the registry's limits.
type Usage struct {
	Entries int64 // Ids, versions, and subjects with settings.
	Bytes   int64 // Of the schemas.
}

// A Store reads and changes the registry, and keeps recently read schemas in memory.
type Store struct {
	pool *pg.Pool
	// writing lets one of this process's changes at a time wait for the registry's lock, so that they take only one connection.
	writing *semaphore.Weighted
	// reading keeps a flood of requests from taking the connections that fetches need.
	reading *semaphore.Weighted
	known   atomic.Pointer[knowledge]
}

// knowledge is what a process has read from one life of the database.
type knowledge struct {
	cache atomic.Pointer[cache]

	mu   sync.Mutex
	head head // The newest that was read.
}

// A cache holds what only a permanent deletion can make untrue. It is replaced after one, so a read that was under way at that
// moment fills a cache that nobody uses any more.
type cache struct {
	schemas recent.Map[ID, *Schema]
	notes   Notes
}

// Notes holds texts that a caller has worked out about schemas, and that stay true until something is deleted for good.
type Notes = recent.Map[NoteKey, string]

// A NoteKey says which schema a note is about, and what it says of it.
type NoteKey struct {
	ID    ID
	About string
}

func newCache() *cache {
	return &cache{schemas: recent.Map[ID, *Schema]{MaxBytes: cacheBytes}, notes: Notes{MaxBytes: noteBytes}}
}

// New returns a Store that uses the pool.
func New(pool *pg.Pool) *Store {
	s := &Store{pool: pool, writing: semaphore.NewWeighted(1), reading: semaphore.NewWeighted(readers)}
	s.Forget()
	return s
}

// Forget drops all that the process has read, as it must after the database may have lost commits.
func (s *Store) Forget() {
	k := &knowledge{}
	k.cache.Store(newCache())
	s.known.Store(k)
}

// Notes returns the current notes. Call it before the reads on which a new note rests.
func (s *Store) Notes() *Notes { return &s.known.Load().cache.Load().notes }

func (k *knowledge) learn(h head) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if h.purges > k.head.purges {
		k.cache.Store(newCache())
	}
	if h.version > k.head.version {
		k.head = h
	}
}

func (k *knowledge) newest() head {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.head
}

// Usage returns the registry's size as this process last read it.
func (s *Store) Usage() Usage { return s.known.Load().newest().Usage }

// Seen says how far this process has seen the registry get.
func (s *Store) Seen() redo.Step {
	version := s.known.Load().newest().version
	return redo.Step{Chain: registryChain, From: version, To: version}
}

// Refresh finds out whether another process has deleted something for good, and empties the cache if so.
func (s *Store) Refresh(ctx context.Context) error { return s.read(ctx, func(*pg.Pipeline) {}) }

// read sends the statements that queue adds, in one round trip. It reads the head last, so that Seen covers all that they found.
func (s *Store) read(ctx context.Context, queue func(*pg.Pipeline)) error {
	if err := s.reading.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.reading.Release(1)
	known, db := s.known.Load(), s.pool.Work.Pipeline()
	queue(db)
	var h head
	pg.ScanRow(db.Queue(selectHead), h.fields()...)
	if err := db.Send(ctx); err != nil {
		return err
	}
	known.learn(h)
	return nil
}
