//go:build chaos

package cluster

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/testkit/pgtest"
	"github.com/silt/silt/internal/testkit/silttest"
	"github.com/silt/silt/metadata/snapshot"
)

func TestRollingUpgradeFromTheReleaseLosesNothingAndEndsArchived(t *testing.T) {
	released, err := silttest.BuildReleased(t.TempDir())
	must(t, err)
	c := newCluster(t)
	c.binary = released
	spools := []string{t.TempDir(), t.TempDir(), t.TempDir()}
	gateways := make([]gateway, len(spools))
	start := func(i int, address string) {
		gateways[i] = c.start("--node-id", strconv.Itoa(i+1), "--listen", address, "--spool", spools[i], "--group-initial-delay=0s")
	}
	for i := range gateways {
		start(i, "127.0.0.1:0")
	}
	awaitMembers(gateways...)
	oldCompactor, db := c.startCompactor(), c.connectPostgres()
	admin := gateways[0].connect()
	early := admin.createTopic("early", 1)
	admin.configureTopic(early.topic, "retention.ms", "-1")
	admin.wantStored(early, batchOf("from the release"), 0)
	admin.createTopic("doomed", 64) // It has a partition on every shard.
	l := gateways[0].startLoad(kgo.AlwaysRetryEOF(), kgo.MetadataMinAge(100*time.Millisecond))
	copier := gateways[0].startCopier(l)
	eventually(t, "a merge by the release", func() bool { return holds(t, db, "SELECT EXISTS (SELECT FROM segments WHERE merged)") })

	wantNoArchive := func() {
		t.Helper()
		if _, err := os.Stat(filepath.Join(c.folder, "archive")); !os.IsNotExist(err) {
			t.Fatalf("the bucket has an archive while a process of the release is alive: %v", err)
		}
	}
	c.binary = ""
	for i := range gateways {
		must(t, gateways[i].Stop())
		start(i, gateways[i].Addr())
		awaitMembers(gateways...)
		if i == 0 { // The release could not read the entries that keep a topic, so this deletion must be final.
			gateways[0].connect().deleteTopic("doomed")
			want(t, "deleted topics", len(c.deletedTopics()), 0)
			eventually(t, "the release's gateways to be named by silt cluster top, which first asks one of them", func() bool {
				_, notes, err := gateways[1].shell().try("cluster", "top")
				return err == nil && strings.Count(notes, "runs an older release") == 2
			})
		}
		copier.awaitProgress()
		wantNoArchive()
	}
	compactor := c.startCompactor()
	throughout(snapshot.OldProcessSilence+leaseTerm, wantNoArchive) // A compactor alone holds the archive back too.
	copier.awaitProgress()
	must(t, oldCompactor.Stop())
	c.awaitFirstCheckpoint()

	old := silttest.Config{Binary: released, Postgres: c.postgres, Bucket: c.bucket}
	_, gatewayErr := silttest.StartGateway(t.Context(), old)
	_, compactorErr := silttest.StartCompactor(t.Context(), old)
	for _, err := range []error{gatewayErr, compactorErr} {
		wantText(t, fmt.Sprint(err), "too old for the cluster")
	}
	gateways[0].connect().deleteTopic(early.topic)
	copier.awaitProgress()
	l.finish()
	copier.finish()
	gateways[1].wantWholeLoad(l)
	gateways[1].wantCopiedOnce(l)

	must(t, compactor.Stop())
	for _, g := range gateways {
		must(t, g.Stop())
	}
	c.postgres = pgtest.Database(t)
	wantText(t, c.operate(0, "restore", "--yes"), "No damage found.")
	restored := c.start()
	restored.wantWholeLoad(l)
	restored.wantCopiedOnce(l)
	c.operator().run("topics", "undelete", early.topic)
	want(t, "the undeleted topic's partitions", len(restored.connect().leaders(early.topic)), 1)
	restored.connect().wantLog(early, "from the release")
	wantText(t, c.operate(0, "check", "--deep"), "No damage found.")
}

func TestTheReleaseReadsAGrowingSegment(t *testing.T) {
	released, err := silttest.BuildReleased(t.TempDir())
	must(t, err)
	c := newCluster(t)
	c.binary = released
	old := c.start()
	c.binary = ""
	writer := c.start()
	book := writer.newReceiptBook("orders")
	book.writeUntilGrowing(writer, c.connectPostgres())
	writer.Kill()
	book.wantServedBy(old)
}
