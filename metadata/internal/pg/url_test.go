package pg_test

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/text/encoding/unicode"

	"github.com/silt/silt/internal/testkit/pgtest"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/internal/dbtest"
	"github.com/silt/silt/metadata/internal/pg"
	"github.com/silt/silt/metadata/internal/storetest"
)

func allowsPlainText(t *testing.T, url string) bool {
	t.Helper()
	settings, err := pg.ParseURL(url)
	dbtest.Check(t, err)
	return slices.ContainsFunc(pg.Attempts(settings.ConnConfig), func(a *pgconn.FallbackConfig) bool { return a.TLSConfig == nil })
}

func TestTLSIsRequiredOfOtherMachinesUnlessTheUserSaysOtherwise(t *testing.T) {
	t.Setenv("PGSSLMODE", "")
	for url, want := range map[string]bool{
		"postgres://silt:pw@db/silt":                    false,
		"postgresql://silt:pw@192.0.2.1:5432":           false,
		"postgres://silt:why?@db/silt":                  false,
		"postgres://silt:sslmode=disable@db/silt":       false,
		"postgres://silt:pw@db/silt?":                   false,
		"postgres://silt:pw@db/silt?connect_timeout=3":  false,
		"postgres://silt:pw@db/silt?sslmode=":           false,
		"postgres://silt:pw@127.0.0.1,db/silt":          false,
		"postgres://silt:pw@localhost/silt?host=db":     false,
		"postgres://silt:pw@localhost.example.com/silt": false,
		"postgres://localhost/silt?sslmode=require":     false,
		"host=db user=silt":                             false,

		"postgres://silt:pw@db/silt?sslmode=disable": true,
		"postgres://silt:pw@db/silt?sslmode=prefer":  true,
		"host=db sslmode = 'prefer'":                 true,
		"postgres://silt:pw@localhost/silt":          true,
		"postgres://silt:pw@127.0.0.2,[::1]/silt":    true,
		"postgres:///silt?host=/run/postgresql":      true,
	} {
		dbtest.WantEqual(t, "plain text for "+url, allowsPlainText(t, url), want)
	}
	t.Setenv("PGSSLMODE", "prefer")
	dbtest.WantEqual(t, "plain text with PGSSLMODE", allowsPlainText(t, "postgres://silt:pw@db/silt"), true)
}

func TestTheErrorFromAServerWithoutTLSNamesTheCure(t *testing.T) {
	t.Setenv("PGSSLMODE", "")
	url := strings.TrimSuffix(pgtest.Database(t), "?sslmode=disable")
	host, port, err := net.SplitHostPort(pgtest.Addr(url))
	dbtest.Check(t, err)
	dbtest.Check(t, metadata.Migrate(t.Context(), metadata.Config{URL: url}))

	settings, err := pg.ParseURL(pgtest.Via(url, "db:"+port))
	dbtest.Check(t, err)
	settings.ConnConfig.LookupFunc = func(context.Context, string) ([]string, error) { return []string{host}, nil }
	if _, err := pgx.ConnectConfig(t.Context(), settings.ConnConfig); err == nil {
		t.Error("it connected in plain text")
	}
	if err := metadata.Migrate(t.Context(), metadata.Config{URL: url + "?sslmode=require"}); err == nil || !strings.Contains(err.Error(), "sslmode=disable") {
		t.Errorf("got %v", err)
	}
}

func save(t *testing.T, file, contents string) {
	t.Helper()
	dbtest.Check(t, os.WriteFile(file, []byte(contents), 0o600))
}

func TestNewConnectionsUseThePasswordThatIsNowInTheFile(t *testing.T) {
	_, role := dbtest.NewOwned(t)
	file := filepath.Join(t.TempDir(), "url")
	save(t, file, role.URL)
	s := storetest.OpenIdle(t, metadata.Config{URLFile: file})

	role.SetPassword("second")
	save(t, file, "\ufeff"+role.URL+"\r\n\r\n")
	role.Disconnect()
	dbtest.Eventually(t, "the lease is renewed", func() bool { return storetest.Renew(t, s) == nil })
}

func TestTheURLsFileMayBeInUTF16(t *testing.T) {
	const url = "postgres://silt:secret@db/silt?sslmode=require"
	saved, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(url + "\r\n")
	dbtest.Check(t, err)
	file := filepath.Join(t.TempDir(), "url")
	save(t, file, saved)
	got, err := pg.ReadURL(pg.Config{URLFile: file})
	dbtest.Check(t, err)
	dbtest.WantEqual(t, "the URL", got, url)
}

func TestAFileThatGoesBadOrNamesAnotherDatabaseChangesNothing(t *testing.T) {
	db, role := dbtest.NewOwned(t)
	other := pgtest.Database(t)
	dbtest.Check(t, metadata.Migrate(t.Context(), metadata.Config{URL: other}))
	file := filepath.Join(t.TempDir(), "url")
	save(t, file, role.URL)
	s := storetest.OpenIdle(t, metadata.Config{URLFile: file})

	for _, contents := range []string{other, "", "postgres://silt:%", role.URL + "&search_path=other", pgtest.Via(role.URL, "127.0.0.1:1")} {
		save(t, file, contents)
		role.Disconnect()
		db.Exec(`DELETE FROM gateways`)
		dbtest.Eventually(t, "the lease is renewed", func() bool { return storetest.Renew(t, s) == nil })
		dbtest.WantEqual(t, "leases in the first database", db.Number(`SELECT count(*) FROM gateways`), 1)
	}
}

func TestAWrongURLFileIsRefusedWithoutShowingThePassword(t *testing.T) {
	const url = "postgres://silt:secret@127.0.0.1:1/silt"
	holding := func(contents string) metadata.Config {
		file := filepath.Join(t.TempDir(), "url")
		save(t, file, contents)
		return metadata.Config{URLFile: file}
	}
	for _, c := range []struct {
		cfg  metadata.Config
		want string
	}{
		{metadata.Config{}, "is required"},
		{metadata.Config{URL: url, URLFile: "url"}, "not both"},
		{metadata.Config{URLFile: url}, "the name of a file"},
		{metadata.Config{URLFile: filepath.Join(t.TempDir(), "absent")}, "no such file"},
		{holding("\n"), "one line"},
		{holding(url + "\n" + url), "one line"},
		{holding("secret\n"), "not valid"},
		{holding("SILT_POSTGRES=" + url), "not valid"},
	} {
		if err := metadata.Migrate(t.Context(), c.cfg); err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func TestPasswordThatSpoilsTheURLIsNotShown(t *testing.T) {
	for _, url := range []string{
		"postgres://silt:se@cret@127.0.0.1:1/silt",
		"postgres://127.0.0.1:1/cret@127.0.0.1/silt",
		"postgres://silt:se%cret@127.0.0.1:1/silt",
	} {
		if err := metadata.Migrate(t.Context(), metadata.Config{URL: url}); err == nil || strings.Contains(err.Error(), "cret") {
			t.Errorf("%s: got %v", url, err)
		}
	}
}
