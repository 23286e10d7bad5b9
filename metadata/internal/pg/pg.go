// Package pg is what the parts of package metadata share: the pool of connections, pipelines of statements,
// transactions and migrations.
package pg

import (
	"errors"
	"time"
)

// These are the errors that package metadata exports and documents.
var (
	ErrUnavailable = errors.New("postgres is unavailable")
	ErrUnknown     = errors.New("postgres did not say if it has committed")
	ErrTooLate     = errors.New("too late")
	ErrConflict    = errors.New("another process came first")
	ErrSealed      = errors.New("the segment is sealed")
	ErrNotFound    = errors.New("not found")
)

// ErrRollBack is what a transaction's function returns when it has nothing to commit.
var ErrRollBack = errors.New("nothing to commit")

const (
	// LeaseTerm is how long a process that has gone silent keeps its node id, its claims and its locks.
	LeaseTerm = 5 * time.Second
	// RenewTimeout bounds a call that must be repeated within each LeaseTerm. It leaves time for another try in the same term.
	RenewTimeout = 2 * time.Second
)
