//go:build chaos && linux

package chaos

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"
	"time"

	"github.com/silt/silt/internal/testkit/child"
	"github.com/silt/silt/internal/testkit/pgtest"
)

// A database is a Postgres server, with PgBouncer in front for those who want it.
type database struct {
	*pgtest.Server
	t         *testing.T
	standby   *pgtest.Standby // The synchronous one, if there is one.
	pooledURL string
}

func startDatabase(t *testing.T, settings map[string]string) *database {
	d := &database{Server: pgtest.NewServer(t, settings), t: t}
	d.startPooler()
	return d
}

// startReplicated starts a database whose commits wait for a standby.
func startReplicated(t *testing.T) *database {
	d := startDatabase(t, map[string]string{"shared_buffers": "64MB", "synchronous_standby_names": pgtest.StandbyName})
	d.standby = d.AddStandby()
	return d
}

// holds reports whether a query returns true. It asks the server directly, so no fault of the network affects it.
func (d *database) holds(query string, args ...any) (ok bool) {
	return d.Scan(&ok, query, args...) == nil && ok
}

func (d *database) crash() (restart func()) {
	d.Kill()
	return d.Restart
}

// failOver loses the primary with its disk, and with it what it has not sent the standby for a while.
// Commits wait from the promotion until there is a standby again.
func (d *database) failOver(lag time.Duration) (addStandby func()) {
	d.standby.Lag()
	time.Sleep(lag)
	d.standby.Promote()
	return func() { d.standby = d.AddStandby() }
}

const poolerConfig = `
[databases]
postgres = host=127.0.0.1 port=%[1]s user=%[2]s password=%[3]s
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %[4]d
unix_socket_dir =
auth_type = scram-sha-256
auth_file = %[5]s
pool_mode = transaction
default_pool_size = 48
server_login_retry = 1
server_connect_timeout = 3
log_connections = 0
log_disconnections = 0
`

func (d *database) startPooler() {
	// The folder is not under the test's own, which PgBouncer's account could not enter.
	dir, err := os.MkdirTemp("", "silt-pgbouncer-")
	must(d.t, err)
	d.t.Cleanup(func() { must(d.t, os.RemoveAll(dir)) })
	must(d.t, os.Chmod(dir, 0o711))
	free, err := net.Listen("tcp", "127.0.0.1:0")
	must(d.t, err)
	must(d.t, free.Close())
	u, err := url.Parse(d.URL())
	must(d.t, err)
	password, _ := u.User.Password()
	users, config := filepath.Join(dir, "users"), filepath.Join(dir, "pgbouncer.ini")
	must(d.t, os.WriteFile(users, fmt.Appendf(nil, "%q %q\n", u.User.Username(), password), 0o644))
	must(d.t, os.WriteFile(config,
		fmt.Appendf(nil, poolerConfig, u.Port(), u.User.Username(), password, free.Addr().(*net.TCPAddr).Port, users), 0o644))

	// Debian puts it in sbin. It refuses to run as root, and a change of user would end its dying with this process.
	cmd := exec.Command("sh", "-c", `PATH=$PATH:/usr/sbin exec pgbouncer "$0"`, config)
	if os.Geteuid() == 0 {
		const nobody = 65534
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	pooler, err := child.Start(cmd)
	must(d.t, err)
	d.t.Cleanup(pooler.Kill)
	ctx, cancel := context.WithTimeout(d.t.Context(), setupTimeout)
	defer cancel()
	_, err = pooler.AwaitLog(ctx, regexp.MustCompile("process up"))
	must(d.t, err)
	d.pooledURL = pgtest.Via(d.URL(), free.Addr().String()) + "&default_query_exec_mode=cache_describe"
}
