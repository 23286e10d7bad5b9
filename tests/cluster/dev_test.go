package cluster

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/silt/silt/internal/testkit/authtest"
	"github.com/silt/silt/internal/testkit/child"
)

var welcome = regexp.MustCompile(`(?s)Kafka +(\S+)\n.*silt consume [^\n]*\n`)

// devFolder returns a path with spaces in it, and makes the test parallel.
func devFolder(t *testing.T) string {
	t.Parallel()
	return filepath.Join(t.TempDir(), "my silt data")
}

// startDev runs silt dev, and returns the addresses that it prints.
func startDev(t *testing.T, folder string, args ...string) (*child.Process, []string) {
	t.Helper()
	args = append([]string{"dev", "--data", folder, "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"}, args...)
	process, printed := startSilt(t, welcome, nil, args...)
	return process, strings.Split(printed[0], ",")
}

// createLastingTopic creates a topic whose records never expire. These tests' records have
// old timestamps, so a compactor would otherwise delete them.
func (c *client) createLastingTopic() partition {
	c.t.Helper()
	p := c.createTopic("greetings", 1)
	c.configureTopic(p.topic, "retention.ms", "-1")
	return p
}

// postgresRuns reports whether silt dev's Postgres is running, by looking for the file that Postgres removes as it exits.
func postgresRuns(t *testing.T, folder string) bool {
	t.Helper()
	_, err := os.Stat(filepath.Join(folder, "postgres", "cluster", "data", "postmaster.pid"))
	if !errors.Is(err, fs.ErrNotExist) {
		must(t, err)
	}
	return err == nil
}

func TestDevSaysHowToConnectAndKeepsItsDataBetweenRuns(t *testing.T) {
	folder := devFolder(t)
	dev, addrs := startDev(t, folder)
	wantText(t, dev.Log(), binary+" produce greetings -b "+addrs[0], folder)
	client := connect(t, addrs[0])
	p := client.createLastingTopic()
	client.wantStored(p, batchOf("hello"), 0)
	shell{t: t}.run("segments", "--postgres-file", filepath.Join(folder, "postgres.url"))

	must(t, dev.StopWith(syscall.SIGINT, waitTimeout))
	want(t, "Postgres runs", postgresRuns(t, folder), false)

	_, addrs = startDev(t, folder)
	connect(t, addrs[0]).wantLog(p, "hello")
}

func TestTheCommandsThatDevSuggestsWorkWithTLSAndALogin(t *testing.T) {
	folder, ca := devFolder(t), authtest.NewAuthority(t)
	dev, _ := startSilt(t, welcome, nil, append([]string{"dev"}, serving(ca.Issue(named("gateway")),
		"--data", folder, "--listen=sasl_ssl://127.0.0.1:0", "--http=127.0.0.1:0", "--admin-password", adminPassword, "--acls")...)...)
	wantText(t, dev.Log(), "SILT_CA ", "SILT_PASSWORD ")
	suggested := exec.CommandContext(t.Context(), "sh", "-ec", regexp.MustCompile(`echo hello.*\n.*`).FindString(dev.Log()))
	suggested.Env, suggested.Stderr = []string{"SILT_CA=" + ca.File, "SILT_PASSWORD=" + adminPassword}, t.Output()
	out, err := suggested.Output()
	must(t, err)
	want(t, "what they print", string(out), "hello\n")
}

func TestAKilledDevLeavesNoPostgresAndLosesNothing(t *testing.T) {
	folder := devFolder(t)
	dev, addrs := startDev(t, folder)
	client := connect(t, addrs[0])
	p := client.createLastingTopic()
	client.wantStored(p, batchOf("hello"), 0)
	want(t, "Postgres runs", postgresRuns(t, folder), true)

	dev.Kill()
	eventually(t, "Postgres to exit", func() bool { return !postgresRuns(t, folder) })

	_, addrs = startDev(t, folder)
	connect(t, addrs[0]).wantLog(p, "hello")
}

func TestDevSaysHowToGetALostDatabaseBack(t *testing.T) {
	folder := devFolder(t)
	dev, addrs := startDev(t, folder)
	client := connect(t, addrs[0])
	p := client.createLastingTopic()
	client.wantStored(p, batchOf("hello"), 0)
	must(t, dev.Stop(waitTimeout))
	must(t, os.RemoveAll(filepath.Join(folder, "postgres")))

	shell{t: t}.wantFailure("run the same command once with --restore", "dev", "--data", folder, "--listen=127.0.0.1:0", "--http=127.0.0.1:0")
	_, addrs = startDev(t, folder, "--restore")
	connect(t, addrs[0]).wantLog(p, "hello")
}

func TestDevRunsSeveralGatewaysOnConsecutivePorts(t *testing.T) {
	// Only the advertised ports are fixed, because another test could take one that had to be bound.
	dev, addrs := startDev(t, devFolder(t), "--gateways", "2", "--advertise", "dev.test:9092")
	want(t, "addresses printed", len(addrs), 2)
	first, second := connect(t, addrs[0]), connect(t, addrs[1])
	want(t, "brokers", second.brokers(), map[int32]string{1: "dev.test:9092", 2: "dev.test:9093"})

	p := first.createLastingTopic()
	first.wantStored(p, batchOf("hello"), 0)
	second.wantLog(p, "hello")
	must(t, dev.Stop(waitTimeout))
}
