//go:build compat

package compat

import (
	"bytes"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/silt/silt/internal/testkit/kafkatest"
	"github.com/silt/silt/internal/testkit/netfault"
	"github.com/silt/silt/internal/testkit/s3test"
	"github.com/silt/silt/internal/testkit/silttest"
)

const (
	// pauseSpan outlasts a lease and the clients' shortened timeouts, so that clients resend
	// through another gateway the batches that the paused one has read.
	pauseSpan = 9 * time.Second
	// nudgeSpan is long enough for gateways to start nudging clients after a route has changed, and for clients to follow.
	nudgeSpan = 8 * time.Second
)

// The versions matter: librdkafka 2.3 ignores a new leader whose epoch is lower, and 2.6.1 one whose epoch is the same.
func TestLibrdkafkaAndFranzGoFollowGatewaysThatComeAndGo(t *testing.T) {
	m := newMove(newCluster(t))
	m.traffic = append(m.traffic, m.startTraffic(m.goDriver("franz-go"), m.gateways))
	for _, version := range []string{"2.3.0", "2.6.1", "2.16.2"} {
		d := m.pythonDriver("confluent-kafka", version).with("enable.idempotence=true", "socket.timeout.ms=5000")
		m.traffic = append(m.traffic, m.startTraffic(d, m.gateways))
	}
	m.run()
}

func TestJavaAndKafkaStreamsFollowGatewaysThatComeAndGo(t *testing.T) {
	t.Parallel()
	for name, jars := range map[string]kafkatest.Jars{"4": kafkatest.Current, "3": kafkatest.Version("3.9.2")} {
		t.Run(name, func(t *testing.T) {
			m := newMove(newCluster(t))
			// Its session and its transactions outlast the pause, so nothing gives it a reason to start its tasks again.
			app := m.wordCount(jars, "session.timeout.ms=60000", "transaction.timeout.ms=120000")
			m.streams = newPipeline(m.cluster, app, m.gateways)
			instance := m.streams.startInstance("Streams instance")
			m.traffic = append(m.traffic, m.startTraffic(m.javaDriver(jars).with("request.timeout.ms=5000"), m.gateways))
			m.run()
			m.streams.gateways = m.gateways
			m.streams.finish(instance)
			if log := instance.Log(); strings.Contains(log, "TaskMigratedException") || strings.Contains(log, "TaskCorruptedException") {
				t.Fatal("Streams had to start its tasks again")
			}
		})
	}
}

// A move is a cluster whose gateways change under its clients.
type move struct {
	*cluster
	gateways []*silttest.Gateway
	uplink   *netfault.Proxy // The first gateway's way to the bucket.
	traffic  []*traffic
	streams  *pipeline // May be nil.
}

func newMove(c *cluster) *move {
	c.t.Helper()
	minio := s3test.Start(c.t)
	bucket := minio.NewBucket(c.t)
	m := &move{cluster: c, uplink: netfault.New(c.t, minio.Addr())}
	c.config.Bucket, c.config.Env = minio.Via(m.uplink.Addr()).MinIOURL(bucket), minio.Env()
	m.add()
	c.config.Bucket = minio.MinIOURL(bucket)
	m.add()
	return m
}

func (m *move) run() {
	m.flow("to begin")

	added := m.add()
	m.during(func() error { time.Sleep(nudgeSpan); return nil })
	m.flow("to go on with a new gateway")

	m.pauseMidUpload(m.gateways[0])
	m.flow("to go on after a pause")

	for _, old := range slices.Clone(m.gateways) {
		if old != added {
			m.add()
		}
		m.during(old.Stop)
		m.gateways = m.gateways[1:]
		m.flow("to go on after a drain")
	}
	for _, tr := range m.traffic {
		tr.finish(m.gateways)
	}
}

// add starts a gateway with an empty spool, and waits until every gateway lists all the others.
func (m *move) add() *silttest.Gateway {
	m.t.Helper()
	m.config.Args = []string{"--spool", m.t.TempDir()}
	added := m.start()
	m.gateways = append(m.gateways, added)
	m.awaitMembers(m.gateways)
	return added
}

func (m *move) pauseMidUpload(g *silttest.Gateway) {
	m.t.Helper()
	paused := make(chan error, 1)
	var once sync.Once
	m.uplink.Intercept(func(toServer bool, data []byte) netfault.Action {
		if !toServer || !bytes.HasPrefix(data, []byte("PUT ")) {
			return netfault.Forward
		}
		once.Do(func() { paused <- syscall.Kill(g.PID(), syscall.SIGSTOP) })
		return netfault.Hold
	})
	m.during(func() error {
		select {
		case err := <-paused:
			if err != nil {
				return err
			}
		case <-m.ctx.Done():
			return m.ctx.Err()
		}
		time.Sleep(pauseSpan)
		m.uplink.Intercept(nil)
		m.uplink.Release()
		return syscall.Kill(g.PID(), syscall.SIGCONT)
	})
	m.awaitMembers(m.gateways)
}

// during runs change, and feeds the Streams application meanwhile. The other clients' traffic feeds itself.
func (m *move) during(change func() error) {
	m.t.Helper()
	done := make(chan error, 1)
	go func() { done <- change() }()
	for {
		select {
		case err := <-done:
			must(m.t, err)
			return
		case <-time.After(roundPace):
			if m.streams != nil {
				m.streams.feed()
			}
		}
	}
}

// flow waits until records that are fed after this call have come through every client.
func (m *move) flow(what string) {
	m.t.Helper()
	began := time.Now()
	for _, tr := range m.traffic {
		tr.setGoal(1)
	}
	for _, tr := range m.traffic {
		tr.awaitGoal(what, tr.producers[0], tr.producers[1], tr.consumer)
	}
	if m.streams != nil {
		m.streams.flow("Streams " + what)
	}
	m.t.Logf("the clients took %s %s", time.Since(began).Round(100*time.Millisecond), what)
}
