package cluster

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/silt/silt/internal/archive"
)

// drained returns a stopped cluster with three records, and a backup from before the last of them.
func drained(t *testing.T) (c *cluster, p partition, backup string) {
	c = newCluster(t)
	g := c.start()
	client := g.connect()
	p = client.createLastingTopic()
	client.wantStored(p, batchOf("first"), 0)
	client.wantStored(p, batchOf("second"), 1)
	c.awaitArchive()
	backup = c.backUp() + "UPDATE public.gateways SET expires_at = now()"
	client.wantStored(p, batchOf("third"), 2)
	c.awaitArchive()
	must(t, g.Stop())
	return c, p, backup
}

func spoil(t *testing.T, paths ...string) {
	for _, path := range paths {
		content, err := os.ReadFile(path)
		must(t, err)
		content[len(content)-1] ^= 1
		must(t, os.WriteFile(path, content, 0o600))
	}
}

func TestARestoreThatIsRefusedChangesNothing(t *testing.T) {
	c, _, backup := drained(t)
	empty, old := c.onEmptyDatabase(), c.onBackup(backup)

	absent := filepath.Join(c.folder, "absent")
	wantText(t, empty.changingNothing(1, "--bucket", folderURL(absent)), "the bucket does not exist")
	wantText(t, empty.changingNothing(1, "--bucket", folderURL(t.TempDir())), "not the bucket of a Silt cluster")

	stranger, spool := c.onEmptyDatabase(), t.TempDir()
	stranger.bucket = folderURL(t.TempDir())
	must(t, stranger.start("--spool", spool).Stop())
	wantText(t, c.onDatabase(stranger.postgres).changingNothing(1, "--yes"), "and the database to cluster")
	wantText(t, empty.changingNothing(1, "--spool", spool), spool, "belongs to cluster")
	wantText(t, empty.changingNothing(1, "--spool", absent), absent)

	damaged := old.onCopiedBucket()
	parts := damaged.archived("checkpoints")
	spoil(t, parts...)
	wantText(t, damaged.changingNothing(1, "--yes"), "the archive is broken", damaged.keyOf(parts[0]))

	newer := old.onCopiedBucket()
	increments := newer.archived("increments")
	path := increments[len(increments)-1]
	content, err := os.ReadFile(path)
	must(t, err)
	increment, err := archive.DecodeIncrement(content)
	must(t, err)
	increment.Schema++
	content, err = increment.Encode()
	must(t, err)
	must(t, os.WriteFile(path, content, 0o600))
	wantText(t, newer.changingNothing(1, "--yes"), "newer release")

	wantText(t, old.changingNothing(1), "will be replaced", "nothing was changed", "pass --yes")
}

func TestARestoreLeavesALiveClusterAlone(t *testing.T) {
	c := newCluster(t)
	g := c.start()
	client := g.connect()
	p := client.createLastingTopic()
	c.awaitArchive()
	wantText(t, c.operate(1, "restore", "--yes"), "in use by running gateways, compactors or mirrors")

	empty, written := c.onEmptyDatabase(), 0
	restoreWhileWriting := func(args ...string) (string, error) {
		var output strings.Builder
		restore := silt(t.Context(), nil, append([]string{"restore", "--bucket", c.bucket, "--postgres", empty.postgres}, args...)...)
		restore.Stdout, restore.Stderr = &output, &output
		ended := make(chan error, 1)
		go func() { ended <- restore.Run() }()
		eventually(t, "the restore to end", func() bool {
			client.wantStored(p, batchOf(fmt.Sprint(written)), written)
			written++
			return len(ended) > 0
		})
		err := <-ended
		return output.String(), err
	}
	output, err := restoreWhileWriting()
	wantText(t, output, "archive is still advancing")
	want(t, "the restore failed", err != nil, true)
	output, err = restoreWhileWriting("--dry-run")
	wantText(t, output, "a restore would be refused now", "The archive reached increment")
	must(t, err)
	want(t, "tables were made", holds(t, empty.connectPostgres(), "SELECT EXISTS (SELECT FROM pg_tables WHERE schemaname = 'public')"), false)
	c.awaitArchive()

	c.startCompactor()
	must(t, g.Stop())
	wantText(t, c.operate(1, "restore", "--yes"), "in use by running gateways, compactors or mirrors")
}

func TestADamagedNewestIncrementIsNamedAndPassedOverWithConsent(t *testing.T) {
	lost, p, _ := drained(t)
	// The increment before the damaged ones shows a stopped cluster, although a record was written afterwards.
	before := len(lost.archived("increments"))
	g := lost.start()
	g.connect().wantStored(p, batchOf("fourth"), 3)
	must(t, g.Stop())
	damaged := lost.archived("increments")[before:]
	spoil(t, damaged...)

	c := lost.onEmptyDatabase()
	tty := shell{t: t}.onTerminal("restore", "--bucket", c.bucket, "--postgres", c.postgres)
	tty.await("Type yes to restore the database")
	wantText(t, tty.text(), c.keyOf(damaged[0])+" is damaged")
	tty.press("yes\n")
	wantText(t, tty.wantExit(0), "could not be used", "1 record recovered", "No damage found.")
	g = c.start("--web=127.0.0.1:0")
	values, offsets := g.committedAt(p.topic, "fourth")
	want(t, "the records", values, []string{"first", "second", "third", "fourth"})
	want(t, "the last is behind a gap", offsets[3] > restoreGap, true)
	_, page := g.get("/topics/" + p.topic)
	wantText(t, page, "third", "fourth")
}

func TestARestoreFailsIfItsCheckFindsDamage(t *testing.T) {
	lost, _, _ := drained(t)
	segments, err := filepath.Glob(filepath.Join(lost.folder, "segments", "*", "*"))
	must(t, err)
	must(t, os.Remove(segments[0]))
	wantText(t, lost.onEmptyDatabase().operate(1, "restore"), "The database is restored", "DAMAGE object "+lost.keyOf(segments[0]))
}
