package cluster

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/testkit/pgtest"
)

var newGolden = flag.String("new-golden", "", "store a cluster of this build in a new folder of testdata with this name")

var (
	goldenOrders  = partition{"orders", 1} // As storeThree has it.
	goldenRefunds = partition{"refunds", 0}
)

const goldenGroupConfig = "consumer.session.timeout.ms"

// Each folder of testdata holds the database and the bucket that one version of the schema left. Those folders are never changed.
func TestTheClustersOfEarlierVersionsOpenWhole(t *testing.T) {
	t.Parallel()
	folders, err := os.ReadDir("testdata")
	must(t, err)
	for _, folder := range folders {
		t.Run(folder.Name(), func(t *testing.T) {
			c := newCluster(t)
			c.restore(filepath.Join("testdata", folder.Name()))
			g := c.startWithLogins("--listen=127.0.0.1:0", "--superusers=User:ANONYMOUS")
			g.loggedIn(asPlain("ann", "ann's password"))
			client := connect(t, g.listener(1))
			client.wantLog(goldenOrders, "first", "second", "third", "folded", "in the journal")
			want(t, "the group's offset", client.awaitCommitted("billing", goldenOrders), 2)
			want(t, "the stable offset after a transaction", client.stableOffset(partition{"orders", 0}), 2)
			configs, err := kadm.NewClient(franzClient(t, g.listener(1))).DescribeTopicConfigs(t.Context(), "orders")
			must(t, err)
			want(t, "the topic's own configs", ownConfigs(configs[0]), map[string]string{"retention.ms": "-1"})

			client.wantGoldenPolicy()
			aborted := fetchRequest(goldenRefunds, 0, 0)
			aborted.IsolationLevel = 1
			want(t, "aborted transactions", len(ask(client, aborted).Topics[0].Partitions[0].AbortedTransactions), 1)

			client.wantStored(goldenOrders, batchOf("new"), 5)
			c.awaitFold(10)
			c.mergeAll()
			c.awaitFirstCheckpoint()
			wantText(t, c.operate(0, "check", "--deep"), "No damage found.")

			must(t, g.Stop())
			restored := &cluster{t: t, postgres: pgtest.Database(t), bucket: c.bucket}
			restored.operate(0, "restore", "--yes")
			g = restored.startWithLogins("--listen=127.0.0.1:0", "--superusers=User:ANONYMOUS")
			g.loggedIn(asPlain("ann", "ann's password"))
			client = connect(t, g.listener(1))
			client.wantLog(goldenOrders, "first", "second", "third", "folded", "in the journal", "new")
			want(t, "the group's restored offset", client.awaitCommitted("billing", goldenOrders), 2)
			client.wantGoldenPolicy()

			// This fails if a migration was edited. Such an edit would never reach the databases that have already run the migration.
			fresh := &cluster{t: t, postgres: pgtest.Database(t)}
			fresh.operate(0, "migrate")
			want(t, "the migrated schema", c.dump("--schema-only"), fresh.dump("--schema-only"))
		})
	}
}

// awaitFirstCheckpoint waits until a cluster that an older release made has an archive from which it could be restored.
func (c *cluster) awaitFirstCheckpoint() {
	c.t.Helper()
	db := c.connectPostgres()
	eventually(c.t, "the archive to begin", func() bool { return holds(c.t, db, "SELECT number > 0 AND NOT broken FROM archive") })
}

func (c *client) storeGoldenPolicy() {
	c.letAnonymousRead("orders")
	c.configure(kmsg.ConfigResourceTypeGroupConfig, "billing", goldenGroupConfig, "50000")
	resp := ask(c, &kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{{
		Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: "user"}, {Type: "client-id", Name: new("reports")}},
		Ops:    []kmsg.AlterClientQuotasRequestEntryOp{{Key: "consumer_byte_rate", Value: 1e6}},
	}}})
	wantCode(c.t, resp.Entries[0].ErrorCode, noError)
}

func (c *client) wantGoldenPolicy() {
	want(c.t, "the ACLs", len(ask(c, &kmsg.DescribeACLsRequest{
		ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: new("orders"), ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		Principal: new("User:ANONYMOUS"), Operation: kmsg.ACLOperationRead, PermissionType: kmsg.ACLPermissionTypeAllow,
	}).Resources), 1)
	group := ask(c, &kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: "billing", ConfigNames: []string{goldenGroupConfig},
	}}})
	want(c.t, "the group's config", *group.Resources[0].Configs[0].Value, "50000")
	quotas := ask(c, &kmsg.DescribeClientQuotasRequest{Strict: true, Components: []kmsg.DescribeClientQuotasRequestComponent{
		{EntityType: "user", MatchType: kmsg.QuotasMatchTypeDefault}, {EntityType: "client-id", Match: new("reports")},
	}})
	want(c.t, "the quotas", len(quotas.Entries), 1)
	want(c.t, "the quota", quotas.Entries[0].Values[0].Value, 1e6)
}

func ownConfigs(resource kadm.ResourceConfig) map[string]string {
	own := map[string]string{}
	for _, config := range resource.Configs {
		if config.Source == kmsg.ConfigSourceDynamicTopicConfig {
			own[config.Key] = config.MaybeValue()
		}
	}
	return own
}

// stoppedAnHourAgo makes a stored cluster independent of today's date. Its offsets have not expired, and its processes count as gone.
const stoppedAnHourAgo = `
UPDATE public.group_offsets SET retained_from = now() - interval '1 hour';
UPDATE public.writers SET seen_at = now() - interval '1 hour';
UPDATE public.gateways SET expires_at = now() - interval '1 hour'`

func (c *cluster) restore(folder string) {
	must(c.t, os.CopyFS(c.folder, os.DirFS(filepath.Join(folder, "bucket"))))
	dump, err := os.ReadFile(filepath.Join(folder, "postgres.sql"))
	must(c.t, err)
	_, err = c.connectPostgres().Exec(c.t.Context(), string(dump)+stoppedAnHourAgo)
	must(c.t, err)
}

// dumpNoise matches the lines that differ between versions of pg_dump, or that only psql understands.
var dumpNoise = regexp.MustCompile(`(?m)^(--.*|\\.*|SET .*)?\n`)

func (c *cluster) dump(option string) string {
	var programs string
	must(c.t, c.connectPostgres().QueryRow(c.t.Context(), "SELECT setting FROM pg_config WHERE name = 'BINDIR'").Scan(&programs))
	dump, err := exec.CommandContext(c.t.Context(), filepath.Join(programs, "pg_dump"), "--no-owner", "--no-privileges", option, c.postgres).Output()
	must(c.t, err)
	return dumpNoise.ReplaceAllString(string(dump), "")
}

func TestStoreANewGoldenCluster(t *testing.T) {
	if *newGolden == "" {
		t.Skip("it needs -new-golden")
	}
	c := newCluster(t)
	first := c.startWithLogins()
	first.setPassword("ann", "ann's password", kadm.ScramSha256)
	must(t, first.Stop())
	g := c.storeThree()
	c.mergeAll()
	must(t, g.Stop())
	g = c.startKeeper()
	client := g.connect()
	client.storeGoldenPolicy()
	client.createTopic(goldenRefunds.topic, 1)
	client.configureTopic(goldenRefunds.topic, "retention.ms", "-1")
	eventually(t, "a committed offset", func() bool { return client.commit("billing", goldenOrders, 2) == noError.Code })
	tx := client.beginTransaction()
	tx.write(client, partition{"orders", 0})
	wantCode(t, tx.commit(client), noError)
	tx = client.beginTransaction()
	tx.write(client, goldenRefunds)
	client.beginTransaction() // This aborts the open transaction.
	client.wantStored(goldenOrders, batchOf("folded"), 3)
	c.awaitFold(8)
	client.wantStored(goldenOrders, batchOf("in the journal"), 4)
	g.Kill()

	_, err := c.connectPostgres().Exec(t.Context(), "UPDATE cluster SET buckets = '{}'") // The URLs name a temporary folder.
	must(t, err)
	folder := filepath.Join("testdata", *newGolden)
	must(t, os.CopyFS(filepath.Join(folder, "bucket"), os.DirFS(c.folder)))
	must(t, os.WriteFile(filepath.Join(folder, "postgres.sql"), []byte(c.dump("--rows-per-insert=64")), 0o600))
}
