//go:build chaos && linux

package chaos

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sys/unix"

	"github.com/silt/silt/internal/testkit/history"
	"github.com/silt/silt/internal/testkit/netfault"
	"github.com/silt/silt/internal/testkit/powerloss"
	"github.com/silt/silt/internal/testkit/s3test"
)

// A fault is something that goes wrong for a while. Beginning it returns the function that ends it.
// Faults that overlap always belong to different layers.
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

// A victim holds the processes that the schedule has chosen for a fault to strike.
type victim struct {
	gateway, compactor *member
	luck               *rand.Rand
	alone              bool // The round has no other fault.
}

// both begins a fault on the gateway and on the compactor.
func (v victim) both(begin func(*member) func()) (heal func()) {
	return eachOf([]*member{v.gateway, v.compactor}, begin)
}

const pastTheLease = 6 * time.Second

var faults = []fault{
	{"kill-gateway", processLayer, 0, func(_ *cluster, v victim) func() { return v.gateway.down() }},
	{"kill-compactor", processLayer, 0, func(_ *cluster, v victim) func() { return v.compactor.down() }},
	{"pause-gateway", processLayer, pastTheLease, func(_ *cluster, v victim) func() { return v.gateway.pause() }},
	{"pause-compactor", processLayer, pastTheLease, func(_ *cluster, v victim) func() { return v.compactor.pause() }},
	{"replace-gateway", processLayer, 0, func(_ *cluster, v victim) func() { return v.gateway.replace(v.alone) }},
	{"replace-compactor", processLayer, 0, func(_ *cluster, v victim) func() { return v.compactor.replace(v.alone) }},
	{"skew-gateway", processLayer, 0, func(_ *cluster, v victim) func() { return v.gateway.setClock(v.luck) }},
	{"skew-compactor", processLayer, 0, func(_ *cluster, v victim) func() { return v.compactor.setClock(v.luck) }},
	{"wipe-spool", processLayer, 0, wipeSpool},
	{"tear-spool", processLayer, pastTheLease, tearSpool},
	{"fill-spool", processLayer, 0, fillSpool},
	{"lose-power", processLayer, 0, losePower},

	{"crash-postgres", postgresLayer, 0, func(c *cluster, _ victim) func() { return c.db.crash() }},
	{"fail-over-postgres", postgresLayer, 0, failOver},
	{"hold-snapshot", postgresLayer, 0, holdSnapshot},
	{"cut-postgres", postgresLayer, 0, func(_ *cluster, v victim) func() { return v.both(func(m *member) func() { return cut(m.toPostgres) }) }},
	{"stall-postgres", postgresLayer, pastTheLease, func(_ *cluster, v victim) func() {
		return v.both(func(m *member) func() { return stall(m.toPostgres) })
	}},
	{"lose-commit-replies", postgresLayer, 0, spoilCommits(netfault.ForwardThenCut)},
	{"lose-commits", postgresLayer, 0, spoilCommits(netfault.DropAndCut)},
	{"delay-commits", postgresLayer, 4 * time.Second, spoilCommits(netfault.Hold)},

	{"bucket-errors", bucketLayer, 0, bucketOutage(s3test.Down)},
	{"bucket-stall", bucketLayer, 0, bucketOutage(s3test.Stalled)},
	{"cut-bucket", bucketLayer, 0, func(_ *cluster, v victim) func() { return v.both(func(m *member) func() { return cut(m.toBucket) }) }},
	{"lose-bucket-replies", bucketLayer, 0, spoilBucket("HTTP/1.1 200", netfault.DropAndCut)},
	{"short-reads", bucketLayer, 0, spoilBucket("HTTP/1.1 206", netfault.HalveAndCut)},

	{"cut-peers", networkLayer, 0, func(c *cluster, _ victim) func() { return c.each(func(m *member) func() { return cut(m.fromPeers) }) }},
	{"cut-one-peer", networkLayer, 0, func(_ *cluster, v victim) func() { return cut(v.gateway.fromPeers) }},
	{"one-way-peer", networkLayer, 0, func(c *cluster, v victim) func() { return c.holdReplies(v.gateway.fromPeers) }},
	{"cut-clients", networkLayer, 0, func(_ *cluster, v victim) func() { return cut(v.gateway.fromClients) }},
	{"stall-clients", networkLayer, pastTheLease, func(_ *cluster, v victim) func() { return stall(v.gateway.fromClients) }},
	{"one-way-clients", networkLayer, 0, func(c *cluster, v victim) func() { return c.holdReplies(v.gateway.fromClients) }},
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

// replace stops a process and starts it again. A gateway gets a new disk if its drain says that the old one is no longer needed.
func (m *member) replace(alone bool) (heal func()) {
	drained := make(chan error, 1)
	m.checkAlive()
	go func(p interface{ Stop() error }) { drained <- p.Stop() }(m.Process)
	return func() {
		err := <-drained
		if _, exited := errors.AsType[*exec.ExitError](err); err != nil && (!exited || alone) {
			m.c.anomaly(history.Stuck, "%s did not drain: %v", m.name, err)
		}
		m.keepLog()
		if err == nil && m.spool != "" {
			must(m.c.t, os.RemoveAll(m.spool))
		}
		m.start()
	}
}

// setClock leaves the process with a clock that is up to ten minutes wrong.
func (m *member) setClock(luck *rand.Rand) (heal func()) {
	m.skew = time.Duration(luck.IntN(1201)-600) * time.Second
	return m.down()
}

func wipeSpool(c *cluster, v victim) (heal func()) {
	heal = v.gateway.down()
	must(c.t, os.RemoveAll(v.gateway.spool))
	return heal
}

// tearSpool cuts some copies short and flips a byte in the others. No gateway reaches the bucket until the victim is back,
// and then it alone does for a while, so that it is the one to upload them.
func tearSpool(c *cluster, v victim) (heal func()) {
	healOthers := c.each(func(m *member) func() { return cut(m.toBucket) })
	time.Sleep(time.Second)
	restart := v.gateway.down()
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
		c.count("copies torn")
	}
	return func() {
		v.gateway.toBucket.Heal()
		restart()
		time.Sleep(3 * time.Second)
		healOthers()
	}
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

func failOver(c *cluster, v victim) (heal func()) {
	return c.db.failOver(time.Duration(500+v.luck.IntN(3000)) * time.Millisecond)
}

// holdSnapshot lasts through later rounds, for two minutes or until Postgres crashes.
func holdSnapshot(c *cluster, _ victim) (heal func()) {
	conn, err := pgx.Connect(c.t.Context(), c.db.DirectURL())
	must(c.t, err)
	_, err = conn.Exec(c.t.Context(), `BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM journal`)
	must(c.t, err)
	ctx, cancel := context.WithTimeout(c.t.Context(), 2*time.Minute)
	context.AfterFunc(ctx, func() { cancel(); _ = conn.Close(context.Background()) })
	return func() {}
}

func cut(p *netfault.Proxy) (heal func()) {
	p.Cut()
	return p.Heal
}

func stall(p *netfault.Proxy) (heal func()) {
	p.Stall()
	return p.Heal
}

// spoil disturbs a given share of the matching reads on a proxy. Which ones depends on timing, so no seed could fix it.
func (c *cluster) spoil(what string, p *netfault.Proxy, oneIn int, action netfault.Action, matches func(toServer bool, data []byte) bool) (heal func()) {
	p.Intercept(func(toServer bool, data []byte) netfault.Action {
		if matches(toServer, data) && rand.IntN(oneIn) == 0 {
			c.count(what)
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

func (c *cluster) holdReplies(p *netfault.Proxy) (heal func()) {
	return c.spoil("replies held", p, 1, netfault.HoldOneWay, isReply)
}

func loseClientReplies(c *cluster, _ victim) (heal func()) {
	return c.each(func(g *member) func() {
		return c.spoil("replies to clients lost", g.fromClients, 8, netfault.DropAndCut, isReply)
	})
}

func spoilCommits(action netfault.Action) func(*cluster, victim) func() {
	// Where there is no pooler, pgx prepares a statement once and then sends this name for it.
	digest := sha256.Sum256([]byte("COMMIT"))
	prepared := hex.AppendEncode([]byte("stmtcache_"), digest[:24])
	return func(c *cluster, _ victim) func() {
		return eachOf(c.members(), func(m *member) func() {
			return c.spoil("commits spoiled", m.toPostgres, 8, action, func(toServer bool, data []byte) bool {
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

func spoilBucket(status string, action netfault.Action) func(*cluster, victim) func() {
	return func(c *cluster, _ victim) func() {
		return eachOf(c.members(), func(m *member) func() {
			return c.spoil("replies spoiled: "+status, m.toBucket, 2, action, func(toServer bool, data []byte) bool {
				return !toServer && bytes.HasPrefix(data, []byte(status))
			})
		})
	}
}
