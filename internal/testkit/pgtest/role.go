package pgtest

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
)

// A Role is a Postgres role that owns a database. It is not a superuser, so connection limits apply to it.
type Role struct {
	// URL reaches the database as this role, and SuperuserURL as the superuser.
	URL, SuperuserURL string

	tb   testing.TB
	name string
}

// NewRole returns the owner of a new, empty database.
func NewRole(tb testing.TB) *Role {
	tb.Helper()
	r := &Role{tb: tb, SuperuserURL: Database(tb)}
	r.name = strings.TrimPrefix(mustParse(r.SuperuserURL).Path, "/")
	r.execute("CREATE ROLE %s LOGIN")
	r.execute("ALTER DATABASE %[1]s OWNER TO %[1]s")
	r.SetPassword("first")
	return r
}

// SetPassword changes the password, in URL too. Open connections stay open.
func (r *Role) SetPassword(password string) {
	r.tb.Helper()
	r.execute("ALTER ROLE %s PASSWORD '%s'", password)
	u := mustParse(r.SuperuserURL)
	u.User = url.UserPassword(r.name, password)
	r.URL = u.String()
}

// Limit sets how many connections Postgres allows the role at once. -1 means no limit.
func (r *Role) Limit(sessions int) {
	r.tb.Helper()
	r.execute("ALTER ROLE %s CONNECTION LIMIT %d", sessions)
}

// Disconnect ends the role's sessions, and waits until they are gone.
func (r *Role) Disconnect() {
	r.tb.Helper()
	r.execute("SELECT pg_terminate_backend(pid, %[2]d) FROM pg_stat_activity WHERE usename = '%[1]s'", timeout.Milliseconds())
}

// execute runs a statement whose first argument is the role's name.
func (r *Role) execute(format string, more ...any) {
	r.tb.Helper()
	if err := execute(fmt.Sprintf(format, append([]any{r.name}, more...)...)); err != nil {
		r.tb.Fatal(err)
	}
}
