package cluster

import (
	"bytes"
	"encoding/json"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/silt/silt/internal/testkit/authtest"
	"github.com/silt/silt/internal/testkit/netfault"
)

// A securedCluster has TLS, logins and ACLs. The tests of the administrative commands share one, and each keeps to names of its own.
type securedCluster struct {
	t       *testing.T
	gateway gateway
	ca      *authtest.Certificate
	admin   shell
}

const userPassword = "a pässword, with=signs"

func securedFlags(ca *authtest.Certificate, more ...string) []string {
	return append(serving(ca.Issue(named("gateway")), "--listen=sasl_ssl://127.0.0.1:0", "--admin-password", adminPassword, "--acls"), more...)
}

func (s securedCluster) in(t *testing.T) securedCluster {
	s.t = t
	s.admin = s.as("admin", adminPassword)
	return s
}

func (s securedCluster) as(user, password string) shell {
	return shell{t: s.t, env: []string{"SILT_BROKERS=" + s.gateway.listener(0), "SILT_CA=" + s.ca.File, "SILT_USER=" + user, "SILT_PASSWORD=" + password}}
}

// newUser creates a user that is allowed what the flags of silt acls allow say.
func (s securedCluster) newUser(name string, allowed ...string) shell {
	s.t.Helper()
	s.admin.piping(userPassword+"\n").run("users", "create", name)
	if len(allowed) > 0 {
		s.admin.run(append(flags("acls", "allow", name), allowed...)...)
	}
	return s.as(name, userPassword)
}

// login uses the mechanism that the commands do not use by default.
func (s securedCluster) login(user string) []kgo.Opt {
	return []kgo.Opt{kgo.DialTLSConfig(s.ca.Client(nil)), kgo.SASL(scram.Auth{User: user, Pass: userPassword}.AsSha256Mechanism())}
}

// application is a client that shares no code with the commands.
func (s securedCluster) application(user string, options ...kgo.Opt) *kgo.Client {
	return franzClient(s.t, s.gateway.listener(0), append(options, s.login(user)...)...)
}

func TestCLIAdministersASecuredCluster(t *testing.T) {
	c := newCluster(t)
	postgres, ca := c.proxyPostgres(), authtest.NewAuthority(t)
	s := securedCluster{gateway: c.start(securedFlags(ca, "--zone=a", "--group-initial-delay=1ms")...), ca: ca}
	t.Run("commands", func(t *testing.T) {
		for name, test := range map[string]func(securedCluster){
			"topics alter": securedCluster.altersTopics, "topics trim": securedCluster.trimsTopics,
			"groups": securedCluster.deletesGroups, "queues": securedCluster.configuresQueues,
			"users": securedCluster.managesUsers, "typed passwords": securedCluster.asksForPasswords,
			"an application": securedCluster.allowsAnApplication, "acls": securedCluster.revokesAndDenies,
			"refusals": securedCluster.saysWhatIsMissing, "quotas": securedCluster.setsQuotas,
			"transactions": securedCluster.abortsTransactions, "mistakes": securedCluster.refusesMistakes,
			"schemas": securedCluster.usesSchemas,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(s.in(t))
			})
		}
	})

	admin := s.in(t).admin
	eventually(t, "the lack of a compactor", func() bool {
		_, complaint, err := admin.try("cluster")
		return err != nil && strings.Contains(complaint, "No compactor runs")
	})
	c.startCompactor()
	other := c.start(securedFlags(ca, "--zone=b")...)
	eventually(t, "a healthy cluster of two", func() bool {
		out, _, err := admin.try("cluster")
		return err == nil && strings.Count(out, " healthy\n") == 2
	})
	type shownGateway struct{ Zone, Address, Version string }
	out, _, _ := admin.try("cluster", "--json") // On a busy machine, the load can be a problem again.
	var status struct{ Gateways []shownGateway }
	must(t, json.Unmarshal([]byte(out), &status))
	version := decoded[map[string]string](shell{t: t}, "version")["version"]
	want(t, "the gateways", status.Gateways, []shownGateway{{"a", s.gateway.listener(0), version}, {"b", other.listener(0), version}})

	postgres.Cut()
	admin.wantFailure("Gateway 2 cannot use Postgres", "cluster")
	other.Kill() // Without Postgres it stays in the list.
	admin.wantFailure("Gateway 2 does not answer at "+other.listener(0), "cluster")
}

type shownConfig struct {
	Value string
	Set   bool
}

func (s securedCluster) altersTopics() {
	t, sh := s.t, s.newUser("owner", "--manage=altered")
	configs := func() map[string]shownConfig {
		return decoded[map[string]shownConfig](sh, "topics", "configs", "altered")
	}
	sh.run("topics", "create", "altered", "--partitions=1", "--config=retention.ms=2d;retention.bytes = 10 GiB")
	created := configs()
	want(t, "the size", created["retention.bytes"], shownConfig{"10737418240", true})

	wantRow(t, sh.run("topics", "alter", "altered", "--config=retention.ms=30d", "--dry-run"), "retention.ms", "2d", "30d")
	sh.run("topics", "alter", "altered", "--config=retention.ms=1h", "--partitions=2", "--dry-run", "--yes")
	sh.wantFailure("pass --yes", "topics", "alter", "altered", "--config=retention.ms=1h")
	sh.wantFailure("pass --yes", "topics", "alter", "altered", "--partitions=2")
	sh.wantFailure("unknown topic config", "topics", "alter", "altered", "--config=colour=red", "--partitions=2", "--yes")
	sh.wantFailure("no config \"retention\"", "topics", "alter", "altered", "--unset=retention", "--yes")
	sh.run("topics", "delete", "altered", "--dry-run", "--yes")
	want(t, "the configs", configs(), created)
	wantRow(t, sh.run("topics"), "altered", "1")

	sh.run("topics", "alter", "altered", "--config=retention.ms=forever", "--config=max.message.bytes=2MiB")
	sh.run("topics", "alter", "altered", "--unset=retention.bytes", "--partitions=3", "--yes")
	shown := sh.run("topics", "configs", "altered")
	wantRow(t, shown, "retention.ms", "unlimited", "set")
	wantRow(t, shown, "max.message.bytes", "2MiB", "set")
	wantRow(t, shown, "retention.bytes", "unlimited", "default")
	wantRow(t, sh.run("topics"), "altered", "3")
}

func (s securedCluster) trimsTopics() {
	sh := s.admin
	sh.run("topics", "create", "trimmed", "--partitions=2")
	sh.piping(`{"partition":0,"value":"old","timestamp":"2020-01-01"}
{"partition":0,"value":"a"}
{"partition":1,"value":"b"}
{"partition":1,"value":"c"}`).run("produce", "trimmed", "--json")
	wantLeft := func(values string) {
		s.t.Helper()
		want(s.t, "the records", sortedLines(sh.run("consume", "trimmed")), sortedLines(values))
	}
	wantText(s.t, sh.run("topics", "trim", "trimmed", "--before=end", "--dry-run", "--yes"), "up to 4 records")
	sh.wantFailure("pass --yes", "topics", "trim", "trimmed", "--before=end")
	sh.wantFailure("add --partition", "topics", "trim", "trimmed", "--before=1", "--yes")
	sh.run("topics", "trim", "trimmed", "--before=7d", "--yes")
	wantLeft("a\nb\nc\n")
	sh.run("topics", "delete-records", "trimmed", "--before=1", "--partition=1", "--yes")
	wantLeft("a\nc\n")

	tty := sh.onTerminal("topics", "trim", "trimmed", "--before=end")
	tty.await("Type yes")
	sh.piping("late\n").run("produce", "trimmed")
	tty.press("yes\n")
	tty.wantExit(0)
	wantLeft("late\n")

	sh.run("topics", "alter", "trimmed", "--config=cleanup.policy=compact", "--yes")
	sh.wantFailure("lacks delete", "topics", "trim", "trimmed", "--before=end", "--dry-run")
	s.newUser("trimmer", "--operation=delete:topic:trimmed").wantFailure("lacks delete", "topics", "trim", "trimmed", "--before=end", "--yes")
}

func (s securedCluster) deletesGroups() {
	sh := s.admin
	for _, name := range []string{"read-1", "read-2"} {
		sh.piping("a\n").run("produce", name)
		sh.run("groups", "reset", "readers", "--topic", name, "--to=end", "--yes")
	}
	sh.run("groups", "reset", "readers", "--to=start", "--dry-run", "--yes")
	sh.run("groups", "delete", "readers", "--dry-run", "--yes")
	sh.wantFailure("pass --yes", "groups", "delete", "readers")
	sh.run("groups", "delete", "readers", "--topic=read-1", "--yes")
	sh.wantFailure("no offsets in topic", "groups", "delete", "readers", "--topic=read-1", "--yes")
	sh.wantOutput("", "consume", "read-2", "--group=readers")

	member := sh.onTerminal("consume", "read-1", "--group=readers", "--follow")
	member.await("a\n")
	sh.wantFailure("is active", "groups", "delete", "readers", "--yes")
	sh.wantFailure("is active", "groups", "delete", "readers", "--topic=read-1", "--yes")
	must(s.t, member.cmd.Process.Signal(os.Interrupt))
	member.wantExit(0)
	sh.run("groups", "delete", "readers", "--yes")
	sh.wantFailure("there is no group", "groups", "lag", "readers")
}

func (s securedCluster) configuresQueues() {
	sh, worker := s.admin, s.newUser("worker", "--consume=jobs", "--group=workers")
	sh.piping("job\n").run("produce", "jobs")
	sh.run("groups", "alter", "workers", "--config=share.delivery.count.limit=3", "--dry-run")
	sh.run("groups", "alter", "workers", "--config=share.auto.offset.reset=earliest;share.record.lock.duration.ms=45s")
	configs := decoded[map[string]shownConfig](sh, "groups", "configs", "workers")
	want(s.t, "the lock", configs["share.record.lock.duration.ms"], shownConfig{"45000", true})
	want(s.t, "the limit", configs["share.delivery.count.limit"], shownConfig{"5", false})
	worker.wantOutput("job\n", "consume", "jobs", "--share-group=workers", "--count=1")

	sh.run("groups", "alter", "workers", "--unset=share.record.lock.duration.ms")
	wantRow(s.t, sh.run("groups", "configs", "workers"), "share.record.lock.duration.ms", "30s", "default")
	sh.run("groups", "delete", "workers", "--topic=jobs", "--yes")
	want(s.t, "the partitions", len(decoded[shownLag](sh, "groups", "lag", "workers").Partitions), 0)
	sh.run("groups", "delete", "workers", "--yes")
	sh.wantFailure("there is no group", "groups", "lag", "workers")
}

func (s securedCluster) setsQuotas() {
	s.leavesNothingToInherit() // It has a quota for a while, which must not show in the list below.
	sh := s.admin
	sh.run("quotas", "set", "limited", "--produce-rate=10MiB/s")
	sh.run("quotas", "set", "limited", "--consume-rate=1.5 MB")
	sh.run("quotas", "set", "*", "--client-id=backfill", "--consume-rate=1KiB", "--produce-rate=1KiB")
	sh.run("quotas", "set", "*", "--client-id=backfill", "--produce-rate=unlimited")
	sh.run("quotas", "set", "limited", "--produce-rate=1", "--dry-run")
	sh.run("quotas", "delete", "limited", "--dry-run", "--yes")
	wantRow(s.t, sh.run("quotas"), "limited", "-", "10MiB/s", "1500kB/s")
	sh.wantFailure("no such quota", "quotas", "delete", "--client-id=backfill", "--yes")
	sh.run("quotas", "delete", "limited", "--yes")
	sh.wantOutput(`[{"entity":{"client-id":"backfill","user":null},"limits":{"consumer_byte_rate":1024}}]`+"\n", "quotas", "--json")
}

func (s securedCluster) abortsTransactions() {
	t, sh := s.t, s.admin
	sh.piping("before\n").run("produce", "held")
	s.newUser("stuck", "--produce=held", "--transactional-id=stuck-1")
	producer := s.application("stuck", kgo.TransactionalID("stuck-1"), kgo.TransactionTimeout(10*time.Minute), kgo.DefaultProduceTopic("held"))
	begin := func(value string) {
		must(t, producer.BeginTransaction())
		must(t, producer.ProduceSync(t.Context(), kgo.StringRecord(value)).FirstErr())
	}
	begin("committed")
	wantText(t, sh.run("transactions", "--open", "--json"), `{"transactional_id":"stuck-1","state":"Ongoing"`)
	wantRow(t, sh.run("transactions", "describe", "stuck-1"), "held", "0", "1")
	sh.run("transactions", "abort", "stuck-1", "--dry-run", "--yes")

	tty := sh.onTerminal("transactions", "abort", "stuck-1")
	tty.await("Type yes")
	must(t, producer.EndTransaction(t.Context(), kgo.TryCommit))
	begin("aborted")
	tty.press("yes\n")
	wantText(t, tty.wantExit(1), "ended meanwhile")

	sh.piping("after\n").run("produce", "held")
	sh.wantOutput("before\ncommitted\n", "consume", "held")
	sh.run("transactions", "abort", "stuck-1", "--yes")
	want(t, "whether the producer can commit", producer.EndTransaction(t.Context(), kgo.TryCommit) == nil, false)
	sh.wantOutput("before\ncommitted\nafter\n", "consume", "held")
	sh.wantFailure("no open transaction", "transactions", "abort", "stuck-1", "--yes")
	wantText(t, sh.run("transactions"), "stuck-1")
}

func TestCLIAbortsNoTransactionThatBeginsAfterItsLastCheck(t *testing.T) {
	proxy := netfault.New(t, "")
	g := newCluster(t).start("--advertise", proxy.Addr())
	proxy.Retarget(g.Addr())
	g.connect().createTopic("held", 1)
	producer := g.newFranz(kgo.TransactionalID("busy"), kgo.DefaultProduceTopic("held"))
	begin := func(value string) {
		must(t, producer.BeginTransaction())
		must(t, producer.ProduceSync(t.Context(), kgo.StringRecord(value)).FirstErr())
	}
	begin("first")
	var fencing atomic.Bool
	proxy.Intercept(func(toServer bool, data []byte) netfault.Action {
		if toServer && bytes.HasPrefix(data[min(4, len(data)):], []byte{0, byte(kmsg.InitProducerID)}) {
			fencing.Store(true)
			return netfault.Hold
		}
		return netfault.Forward
	})
	tty := g.shell().onTerminal("transactions", "abort", "busy", "--yes")
	eventually(t, "the request that fences", fencing.Load)
	must(t, producer.EndTransaction(t.Context(), kgo.TryCommit))
	begin("second")
	proxy.Release()
	wantText(t, tty.wantExit(1), "ended meanwhile")
	must(t, producer.EndTransaction(t.Context(), kgo.TryCommit))
	g.shell().wantOutput("first\nsecond\n", "consume", "held")
}

func (s securedCluster) refusesMistakes() {
	for _, c := range [][]string{
		{"minutes or months", "topics", "create", "mistaken", "--config=retention.ms=1M"},
		{"give --config", "topics", "alter", "mistaken"},
		{"there is no topic", "topics", "trim", "mistaken", "--before=end", "--yes"},
		{"there is no group", "groups", "delete", hostile, "--yes"},
		{"from 2 to 10", "groups", "alter", "mistaken", "--config=share.delivery.count.limit=99"},
		{"there is no user", "users", "delete", hostile, "--yes"},
		{"you are logged in as", "users", "delete", "admin", "--yes"},
		{"must hold one line", "users", "create", "mistaken"},
		{"say what", "acls", "allow", "mistaken"},
		{"not at its end", "acls", "allow", "mistaken", "--consume=*.events"},
		{"needs a name", "acls", "allow", "mistaken", "--group= "},
		{"an IP address", "acls", "allow", "mistaken", "--consume=a", "--host=laptop"},
		{"the operations on a group", "acls", "allow", "mistaken", "--operation=write:group:a"},
		{"leave out the flags", "acls", "revoke", "mistaken", "--all", "--consume=a", "--yes"},
		{"above 0", "quotas", "set", "mistaken", "--produce-rate=0"},
		{"name a user", "quotas", "set", "--produce-rate=1"},
		{"there is no transactional id", "transactions", "abort", hostile, "--yes"},
	} {
		s.admin.wantFailure(c[0], c[1:]...)
	}
	s.admin.wantOutput("[]\n", "acls", "--for=mistaken", "--json")
}
