//go:build compat

package compat

import (
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/silt/silt/internal/testkit/pgtest"
	"github.com/silt/silt/internal/testkit/registrytest"
	"github.com/silt/silt/internal/testkit/s3test"
)

// fill writes the table through kills of silt-tables, a change of schema, an aborted transaction, bad records and a restore.
func (l *lake) fill() {
	l.create("orders", "schema")
	registry, client := l.web("admin", "/registry"), l.client()
	first := registry.Register("orders-value", registrytest.Body(registrytest.Record("amount")))
	l.produce(client, first, 1)
	l.startWriter()
	l.awaitRows()

	second := registry.Register("orders-value", registrytest.Body(registrytest.Record("amount", "tip?")))
	l.transact(kgo.TryAbort, second, 2)
	l.produce(client, 0, 0)
	l.transact(kgo.TryCommit, second, 2)
	l.killWriter()
	l.produce(client, first, 1)
	l.startWriter()
	l.awaitRows()

	// The archive is unlikely to have the newest commit yet, so the table goes back to the one before.
	l.writer.Kill()
	l.gateway.Kill()
	l.config.Postgres = pgtest.Database(l.t)
	l.operate("restore", "--yes")
	l.gateway = l.start()
	l.produce(l.client(), second, 2)
	l.startWriter()
	l.awaitRows()
}

func TestReadersFindExactlyTheCommittedRecordsInAFolder(t *testing.T) {
	l := &lake{cluster: newCluster(t)}
	l.gateway = l.start()
	l.fill()
	l.wantRowsRead(0)
	wantText(t, l.operate("tables", "--json"), `"rows":100`, `"lag":0`, `"undecodable":20`, `"state":"on"`, `"has_writer":true`)
	wantText(t, l.operate("check"), "Foreign files, which Silt leaves alone: none", "No damage found")

	must(t, l.writer.Stop())
	for _, file := range l.files("data/*") {
		must(t, os.Truncate(file, 3))
	}
	out, err := l.operator("check").Output()
	if err == nil {
		t.Error("silt check passes a table whose files are cut short")
	}
	wantText(t, string(out), `DAMAGE table "orders"`, "has 3 bytes instead of")

	wantText(t, l.operate("tables", "drop", "orders", "--dry-run"), "100 rows", "a new table will start")
	l.web("admin", "/iceberg/v1").Want("GET /namespaces/silt/tables/orders", "", http.StatusOK)
	l.operate("tables", "drop", "orders", "--yes")
	l.web("admin", "/iceberg/v1").Want("GET /namespaces/silt/tables/orders", "", http.StatusNotFound)
	wantSame(t, strings.Join(l.files("*/*"), " ")+l.operate("tables"), "")
}

func TestReadersFindTheRowsOfARawTableWithWildTimestampsAfterItsUpkeep(t *testing.T) {
	l := &lake{cluster: newCluster(t)}
	l.gateway = l.start()
	l.create("orders", "raw")
	l.create("empty", "raw")
	client, catalog := l.client(), l.web("admin", "/iceberg/v1/namespaces/silt/tables")

	// The first 64 days get a file each, and the others share one that is in no partition.
	const files = 64 + 1
	var times []time.Time
	for i := range 100 {
		times = append(times, time.Unix(0, 0).AddDate(0, 0, 1000*i))
	}
	l.produceRaw(client, times...)
	l.startWriter()
	l.awaitRows()
	for range 5 { // The first day then has six files, which are merged.
		l.produceRaw(client, times[0])
		l.awaitRows()
	}
	l.eventually("a merge, the expiry of the other snapshots, and a sweep", func() bool {
		table := catalog.Want("GET /orders", "", http.StatusOK)
		return strings.Contains(table, `"operation":"replace"`) && strings.Count(table, `"manifest-list"`) == 1 && len(l.files("data/*")) == files
	})
	catalog.Want("GET /orders", "", http.StatusOK, `"spec-id":1`)
	catalog.Want("GET /empty", "", http.StatusOK)
	l.wantRowsRead(0)
	wantText(t, l.operate("check"), "No damage found")
}

func TestReadersLogInAndFindExactlyTheCommittedRecordsOnMinIO(t *testing.T) {
	l, minio := &lake{cluster: newCluster(t)}, s3test.Start(t)
	l.config.Bucket, l.config.Env, l.store = minio.MinIOURL(minio.NewBucket(t)+"/a/prefix"), minio.Env(), minio.Addr()
	l.config.Args = []string{"--listen=sasl_plaintext://127.0.0.1:0", "--admin-password=" + lakePassword}
	l.login = []kgo.Opt{kgo.SASL(scram.Auth{User: "admin", Pass: lakePassword}.AsSha512Mechanism())}
	l.gateway = l.start()
	l.fill()

	admin := kadm.NewClient(l.client())
	setPassword := func(user, password string) {
		_, err := admin.AlterUserSCRAMs(l.ctx, nil, []kadm.UpsertSCRAM{{User: user, Mechanism: kadm.ScramSha256, Iterations: 4096, Password: password}})
		must(t, err)
	}
	setPassword("analyst", lakePassword)
	setPassword("stranger", lakePassword)
	_, err := admin.CreateACLs(l.ctx, kadm.NewACLs().Allow("User:analyst").Topics("orders").ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpRead))
	must(t, err)
	_, err = admin.DeleteTopic(l.ctx, "orders")
	must(t, err)
	l.wantRowsRead(1)
	wantText(t, l.operate("tables"), "topic deleted")
	wantText(t, l.operate("check"), "No damage found")
	if page, err := l.writer.Get(l.ctx, "/metrics"); err != nil || strings.Contains(string(page), "orders") {
		t.Errorf("the metrics of a secured cluster name a table, or are missing: %v", err)
	}

	const orders = "GET /namespaces/silt/tables/orders"
	stranger, analyst := l.web("stranger", "/iceberg/v1"), l.web("analyst", "/iceberg/v1")
	stranger.Want(orders, "", http.StatusNotFound)
	stranger.Want("GET /namespaces/silt/tables", "", http.StatusOK, `"identifiers":[]`)
	analyst.Want("DELETE /namespaces/silt/tables/orders", "", http.StatusForbidden, "read-only")
	analyst.Want(orders+"%00", "", http.StatusNotFound)
	analyst.Want("GET /namespaces?parent=other", "", http.StatusNotFound, "NoSuchNamespaceException")
	l.web("nobody", "/iceberg/v1").Want("POST /oauth/tokens", "", http.StatusUnauthorized, "invalid_client")

	var session struct {
		Token string `json:"access_token"`
	}
	must(t, json.Unmarshal([]byte(analyst.Want("POST /oauth/tokens", "", http.StatusOK)), &session))
	bearer := registrytest.Client{TB: t, URL: "http://" + l.gateway.HTTP() + "/iceberg/v1"}
	bearer.Want(orders, "", http.StatusUnauthorized)
	bearer.Header = http.Header{"Authorization": {"Bearer " + session.Token}}
	bearer.Want(orders, "", http.StatusOK)
	setPassword("analyst", "another")
	bearer.Want(orders, "", http.StatusUnauthorized)
}

func TestDevRunsTheTablesWriterUntilItIsKilled(t *testing.T) {
	l := &lake{cluster: newCluster(t)}
	_, err := buildTables()
	must(t, err)
	dev := l.background("silt dev", exec.Command(binary, "dev", "--tables", "--data", t.TempDir(), "--listen=127.0.0.1:0", "--http=127.0.0.1:0"))
	welcome, err := dev.AwaitLog(l.ctx, regexp.MustCompile(`(?s)Kafka +(\S+)\n.*Tables +(\S+)\n`))
	must(t, err)
	l.run(exec.CommandContext(l.ctx, binary, "topics", "create", "shop.orders", "--config", "iceberg.mode=raw", "-b", welcome[1]), "")
	l.eventually("the table", func() bool {
		status, _, _ := registrytest.Client{TB: t, URL: welcome[2]}.Do("HEAD /v1/namespaces/silt/tables/shop_orders", "")
		return status == http.StatusNoContent
	})
	writer, err := dev.AwaitLog(l.ctx, regexp.MustCompile(`silt-tables ready" http=(\S+)\s`))
	must(t, err)
	dev.Kill()
	l.eventually("the end of silt-tables", func() bool {
		_, _, err := registrytest.Client{TB: t, URL: "http://" + writer[1]}.Do("GET /healthz", "")
		return err != nil
	})
}
