// Package storednames finds the names that the first release stored without decoding them, so that clients still reach their rows.
//
// Its API may change.
package storednames

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/silt/silt/internal/text"
	"github.com/silt/silt/metadata/internal/pg"
)

// storedNamesLife is how long a copy of the names is used. It must be read again because a gateway of the first release may still be
// running in the cluster, and storing more such names.
const storedNamesLife = 30 * time.Second

// A name that is not ASCII gets longer when it is escaped, which is how this statement finds them.
const selectNamesBeyondASCII = `
SELECT DISTINCT name FROM (
    SELECT group_id FROM groups UNION ALL SELECT group_id FROM group_configs UNION ALL SELECT member_id FROM group_members
    UNION ALL SELECT id FROM transactions
    UNION ALL SELECT unnest(ARRAY[name, principal, host]) FROM acls UNION ALL SELECT name FROM verifiers
    UNION ALL SELECT unnest(ARRAY[user_name, client_id]) FROM quotas
) AS stored (name)
WHERE length(encode(name, 'escape')) > length(name)`

// Names maps what a client sends to the name under which its rows are stored. The two can differ because the first release stored
// names without decoding them, even if they were not UTF-8. Those rows are not renamed, because a name decides its slot, and because
// two names can decode to the same one.
type Names struct {
	spellings map[string]string // The stored name for each name that a client may send. Plain names are left out.
	readAt    time.Time
}

// Resolve returns the name under which to look for, or to store, what a client has named.
func (n *Names) Resolve(sent string) string {
	decoded := text.Decode(sent)
	return cmp.Or(n.spellings[sent], n.spellings[decoded], decoded)
}

// A Store keeps this process's copy of the stored names.
type Store struct {
	pool    *pg.Pool
	current atomic.Pointer[Names]
	reading singleflight.Group
}

// New returns a Store that uses the pool.
func New(pool *pg.Pool) *Store { return &Store{pool: pool} }

// Read returns the stored names. When its copy is too old it reads whole tables, so call it only for a name that is not text.Plain.
// While Postgres cannot be reached, it returns the names as they last were.
func (s *Store) Read(ctx context.Context) (*Names, error) {
	if known := s.current.Load(); known != nil && time.Since(known.readAt) < storedNamesLife {
		return known, nil
	}
	// Other callers may share this read, so it must not end when this caller's context does.
	names, err, _ := s.reading.Do("", func() (any, error) {
		spellings, err := s.readSpellings(context.WithoutCancel(ctx))
		if known := s.current.Load(); err != nil && known != nil {
			spellings, err = known.spellings, nil
		}
		if err != nil {
			return nil, err
		}
		names := &Names{spellings: spellings, readAt: time.Now()}
		s.current.Store(names)
		return names, nil
	})
	if err != nil {
		return nil, fmt.Errorf("read the stored names: %w", err)
	}
	return names.(*Names), nil
}

func (s *Store) readSpellings(ctx context.Context) (map[string]string, error) {
	spellings := map[string]string{}
	var names []string
	var name []byte
	db := s.pool.Work.Pipeline()
	pg.EachRow(db.Queue(selectNamesBeyondASCII), []any{&name}, func() error {
		if name := string(name); !text.Plain(name) {
			names, spellings[name] = append(names, name), name
		}
		return nil
	})
	if err := db.Send(ctx); err != nil {
		return nil, err
	}
	slices.Sort(names) // If several names decode alike, every gateway must pick the same one.
	for _, name := range names {
		decoded := text.Decode(name)
		spellings[decoded] = cmp.Or(spellings[decoded], name)
	}
	return spellings, nil
}
