package cluster

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"net/url"
	"reflect"
	"regexp"
	"strconv"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/silt/silt/internal/testkit/netfault"
	"github.com/silt/silt/internal/testkit/pgtest"
	"github.com/silt/silt/internal/testkit/s3test"
	"github.com/silt/silt/internal/testkit/silttest"
)

// A cluster is a database and a bucket. A gateway gets the URLs as they are when it starts.
type cluster struct {
	t                *testing.T
	postgres, bucket string
	folder           string // The bucket, unless it is on an S3 server.
	env              []string
	binary           string // What gateways and compactors run, if it is not this build.
}

// newCluster returns a cluster with no process yet, and makes the test parallel.
func newCluster(t *testing.T) *cluster {
	t.Helper()
	t.Parallel()
	folder := t.TempDir()
	return &cluster{t: t, postgres: pgtest.Database(t), bucket: folderURL(folder), folder: folder}
}

func folderURL(dir string) string { return (&url.URL{Scheme: "file", Path: dir}).String() }

// A driver gives a bucket's URL in one of the two S3 schemes.
type driver func(server *s3test.Server, bucket string) string

var drivers = map[string]driver{"s3": (*s3test.Server).S3URL, "minio": (*s3test.Server).MinIOURL}

// proxyBucket moves the bucket to an S3 server behind a proxy.
func (c *cluster) proxyBucket(urlOf driver) *netfault.Proxy {
	server := s3test.Start(c.t)
	proxy := netfault.New(c.t, server.Addr())
	c.bucket, c.env = urlOf(server.Via(proxy.Addr()), server.NewBucket(c.t)+"/a/prefix"), server.Env()
	return proxy
}

func (c *cluster) proxyPostgres() *netfault.Proxy {
	proxy := netfault.New(c.t, pgtest.Addr(c.postgres))
	c.postgres = pgtest.Via(c.postgres, proxy.Addr())
	return proxy
}

func (c *cluster) connectPostgres() *pgx.Conn {
	c.t.Helper()
	db, err := pgx.Connect(c.t.Context(), c.postgres)
	must(c.t, err)
	c.t.Cleanup(func() { _ = db.Close(context.Background()) })
	return db
}

// holds returns the result of a query that selects one boolean.
func holds(t *testing.T, db *pgx.Conn, query string, args ...any) (ok bool) {
	t.Helper()
	must(t, db.QueryRow(t.Context(), query, args...).Scan(&ok))
	return ok
}

// awaitFold waits until so many records, of all partitions together, have left the journal for the plain tables.
func (c *cluster) awaitFold(records int) {
	c.t.Helper()
	db := c.connectPostgres()
	eventually(c.t, "a fold", func() bool { return holds(c.t, db, "SELECT coalesce(sum(head), 0) >= $1 FROM logs", records) })
}

type gateway struct {
	*silttest.Gateway
	t *testing.T
}

func (c *cluster) start(args ...string) gateway {
	c.t.Helper()
	g, err := c.tryStart(args...)
	must(c.t, err)
	return g
}

func (c *cluster) tryStart(args ...string) (gateway, error) {
	g, err := silttest.StartGateway(c.t.Context(), silttest.Config{
		Binary: cmp.Or(c.binary, binary), Postgres: c.postgres, Bucket: c.bucket, Args: args, Env: c.env,
	})
	if err != nil {
		return gateway{}, err
	}
	c.t.Cleanup(func() {
		g.Kill()
		if c.t.Failed() {
			c.t.Logf("gateway %d logged:\n%s", g.NodeID(), g.Log())
		}
	})
	return gateway{g, c.t}, nil
}

// startPair starts two gateways and waits until they know of each other.
func (c *cluster) startPair() (a, b gateway) {
	c.t.Helper()
	a, b = c.start(), c.start()
	awaitMembers(a, b)
	return a, b
}

// awaitMembers waits until each gateway lists exactly these gateways.
func awaitMembers(gateways ...gateway) {
	for _, g := range gateways {
		g.t.Helper()
		client := g.connect()
		eventually(g.t, "the list of brokers", func() bool { return reflect.DeepEqual(client.brokers(), addresses(gateways...)) })
	}
}

func addresses(gateways ...gateway) map[int32]string {
	byID := map[int32]string{}
	for _, g := range gateways {
		byID[g.NodeID()] = g.Addr()
	}
	return byID
}

func (g gateway) connect() *client {
	g.t.Helper()
	return connect(g.t, g.Addr())
}

func (g gateway) signal(s syscall.Signal) {
	g.t.Helper()
	must(g.t, syscall.Kill(g.PID(), s))
	if s == syscall.SIGSTOP { // The other threads run on until the one that gets the signal is given a core.
		_, err := syscall.Wait4(g.PID(), nil, syscall.WUNTRACED, nil)
		must(g.t, err)
	}
}

func (g gateway) get(path string) (status int, body string) {
	g.t.Helper()
	return getAs(g.t, nil, g.HTTP(), path)
}

// getAs requests a page with the user's name and password, or with no login if user is nil.
func getAs(t *testing.T, user *url.Userinfo, addr, path string) (status int, body string) {
	t.Helper()
	web := http.Client{Timeout: waitTimeout, Transport: &http.Transport{DisableKeepAlives: true}}
	resp, err := web.Get((&url.URL{Scheme: "http", User: user, Host: addr}).String() + path)
	must(t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	must(t, err)
	return resp.StatusCode, string(text)
}

func (g gateway) wantStatus(path string, status int) {
	g.t.Helper()
	got, _ := g.get(path)
	want(g.t, "the status of "+path, got, status)
}

func (g gateway) metric(name string) int {
	g.t.Helper()
	_, text := g.get("/metrics")
	match := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(name) + ` (\S+)$`).FindStringSubmatch(text)
	if match == nil {
		g.t.Fatalf("there is no metric %s", name)
	}
	value, err := strconv.ParseFloat(match[1], 64)
	must(g.t, err)
	return int(value)
}
