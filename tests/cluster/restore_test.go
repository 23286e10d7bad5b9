package cluster

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/archive"
	"github.com/silt/silt/internal/testkit/child"
	"github.com/silt/silt/internal/testkit/netfault"
	"github.com/silt/silt/internal/testkit/pgtest"
)

// restoreGap is how far a restore moves a head when it cannot account for every commit.
const restoreGap = 1_000_000_000_000

// onDatabase returns the same bucket with another database.
func (c *cluster) onDatabase(url string) *cluster {
	other := *c
	other.postgres = url
	return &other
}

func (c *cluster) onEmptyDatabase() *cluster { return c.onDatabase(pgtest.Database(c.t)) }

// onBackup returns the same bucket with a database that was loaded from a dump.
func (c *cluster) onBackup(dump string) *cluster {
	other := c.onDatabase(pgtest.Database(c.t))
	_, err := other.connectPostgres().Exec(c.t.Context(), "SET check_function_bodies = off;"+dump)
	must(c.t, err)
	return other
}

func (c *cluster) backUp() string { return c.dump("--rows-per-insert=64") }

// onCopiedBucket returns the same database with a copy of the bucket.
func (c *cluster) onCopiedBucket() *cluster {
	other := *c
	other.folder = c.t.TempDir()
	other.bucket = folderURL(other.folder)
	must(c.t, os.CopyFS(other.folder, os.DirFS(c.folder)))
	return &other
}

// branch gives a subtest a copy of the bucket, and makes it parallel.
func (c *cluster) branch(t *testing.T) *cluster {
	t.Parallel()
	other := *c
	other.t = t
	return other.onCopiedBucket()
}

// objects returns the content of each object by its key. No process may be writing to the bucket.
func (c *cluster) objects() map[string]string {
	found := map[string]string{}
	must(c.t, filepath.WalkDir(c.folder, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var content []byte
			content, err = os.ReadFile(path)
			found[c.keyOf(path)] = string(content)
		}
		return err
	}))
	return found
}

// archived returns the paths of the archive's increments or checkpoints, oldest first.
func (c *cluster) archived(kind string) []string {
	paths, err := filepath.Glob(filepath.Join(c.folder, archive.Folder, kind, "0*"))
	must(c.t, err)
	return paths
}

// awaitArchive waits until the archive has all that is committed.
func (c *cluster) awaitArchive() {
	db := c.connectPostgres()
	var started int64
	must(c.t, db.QueryRow(c.t.Context(), "UPDATE archive SET wanted = started + 1 RETURNING started").Scan(&started))
	eventually(c.t, "the archive", func() bool { return holds(c.t, db, "SELECT finished > $1 FROM archive", started) })
}

// changingNothing runs silt restore, which must leave both the database and the bucket as they were.
func (c *cluster) changingNothing(status int, args ...string) string {
	c.t.Helper()
	database, objects := c.backUp(), c.objects()
	output := c.operate(status, append([]string{"restore"}, args...)...)
	want(c.t, "the database is unchanged", c.backUp() == database, true)
	want(c.t, "the bucket", c.objects(), objects)
	return output
}

// runRestore runs silt restore, which must succeed and change no object that was there.
func (c *cluster) runRestore(args ...string) string {
	c.t.Helper()
	before := c.objects()
	output := c.operate(0, append([]string{"restore"}, args...)...)
	wantText(c.t, output, "No damage found.")
	after := c.objects()
	for key, content := range before {
		want(c.t, key+" is unchanged", after[key] == content, true)
	}
	return output
}

// committedAt returns the offset of each record that a consumer of committed records reads, up to the one with the given value.
func (g gateway) committedAt(topic, last string) (values []string, offsets []int64) {
	g.t.Helper()
	consumer := g.newFranz(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	eventually(g.t, "the record "+last, func() bool {
		for _, r := range consumer.PollFetches(nil).Records() { //nolint:staticcheck // A nil context means not to wait.
			values, offsets = append(values, string(r.Value)), append(offsets, r.Offset)
		}
		return slices.Contains(values, last)
	})
	return values, offsets
}

func TestEverythingComesBackExactlyAfterADrainAndTheLossOfPostgres(t *testing.T) {
	c := newCluster(t)
	serve := func(c *cluster) (gateway, *client) {
		g := c.startWithLogins("--listen=127.0.0.1:0", "--acls", "--superusers=User:ANONYMOUS", "--superusers=User:admin")
		return g, connect(t, g.listener(1))
	}
	g, client := serve(c)
	g.setPassword("ann", "ann's password", kadm.ScramSha256)
	orders, refunds := client.createTopic("orders", 1), client.createTopic("refunds", 1)
	for _, p := range []partition{orders, refunds} {
		client.configureTopic(p.topic, "retention.ms", "-1")
	}
	batch := client.newProducer()
	client.wantStored(orders, batch(0), 0)
	client.wantStored(orders, batch(1), 1)
	c.awaitArchive()
	backup := c.backUp()
	unmerged, err := filepath.Glob(filepath.Join(c.folder, "segments", "*", "*"))
	must(t, err)
	want(t, "segments before the merge", len(unmerged), 2)
	c.mergeAll()
	_, err = os.Stat(unmerged[0])
	want(t, "the first segment is deleted", os.IsNotExist(err), true)

	client.storeGoldenPolicy()
	client.wantStored(orders, batch(2), 2)
	eventually(t, "a committed offset", func() bool { return client.commit("billing", orders, 2) == noError.Code })
	client.beginTransaction().write(client, refunds)
	open := client.beginTransaction() // This aborts the first transaction.
	open.write(client, orders)
	topicID, clusterID := client.describe("orders").TopicID, *ask(client, kmsg.NewPtrMetadataRequest()).ClusterID
	must(t, g.Stop())

	var secret []byte
	must(t, c.connectPostgres().QueryRow(t.Context(), "SELECT peer_secret FROM cluster").Scan(&secret))
	for name, url := range map[string]string{"empty": pgtest.NewRole(t).URL, "old backup": c.onBackup(backup).postgres, "kept": c.postgres} {
		t.Run(name, func(t *testing.T) {
			c := c.branch(t).onDatabase(url)
			switch name {
			case "empty":
				wantText(t, c.runRestore(), "The archive reached increment", "the restore is exact")
				want(t, "the secret is the old one", holds(t, c.connectPostgres(), "SELECT peer_secret = $1 FROM cluster", secret), false)
			case "old backup":
				wantText(t, c.runRestore("--yes"), "will be replaced", "The archive reached increment", "the restore is exact")
			default:
				wantText(t, c.runRestore(), "was kept", "the restore is exact")
			}

			g, client := serve(c)
			g.loggedIn(asPlain("ann", "ann's password"))
			want(t, "the cluster's id", *ask(client, kmsg.NewPtrMetadataRequest()).ClusterID, clusterID)
			want(t, "the topic's id", client.describe("orders").TopicID, topicID)
			configs, err := kadm.NewClient(franzClient(t, g.listener(1))).DescribeTopicConfigs(t.Context(), "orders")
			must(t, err)
			want(t, "the topic's own configs", ownConfigs(configs[0]), map[string]string{"retention.ms": "-1"})
			client.wantGoldenPolicy()
			client.wantLog(orders, "0", "1", "2", "in a transaction")
			want(t, "the group's offset", client.awaitCommitted("billing", orders), 2)
			aborted := fetchRequest(refunds, 0, 0)
			aborted.IsolationLevel = 1
			want(t, "aborted transactions", len(ask(client, aborted).Topics[0].Partitions[0].AbortedTransactions), 1)

			client.wantStored(orders, batch(1), 1) // A resend is still known as one.
			want(t, "the stable offset", client.stableOffset(orders), 3)
			wantCode(t, open.commit(client), noError)
			client.wantStored(orders, batch(3), 5)
			want(t, "the stable offset", client.stableOffset(orders), 6)
		})
	}
}

// crash returns a cluster whose one gateway was killed after its archive had stopped. In the archive, "greetings" has the record "0",
// and one in an open transaction. The records "1" and "2" are only in their segments.
func crash(t *testing.T) (*cluster, partition) {
	c := newCluster(t)
	g := c.start()
	client := g.connect()
	p, batch := client.createLastingTopic(), client.newProducer()
	client.wantStored(p, batch(0), 0)
	client.beginTransaction().write(client, p)
	client.createTopic("quiet", 100)
	c.stopArchiving()
	client.wantStored(p, batch(1), 2)
	client.wantStored(p, batch(2), 3)
	g.Kill()
	return c, p
}

// stopArchiving lets the archive catch up, and then takes the archiver's lease.
func (c *cluster) stopArchiving() {
	c.awaitArchive()
	db := c.connectPostgres()
	eventually(c.t, "a pause between rounds", func() bool {
		tag, err := db.Exec(c.t.Context(), "UPDATE archive SET holder = 1, expires_at = now() + '1 hour' WHERE started = finished")
		must(c.t, err)
		return tag.RowsAffected() == 1
	})
}

func (c *cluster) wantCrashUndone(p partition) {
	c.t.Helper()
	g := c.start()
	wantCode(c.t, g.connect().produce(p, batchOf("new")).ErrorCode, noError)
	values, offsets := g.committedAt(p.topic, "new")
	want(c.t, "the records", values, []string{"0", "1", "2", "new"})
	want(c.t, "the archived record keeps its offset, and the next is behind a gap", offsets[0] == 0 && offsets[1] > restoreGap, true)
	must(c.t, g.Stop())
}

// reportIn cuts the report out of the output of a restore that has made gaps.
func reportIn(output string) string {
	return regexp.MustCompile(`(?s)Gaps\..*Beyond it: [^\n]*\n`).FindString(output)
}

func TestRecordsBeyondTheArchiveComeBackBehindAGapAsTheDryRunSays(t *testing.T) {
	lost, p := crash(t)
	c := lost.onEmptyDatabase()
	rehearsed := c.changingNothing(0, "--dry-run")
	report := reportIn(c.runRestore())
	wantText(t, report, "2 records recovered in 1 partition, 102 gaps, 1 aborted transaction", transactionalID)
	wantRow(t, report, p.topic, "0", "2")
	wantRow(t, report, p.topic, "0", "2", "1000000000001")
	wantRow(t, report, "quiet", "0-99", "0", "999999999999")
	want(t, "the dry run's report", reportIn(rehearsed), report)
	c.wantCrashUndone(p)

	// The archive goes on from the restored database.
	again := c.onEmptyDatabase()
	wantText(t, again.runRestore(), "the restore is exact")
	values, _ := again.start().committedAt(p.topic, "new")
	want(t, "the records", values, []string{"0", "1", "2", "new"})
}

func TestRecordsOfAGatewayThatTheArchiveNeverHeardOfComeBackBehindAGap(t *testing.T) {
	lost, p, _ := drained(t)
	before := len(lost.archived("increments"))
	_, err := lost.connectPostgres().Exec(t.Context(),
		"UPDATE archive SET holder = 1, expires_at = now() + '1 hour', incarnation = (SELECT pass FROM incarnation)")
	must(t, err)
	g := lost.start()
	g.connect().wantStored(p, batchOf("fourth"), 3)
	g.Kill()
	want(t, "the increments", len(lost.archived("increments")), before)

	c := lost.onEmptyDatabase()
	wantText(t, c.runRestore(), "1 record recovered")
	values, offsets := c.start().committedAt(p.topic, "fourth")
	want(t, "the records", values, []string{"first", "second", "third", "fourth"})
	want(t, "the last is behind a gap", offsets[3] > restoreGap, true)
}

func TestADatabaseThatIsAheadOfTheArchiveIsKept(t *testing.T) {
	c, p := crash(t)
	wantText(t, c.runRestore(), "The archive reached increment", "was kept", "0 records recovered", "1 aborted transaction")
	_, offsets := c.start().committedAt(p.topic, "2")
	want(t, "the offsets", offsets, []int64{0, 2, 3})
}

func TestARestoreThatIsKilledHalfWayKeepsGatewaysOutAndCanBeRunAgain(t *testing.T) {
	lost, p := crash(t)
	for name, statement := range map[string]string{"in the load": "SELECT DISTINCT ON", "in the last step": "UPDATE archive SET wanted"} {
		t.Run(name, func(t *testing.T) {
			c := lost.branch(t).onEmptyDatabase()
			proxy, reached := netfault.New(t, pgtest.Addr(c.postgres)), make(chan struct{}, 1)
			proxy.Intercept(func(toServer bool, data []byte) netfault.Action {
				if !toServer || !strings.Contains(string(data), statement) {
					return netfault.Forward
				}
				select {
				case reached <- struct{}{}:
				default:
				}
				return netfault.Hold
			})
			first, err := child.Start(silt(t.Context(), nil, "restore", "--bucket", c.bucket, "--postgres", pgtest.Via(c.postgres, proxy.Addr())))
			must(t, err)
			t.Cleanup(first.Kill)
			eventually(t, statement, func() bool { return len(reached) > 0 || first.Ended() })
			wantText(t, c.operate(1, "restore"), "in use by another restore")
			first.Kill()
			proxy.Cut()

			wantText(t, c.failToStart(), "silt restore")
			wantText(t, first.Log()+c.runRestore(), "2 records recovered", transactionalID)
			c.wantCrashUndone(p)
		})
	}
}

// leaveOnlyInASpool writes three records that reach neither the bucket nor the archive, and leaves them on one dead gateway's disk.
func (q *quorum) leaveOnlyInASpool() (holder, *journal) {
	writer, other := q.startHolder(), q.startHolder()
	l := writer.newJournal("orders")
	q.awaitArchive()
	q.link.Cut()
	l.write(writer.gateway, 3)
	writer.Kill()
	other.lose()
	q.link.Heal()
	return writer, l
}

func TestRecordsThatOnlyASpoolHasComeBack(t *testing.T) {
	q := newQuorum(t)
	writer, l := q.leaveOnlyInASpool()

	c := q.onEmptyDatabase()
	copies := writer.copies()
	c.operate(0, "restore") // The spool is forgotten at first.
	wantText(t, c.operate(0, "restore", "--spool", writer.dir), "3 records recovered")
	want(t, "the spool", writer.copies(), copies)
	values, _ := c.start().committedAt("orders", l.values[2])
	want(t, "the records", values, l.values)
}

func TestTheBackupOfEachEarlierVersionIsRolledForward(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"v1", "v3"} {
		t.Run(version, func(t *testing.T) {
			c := newCluster(t)
			c.restore(filepath.Join("testdata", version))
			old := c.onBackup(c.backUp() + "UPDATE public.cluster SET deletion_stopped = true")
			wantText(t, old.changingNothing(1, "--yes"), "the bucket has no archive")

			g := c.startKeeper()
			g.connect().wantStored(goldenOrders, batchOf("new"), 5)
			must(t, g.Stop())
			wantText(t, old.changingNothing(0, "--dry-run"), "The archive reached increment")
			old.runRestore("--yes")
			values, code := old.startKeeper().connect().fetch(goldenOrders, 5)
			wantCode(t, code, noError)
			want(t, "the record after the backup", values, []string{"new"})
		})
	}
}
