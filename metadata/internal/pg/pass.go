package pg

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgconn"
)

// ErrClosed means that the database refused a transaction's pass, because it was restarted or replaced, or is being recovered.
// It is a kind of ErrUnavailable.
var ErrClosed = fmt.Errorf("%w: the database is closed to this process, as after a restart, a failover or a restore", ErrUnavailable)

const checkPass = `SELECT check_pass($1)`

// A Pass is the number that a transaction shows to the database. Package incarnation says who gets one.
type Pass int64

const (
	operatorPass Pass = 0  // Any database that is not closed accepts it.
	voidPass     Pass = -1 // No database accepts it.
)

// A gate holds the pass that a Pool's transactions show. Until it is given one, they are not checked.
type gate struct {
	pass     atomic.Pointer[Pass]
	operator bool // Transactions that may write show the operatorPass.
	refused  Broadcast
}

// SetPass makes all later pipelines and transactions show a pass.
func (p *Pool) SetPass(pass Pass) { p.gate.pass.Store(&pass) }

// VoidPass has all later pipelines and transactions refused, until SetPass is called. It also replaces the connections, since some
// of them may lead to a server that has been replaced. It does nothing if the pass is void already.
func (p *Pool) VoidPass() {
	if old := p.gate.pass.Swap(new(voidPass)); old == nil || *old != voidPass {
		p.conns.Reset()
	}
}

// Refused returns a channel that is closed when the database next refuses a pass.
func (p *Pool) Refused() <-chan struct{} { return p.gate.refused.Next() }

type passKey struct{}

// WithPass returns a context whose pipelines and transactions show the given pass instead of their Pool's.
func WithPass(ctx context.Context, pass Pass) context.Context {
	return context.WithValue(ctx, passKey{}, pass)
}

func (g *gate) passFor(ctx context.Context, mayWrite bool) (_ Pass, checked bool) {
	if pass, ok := ctx.Value(passKey{}).(Pass); ok {
		return pass, true
	}
	if pass := g.pass.Load(); pass != nil {
		return *pass, true
	}
	return operatorPass, g.operator && mayWrite
}

// Unchecked returns a Pool that uses the same connections, and shows no pass until it is given one of its own.
func (p *Pool) Unchecked() *Pool {
	other := &Pool{connections: p.connections, gate: &gate{}, rehearsal: p.rehearsal}
	through := func(s *Share) *Share {
		if s == nil {
			return nil
		}
		return &Share{pool: other, use: s.use, tokens: s.tokens}
	}
	other.Commits, other.Control, other.GroupWrites, other.Work = through(p.Commits), through(p.Control), through(p.GroupWrites), through(p.Work)
	return other
}

// These are the SQLSTATEs with which a check fails. The last two come from a database that has lost its schema.
const (
	passRefused       = "SI001"
	undefinedFunction = "42883"
	undefinedTable    = "42P01"
)

// refusal turns the error of a round trip whose check did not pass into ErrClosed, if Postgres says that the check is why it
// failed. Postgres has then skipped the rest of the round trip, so nothing was written.
func (g *gate) refusal(err error) error {
	failure, ok := errors.AsType[*pgconn.PgError](err)
	if !ok || failure.Code != passRefused && failure.Code != undefinedFunction && failure.Code != undefinedTable {
		return err
	}
	g.refused.Signal()
	if failure.Code == passRefused {
		return ErrClosed
	}
	return fmt.Errorf("%w: %w", ErrClosed, err)
}
