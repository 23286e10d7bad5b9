package cluster

import (
	"bytes"
	"context"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/testkit/child"
	"github.com/silt/silt/internal/testkit/netfault"
	"github.com/silt/silt/internal/testkit/pgtest"
	"github.com/silt/silt/internal/testkit/s3test"
)

// secret stands for any password or key that is wrong.
const secret = "hunter2"

func silt(ctx context.Context, env []string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, binary, args...)
	cmd.Env = slices.Concat(os.Environ(), []string{"AWS_EC2_METADATA_DISABLED=true"}, env)
	child.DieWithParent(cmd)
	return cmd
}

// startSilt runs a command until the test ends, and returns the groups of what it prints once it is ready.
func startSilt(t *testing.T, ready *regexp.Regexp, env []string, args ...string) (*child.Process, []string) {
	t.Helper()
	process, err := child.Start(silt(context.Background(), env, args...))
	must(t, err)
	t.Cleanup(func() { _ = process.Stop(waitTimeout) }) // A test that cares about the exit has checked it.
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	defer cancel()
	match, err := process.AwaitLog(ctx, ready)
	must(t, err)
	return process, match[1:]
}

// failToStart runs a gateway that must exit 1 without showing a password, and returns its standard error.
func (c *cluster) failToStart(args ...string) string {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), waitTimeout)
	defer cancel()
	env := append([]string{
		"SILT_POSTGRES=" + c.postgres, "SILT_BUCKET=" + c.bucket, "SILT_LISTEN=127.0.0.1:0", "SILT_HTTP=127.0.0.1:0",
	}, c.env...)
	cmd := silt(ctx, env, append([]string{"gateway"}, args...)...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if cmd.ProcessState.ExitCode() != 1 || len(stdout) > 0 {
		c.t.Fatalf("got %v, want exit status 1 and no standard output:\n%s%s", err, stdout, &stderr)
	}
	password, _ := c.postgresURL().User.Password()
	if text := stderr.String(); strings.Contains(text, secret) || strings.Contains(text, password) {
		c.t.Errorf("a password is shown: %s", text)
	}
	return stderr.String()
}

// wantRefusal checks that a gateway stops with one line, which holds all of the cause's parts.
func (c *cluster) wantRefusal(args []string, cause ...string) {
	c.t.Helper()
	line := c.failToStart(args...)
	want(c.t, "lines of standard error", strings.Count(line, "\n"), 1)
	wantText(c.t, line, cause...)
}

func (c *cluster) postgresURL() *url.URL {
	c.t.Helper()
	u, err := url.Parse(c.postgres)
	must(c.t, err)
	return u
}

func flags(args ...string) []string { return args }

func TestAnUnreachablePostgresStopsStartUp(t *testing.T) {
	c := newCluster(t)
	proxy := c.proxyPostgres()
	for _, fault := range faults {
		fault(proxy)
		c.wantRefusal(nil, "postgres", proxy.Addr())
		proxy.Heal()
	}
}

func TestAWrongPostgresURLStopsStartUp(t *testing.T) {
	c := newCluster(t)
	wrongPassword, noDatabase := c.postgresURL(), c.postgresURL()
	wrongPassword.User = url.UserPassword(wrongPassword.User.Username(), secret)
	noDatabase.Path = "/absent"
	c.wantRefusal(flags("--postgres", wrongPassword.String()), "postgres", "password authentication failed")
	c.wantRefusal(flags("--postgres", noDatabase.String()), "postgres", `"absent" does not exist`)

	addr := pgtest.Addr(c.postgres)
	c.env = []string{"GODEBUG=netdns=go"} // Go's resolver asks no name server about a host with an @ in it.
	for _, malformed := range []string{
		"postgres://silt:my@" + secret + "@" + addr + "/silt",
		"postgres://silt:" + secret + "%zz@" + addr + "/silt",
		"postgres://silt:" + secret + "@" + addr + "/silt?sslmode=perhaps",
		"postgres://silt:" + secret + "@127.0.0.1:port/silt",
	} {
		c.wantRefusal(flags("--postgres", malformed), "postgres", "URL is not valid")
	}
}

func TestAnUnusableS3BucketStopsStartUp(t *testing.T) {
	t.Parallel()
	for scheme, urlOf := range drivers {
		t.Run(scheme, func(t *testing.T) {
			c, server := newCluster(t), s3test.Start(t)
			name := server.NewBucket(t)
			c.bucket, c.env = urlOf(server, name), server.Env()
			c.wantRefusal(flags("--bucket", urlOf(server, "absent")), "absent", "does not exist")

			for _, fault := range faults {
				proxy := netfault.New(t, server.Addr())
				fault(proxy)
				c.wantRefusal(flags("--bucket", urlOf(server.Via(proxy.Addr()), name)), "bucket", proxy.Addr())
			}

			if server.IsMinIO() { // The stand-in checks no keys.
				c.env = append(server.Env(), "AWS_SECRET_ACCESS_KEY="+secret)
				c.wantRefusal(nil, name, "denied")
				c.env = append(server.Env(), "AWS_ACCESS_KEY_ID=nobody")
				c.wantRefusal(nil, name, "denied")
			}
		})
	}
}

func TestATakenPortStopsStartUp(t *testing.T) {
	c := newCluster(t)
	g := c.start()
	c.wantRefusal(flags("--listen", g.Addr()), "--listen", g.Addr(), "in use")
	c.wantRefusal(flags("--http", g.HTTP()), "--http", g.HTTP(), "in use")
}

func TestADatabaseAndABucketThatDoNotBelongTogetherStopStartUp(t *testing.T) {
	c := newCluster(t)
	other := &cluster{t: t, postgres: pgtest.Database(t), bucket: folderURL(t.TempDir())}
	must(t, c.start().Stop())
	must(t, other.start().Stop())

	c.wantRefusal(flags("--bucket", other.bucket), "the bucket belongs to cluster")
	c.wantRefusal(flags("--postgres", pgtest.Database(t)), "the bucket belongs to cluster")
	c.wantRefusal(flags("--bucket", folderURL(t.TempDir())), "not in this bucket")
	c.start() // The mistakes have harmed nothing.
}

func TestNoMigrateNeedsSiltMigrateFirst(t *testing.T) {
	c := newCluster(t)
	c.wantRefusal(flags("--no-migrate"), "silt migrate")

	for range 2 {
		if out, err := silt(t.Context(), nil, "migrate", "--postgres", c.postgres).CombinedOutput(); err != nil {
			t.Fatalf("silt migrate: %v\n%s", err, out)
		}
	}
	c.start("--no-migrate").connect().createTopic("orders", 1)
}

func TestFlagsAreEnvironmentVariablesToo(t *testing.T) {
	c := newCluster(t)
	_, listeners := startSilt(t, regexp.MustCompile(`kafka=(\S+),(\S+) `), []string{
		"SILT_POSTGRES=" + c.postgres,
		"SILT_BUCKET=" + c.bucket,
		"SILT_LISTEN=127.0.0.1:0, plaintext://127.0.0.1:0",
		"SILT_ADVERTISE=inside.test:1 , outside.test:2",
		"SILT_HTTP=127.0.0.1:0",
		"SILT_NODE_ID=9",
		"SILT_AUTO_CREATE_TOPICS=false",
		"SILT_DEFAULT_PARTITIONS=3",
	}, "gateway")
	inside, outside := connect(t, listeners[0]), connect(t, listeners[1])
	want(t, "brokers", inside.brokers(), map[int32]string{9: "inside.test:1"})
	want(t, "brokers", outside.brokers(), map[int32]string{9: "outside.test:2"})

	req := &kmsg.MetadataRequest{AllowAutoTopicCreation: true, Topics: []kmsg.MetadataRequestTopic{{Topic: new("orders")}}}
	wantCode(t, ask(inside, req).Topics[0].ErrorCode, kerr.UnknownTopicOrPartition)
	inside.createTopic("orders", -1)
	want(t, "leaders", inside.leaders("orders"), []int32{9, 9, 9})
}

func TestAClientOfTheNthListenerIsToldEveryGatewaysNthAddress(t *testing.T) {
	c := newCluster(t)
	start := func(name string) gateway {
		return c.start("--listen", "127.0.0.1:0", "--advertise", name+".inside.test:9092",
			"--listen", "127.0.0.1:0", "--advertise", name+".outside.test:443")
	}
	start("a")
	inside, outside, _ := strings.Cut(start("b").Addr(), ",")

	want(t, "brokers", connect(t, inside).brokers(), map[int32]string{1: "a.inside.test:9092", 2: "b.inside.test:9092"})
	want(t, "brokers", connect(t, outside).brokers(), map[int32]string{1: "a.outside.test:443", 2: "b.outside.test:443"})
}
