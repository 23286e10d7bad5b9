//go:build compat

package compat

import (
	"encoding/json"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/testkit/kafkatest"
	"github.com/silt/silt/internal/testkit/silttest"
)

const mirrorUser, mirrorPassword = "mirror", "mirror-secret"

// A sourceBroker is a Kafka on which the mirror's user has only the rights that docs/use/migrating.md asks for, none of which can
// change anything. Clients that do not log in may do all.
type sourceBroker struct {
	*kafkatest.Broker
	dir string
}

func startSourceBroker(t *testing.T) sourceBroker {
	t.Helper()
	dir := t.TempDir()
	broker, err := kafkatest.Start(t.Context(), kafkatest.Config{Dir: dir, AdminPassword: "admin-secret", Properties: map[string]string{
		"super.users":                          "User:admin;User:ANONYMOUS",
		"offsets.topic.num.partitions":         "1",
		"transaction.state.log.num.partitions": "1",
		"log.cleaner.backoff.ms":               "100",
	}})
	must(t, err)
	t.Cleanup(broker.Stop)
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(broker.Addr()))
	must(t, err)
	defer admin.Close()
	allow := func() *kadm.ACLBuilder {
		return kadm.NewACLs().Allow("User:" + mirrorUser).ResourcePatternType(kadm.ACLPatternLiteral)
	}
	for _, acls := range []*kadm.ACLBuilder{
		allow().Topics("*").Operations(kadm.OpRead, kadm.OpDescribeConfigs), allow().Groups("*").Operations(kadm.OpDescribe),
	} {
		_, err := admin.CreateACLs(t.Context(), acls)
		must(t, err)
	}
	users, err := admin.AlterUserSCRAMs(t.Context(), nil,
		[]kadm.UpsertSCRAM{{User: mirrorUser, Password: mirrorPassword, Mechanism: kadm.ScramSha256, Iterations: 4096}})
	must(t, err)
	must(t, users.Error())
	return sourceBroker{broker, dir}
}

// A migration is an empty Silt, and some of a Kafka's topics that are to move there.
type migration struct {
	*cluster
	kafka, silt *site
	gateway     *silttest.Gateway
	sourceFlags []string
	mirror      *silttest.Process // The one that was started last.
}

// newMigration returns a migration of the topics that match a pattern. Its sites see the topics that begin with prefix.
func (c *cluster) newMigration(source sourceBroker, prefix, pattern string) *migration {
	c.t.Helper()
	m := &migration{cluster: c, kafka: c.newSite(source.Addr()), sourceFlags: []string{
		"--from", source.LoginAddr(), "--from-user", mirrorUser, "--from-password", mirrorPassword, "--from-mechanism=SCRAM-SHA-256", "--topics", pattern,
	}}
	m.kafka.prefix = prefix
	m.startGateway()
	return m
}

func (m *migration) startGateway() {
	m.t.Helper()
	m.config.Args = []string{"--group-initial-delay=0s"}
	m.gateway = m.start()
	m.silt = m.newSite(m.gateway.Addr())
	m.silt.prefix = m.kafka.prefix
}

func (m *migration) startMirror() {
	m.t.Helper()
	config := m.config
	config.Args = append([]string{"--sync-interval=200ms"}, m.sourceFlags...)
	mirror, err := silttest.StartMirror(m.ctx, config)
	must(m.t, err)
	m.t.Cleanup(func() {
		mirror.Kill()
		if m.t.Failed() {
			m.t.Logf("mirror %d logged:\n%s", mirror.PID(), mirror.Log())
		}
	})
	m.mirror = mirror
}

// command returns a command of silt that finds the database and the bucket in its variables.
func (m *migration) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(m.ctx, binary, args...)
	cmd.Env = append(cmd.Environ(), "SILT_POSTGRES="+m.config.Postgres, "SILT_BUCKET="+m.config.Bucket, "SILT_BROKERS="+m.gateway.Addr())
	return cmd
}

func (m *migration) succeed(args ...string) {
	m.t.Helper()
	m.run(m.command(args...), "")
}

// fail returns what a command printed, which must exit 1.
func (m *migration) fail(args ...string) string {
	m.t.Helper()
	cmd := m.command(args...)
	out, _ := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != 1 {
		m.t.Fatalf("%s: %v, want exit status 1\n%s", cmd, cmd.ProcessState, out)
	}
	return string(out)
}

func (m *migration) verifyArgs(more ...string) []string {
	return slices.Concat([]string{"mirror", "verify"}, m.sourceFlags, more)
}

func (m *migration) promote(topics ...string) {
	m.t.Helper()
	m.succeed(append([]string{"mirror", "promote", "--yes", "--timeout=2m"}, topics...)...)
}

type mirroredTopic struct{ Topic, State, Reason string }

func (m *migration) status() (topics []mirroredTopic) {
	m.t.Helper()
	out, _ := m.run(m.command("mirror", "status", "--json"), "")
	must(m.t, json.Unmarshal([]byte(out), &topics))
	return topics
}

// awaitStop waits until the one mirrored topic has stopped, and returns why.
func (m *migration) awaitStop() (reason string) {
	m.t.Helper()
	m.eventually("the topic to stop", func() bool {
		topics := m.status()
		if len(topics) != 1 || topics[0].State != "stopped" {
			return false
		}
		reason = topics[0].Reason
		return true
	})
	return reason
}

// wantCopied waits until Silt's partitions start and end where Kafka's do, and then compares their records. It does so itself, and
// also has silt mirror verify and silt check do it.
func (m *migration) wantCopied() {
	m.t.Helper()
	same := func(a, b map[string]map[int32]int64) bool { return maps.EqualFunc(a, b, maps.Equal) }
	m.eventually("the mirror to catch up", func() bool {
		return same(m.silt.ends(m.silt.admin.ListEndOffsets), m.kafka.ends(m.kafka.admin.ListEndOffsets)) &&
			same(m.silt.ends(m.silt.admin.ListStartOffsets), m.kafka.ends(m.kafka.admin.ListStartOffsets))
	})
	wantSame(m.t, m.silt.dump(), m.kafka.dump())
	m.succeed(m.verifyArgs()...)
	m.succeed("check", "--deep")
}

// dump prints every record with its offset, as a consumer gets them at each isolation level.
func (s *site) dump() string {
	s.t.Helper()
	var text strings.Builder
	starts := s.ends(s.admin.ListStartOffsets)
	for _, topic := range s.topics(false) {
		for _, level := range []kgo.IsolationLevel{kgo.ReadUncommitted(), kgo.ReadCommitted()} {
			reader := s.readFrom(s.brokers, topic, level)
			reader.next = maps.Clone(starts[topic]) // A partition that is empty has then been read to its end.
			records := reader.toEnd()
			reader.client.Close()
			slices.SortStableFunc(records, func(a, b *kgo.Record) int { return int(a.Partition - b.Partition) })
			for _, r := range records {
				fmt.Fprintf(&text, "%s %d %d %d %q %q %t %s\n", topic, r.Partition, r.Offset, r.Timestamp.UnixMilli(), r.Key, r.Value, r.Value == nil, r.Headers)
			}
		}
	}
	return text.String()
}
