package metadata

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
)

func allowsPlainText(t *testing.T, url string) bool {
	t.Helper()
	settings, err := parseURL(url)
	check(t, err)
	return slices.ContainsFunc(attempts(settings.ConnConfig), func(a *pgconn.FallbackConfig) bool { return a.TLSConfig == nil })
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
		wantEqual(t, "plain text for "+url, allowsPlainText(t, url), want)
	}
	t.Setenv("PGSSLMODE", "prefer")
	wantEqual(t, "plain text with PGSSLMODE", allowsPlainText(t, "postgres://silt:pw@db/silt"), true)
}

func TestTheErrorFromAServerWithoutTLSNamesTheCure(t *testing.T) {
	t.Setenv("PGSSLMODE", "")
	url := strings.TrimSuffix(pgtest.Database(t), "?sslmode=disable")
	host, port, err := net.SplitHostPort(pgtest.Addr(url))
	check(t, err)
	check(t, Migrate(t.Context(), Config{URL: url}))

	settings, err := parseURL(pgtest.Via(url, "db:"+port))
	check(t, err)
	settings.ConnConfig.LookupFunc = func(context.Context, string) ([]string, error) { return []string{host}, nil }
	if _, err := pgx.ConnectConfig(t.Context(), settings.ConnConfig); err == nil {
		t.Error("it connected in plain text")
	}
	if err := Migrate(t.Context(), Config{URL: url + "?sslmode=require"}); err == nil || !strings.Contains(err.Error(), "sslmode=disable") {
		t.Errorf("got %v", err)
	}
}

func save(t *testing.T, file, contents string) {
	t.Helper()
	check(t, os.WriteFile(file, []byte(contents), 0o600))
}

func TestNewConnectionsUseThePasswordThatIsNowInTheFile(t *testing.T) {
	_, role := newOwnedDatabase(t)
	file := filepath.Join(t.TempDir(), "url")
	save(t, file, role.URL)
	s := openIdle(t, Config{URLFile: file})

	role.SetPassword("second")
	save(t, file, "\ufeff"+role.URL+"\r\n\r\n")
	role.Disconnect()
	eventually(t, "the lease is renewed", func() bool { return renew(t, s) == nil })
}

func TestTheURLsFileMayBeInUTF16(t *testing.T) {
	const url = "postgres://silt:secret@db/silt?sslmode=require"
	saved, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(url + "\r\n")
	check(t, err)
	file := filepath.Join(t.TempDir(), "url")
	save(t, file, saved)
	got, err := Config{URLFile: file}.readURL()
	check(t, err)
	wantEqual(t, "the URL", got, url)
}

func TestAFileThatGoesBadOrNamesAnotherDatabaseChangesNothing(t *testing.T) {
	db, role := newOwnedDatabase(t)
	other := pgtest.Database(t)
	check(t, Migrate(t.Context(), Config{URL: other}))
	file := filepath.Join(t.TempDir(), "url")
	save(t, file, role.URL)
	s := openIdle(t, Config{URLFile: file})

	for _, contents := range []string{other, "", "postgres://silt:%", role.URL + "&search_path=other", pgtest.Via(role.URL, "127.0.0.1:1")} {
		save(t, file, contents)
		role.Disconnect()
		db.exec(`DELETE FROM gateways`)
		eventually(t, "the lease is renewed", func() bool { return renew(t, s) == nil })
		wantEqual(t, "leases in the first database", db.number(`SELECT count(*) FROM gateways`), 1)
	}
}

func TestAWrongURLFileIsRefusedWithoutShowingThePassword(t *testing.T) {
	const url = "postgres://silt:secret@127.0.0.1:1/silt"
	holding := func(contents string) Config {
		file := filepath.Join(t.TempDir(), "url")
		save(t, file, contents)
		return Config{URLFile: file}
	}
	for _, c := range []struct {
		cfg  Config
		want string
	}{
		{Config{}, "is required"},
		{Config{URL: url, URLFile: "url"}, "not both"},
		{Config{URLFile: url}, "the name of a file"},
		{Config{URLFile: filepath.Join(t.TempDir(), "absent")}, "no such file"},
		{holding("\n"), "one line"},
		{holding(url + "\n" + url), "one line"},
		{holding("secret\n"), "not valid"},
		{holding("SILT_POSTGRES=" + url), "not valid"},
	} {
		if err := Migrate(t.Context(), c.cfg); err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}
