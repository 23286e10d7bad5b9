package pg

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"golang.org/x/time/rate"
)

var errBadURL = errors.New("the URL is not valid; it should look like " +
	"postgres://USER:PASSWORD@HOST:5432/DATABASE?sslmode=require, with special characters percent-encoded")

var uriScheme = regexp.MustCompile(`postgres(ql)?://`)

// A urlSource gives the settings for each new connection. It reads the URL's file and the files that
// the URL names every time, so that passwords and certificates can change while the process runs.
type urlSource struct {
	cfg      Config
	log      *slog.Logger
	complain rate.Sometimes

	mu       sync.Mutex
	url      string // The last URL that was usable.
	settings *pgx.ConnConfig
}

func newURLSource(cfg Config, log *slog.Logger) (*urlSource, *pgxpool.Config, error) {
	s := &urlSource{cfg: cfg, log: log, complain: rate.Sometimes{Interval: time.Minute}}
	url, settings, err := s.load()
	if err != nil {
		return nil, nil, err
	}
	s.url, s.settings = url, settings.ConnConfig
	return s, settings, nil
}

// latest returns the URL as it is now, or else the last usable one. A URL of another database is not usable:
// the connections that are open would go on committing to the old one, and the log would be split between the two.
func (s *urlSource) latest() (string, *pgx.ConnConfig) {
	s.mu.Lock()
	defer s.mu.Unlock()
	url, settings, err := s.load()
	if err == nil && !slices.Equal(destination(settings.ConnConfig), destination(s.settings)) {
		err = errors.New("the new one may lead to another database, which takes a restart")
	}
	if err == nil {
		s.url, s.settings = url, settings.ConnConfig
	} else {
		s.complain.Do(func() { s.log.Warn("keeping the previous URL of postgres", "err", err) })
	}
	return s.url, s.settings.Copy()
}

func (s *urlSource) load() (url string, settings *pgxpool.Config, err error) {
	if url, err = s.cfg.readURL(); err != nil {
		return "", nil, err
	}
	settings, err = parseURL(url)
	return url, settings, err
}

func (cfg Config) readURL() (string, error) {
	url, file := strings.TrimSpace(cfg.URL), strings.TrimSpace(cfg.URLFile)
	switch {
	case url != "" && file != "":
		return "", errors.New("give --postgres or --postgres-file, not both")
	case url != "":
		return url, nil
	case file == "":
		return "", errors.New("--postgres or --postgres-file is required")
	case strings.Contains(file, "://") || strings.Contains(file, "password="): // The error from reading such a file would show the password.
		return "", errors.New("--postgres-file takes the name of a file; a URL goes after --postgres")
	}
	contents, err := os.ReadFile(file)
	if err == nil { // This drops a byte order mark, and decodes the UTF-16 that Windows PowerShell saves.
		contents, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), contents)
	}
	if err != nil {
		return "", fmt.Errorf("--postgres-file: %w", err)
	}
	url = strings.TrimSpace(string(contents))
	if url == "" || isURI(url) && strings.ContainsAny(url, "\r\n") {
		return "", errors.New("--postgres-file must hold one line, which is the URL")
	}
	return url, nil
}

// parseURL makes sslmode=require the default, unless every host is on this machine.
func parseURL(url string) (*pgxpool.Config, error) {
	// If something precedes the URI, such as a quote or a variable's name, pgx would take the whole text for a key=value setting and
	// send it, with its password, to the default host.
	if !isURI(url) && uriScheme.MatchString(url) {
		return nil, errBadURL
	}
	settings, err := pgxpool.ParseConfig(url)
	if err == nil && fallsBackToPlainText(settings.ConnConfig) && !sets(url, "sslmode", "PGSSLMODE") {
		settings, err = pgxpool.ParseConfig(withSetting(url, "sslmode=require"))
	}
	// pgx's errors would show a password that it failed to find in the URL, or that it took in part for the host or the database. So
	// this returns an error that quotes nothing.
	if err != nil || strings.Contains(settings.ConnConfig.Host+settings.ConnConfig.Database, "@") {
		return nil, errBadURL
	}
	return settings, nil
}

// attempts lists the ways in which pgx tries to connect, in order.
func attempts(c *pgx.ConnConfig) []*pgconn.FallbackConfig {
	return append([]*pgconn.FallbackConfig{{Host: c.Host, Port: c.Port, TLSConfig: c.TLSConfig}}, c.Fallbacks...)
}

// fallsBackToPlainText reports whether a host on another machine is tried with TLS and then without, as by sslmode=prefer.
func fallsBackToPlainText(c *pgx.ConnConfig) bool {
	all := attempts(c)
	for i, next := range all[1:] {
		if first := all[i]; first.Host == next.Host && first.TLSConfig != nil && next.TLSConfig == nil && !isLoopback(next.Host) {
			return true
		}
	}
	return false
}

func isLoopback(host string) bool {
	ip, _ := netip.ParseAddr(host) // A host name gives the zero address, which is not loopback.
	return ip.IsLoopback() || strings.EqualFold(host, "localhost")
}

// destination returns the settings that decide which tables a connection reaches.
func destination(c *pgx.ConnConfig) []string {
	var hosts []string
	for _, a := range attempts(c) {
		hosts = append(hosts, fmt.Sprint(a.Host, " ", a.Port))
	}
	slices.Sort(hosts)
	// Where no database is named, Postgres takes the user's name for it.
	return append(slices.Compact(hosts), cmp.Or(c.Database, c.User), c.RuntimeParams["search_path"], c.RuntimeParams["options"])
}

// sets reports whether a setting is given a value, either by its key in the URL or by its environment variable. pgx does not say
// whether a value was given or is its default.
func sets(url, key, variable string) bool {
	return os.Getenv(variable) != "" || regexp.MustCompile(`(^|[?&\s])`+key+`\s*=\s*'?\w`).MatchString(url)
}

// isURI reports whether url is in Postgres's URI form. The other form is a list such as "host=db user=silt".
func isURI(url string) bool {
	at := uriScheme.FindStringIndex(url)
	return at != nil && at[0] == 0
}

func withSetting(url, setting string) string {
	if !isURI(url) {
		return url + " " + setting
	}
	url = strings.TrimRight(url, "?&")
	_, rest, _ := strings.Cut(url, "://")
	// pgx allows a question mark in the password.
	if i := strings.IndexAny(rest, "@/"); i >= 0 && rest[i] == '@' {
		rest = rest[i:]
	}
	if strings.Contains(rest, "?") {
		return url + "&" + setting
	}
	return url + "?" + setting
}
