//go:build compat

// Package compat runs the programs that Kafka's users already have against Silt: kcat, Kafka's own tools,
// franz-go's own tests and those in tests/clients. `make compat` installs them and runs it.
package compat

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/testkit/child"
	"github.com/silt/silt/internal/testkit/pgtest"
	"github.com/silt/silt/internal/testkit/s3test"
	"github.com/silt/silt/internal/testkit/silttest"
)

// waitTimeout bounds a whole test. It is there to catch a hang, not to test speed.
const waitTimeout = 5 * time.Minute

var binary string

func TestMain(m *testing.M) { silttest.Main(m, &binary) }

// A cluster is a database and a bucket, which is a folder unless the test changes that.
type cluster struct {
	t      *testing.T
	ctx    context.Context
	config silttest.Config
}

// newCluster returns a cluster with no process yet, and makes the test parallel.
func newCluster(t *testing.T) *cluster {
	t.Helper()
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	t.Cleanup(cancel)
	bucket := url.URL{Scheme: "file", Path: t.TempDir()}
	return &cluster{t, ctx, silttest.Config{Binary: binary, Postgres: pgtest.Database(t), Bucket: bucket.String()}}
}

func (c *cluster) start() *silttest.Gateway {
	c.t.Helper()
	g, err := silttest.StartGateway(c.ctx, c.config)
	must(c.t, err)
	c.t.Cleanup(func() {
		g.Kill()
		if c.t.Failed() {
			c.t.Logf("gateway %d logged:\n%s", g.NodeID(), g.Log())
		}
	})
	return g
}

// startCompactor starts a compactor with very short waits.
func (c *cluster) startCompactor() *silttest.Process {
	c.t.Helper()
	config := c.config
	config.Args = []string{"--compact-interval", "100ms", "--delete-grace", "2s"}
	compactor, err := silttest.StartCompactor(c.ctx, config)
	must(c.t, err)
	c.t.Cleanup(func() {
		compactor.Kill()
		if c.t.Failed() {
			c.t.Logf("the compactor logged:\n%s", compactor.Log())
		}
	})
	return compactor
}

// startAll starts some gateways and waits until they know of each other.
func (c *cluster) startAll(n int) (gateways []*silttest.Gateway) {
	c.t.Helper()
	for range n {
		gateways = append(gateways, c.start())
	}
	c.awaitMembers(gateways)
	return gateways
}

// startThreeOnMinIO starts a cluster as it is deployed: each gateway has a spool, and the bucket is a server.
func (c *cluster) startThreeOnMinIO() (gateways []*silttest.Gateway) {
	c.t.Helper()
	minio, args := s3test.Start(c.t), c.config.Args
	c.config.Bucket, c.config.Env = minio.MinIOURL(minio.NewBucket(c.t)), minio.Env()
	for range 3 {
		c.config.Args = append([]string{"--spool", c.t.TempDir()}, args...)
		gateways = append(gateways, c.start())
	}
	c.config.Args = args
	c.awaitMembers(gateways)
	return gateways
}

func (c *cluster) awaitMembers(gateways []*silttest.Gateway) {
	c.t.Helper()
	for _, g := range gateways {
		first, _, _ := strings.Cut(g.Addr(), ",")
		c.eventually("the list of brokers", func() bool {
			listing, _ := c.run(c.kcat(first, "-L"), "")
			return strings.Contains(listing, fmt.Sprint(len(gateways), " brokers"))
		})
	}
}

func (c *cluster) admin(g *silttest.Gateway) *kadm.Client {
	c.t.Helper()
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(g.Addr()), kgo.MetadataMinAge(10*time.Millisecond))
	must(c.t, err)
	c.t.Cleanup(admin.Close)
	return admin
}

// counter returns the first metric whose name and labels end with suffix, or 0 if there is none.
func (c *cluster) counter(g *silttest.Gateway, suffix string) (n int) {
	c.t.Helper()
	resp, err := http.Get("http://" + g.HTTP() + "/metrics")
	must(c.t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	must(c.t, err)
	if _, value, found := strings.Cut(string(text), suffix+" "); found {
		_, err = fmt.Sscan(value, &n)
		must(c.t, err)
	}
	return n
}

func (c *cluster) eventually(what string, happened func() bool) {
	c.t.Helper()
	for ; !happened(); time.Sleep(20 * time.Millisecond) {
		if c.ctx.Err() != nil {
			c.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (c *cluster) kcat(brokers string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(c.ctx, "kcat", append([]string{"-F", os.DevNull, "-b", brokers}, args...)...)
	child.DieWithParent(cmd)
	return cmd
}

// buildClient compiles a program of tests/clients, and returns its path.
func (c *cluster) buildClient(name string) string {
	c.t.Helper()
	program := filepath.Join(c.t.TempDir(), name)
	c.run(exec.CommandContext(c.ctx, "go", "build", "-C", "../clients", "-o", program, "./"+name), "")
	return program
}

// run feeds a command its input and returns what it prints. The command must exit 0.
func (c *cluster) run(cmd *exec.Cmd, input string) (stdout, stderr string) {
	c.t.Helper()
	var out, errs bytes.Buffer
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input), &out, &errs
	if err := cmd.Run(); err != nil {
		c.t.Fatalf("%s: %v\n%.2000s\n%s", cmd, err, &out, &errs)
	}
	return out.String(), errs.String()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantSame shows where two texts first differ, however long they are.
func wantSame(t *testing.T, got, want string) {
	t.Helper()
	if got == want {
		return
	}
	same := 0
	for same < min(len(got), len(want)) && got[same] == want[same] {
		same++
	}
	line := strings.LastIndexByte(got[:same], '\n') + 1
	t.Fatalf("got %d bytes and want %d; from byte %d:\n got %.300q\nwant %.300q", len(got), len(want), line, got[line:], want[line:])
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is not in:\n%s", part, text)
		}
	}
}
