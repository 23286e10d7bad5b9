// Package dbtest gives each test of the metadata packages a database of its own, and checks on what is in it.
package dbtest

import (
	"context"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/silt/silt/internal/testkit/pgtest"
	"github.com/silt/silt/metadata/internal/pg"
)

// A Database is one test's database, with a connection of the test's own.
type Database struct {
	testing.TB
	URL  string
	Conn *pgx.Conn
}

// New returns a migrated database. It also makes the test parallel.
func New(tb testing.TB) *Database {
	if t, ok := tb.(*testing.T); ok {
		t.Parallel()
	}
	url := pgtest.Database(tb)
	migrate(tb, url)
	return At(tb, url)
}

// At connects to the database at a URL, as it is.
func At(tb testing.TB, url string) *Database {
	db := &Database{TB: tb, URL: url}
	db.Conn = db.Connect()
	return db
}

func migrate(tb testing.TB, url string) {
	pool, err := pg.Connect(tb.Context(), pg.Config{URL: url})
	Check(tb, err)
	defer pool.Close()
	Check(tb, pool.Migrate(tb.Context()))
}

// Connect opens another connection, which is closed when the test ends.
func (db *Database) Connect() *pgx.Conn {
	conn, err := pgx.Connect(db.Context(), db.URL)
	Check(db, err)
	db.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

// Exec runs statements on the test's own connection.
func (db *Database) Exec(sql string, args ...any) {
	db.Helper()
	_, err := db.Conn.Exec(db.Context(), sql, args...)
	Check(db, err)
}

// Number runs a query that returns one number.
func (db *Database) Number(sql string, args ...any) (n int64) {
	db.Helper()
	Check(db, db.Conn.QueryRow(db.Context(), sql, args...).Scan(&n))
	return n
}

// AwaitBackend waits until a backend of this database meets a condition on the columns of pg_stat_activity.
func (db *Database) AwaitBackend(condition string) {
	db.Helper()
	Eventually(db, "a backend has "+condition, func() bool {
		return db.Number(`SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND `+condition) > 0
	})
}

// NewOwned is New for tests that change the role under which processes connect.
func NewOwned(t *testing.T) (*Database, *pgtest.Role) {
	t.Parallel()
	role := pgtest.NewRole(t)
	migrate(t, role.URL)
	db := At(t, role.SuperuserURL)
	db.URL = role.URL
	return db, role
}
