//go:build chaos && linux

package chaos

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/silt/silt/internal/testkit/child"
	"github.com/silt/silt/internal/testkit/history"
	"github.com/silt/silt/internal/testkit/netfault"
	"github.com/silt/silt/internal/testkit/pgtest"
	"github.com/silt/silt/internal/testkit/powerloss"
	"github.com/silt/silt/internal/testkit/s3test"
	"github.com/silt/silt/internal/testkit/silttest"
	"github.com/silt/silt/internal/testkit/skew"
)

// A cluster is four gateways in three zones, two compactors, Postgres and MinIO, with a proxy on every link.
type cluster struct {
	*recorder
	t      *testing.T
	binary string
	logs   string // The folder that gets each process's output when it ends.

	db         *database
	store      *s3test.Server
	bucket     string
	slow       *s3test.Slow
	gateways   []*member
	compactors []*member
}

// A member is a gateway or a compactor, through all its restarts.
type member struct {
	*silttest.Process
	c      *cluster
	name   string
	starts int
	skew   time.Duration
	pooled bool

	toPostgres, toBucket *netfault.Proxy

	// Only a gateway has the fields below.
	nodeID                 int
	spool                  string
	fromClients, fromPeers *netfault.Proxy
}

func startCluster(t *testing.T, binary string, db *database, seed uint64) *cluster {
	logs, err := os.MkdirTemp("", "silt-chaos-")
	must(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("replay the faults with -seed=%d; the processes' logs are in %s", seed, logs)
		} else {
			must(t, os.RemoveAll(logs))
		}
	})
	r := newRecorder(t.Output())
	r.note("seed %d", seed)
	store, stop, err := s3test.StartMinIO(t.Context(), t.TempDir())
	must(t, err)
	t.Cleanup(stop)
	c := &cluster{recorder: r, t: t, binary: binary, logs: logs, db: db, store: store, bucket: store.NewBucket(t)}
	c.slow = s3test.StartSlow(store.Addr(), seed)
	t.Cleanup(c.slow.Close)
	for i := range 4 {
		c.gateways = append(c.gateways, c.newGateway(i+1, i%2 == 1))
	}
	for i := range 2 {
		c.compactors = append(c.compactors, c.newMember(fmt.Sprint("compactor-", i+1), i == 1))
	}
	for _, m := range c.members() {
		m.start()
		t.Cleanup(m.kill)
	}
	return c
}

func (c *cluster) members() []*member { return slices.Concat(c.gateways, c.compactors) }

func (c *cluster) newMember(name string, pooled bool) *member {
	m := &member{c: c, name: name, pooled: pooled, toBucket: netfault.New(c.t, c.slow.Addr())}
	m.toPostgres = netfault.New(c.t, pgtest.Addr(m.postgresURL()))
	return m
}

func (c *cluster) newGateway(nodeID int, pooled bool) *member {
	g := c.newMember(fmt.Sprint("gateway-", nodeID), pooled)
	g.nodeID, g.spool = nodeID, filepath.Join(c.t.TempDir(), "spool")
	g.fromClients, g.fromPeers = netfault.New(c.t, ""), netfault.New(c.t, "")
	return g
}

func (m *member) postgresURL() string {
	if m.pooled {
		return m.c.db.pooledURL
	}
	return m.c.db.URL()
}

func (m *member) syncLedger() string { return m.spool + ".syncs" }

const stackTrace = "\ngoroutine "

var peerAddress = regexp.MustCompile(`msg="gateway ready" .* peer=(\S+)`)

// nextConfig returns the config for the member's next run.
func (m *member) nextConfig() silttest.Config {
	c, store := m.c, m.c.store.Via(m.toBucket.Addr())
	cfg := silttest.Config{
		Binary: c.binary, Postgres: pgtest.Via(m.postgresURL(), m.toPostgres.Addr()), Bucket: store.MinIOURL(c.bucket),
		Env: append(store.Env(), skew.Variable+"="+m.skew.String(), powerloss.Variable+"="+m.syncLedger()),
	}
	if m.starts++; m.starts%2 == 0 {
		cfg.Bucket = store.S3URL(c.bucket)
	}
	return cfg
}

// start tries again, as a supervisor would, since what the process needs may not be back yet.
func (m *member) start() {
	cfg := m.nextConfig()
	var err error
	if !eventually(setupTimeout, func() bool { err = m.tryStart(cfg); return err == nil }) {
		m.c.t.Fatalf("%s does not start: %v", m.name, err)
	}
}

func (m *member) tryStart(cfg silttest.Config) (err error) {
	defer func() {
		if err != nil && strings.Contains(err.Error(), stackTrace) {
			m.c.anomaly(history.Crashed, "%s panicked as it started: %v", m.name, err)
		}
	}()
	if m.spool == "" {
		cfg.Args = []string{"--compact-interval=100ms", "--delete-grace=2s", "--undelete-window=2s"}
		m.Process, err = silttest.StartCompactor(m.c.t.Context(), cfg)
		return err
	}
	cfg.Args = []string{
		"--node-id", strconv.Itoa(m.nodeID), "--zone", fmt.Sprint("zone-", m.nodeID%3), "--spool", m.spool,
		"--advertise", m.fromClients.Addr(), "--peer-advertise", m.fromPeers.Addr(),
		"--flush-interval=250ms", "--group-initial-delay=0s", "--no-auto-create-topics", "--cache-bytes=8MiB",
	}
	g, err := silttest.StartGateway(m.c.t.Context(), cfg)
	if err != nil {
		return err
	}
	m.Process = g.Process
	m.fromClients.Retarget(g.Addr())
	m.fromPeers.Retarget(peerAddress.FindStringSubmatch(g.Log())[1])
	return nil
}

func (m *member) kill() {
	if m.Process != nil {
		m.checkAlive()
		m.Kill()
		m.keepLog()
	}
}

// keepLog saves the output of a process that has ended, and reports a panic in it.
func (m *member) keepLog() {
	if m.spool != "" { // Another process may get its ports.
		m.fromClients.Retarget("")
		m.fromPeers.Retarget("")
	}
	log := m.Log()
	if strings.Contains(log, stackTrace) {
		m.c.anomaly(history.Crashed, "run %d of %s panicked", m.starts, m.name)
	}
	must(m.c.t, os.WriteFile(filepath.Join(m.c.logs, fmt.Sprintf("%s.%03d.log", m.name, m.starts)), []byte(log), 0o600))
	m.Process = nil
}

func (m *member) checkAlive() {
	if m.Ended() {
		m.c.anomaly(history.Crashed, "run %d of %s ended by itself", m.starts, m.name)
	}
}

func (c *cluster) seeds() (addresses []string) {
	for _, g := range c.gateways {
		addresses = append(addresses, g.fromClients.Addr())
	}
	return addresses
}

// awaitUploads returns once the bucket has all that was spooled, so that the next fault cannot take a last copy.
func (c *cluster) awaitUploads(deadline time.Time) {
	var now time.Time
	must(c.t, c.db.Scan(&now, `SELECT now()`))
	const stored = `SELECT NOT EXISTS (SELECT FROM spooled JOIN segments USING (writer, number) WHERE created_at < $1)`
	if !eventually(time.Until(deadline), func() bool { return c.db.holds(stored, now) }) {
		c.anomaly(history.Stuck, "a segment is still spooled %v after the faults", recovery)
	}
}

// command returns one of the operator's commands, which reaches the bucket through store.
func (c *cluster) command(ctx context.Context, name string, store *s3test.Server, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, c.binary, append([]string{name, "--postgres", c.db.DirectURL(), "--bucket", store.MinIOURL(c.bucket)}, args...)...)
	cmd.Env = slices.Concat(os.Environ(), []string{"AWS_EC2_METADATA_DISABLED=true"}, store.Env())
	child.DieWithParent(cmd)
	return cmd
}

// audit gives the compactors time to delete the garbage that faults leave.
func (c *cluster) audit() {
	check := func(args ...string) (string, error) {
		out, err := c.command(c.t.Context(), "check", c.store, args...).CombinedOutput()
		return string(out), err
	}
	// The sweep for orphans goes by its compactor's clock. A clock that is behind would leave young orphans for that much longer.
	for _, m := range c.compactors {
		if m.skew < 0 {
			m.kill()
			m.skew = 0
			m.start()
		}
	}
	var out string
	tidy := regexp.MustCompile(`(?s)Spooled [^\n]*: none\n.*Dead [^\n]*: none\nOrphans[^\n]*: none\nForeign [^\n]*: none\n`)
	if !eventually(2*setupTimeout, func() bool { time.Sleep(time.Second); out, _ = check(); return tidy.MatchString(out) }) {
		c.anomaly(history.Leaked, "%s", out)
	}
	out, err := check("--deep")
	c.note("silt check --deep:\n%s", out)
	if err != nil {
		c.anomaly(history.Damaged, "silt check: %v\n%s", err, out)
	}
}
