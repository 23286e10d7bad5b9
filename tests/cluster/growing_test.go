package cluster

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/silt/silt/internal/segment"
)

const selectGrowing = `SELECT writer, number FROM segments JOIN spooled USING (writer, number) WHERE holders = '{}' AND live_bytes > 0`

// writeUntilGrowing writes records until some are in a segment that is open in the bucket, and returns that segment.
func (r *receiptBook) writeUntilGrowing(g gateway, db *pgx.Conn) (id segment.ID) {
	r.t.Helper()
	eventually(r.t, "an append to the bucket", func() bool {
		r.write(g, 40)
		return db.QueryRow(r.t.Context(), selectGrowing).Scan(&id.Writer, &id.Number) == nil
	})
	return id
}

// tear ends a segment's object with half a chunk, as a crash in the middle of an append does.
func (c *cluster) tear(id segment.ID) {
	file, err := os.OpenFile(filepath.Join(c.folder, id.Key()), os.O_WRONLY|os.O_APPEND, 0)
	must(c.t, err)
	_, err = file.Write(segment.Opening(id)[:segment.HeaderSize])
	must(c.t, err)
	must(c.t, file.Close())
}

func TestGrowingSegmentOfAKilledGatewayIsReadCheckedAndMerged(t *testing.T) {
	c := newCluster(t)
	g, db := c.start("--spool", t.TempDir()), c.connectPostgres()
	book := g.newReceiptBook("orders")
	g.connect().configureTopic("orders", "retention.ms", "-1") // The batches' timestamps are long past.
	id := book.writeUntilGrowing(g, db)
	g.Kill()
	c.tear(id)

	wantText(t, c.operate(0, "check", "--deep"), "No damage found.")
	other := c.start()
	book.wantServedBy(other)

	_, err := db.Exec(t.Context(), "UPDATE segments SET created_at = created_at - interval '10 seconds'")
	must(t, err)
	c.startEagerCompactor()
	eventually(t, "the object's deletion", func() bool {
		_, err := os.Stat(filepath.Join(c.folder, id.Key()))
		return os.IsNotExist(err)
	})
	book.wantServedBy(c.start())
}

func TestRecordsThatWereAppendedToTheBucketComeBackFromTheFolderAlone(t *testing.T) {
	lost := newCluster(t)
	g, db := lost.start(), lost.connectPostgres()
	book := g.newReceiptBook("orders")
	book.writeUntilGrowing(g, db)
	lost.stopArchiving()
	id := book.writeUntilGrowing(g, db)
	g.Kill()
	lost.tear(id)

	c := lost.onEmptyDatabase()
	c.runRestore()
	wantText(t, c.operate(0, "check", "--deep"), "No damage found.")
	book.wantServedBy(c.start())
}

func TestAppendsToTheBucketKeepTheirOffsetsWhenPostgresGoesBack(t *testing.T) {
	c, db := newLosableCluster(t)
	g := c.start()
	book := g.newReceiptBook("orders")
	c.awaitRound()
	backup := db.Backup()
	book.writeUntilGrowing(g, c.connectPostgres())
	db.RewindDisk(backup)

	book.write(g, 1)
	want(t, "the last offset", book.last(), int64(len(book.offsets)-1))
	must(t, g.Stop())
	book.wantServedBy(c.start())
}

func TestGatewayFinishesItsGrowingSegmentsAndServesThemWithoutAGet(t *testing.T) {
	c := newCluster(t)
	g, db := c.start(), c.connectPostgres()
	book := g.newReceiptBook("orders")
	book.writeUntilGrowing(g, db)
	book.wantServedBy(g)
	want(t, "misses of the tail", g.metric(`silt_cache_lookups_total{cache="tail",result="miss"}`), 0)
	must(t, g.Stop())
	want(t, "every segment with records is stored", holds(t, db, "SELECT bool_and(state = 'stored') FROM segments WHERE live_bytes > 0"), true)
}
