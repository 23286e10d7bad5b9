//go:build chaos && linux

package chaos

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sys/unix"

	"github.com/silt/silt/internal/testkit/netfault"
	"github.com/silt/silt/internal/testkit/s3test"
	"github.com/silt/silt/tests/chaos/history"
	"github.com/silt/silt/tests/chaos/powerloss"
)

// A fault is begun on a victim, and returns what ends it. Two that overlap are of different layers.
type fault struct {
	name  string
	layer layer
	least time.Duration // How long it lasts at least.
	begin func(c *cluster, v victim) (heal func())
}

// Faults end from the lowest layer up, because a process cannot start without Postgres.
type layer int

const (
	postgresLayer layer = iota
	bucketLayer
	networkLayer
	processLayer
)

// A victim is the choices that the schedule has made for a fault.
type victim struct {
	gateway, compactor *member
	luck               *rand.Rand
}

const pastTheLease = 6 * time.Second

var faults = []fault{
	{"kill-gateway", processLayer, 0, func(_ *cluster, v victim) func() { return v.gateway.down() }},
	{"kill-compactor", processLayer, 0, func(_ *cluster, v victim) func() { return v.compactor.down() }},
	{"pause-gateway", processLayer, pastTheLease, func(_ *cluster, v victim) func() { return v.gateway.pause() }},
	{"pause-compactor", processLayer, pastTheLease, func(_ *cluster, v victim) func() { return v.compactor.pause() }},
	{"replace-gateway", processLayer, 0, func(_ *cluster, v victim) func() { return v.gateway.replace() }},
	{"replace-compactor", processLayer, 0, func(_ *cluster, v victim) func() { return v.compactor.replace() }},
	{"skew-gateway", processLayer, 0, func(_ *cluster, v victim) func() { return v.gateway.setClock(v.luck) }},
	{"skew-compactor", processLayer, 0, func(_ *cluster, v victim) func() { return v.compactor.setClock(v.luck) }},
	{"wipe-spool", processLayer, 0, wipeSpool},
	{"tear-spool", processLayer, 0, tearSpool},
	{"fill-spool", processLayer, 0, fillSpool},
	{"lose-power", processLayer, 0, losePower},

	{"crash-postgres", postgresLayer, 0, func(c *cluster, _ victim) func() { return c.db.crash() }},
	{"fail-over-postgres", postgresLayer, 0, func(c *cluster, _ victim) func() { return c.db.failOver() }},
	{"hold-snapshot", postgresLayer, 10 * time.Second, holdSnapshot},
	{"cut-postgres", postgresLayer, 0, func(_ *cluster, v victim) func() { return cut(v.gateway.toPostgres) }},
	{"stall-postgres", postgresLayer, pastTheLease, func(_ *cluster, v victim) func() { return stall(v.gateway.toPostgres) }},
	{"lose-commit-replies", postgresLayer, 0, spoilCommits(netfault.ForwardThenCut)},
	{"lose-commits", postgresLayer, 0, spoilCommits(netfault.DropAndCut)},
	{"delay-commits", postgresLayer, 4 * time.Second, spoilCommits(netfault.Hold)},

	{"bucket-errors", bucketLayer, 0, bucketOutage(s3test.Down)},
	{"bucket-stall", bucketLayer, 0, bucketOutage(s3test.Stalled)},
	{"cut-bucket", bucketLayer, 0, func(_ *cluster, v victim) func() { return cut(v.gateway.toBucket) }},
	{"lose-bucket-replies", bucketLayer, 0, spoilBucket(func(data []byte) bool { return bytes.HasPrefix(data, []byte("HTTP/1.1 200")) })},
	{"short-reads", bucketLayer, 0, spoilBucket(func(data []byte) bool { return !bytes.HasPrefix(data, []byte("HTTP/")) })},

	{"cut-peers", networkLayer, 0, func(c *cluster, _ victim) func() { return c.each(func(m *member) func() { return cut(m.fromPeers) }) }},
	{"cut-one-peer", networkLayer, 0, func(_ *cluster, v victim) func() { return cut(v.gateway.fromPeers) }},
	{"one-way-peer", networkLayer, 0, func(_ *cluster, v victim) func() { return holdReplies(v.gateway.fromPeers) }},
	{"cut-clients", networkLayer, 0, func(_ *cluster, v victim) func() { return cut(v.gateway.fromClients) }},
	{"stall-clients", networkLayer, pastTheLease, func(_ *cluster, v victim) func() { return stall(v.gateway.fromClients) }},
	{"one-way-clients", networkLayer, 0, func(_ *cluster, v victim) func() { return holdReplies(v.gateway.fromClients) }},
	{"lose-client-replies", networkLayer, 0, loseClientReplies},
}

// each begins a fault on every gateway.
func (c *cluster) each(begin func(*member) func()) (heal func()) { return eachOf(c.gateways, begin) }

func eachOf(members []*member, begin func(*member) func()) (heal func()) {
	var heals []func()
	for _, m := range members {
		heals = append(heals, begin(m))
	}
	return func() {
		for _, heal := range heals {
			heal()
		}
	}
}

func (m *member) down() (heal func()) {
	m.kill()
	return m.start
}

func (m *member) pause() (heal func()) {
	must(m.c.t, syscall.Kill(m.PID(), syscall.SIGSTOP))
	return func() { must(m.c.t, syscall.Kill(m.PID(), syscall.SIGCONT)) }
}

// replace throws the disk away if the drain says that it may.
func (m *member) replace() (heal func()) {
	drained := make(chan error, 1)
	m.checkAlive()
	go func(p interface{ Stop() error }) { drained <- p.Stop() }(m.Process)
	return func() {
		err := <-drained
		if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
			m.c.anomaly(history.Stuck, "%s did not stop: %v", m.name, err)
		}
		if m.keepLog(); err == nil && m.spool != "" {
			must(m.c.t, os.RemoveAll(m.spool))
		}
		m.start()
	}
}

// setClock leaves the process with a clock that is up to ten minutes wrong. S3 refuses requests beyond fifteen.
func (m *member) setClock(luck *rand.Rand) (heal func()) {
	m.skew = time.Duration(luck.IntN(1201)-600) * time.Second
	return m.down()
}

func wipeSpool(c *cluster, v victim) (heal func()) {
	heal = v.gateway.down()
	must(c.t, os.RemoveAll(v.gateway.spool))
	return heal
}

// tearSpool cuts some copies short and flips a byte in the others.
func tearSpool(c *cluster, v victim) (heal func()) {
	heal = v.gateway.down()
	copies, err := filepath.Glob(filepath.Join(v.gateway.spool, "silt-*", "*"))
	must(c.t, err)
	for _, path := range copies {
		data, err := os.ReadFile(path)
		must(c.t, err)
		if at := v.luck.IntN(len(data) + 1); at == len(data) || v.luck.IntN(2) == 0 {
			data = data[:at]
		} else {
			data[at] ^= 0x10
		}
		must(c.t, os.WriteFile(path, data, 0o600))
	}
	return heal
}

// fillSpool makes every write to a file fail.
func fillSpool(c *cluster, v victim) (heal func()) {
	limit := func(size uint64) {
		must(c.t, unix.Prlimit(v.gateway.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: unix.RLIM_INFINITY}, nil))
	}
	limit(0)
	return func() { limit(unix.RLIM_INFINITY) }
}

// losePower stops all gateways before it kills any, so that none can repair another's loss.
func losePower(c *cluster, _ victim) (heal func()) {
	c.each((*member).pause)
	return c.each(func(g *member) func() {
		g.kill()
		must(c.t, powerloss.Apply(g.syncLedger()))
		return g.start
	})
}

func holdSnapshot(c *cluster, _ victim) (heal func()) {
	conn, err := pgx.Connect(c.t.Context(), c.db.primary.URL())
	must(c.t, err)
	_, err = conn.Exec(c.t.Context(), `BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM journal`)
	must(c.t, err)
	return func() { must(c.t, conn.Close(c.t.Context())) }
}

func cut(p *netfault.Proxy) (heal func()) {
	p.Cut()
	return p.Heal
}

func stall(p *netfault.Proxy) (heal func()) {
	p.Stall()
	return p.Heal
}

// spoil does something to one in so many of the reads that match. Which ones depends on timing, so no seed could fix it.
func spoil(p *netfault.Proxy, oneIn int, action netfault.Action, matches func(toServer bool, data []byte) bool) (heal func()) {
	p.Intercept(func(toServer bool, data []byte) netfault.Action {
		if matches(toServer, data) && rand.IntN(oneIn) == 0 {
			return action
		}
		return netfault.Forward
	})
	return func() {
		p.Intercept(nil)
		p.Release()
	}
}

func isReply(toServer bool, _ []byte) bool { return !toServer }

func holdReplies(p *netfault.Proxy) (heal func()) { return spoil(p, 1, netfault.HoldOneWay, isReply) }

func loseClientReplies(c *cluster, _ victim) (heal func()) {
	return c.each(func(g *member) func() { return spoil(g.fromClients, 8, netfault.DropAndCut, isReply) })
}

func spoilCommits(action netfault.Action) func(*cluster, victim) func() {
	// Where there is no pooler, pgx prepares a statement once and then sends this name for it.
	digest := sha256.Sum256([]byte("COMMIT"))
	prepared := hex.AppendEncode([]byte("stmtcache_"), digest[:24])
	return func(c *cluster, _ victim) func() {
		return eachOf(c.members(), func(m *member) func() {
			return spoil(m.toPostgres, 8, action, func(toServer bool, data []byte) bool {
				return toServer && (bytes.Contains(data, []byte("COMMIT\x00")) || bytes.Contains(data, prepared))
			})
		})
	}
}

func bucketOutage(state s3test.State) func(*cluster, victim) func() {
	return func(c *cluster, _ victim) func() {
		c.slow.Set(state)
		return func() { c.slow.Set(s3test.Up) }
	}
}

func spoilBucket(matches func(reply []byte) bool) func(*cluster, victim) func() {
	return func(c *cluster, _ victim) func() {
		return eachOf(c.members(), func(m *member) func() {
			return spoil(m.toBucket, 2, netfault.DropAndCut, func(toServer bool, data []byte) bool { return !toServer && matches(data) })
		})
	}
}

// A schedule deals the faults like cards, so that each comes once before any comes again.
type schedule struct {
	luck       *rand.Rand
	all, stack []fault
}

// next returns one to three faults of different layers, from the lowest.
func (s *schedule) next() (round []fault) {
	for range 1 + s.luck.IntN(3) {
		if len(s.stack) == 0 {
			s.stack = slices.Clone(s.all)
			s.luck.Shuffle(len(s.stack), func(i, j int) { s.stack[i], s.stack[j] = s.stack[j], s.stack[i] })
		}
		fits := func(f fault) bool {
			return !slices.ContainsFunc(round, func(g fault) bool { return g.layer == f.layer })
		}
		if i := slices.IndexFunc(s.stack, fits); i >= 0 {
			round, s.stack = append(round, s.stack[i]), slices.Delete(s.stack, i, i+1)
		}
	}
	slices.SortFunc(round, func(a, b fault) int { return int(a.layer - b.layer) })
	return round
}

// inflict begins a round's faults a moment apart, lets them last, and ends them.
func (c *cluster) inflict(round []fault, luck *rand.Rand) {
	var heals []func()
	lasts := time.Duration(500+luck.IntN(3500)) * time.Millisecond
	for _, f := range round {
		v := victim{
			gateway: c.gateways[luck.IntN(len(c.gateways))], compactor: c.compactors[luck.IntN(len(c.compactors))],
			luck: rand.New(rand.NewPCG(luck.Uint64(), 0)),
		}
		c.note("%s (%s, %s)", f.name, v.gateway.name, v.compactor.name)
		heals, lasts = append(heals, f.begin(c, v)), max(lasts, f.least)
		time.Sleep(time.Duration(luck.IntN(500)) * time.Millisecond)
	}
	time.Sleep(lasts)
	for _, heal := range heals {
		heal()
	}
}
