package rig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"

	"github.com/silt/silt/internal/testkit/child"
	"github.com/silt/silt/internal/testkit/kafkatest"
)

// mirrorMakerSettings tune MirrorMaker 2 for speed. It has a task for each core, large fetches, and large batches, five of them in flight.
// It does not record how offsets translate, which a real migration would need. The blanks are both addresses, the topic and the tasks.
const mirrorMakerSettings = `
clusters = kafka, silt
kafka.bootstrap.servers = %s
silt.bootstrap.servers = %s
kafka->silt.enabled = true
topics = %s
tasks.max = %d
replication.policy.class = org.apache.kafka.connect.mirror.IdentityReplicationPolicy
emit.heartbeats.enabled = false
emit.checkpoints.enabled = false
emit.offset-syncs.enabled = false
sync.topic.acls.enabled = false

kafka.consumer.max.poll.records = 5000
kafka.consumer.max.partition.fetch.bytes = 4194304
kafka.consumer.receive.buffer.bytes = -1
silt.producer.send.buffer.bytes = -1
silt.producer.enable.idempotence = true
silt.producer.max.in.flight.requests.per.connection = 5
silt.producer.batch.size = 524288
silt.producer.linger.ms = 20
silt.producer.max.request.size = 8388608
silt.producer.buffer.memory = 134217728
`

// A Migration is one Kafka broker, whose topics are copied into one new Silt after another.
type Migration struct {
	System
	dir         string
	siltVersion string
}

// StartMigration starts the broker. It is a [StartFunc].
func StartMigration(ctx context.Context, dir string) (System, error) {
	source, err := PlainKafka.Start(ctx, dir)
	if err != nil {
		return nil, err
	}
	return &Migration{System: source, dir: dir}, nil
}

// Version names the source and the destination.
func (m *Migration) Version() string { return m.System.Version() + " to " + m.siltVersion }

// A Copier returns the command that copies a topic from a migration's broker into a cluster.
type Copier func(ctx context.Context, from *Migration, to *Cluster, topic string) (*exec.Cmd, error)

// SiltMirror is silt mirror, with its defaults.
func SiltMirror(ctx context.Context, from *Migration, to *Cluster, topic string) (*exec.Cmd, error) {
	return exec.CommandContext(ctx, to.Config.Binary, "mirror", "--from", from.Addr(), "--topics", regexp.QuoteMeta(topic),
		"--postgres", to.Config.Postgres, "--bucket", to.Config.Bucket, "--http", "127.0.0.1:0"), nil
}

// MirrorMaker is MirrorMaker 2, with the largest heap that Kafka's start script allows it. It writes through the cluster's gateway.
func MirrorMaker(ctx context.Context, from *Migration, to *Cluster, topic string) (*exec.Cmd, error) {
	path := filepath.Join(from.dir, "mirror-maker.properties")
	settings := fmt.Appendf(nil, mirrorMakerSettings, from.Addr(), to.Addr(), topic, runtime.NumCPU())
	cmd := kafkatest.Framework("connect").Tool(ctx, "org.apache.kafka.connect.mirror.MirrorMaker", path)
	cmd.Env = append(os.Environ(), "JAVA_TOOL_OPTIONS=-Xms2g -Xmx2g")
	return cmd, os.WriteFile(path, settings, 0o600)
}

// A Copy is a copier at work, and the cluster that it writes to.
type Copy struct {
	*Cluster
	Copier *child.Process
}

// WithCopy starts a new cluster and a copier of the topic, calls watch at once, and then removes both.
func (m *Migration) WithCopy(ctx context.Context, copier Copier, topic string, watch func(Copy) error) (err error) {
	dir, err := os.MkdirTemp(m.dir, "silt-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	return WithCluster(ctx, dir, ClusterConfig{}, func(to *Cluster) error {
		m.siltVersion = to.Version()
		cmd, err := copier(ctx, m, to, topic)
		if err != nil {
			return err
		}
		process, err := child.Start(cmd)
		if err != nil {
			return err
		}
		defer process.Kill()
		if err := watch(Copy{to, process}); err != nil {
			return fmt.Errorf("%w\nThe copier logged:\n%s", err, process.Log())
		}
		return nil
	})
}

// Cost returns the CPU time that the copier, the gateway and Postgres have used so far, and the peak memory of the copier alone.
func (c Copy) Cost() (Cost, error) {
	cost, copierErr := Component{"copier", c.Copier.PID()}.Usage()
	gateway, gatewayErr := Component{"gateway", c.Gateway.PID()}.Usage()
	postgres, postgresErr := Component{"Postgres", c.db.PID()}.Usage()
	cost.CPUSeconds += gateway.CPUSeconds + postgres.CPUSeconds
	return cost, errors.Join(copierErr, gatewayErr, postgresErr)
}
