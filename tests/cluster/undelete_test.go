package cluster

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/testkit/pgtest"
)

type deletedTopic struct {
	Topic, ID  string
	Partitions int
	Bytes      int
	Deleted    time.Time
	KeptUntil  time.Time `json:"kept_until"`
}

// operator returns a shell that knows the database, and no broker.
func (c *cluster) operator() shell {
	return shell{t: c.t, env: []string{"SILT_POSTGRES=" + c.postgres, "SILT_BROKERS=/none"}}
}

func (c *cluster) deletedTopics() []deletedTopic {
	c.t.Helper()
	return decoded[[]deletedTopic](c.operator(), "topics", "--deleted")
}

func TestADeletedTopicIsInvisibleAndComesBackWhole(t *testing.T) {
	c := newCluster(t)
	a, b := c.start("--no-auto-create-topics"), c.start("--no-auto-create-topics")
	awaitMembers(a, b)
	admin, other := a.connect(), b.connect()
	orders, batch := admin.createTopic("orders", 2), admin.newProducer()
	id := admin.describe("orders").TopicID
	admin.configureTopic("orders", "retention.ms", "-1")
	other.wantStored(orders, batch(0), 0)
	tx, group := admin.beginTransaction(), a.ownGroup("billing")
	tx.write(admin, orders)
	eventually(t, "a committed offset", func() bool { return admin.commit(group, orders, 1) == noError.Code })
	waiting := b.connect()
	waiting.send(fetchRequest(orders, 2, waitTimeout))

	admin.deleteTopic("orders")
	_, code := waiting.fetched(2)
	wantCode(t, code, kerr.UnknownTopicOrPartition)
	wantCode(t, other.produce(orders, batch(1)).ErrorCode, kerr.UnknownTopicOrPartition)
	other.wantNoTopic("orders")
	want(t, "the group's offsets", len(ask(admin, &kmsg.OffsetFetchRequest{Group: group}).Topics), 0)
	wantCode(t, tx.commit(admin), noError)
	kept := c.deletedTopics()[0]
	want(t, "the window", kept.KeptUntil.Sub(kept.Deleted).Round(time.Second), 6*time.Hour)
	if kept.Topic != "orders" || kept.Partitions != 2 || kept.Bytes < 2*len(batch(0).Bytes()) {
		t.Fatalf("the deleted topic is listed as %+v", kept)
	}
	_, page := b.get("/topics")
	wantText(t, page, "Deleted topics", "<bdi>orders</bdi>")
	wantText(t, c.operate(0, "check", "--deep"), "No damage found.")

	output := c.operate(0, "topics", "undelete", "orders")
	wantText(t, output, "Topic orders is back")
	want(t, "lines of output", strings.Count(output, "\n"), 1)
	want(t, "the topic's id", other.describe("orders").TopicID, id)
	other.wantStored(orders, batch(0), 0)
	other.wantStored(orders, batch(1), 3)
	want(t, "the stable offset", other.stableOffset(orders), 4)
	want(t, "the first records", other.readAll(orders)[:2], []string{"0", "in a transaction"})
	want(t, "the group's offset", admin.awaitCommitted(group, orders), 1)
	wantRow(t, b.shell().run("topics", "describe", "orders"), "retention.ms", "-1")
	want(t, "deleted topics", len(c.deletedTopics()), 0)
}

func TestUndeleteAsksWhichTopicAndUnderWhatName(t *testing.T) {
	c := newCluster(t)
	g, sh := c.start(), c.operator()
	admin := g.connect()
	for _, value := range []string{"first", "second"} {
		admin.wantStored(admin.createTopic("orders", 1), batchOf(value), 0)
		admin.deleteTopic("orders")
	}
	admin.wantStored(admin.createTopic("orders", 1), batchOf("third"), 0)
	admin.createTopic("a.b", 1)
	first := "--id=" + c.deletedTopics()[1].ID
	for _, try := range [][]string{
		{"2 deleted topics had the name", "undelete", "orders"},
		{first, "purge", "orders", "--yes"},
		{"already exists; give the deleted topic another name with --as", "undelete", "orders", first},
		{"collides", "undelete", "orders", first, "--as=a_b"},
		{"a topic's name is", "undelete", "orders", first, "--as=" + hostile},
		{"a topic's name is", "undelete", "orders", first, "--as="},
		{"is reserved", "undelete", "orders", first, "--as=__consumer.offsets"},
		{"no deleted topic", "undelete", "a.b"},
		{"no deleted topic", "undelete", "orders", "--id=" + hostile},
		{"pass --yes to purge it", "purge", "orders", first},
		{"--postgres is for --deleted", "--postgres=postgres://127.0.0.1:1/silt"},
	} {
		sh.wantFailure(try[0], append([]string{"topics"}, try[1:]...)...)
	}
	g.shell().wantFailure("give either --postgres or --postgres-file", "topics", "--deleted")
	g.shell().wantFailure("give either --postgres or --postgres-file", "topics", "undelete", "orders")
	wantRow(t, g.shell("SILT_POSTGRES=nonsense").run("topics"), "orders", "1")
	wantText(t, sh.run("topics", "purge", "orders", first, "--dry-run", "--yes"), "cannot be undone")
	want(t, "deleted topics", len(c.deletedTopics()), 2)

	sh.run("topics", "undelete", "orders", first, "--as=orders-first")
	want(t, "its partitions", len(admin.leaders("orders-first")), 1)
	admin.wantLog(partition{"orders-first", 0}, "first")
	admin.wantLog(partition{"orders", 0}, "third")
	sh.run("topics", "purge", "orders", "--yes")
	sh.wantOutput("[]\n", "topics", "--deleted", "--json")
}

func TestADeletedTopicOutlivesTheLossOfPostgres(t *testing.T) {
	c := newCluster(t)
	g := c.start()
	admin := g.connect()
	orders := admin.createTopic("orders", 1)
	admin.wantStored(orders, batchOf("a"), 0)
	admin.deleteTopic("orders")
	db := c.connectPostgres()
	var round int64
	must(t, db.QueryRow(t.Context(), "SELECT started FROM archive").Scan(&round))
	eventually(t, "the archive", func() bool { return holds(t, db, "SELECT finished > $1 FROM archive", round) })
	g.Kill()

	c.postgres = pgtest.Database(t)
	c.operate(0, "restore", "--yes")
	wantText(t, c.operate(0, "topics", "undelete", "orders"), "is back", "The archive does not have this change yet")
	client := c.start().connect()
	want(t, "its partitions", len(client.leaders("orders")), 1)
	want(t, "its first record's offset", client.listOffset(orders, someTime).Offset, 0)
	// The topic could have been undeleted and written to in the moments that the archive lacks.
	if next := client.produce(orders, batchOf("b")).BaseOffset; next < 1e11 {
		t.Errorf("the next offset is %d, so the head has not jumped", next)
	}
}

func TestTheCompactorsWindowDecidesHowLongADeletedTopicIsKept(t *testing.T) {
	c := newCluster(t)
	admin := c.start().connect()
	startWith := func(window string) func() error {
		c.env = []string{"SILT_UNDELETE_WINDOW=" + window}
		return c.startCompactor().Stop
	}
	stop := startWith("72h")
	admin.wantStored(admin.createTopic("orders", 1), batchOf("a"), 0)
	admin.deleteTopic("orders")
	kept := c.deletedTopics()[0]
	want(t, "the window", kept.KeptUntil.Sub(kept.Deleted).Round(time.Second), 72*time.Hour)
	must(t, stop())

	startWith("0")
	eventually(t, "the topic's bytes to go", func() bool {
		files, err := filepath.Glob(filepath.Join(c.folder, "segments", "*", "*"))
		must(t, err)
		return len(files) == 0
	})
	admin.createTopic("refunds", 1)
	admin.deleteTopic("refunds")
	want(t, "deleted topics", len(c.deletedTopics()), 0)
	wantText(t, c.operate(1, "compactor", "--undelete-window=-1s"), "--undelete-window cannot be negative")
}
