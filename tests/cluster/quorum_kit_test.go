package cluster

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/internal/testkit/netfault"
	"github.com/silt/silt/internal/testkit/s3test"
	"github.com/silt/silt/internal/testkit/wire"
)

// A quorum is a cluster of gateways with spools. Its tests cut the bucket off, because a write that succeeds
// then has surely gone to the spools, and stays there for as long as the test needs.
type quorum struct {
	*cluster
	s3      *s3test.Server
	name    string // The bucket's.
	link    *netfault.Proxy
	db      *pgx.Conn
	started []holder
}

func newQuorum(t *testing.T) *quorum {
	t.Helper()
	q := &quorum{cluster: newCluster(t), s3: s3test.Start(t)}
	q.name, q.link, q.db = q.s3.NewBucket(t), netfault.New(t, q.s3.Addr()), q.connectPostgres()
	q.bucket, q.env = q.s3.Via(q.link.Addr()).MinIOURL(q.name), q.s3.Env()
	return q
}

// A holder is a gateway and its spool.
type holder struct {
	gateway
	dir string
}

func (q *quorum) startOn(dir string, args ...string) holder {
	q.t.Helper()
	h := holder{q.start(append(args, "--spool", dir)...), dir}
	q.started = append(q.started, h)
	return h
}

func (q *quorum) startHolder(args ...string) holder {
	q.t.Helper()
	return q.startOn(q.t.TempDir(), args...)
}

// startOutage starts two holders, cuts the bucket off, and has the first write three records.
func (q *quorum) startOutage(args ...string) (writer, other holder, l *journal) {
	q.t.Helper()
	writer, other = q.startHolder(args...), q.startHolder(args...)
	l = writer.newJournal("orders")
	q.link.Cut()
	l.write(writer.gateway, 3)
	return writer, other, l
}

// folder returns the folder with the holder's copies. Its name has the spool's id.
func (h holder) folder() string {
	h.t.Helper()
	folders, err := fs.Glob(os.DirFS(h.dir), "silt-*")
	must(h.t, err)
	want(h.t, "spools in the folder", len(folders), 1)
	return filepath.Join(h.dir, folders[0])
}

func (h holder) spoolID() string { return strings.Split(filepath.Base(h.folder()), "-")[2] }

// copies returns the content of each of the holder's copies, by its path.
func (h holder) copies() map[string][]byte {
	h.t.Helper()
	folder, found := h.folder(), map[string][]byte{}
	entries, err := os.ReadDir(folder)
	must(h.t, err)
	for _, entry := range entries {
		if _, ok := segment.ParseID(entry.Name()); !ok {
			continue
		}
		path := filepath.Join(folder, entry.Name())
		if content, err := os.ReadFile(path); !errors.Is(err, fs.ErrNotExist) {
			must(h.t, err)
			found[path] = content
		}
	}
	return found
}

// copiesWith returns the paths of the copies that hold a value.
func (h holder) copiesWith(value string) (paths []string) {
	h.t.Helper()
	for path, content := range h.copies() {
		if bytes.Contains(content, []byte(value)) {
			paths = append(paths, path)
		}
	}
	return paths
}

// lose kills the gateway and wipes its disk.
func (h holder) lose() {
	h.t.Helper()
	h.Kill()
	must(h.t, os.RemoveAll(h.dir))
}

// A journal is a partition, its one idempotent producer, and the records that it must hold.
type journal struct {
	partition
	t          *testing.T
	producerID int64
	values     []string
	padding    int
}

func (g gateway) newJournal(topic string) *journal {
	g.t.Helper()
	admin := g.connect()
	return &journal{partition: admin.createTopic(topic, 1), t: g.t, producerID: admin.newProducer()(0).ProducerID}
}

func (l *journal) value(n int) string {
	return fmt.Sprintf("<%s %d>%s", l.topic, n, strings.Repeat(".", l.padding))
}

func (l *journal) batch(n int) wire.Batch { return batchOf(l.value(n)).From(l.producerID, 0, int32(n)) }

// offer sends the next record once, and reports whether it was acknowledged. A refusal must be retriable.
func (l *journal) offer(c *client, timeout time.Duration) bool {
	l.t.Helper()
	n := len(l.values)
	req := produceRequest(l.partition, l.batch(n))
	req.TimeoutMillis = millis(timeout)
	c.send(req)
	answer := c.produced()
	if answer.ErrorCode != 0 {
		wantCode(l.t, answer.ErrorCode, kerr.KafkaStorageError, kerr.NotEnoughReplicas, kerr.RequestTimedOut, kerr.NotLeaderForPartition)
		return false
	}
	want(l.t, "the record's offset", answer.BaseOffset, int64(n))
	l.values = append(l.values, l.value(n))
	return true
}

// write retries as a client would, since a busy machine makes any spool look slow now and then.
func (l *journal) write(g gateway, records int) {
	l.t.Helper()
	c := g.connect()
	for range records {
		eventually(l.t, "a write", func() bool { return l.offer(c, 3*time.Second) })
	}
}

func (l *journal) wantServedBy(g gateway) {
	l.t.Helper()
	var got []string
	eventually(l.t, "the records", func() bool {
		c := g.connect() // A new connection is served wherever the partition is routed.
		defer c.conn.Close()
		values, code := c.fetch(l.partition, len(got))
		wantCode(l.t, code, noError, kerr.KafkaStorageError)
		got = append(got, values...)
		return len(got) >= len(l.values)
	})
	want(l.t, "the records", got, l.values)
}

// holders returns the spools of each segment that has records and is not stored.
func (q *quorum) holders() [][]string {
	q.t.Helper()
	rows, _ := q.db.Query(q.t.Context(), `
		SELECT ARRAY(SELECT lpad(to_hex(id), 16, '0') FROM unnest(holders) AS id)
		FROM spooled JOIN segments USING (writer, number) WHERE live_bytes > 0 ORDER BY created_at`)
	all, err := pgx.CollectRows(rows, pgx.RowTo[[]string])
	must(q.t, err)
	return all
}

// awaitHeldBy waits until there are spooled records, and all are with exactly these holders.
func (q *quorum) awaitHeldBy(holders ...holder) {
	q.t.Helper()
	var ids []string
	for _, h := range holders {
		ids = append(ids, h.spoolID())
	}
	slices.Sort(ids)
	eventually(q.t, fmt.Sprint("the holders to be ", ids), func() bool {
		all := q.holders()
		return len(all) > 0 && !slices.ContainsFunc(all, func(got []string) bool { return !slices.Equal(slices.Sorted(slices.Values(got)), ids) })
	})
}

func (q *quorum) awaitUploads() {
	q.t.Helper()
	eventually(q.t, "the uploads", func() bool { return len(q.holders()) == 0 })
}

// check runs silt check --deep. It reaches the bucket directly, so it works during an outage too.
func (q *quorum) check() string {
	q.t.Helper()
	return q.operate(0, "check", "--deep", "--bucket", q.s3.MinIOURL(q.name))
}

// wantInBucket ends the outage, and checks that the records then outlive every holder.
func (q *quorum) wantInBucket(journals ...*journal) {
	q.t.Helper()
	q.link.Heal()
	q.awaitUploads()
	for _, h := range q.started {
		h.lose()
	}
	fresh := q.start()
	for _, l := range journals {
		l.wantServedBy(fresh)
		want(q.t, "the head", fresh.connect().head(l.partition), len(l.values))
	}
	wantText(q.t, q.check(), "(see silt segments): none", "No damage found.")
}

// startBehindProxy starts a holder that reaches Postgres through a proxy of its own. The holder
// sends each statement as text, so that the proxy can recognise it.
func (q *quorum) startBehindProxy(args ...string) (holder, *netfault.Proxy) {
	q.t.Helper()
	defer func(direct string) { q.postgres = direct }(q.postgres)
	proxy := q.proxyPostgres()
	q.postgres += "&default_query_exec_mode=cache_describe"
	return q.startHolder(args...), proxy
}

// holdStatements has the proxy hold back every statement that contains text, until release is
// called. It calls act, and returns once such a statement is held.
func (q *quorum) holdStatements(postgres *netfault.Proxy, text string, act func()) (release func()) {
	q.t.Helper()
	var held atomic.Bool
	postgres.Intercept(func(toServer bool, data []byte) netfault.Action {
		if !toServer || !bytes.Contains(data, []byte(text)) {
			return netfault.Forward
		}
		held.Store(true)
		return netfault.Hold
	})
	act()
	eventually(q.t, "the statement", held.Load)
	return func() {
		postgres.Intercept(nil)
		postgres.Release()
	}
}
