package pg

import (
	"context"
	"fmt"
	"io"
	"time"
)

// bulkTimeout bounds each round trip of a bulk transaction. It equals the statement_timeout below.
const bulkTimeout = time.Hour

// configureBulk undoes Configure's limits. The transaction may be idle while its process waits for the bucket, and a long statement
// ends soon after its process has died.
const configureBulk = `
SELECT set_config('enable_seqscan', 'on', true),
       set_config('enable_bitmapscan', 'on', true),
       set_config('enable_hashjoin', 'on', true),
       set_config('enable_mergejoin', 'on', true),
       set_config('plan_cache_mode', 'force_custom_plan', true),
       set_config('work_mem', '32MB', true),
       set_config('statement_timeout', '1h', true),
       set_config('idle_in_transaction_session_timeout', '1min', true),
       set_config('client_connection_check_interval', '1s', true)`

// Bulk is Transact for work on whole tables, which takes as long as they are large. Use it only while the database is closed.
func (s *Share) Bulk(ctx context.Context, fn func(*Pipeline) error) error {
	return s.Transact(ctx, func(tx *Pipeline) error {
		tx.Queue(configureBulk)
		if err := tx.Send(ctx); err != nil {
			return err
		}
		tx.timeout = bulkTimeout
		return fn(tx)
	})
}

// Script sends what is queued in a bulk transaction, and then runs statements without arguments. Unlike queued statements they are
// not prepared, so each may use a table that the one before it has made.
func (p *Pipeline) Script(ctx context.Context, sql string) error {
	return p.direct(ctx, func(ctx context.Context) error { return p.conn.Conn().PgConn().Exec(ctx, sql).Close() })
}

// Copy sends what is queued in a bulk transaction, and then runs a COPY FROM STDIN.
func (p *Pipeline) Copy(ctx context.Context, sql string, data io.Reader) error {
	return p.direct(ctx, func(ctx context.Context) error {
		_, err := p.conn.Conn().PgConn().CopyFrom(ctx, data, sql)
		return err
	})
}

func (p *Pipeline) direct(ctx context.Context, send func(context.Context) error) error {
	if err := p.Send(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, bulkTimeout)
	defer cancel()
	if err := send(ctx); err != nil {
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	return nil
}
