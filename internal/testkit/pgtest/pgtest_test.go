package pgtest_test

import (
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/silt/silt/internal/testkit/netfault"
	"github.com/silt/silt/internal/testkit/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func TestEachDatabaseIsNew(t *testing.T) {
	for range 2 {
		if _, err := connect(t, pgtest.Database(t)).Exec(t.Context(), "CREATE TABLE once ()"); err != nil {
			t.Fatal(err)
		}
	}
}

func TestDatabaseIsDroppedEvenWhileInUse(t *testing.T) {
	var url string
	t.Run("owner", func(owner *testing.T) {
		url = pgtest.Database(owner)
		connect(t, url)
	})
	if _, err := pgx.Connect(t.Context(), url); err == nil {
		t.Fatal("the database outlived its test")
	}
}

func TestViaLeadsThroughTheProxy(t *testing.T) {
	url := pgtest.Database(t)
	proxy := netfault.New(t, pgtest.Addr(url))
	conn := connect(t, pgtest.Via(url, proxy.Addr()))
	proxy.Cut()
	if err := conn.Ping(t.Context()); err == nil {
		t.Fatal("the connection survived the cut")
	}
}

func connect(t *testing.T, url string) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close(t.Context()) })
	return conn
}
