//go:build compat

package compat

import (
	"encoding/json"
	"fmt"
	"html"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/testkit/registrytest"
	"github.com/silt/silt/internal/testkit/silttest"
)

// buildTables puts silt-tables beside silt, where silt dev looks for it.
var buildTables = sync.OnceValues(func() (string, error) { return silttest.BuildTables(filepath.Dir(binary)) })

const lakePassword = "lake-password"

// A lake is a cluster whose topic orders is a table, and the rows which that table must have.
type lake struct {
	*cluster
	gateway *silttest.Gateway
	writer  *silttest.Process
	login   []kgo.Opt
	store   string // The HOST:PORT of the bucket's server, if it has one.
	rows    []string
}

func (l *lake) startWriter() {
	l.t.Helper()
	config := l.config
	var err error
	config.Binary, err = buildTables()
	must(l.t, err)
	config.Args = []string{"--delete-grace=2s", "--snapshot-retention=1s"}
	writer, err := silttest.StartTables(l.ctx, config)
	must(l.t, err)
	l.writer = writer
	l.t.Cleanup(func() {
		writer.Kill()
		if l.t.Failed() {
			l.t.Logf("silt-tables logged:\n%s", writer.Log())
		}
	})
}

func (l *lake) client(options ...kgo.Opt) *kgo.Client {
	return l.dial([]string{l.gateway.Addr()}, append(options, l.login...)...)
}

// web calls the gateway's HTTP port as a user. A cluster without logins does not mind that.
func (l *lake) web(user, path string) registrytest.Client {
	return registrytest.Client{TB: l.t, URL: "http://" + user + ":" + lakePassword + "@" + l.gateway.HTTP() + path}
}

func (l *lake) operator(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(l.ctx, binary, args...)
	cmd.Env = slices.Concat(os.Environ(), l.config.Env, []string{"SILT_POSTGRES=" + l.config.Postgres, "SILT_BUCKET=" + l.config.Bucket})
	return cmd
}

func (l *lake) operate(args ...string) string {
	l.t.Helper()
	out, _ := l.run(l.operator(args...), "")
	return out
}

func (l *lake) create(topic, mode string) {
	configs := map[string]*string{
		"iceberg.mode": &mode, "iceberg.commit.interval.ms": new("100"), "retention.ms": new("-1"), "message.timestamp.after.max.ms": new("9223372036854775807"),
	}
	_, err := kadm.NewClient(l.client()).CreateTopic(l.ctx, 3, -1, configs, topic)
	must(l.t, err)
}

// files returns those files of the table that match a pattern. The bucket must be a folder.
func (l *lake) files(pattern string) []string {
	found, err := filepath.Glob(strings.TrimPrefix(l.config.Bucket, "file://") + "/tables/orders/*/" + pattern)
	must(l.t, err)
	return found
}

// describeRow writes a record's row as read-tables.py does.
func describeRow(r *kgo.Record, value string) string {
	return fmt.Sprintf("%d %d %s %s %s", r.Partition, r.Offset, r.Timestamp.UTC().Format(time.DateOnly), r.Key, value)
}

// produceRaw produces a record of the same size for each time.
func (l *lake) produceRaw(client *kgo.Client, times ...time.Time) {
	l.t.Helper()
	var records []*kgo.Record
	for _, at := range times {
		records = append(records, &kgo.Record{Topic: "orders", Key: []byte("key"), Value: []byte("tea"), Timestamp: at})
	}
	must(l.t, client.ProduceSync(l.ctx, records...).FirstErr())
	for _, r := range records {
		l.rows = append(l.rows, describeRow(r, "tea"))
	}
}

// send produces twenty records over two days, and returns the rows that they make. Each value is a schema's id and some Avro ints,
// or is not Avro at all if the id is 0.
func (l *lake) send(client *kgo.Client, id, fields int) (rows []string) {
	l.t.Helper()
	var records []*kgo.Record
	var values []string
	for i := range 20 {
		value, shown := []byte{0, 0, 0, 0, byte(id)}, []string{"None", "None"}
		for field := range fields {
			value, shown[field] = append(value, byte(2*(i+field))), fmt.Sprint(i+field)
		}
		if id == 0 {
			value, shown = []byte("junk"), []string{"junk"}
		}
		at := time.Now().AddDate(0, 0, -i%2)
		records, values = append(records, &kgo.Record{Topic: "orders", Key: fmt.Append(nil, "key", i), Value: value, Timestamp: at}), append(values, strings.Join(shown, " "))
	}
	must(l.t, client.ProduceSync(l.ctx, records...).FirstErr())
	for i, r := range records {
		rows = append(rows, describeRow(r, values[i]))
	}
	return rows
}

func (l *lake) produce(client *kgo.Client, id, fields int) {
	l.rows = append(l.rows, l.send(client, id, fields)...)
}

func (l *lake) transact(end kgo.TransactionEndTry, id, fields int) {
	l.t.Helper()
	client := l.client(kgo.TransactionalID("till"))
	must(l.t, client.BeginTransaction())
	rows := l.send(client, id, fields)
	must(l.t, client.EndTransaction(l.ctx, end))
	if end == kgo.TryCommit {
		l.rows = append(l.rows, rows...)
	}
}

// await waits until the table has as many rows as it should, or a condition in SQL holds.
func (l *lake) await(or string) {
	l.t.Helper()
	db, err := pgx.Connect(l.ctx, l.config.Postgres)
	must(l.t, err)
	defer db.Close(l.ctx)
	l.eventually("the table's rows", func() (done bool) {
		must(l.t, db.QueryRow(l.ctx, `SELECT EXISTS (SELECT FROM iceberg_tables WHERE row_count >= $1) OR `+or, len(l.rows)).Scan(&done))
		return done
	})
}

func (l *lake) awaitRows() { l.await("false") }

// killWriter kills silt-tables while it has the table's lease, unless it is done before that is seen.
func (l *lake) killWriter() {
	l.await("EXISTS (SELECT FROM iceberg_leases WHERE expires_at > now())")
	l.writer.Kill()
}

// manual returns the manual's blocks of code in a language, with this cluster's addresses.
func (l *lake) manual(language string) (blocks []string) {
	page, err := os.ReadFile("../../docs/use/tables.md")
	must(l.t, err)
	here := strings.NewReplacer("127.0.0.1:8080", l.gateway.HTTP(), "127.0.0.1:19000", l.store)
	for _, m := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		blocks = append(blocks, here.Replace(m[1]))
	}
	return blocks
}

// wantRowsRead runs the console's lines, one of the manual's blocks of SQL, and its Python. Each must find exactly the rows,
// and none in any other table.
func (l *lake) wantRowsRead(nthSQL int) {
	l.t.Helper()
	page, err := http.Get(l.web("admin", "/tables/orders").URL)
	must(l.t, err)
	defer page.Body.Close()
	text, err := io.ReadAll(page.Body)
	must(l.t, err)
	_, lines, _ := strings.Cut(string(text), `<pre id="duckdb">`)
	lines, _, _ = strings.Cut(lines, "</pre>")

	filled := []string{"'PASSWORD'", "'" + lakePassword + "'"}
	for _, variable := range l.config.Env {
		name, value, _ := strings.Cut(variable, "=")
		if placeholder, isKey := map[string]string{"AWS_ACCESS_KEY_ID": "ACCESS_KEY", "AWS_SECRET_ACCESS_KEY": "SECRET_KEY"}[name]; isKey {
			filled = append(filled, placeholder, value)
		}
	}
	fill := strings.NewReplacer(filled...).Replace
	job, err := json.Marshal(map[string]any{
		"sql": []string{fill(html.UnescapeString(lines)), fill(l.manual("sql")[nthSQL])}, "python": l.manual("python")[0],
	})
	must(l.t, err)
	cmd := l.pythonScript("table-readers", "read-tables.py").command()
	cmd.Env = append([]string{"HOME=" + l.t.TempDir(), "AWS_EC2_METADATA_DISABLED=true"}, l.config.Env...)
	if l.login != nil {
		cmd.Env = append(cmd.Env, "PYICEBERG_CATALOG__LAKE__CREDENTIAL=analyst:"+lakePassword)
	}
	out, _ := l.run(cmd, string(job))
	var readings [3][]string
	must(l.t, json.Unmarshal([]byte(out), &readings))
	for _, rows := range readings {
		wantSame(l.t, strings.Join(slices.Sorted(slices.Values(rows)), "\n"), strings.Join(slices.Sorted(slices.Values(l.rows)), "\n"))
	}
}
