package metadata

import (
	"net/url"
	"strings"
	"testing"

	"github.com/silt/silt/internal/testkit/pgtest"
	"github.com/silt/silt/localstack/postgres"
)

func TestPasswordThatSpoilsTheURLIsNotShown(t *testing.T) {
	for _, url := range []string{
		"postgres://silt:se@cret@127.0.0.1:1/silt",
		"postgres://127.0.0.1:1/cret@127.0.0.1/silt",
		"postgres://silt:se%cret@127.0.0.1:1/silt",
	} {
		if err := Migrate(t.Context(), Config{URL: url}); err == nil || strings.Contains(err.Error(), "cret") {
			t.Errorf("%s: got %v", url, err)
		}
	}
}

// twin returns a database with the same name and password on a server of its own.
func (db *database) twin() *database {
	server, err := postgres.Start(db.Context(), postgres.Config{Dir: db.TempDir()})
	check(db, err)
	db.Cleanup(func() { check(db, server.Stop()) })
	u, err := url.Parse(db.url)
	check(db, err)
	password, _ := u.User.Password()
	twin := &database{TB: db.TB, url: server.URL()}
	twin.conn = twin.connect()
	twin.exec("CREATE DATABASE " + strings.TrimPrefix(u.Path, "/"))
	twin.exec("ALTER ROLE CURRENT_USER PASSWORD '" + password + "'")
	twin.url = pgtest.Via(db.url, pgtest.Addr(server.URL()))
	check(db, Migrate(db.Context(), Config{URL: twin.url}))
	return twin
}

func TestWritesFindThePrimaryAmongSeveralHosts(t *testing.T) {
	second := newDatabase(t)
	first := second.twin()
	both := Config{URL: pgtest.Via(first.url, pgtest.Addr(first.url)+","+pgtest.Addr(second.url))}
	running := openIdle(t, both)
	check(t, renew(t, running))
	wantEqual(t, "leases on the second host", second.number(`SELECT count(*) FROM gateways`), 0)

	// The first host becomes read-only and keeps its sessions, as in a switchover.
	first.exec(`ALTER SYSTEM SET default_transaction_read_only = on`)
	first.exec(`SELECT pg_reload_conf()`)
	eventually(t, "the running process writes to the second host", func() bool {
		return renew(t, running) == nil && second.number(`SELECT count(*) FROM gateways`) == 1
	})

	check(t, Migrate(t.Context(), both))
	check(t, renew(t, openIdle(t, both)))

	// The commands that abandon a segment and resume deletion write through such a store.
	audit, err := OpenToAudit(t.Context(), both)
	check(t, err)
	defer audit.Close()
	check(t, audit.ReleaseLease(t.Context(), 1))

	onStandby, err := OpenToAudit(t.Context(), Config{URL: first.url})
	check(t, err)
	onStandby.Close()
}
