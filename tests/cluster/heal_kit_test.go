package cluster

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/testkit/pgtest"
)

const gapLength = int64(ledger.Leap)

// newLosableCluster returns a cluster with a Postgres of its own, which the test can rewind, replace or destroy.
func newLosableCluster(t *testing.T) (*cluster, *pgtest.Server) {
	t.Helper()
	t.Parallel()
	db, folder := pgtest.NewServer(t, nil), t.TempDir()
	return &cluster{t: t, postgres: db.URL(), bucket: folderURL(folder), folder: folder}, db
}

// startSpooling starts gateways that have spools, and waits until they know of each other.
func (c *cluster) startSpooling(n int) (gateways []gateway) {
	c.t.Helper()
	for range n {
		gateways = append(gateways, c.start("--spool", c.t.TempDir()))
	}
	awaitMembers(gateways...)
	return gateways
}

func (g gateway) awaitOneHealing() {
	g.t.Helper()
	eventually(g.t, "the gateway to go on after a recovery", func() bool { return g.metric("silt_healings_total") > 0 })
	want(g.t, "healings", g.metric("silt_healings_total"), 1)
}

func (g gateway) awaitLogged(text string) {
	g.t.Helper()
	eventually(g.t, "a log line with "+text, func() bool { return strings.Contains(g.Log(), text) })
}

// wantRefusedStart checks that a gateway stops at once, and tells the operator to restore.
func (c *cluster) wantRefusedStart(reason string) {
	c.t.Helper()
	_, err := c.tryStart()
	if err == nil {
		c.t.Fatal("the gateway started")
	}
	wantText(c.t, err.Error(), reason, "`silt restore`")
}

// awaitRound waits until the archive has all that was committed before the call.
func (c *cluster) awaitRound() {
	c.t.Helper()
	db := c.connectPostgres()
	var started int64
	must(c.t, db.QueryRow(c.t.Context(), "SELECT started FROM archive").Scan(&started))
	eventually(c.t, "the archive", func() bool { return holds(c.t, db, "SELECT finished > $1 FROM archive", started) })
}

// mustRun runs a command of silt on the cluster's database and bucket.
func (c *cluster) mustRun(args ...string) {
	c.t.Helper()
	if out, err := silt(c.t.Context(), c.env, append(args, "--postgres", c.postgres, "--bucket", c.bucket)...).CombinedOutput(); err != nil {
		c.t.Fatalf("silt %s: %v: %s", args[0], err, out)
	}
}

// postgresTool returns a command that runs one of Postgres's programs on the cluster's database.
func (c *cluster) postgresTool(name string, args ...string) *exec.Cmd {
	c.t.Helper()
	var programs string
	admin := (&cluster{t: c.t, postgres: pgtest.Database(c.t)}).connectPostgres()
	must(c.t, admin.QueryRow(c.t.Context(), `SELECT setting FROM pg_config WHERE name = 'BINDIR'`).Scan(&programs))
	return exec.CommandContext(c.t.Context(), filepath.Join(programs, name), append(args, c.postgres)...)
}

// A receiptBook is an idempotent producer on one partition, with the offset at which each of its records was acknowledged.
type receiptBook struct {
	t          *testing.T
	p          partition
	producerID int64
	offsets    []int64
}

func (g gateway) newReceiptBook(topic string) *receiptBook {
	g.t.Helper()
	admin := g.connect()
	return &receiptBook{t: g.t, p: admin.createTopic(topic, 1), producerID: admin.newProducer()(0).ProducerID}
}

func (r *receiptBook) value(n int) string { return fmt.Sprintf("%s %d", r.p.topic, n) }

// write sends records through a gateway, and sends each again until it is acknowledged.
func (r *receiptBook) write(g gateway, records int) {
	r.t.Helper()
	client := g.connect()
	for range records {
		n := len(r.offsets)
		eventually(r.t, "a write", func() bool {
			answer := client.produce(r.p, batchOf(r.value(n)).From(r.producerID, 0, int32(n)))
			if answer.ErrorCode == 0 {
				r.offsets = append(r.offsets, answer.BaseOffset)
			}
			return answer.ErrorCode == 0
		})
	}
}

// wantServedBy checks that the partition has each record once and in order, either where it was acknowledged or behind a gap.
func (r *receiptBook) wantServedBy(g gateway) {
	r.t.Helper()
	consumer := g.newFranz(kgo.ConsumeTopics(r.p.topic))
	read := 0
	eventually(r.t, "the records", func() bool {
		ctx, cancel := context.WithTimeout(r.t.Context(), time.Second)
		defer cancel()
		for record := range consumer.PollFetches(ctx).RecordsAll() {
			want(r.t, "the next record", string(record.Value), r.value(read))
			if told := r.offsets[read]; record.Offset != told && (told >= gapLength || record.Offset < gapLength) {
				r.t.Fatalf("record %d was acknowledged at offset %d, and is now at %d", read, told, record.Offset)
			}
			read++
		}
		return read == len(r.offsets)
	})
}

func (r *receiptBook) last() int64 { return r.offsets[len(r.offsets)-1] }
