package metadata

import (
	"context"

	"github.com/silt/silt/metadata/internal/pg"
)

// OpenForRecovery connects to a database that Migrate has prepared, whether it is open or closed. Connecting writes nothing.
// The store is not a writer until Segments.RegisterWriter is called, and has no topics until Views.Refresh is.
//
// Its transactions are not checked against the incarnation, except inside Incarnation.Restore and Incarnation.Heal. There they
// fail with ErrClosed once another process has taken the recovery over.
func OpenForRecovery(ctx context.Context, cfg Config) (*Store, error) {
	pool, err := pg.Connect(ctx, cfg.pool())
	if err != nil {
		return nil, err
	}
	if err := pool.CheckSchema(ctx); err != nil {
		pool.Close()
		return nil, err
	}
	return newStore(pool, nil), nil
}

// ForRecovery returns a store like OpenForRecovery's, with views and a writer of its own. It uses the connections of s, so it
// must not be closed.
func (s *Store) ForRecovery() *Store { return newStore(s.pool.Unchecked(), nil) }

// enterAsFound makes the store's transactions belong to the incarnation that the database is in.
func (s *Store) enterAsFound(ctx context.Context) error {
	found, err := s.Incarnation.Read(ctx)
	if err != nil {
		return err
	}
	if !found.Serving() {
		return ErrClosed
	}
	s.Incarnation.Enter(found)
	return nil
}
