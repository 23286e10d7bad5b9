package metadata

import (
	"context"

	"github.com/silt/silt/metadata/incarnation"
	"github.com/silt/silt/metadata/internal/pg"
	"github.com/silt/silt/metadata/snapshot"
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

// A Reopening says what a roll call that found nothing missing is sure of.
type Reopening struct {
	Intact  bool // Nothing at all was lost.
	Vouched bool // Gateways have found their commits in the database, so it need not be compared with the archive.
}

// Reopen ends a roll call by opening the database. It fails with ErrConflict if the roll call has moved on.
func (s *Store) Reopen(ctx context.Context, call incarnation.Status, r Reopening) error {
	return s.Incarnation.Reopen(ctx, call, r.Intact, func(tx *pg.Pipeline) {
		if r.Vouched {
			snapshot.QueueSupersede(tx, call.LastID())
		}
	})
}

// Reset reads the topics, the views and the security settings afresh, from a database that may have lost what they held. If the
// database has been recovered, the process also forgets its commits, and goes on as a new writer.
func (s *Store) Reset(ctx context.Context, recovered bool) error {
	if recovered {
		s.Memory.Forget()
		if err := s.Segments.ReplaceWriter(ctx); err != nil {
			return err
		}
	}
	s.Schemas.Forget()
	if err := s.Views.Reload(ctx); err != nil {
		return err
	}
	return s.Policy.Reload(ctx)
}
