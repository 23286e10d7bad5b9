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
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/silt/silt/internal/testkit/child"
	"github.com/silt/silt/internal/testkit/netfault"
	"github.com/silt/silt/internal/testkit/pgtest"
	"github.com/silt/silt/localstack/postgres"
)

// A database is a primary and its synchronous standby behind one address, with PgBouncer in front for those who want it.
type database struct {
	t                  *testing.T
	dir                string
	made               int
	primary, standby   *node
	front, replication *netfault.Proxy
	url, pooledURL     string
}

type node struct {
	*postgres.Server
	dir string
}

func startDatabase(t *testing.T) *database {
	d := &database{t: t, dir: t.TempDir()}
	d.primary = d.start(d.newDir(), 0)
	t.Cleanup(func() { d.primary.kill(syscall.SIGQUIT) })
	d.addStandby()
	t.Cleanup(func() { d.standby.kill(syscall.SIGQUIT) })
	d.front = netfault.New(t, d.primary.addr())
	d.url = pgtest.Via(d.primary.URL(), d.front.Addr())
	d.startPooler()
	return d
}

func (d *database) newDir() string {
	d.made++
	return filepath.Join(d.dir, strconv.Itoa(d.made))
}

func (d *database) start(dir string, port int) *node {
	server, err := postgres.Start(d.t.Context(), postgres.Config{Dir: dir, Port: port, Settings: map[string]string{
		"max_connections": "200", "shared_buffers": "64MB", "synchronous_standby_names": "standby", "wal_keep_size": "256MB",
	}})
	must(d.t, err)
	return &node{server, dir}
}

func (n *node) addr() string { return pgtest.Addr(n.URL()) }

// kill ends it as in a crash. SIGQUIT also ends its backends and frees its shared memory; after SIGKILL the next start does.
func (n *node) kill(signal syscall.Signal) {
	select {
	case <-n.Done():
	default:
		_ = syscall.Kill(n.PID(), signal) // It fails only if the process has just ended.
		<-n.Done()
	}
}

func (d *database) addStandby() {
	dir := d.newDir()
	program, err := os.Readlink(fmt.Sprintf("/proc/%d/exe", d.primary.PID()))
	must(d.t, err)
	d.replication = netfault.New(d.t, d.primary.addr())
	backup := exec.CommandContext(d.t.Context(), filepath.Join(filepath.Dir(program), "pg_basebackup"), "--checkpoint=fast", "--no-sync",
		"--write-recovery-conf", "--pgdata", filepath.Join(dir, "cluster/data"), "--dbname", pgtest.Via(d.primary.URL(), d.replication.Addr())+"&application_name=standby")
	backup.Stderr = d.t.Output()
	must(d.t, backup.Run())
	password, err := os.ReadFile(filepath.Join(d.primary.dir, "cluster/password"))
	must(d.t, err)
	must(d.t, os.WriteFile(filepath.Join(dir, "cluster/password"), password, 0o600))
	d.standby = d.start(dir, 0)
	if !eventually(setupTimeout, func() bool {
		return d.holds(`SELECT EXISTS (SELECT FROM pg_stat_replication WHERE sync_state = 'sync')`)
	}) {
		d.t.Fatal("the standby did not catch up")
	}
}

// holds reports whether a query returns true. It asks the primary directly, so no fault of the network affects it.
func (d *database) holds(query string, args ...any) (ok bool) {
	return d.primary.scan(&ok, query, args...) == nil && ok
}

func (n *node) scan(into any, query string, args ...any) error {
	ctx, cancel := context.WithTimeout(context.Background(), setupTimeout)
	defer cancel()
	conn, err := pgx.Connect(ctx, n.URL())
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	return conn.QueryRow(ctx, query, args...).Scan(into)
}

func (d *database) crash() (restart func()) {
	_, port, _ := net.SplitHostPort(d.primary.addr())
	number, _ := strconv.Atoi(port)
	d.primary.kill(syscall.SIGKILL)
	d.front.Cut()
	return func() {
		d.primary = d.start(d.primary.dir, number)
		d.front.Heal()
	}
}

// failOver loses the primary with its disk, and with it what it has not sent the standby for a while.
// Commits wait from the promotion until there is a standby again.
func (d *database) failOver(lag time.Duration) (addStandby func()) {
	d.replication.Stall()
	time.Sleep(lag)
	d.primary.kill(syscall.SIGQUIT)
	d.replication.Cut()
	d.front.Cut()
	var promoted bool
	must(d.t, d.standby.scan(&promoted, `SELECT pg_promote()`))
	if !promoted {
		d.t.Fatal("the standby was not promoted")
	}
	lost := d.primary.dir
	d.primary = d.standby
	d.front.Retarget(d.primary.addr())
	d.front.Heal()
	return func() {
		d.addStandby()
		must(d.t, os.RemoveAll(lost))
	}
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
	u, err := url.Parse(d.url)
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
	d.pooledURL = pgtest.Via(d.url, free.Addr().String()) + "&default_query_exec_mode=cache_describe"
}
