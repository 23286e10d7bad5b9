package postgres_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/silt/silt/localstack/postgres"
)

const parentVariable = "SILT_TEST_PARENT_OF"

func TestMain(m *testing.M) {
	if dir := os.Getenv(parentVariable); dir != "" {
		actAsParent(dir)
		return
	}
	m.Run()
}

// actAsParent starts a server and prints its URL. It ignores Ctrl-C, and stops the server when standard input closes.
func actAsParent(dir string) {
	signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	server, err := postgres.Start(context.Background(), postgres.Config{Dir: dir})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(server.URL())
	_, _ = io.Copy(io.Discard, os.Stdin)
	if err := server.Stop(); err != nil {
		log.Fatal(err)
	}
}

func TestKilledParentLeavesNoServer(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	p := startParent(t, os.Args[0], dir, nil)
	must(t, p.cmd.Process.Kill())
	eventually(t, "the server has ended", func() bool {
		_, err := os.Stat(filepath.Join(dir, "cluster", "data", "postmaster.pid"))
		return os.IsNotExist(err)
	})
}

func TestRestartRightAfterTheParentWasKilled(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	p := startParent(t, os.Args[0], dir, nil)
	query(t, p.url, "CREATE TABLE kept AS SELECT 'before' AS word")
	must(t, p.cmd.Process.Kill())
	wantError(t, p.cmd.Wait(), "killed")

	wantAnswer(t, start(t, postgres.Config{Dir: dir}).URL(), "TABLE kept", "before")
}

func TestCtrlCDoesNotReachTheServer(t *testing.T) {
	t.Parallel()
	p := startParent(t, os.Args[0], t.TempDir(), nil)
	must(t, syscall.Kill(-p.cmd.Process.Pid, syscall.SIGINT))
	wantAnswer(t, p.url, "SELECT 'alive'", "alive")
	must(t, p.stop())
}

// When the tests run as root, all the others cover only root. This one covers an ordinary user too.
func TestOrdinaryUserAndRootShareAFolder(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		t.Skip("only root can act as another user")
	}
	const nobody = 65534
	home := sharedTempDir(t)
	must(t, os.Chown(home, nobody, nobody))
	program, dir := filepath.Join(home, "parent"), filepath.Join(home, "my data")
	must(t, exec.Command("install", os.Args[0], program).Run()) // Go builds tests in a private folder.
	startAsUser := func() *parent {
		return startParent(t, program, dir, &syscall.Credential{Uid: nobody, Gid: nobody})
	}

	asUser := startAsUser()
	query(t, asUser.url, "CREATE TABLE kept AS SELECT 'user' AS word")
	must(t, asUser.stop())

	asRoot := start(t, postgres.Config{Dir: dir})
	query(t, asRoot.URL(), "UPDATE kept SET word = word || ', root'")
	must(t, asRoot.Stop())

	wantAnswer(t, startAsUser().url, "TABLE kept", "user, root")
}

type parent struct {
	cmd   *exec.Cmd
	stdin io.Closer
	url   string
}

// startParent runs this test binary in a process group of its own, as a shell would.
func startParent(t *testing.T, program, dir string, user *syscall.Credential) *parent {
	t.Helper()
	cmd := exec.Command(program)
	cmd.Env = append(os.Environ(), parentVariable+"="+dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Credential: user}
	cmd.Stderr = t.Output()
	stdin, err := cmd.StdinPipe()
	must(t, err)
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())

	p := &parent{cmd: cmd, stdin: stdin}
	t.Cleanup(func() { _ = p.stop() })
	_, err = fmt.Fscan(stdout, &p.url)
	must(t, err)
	return p
}

func (p *parent) stop() error {
	_ = p.stdin.Close()
	return p.cmd.Wait()
}

// sharedTempDir is t.TempDir for a folder that other accounts can enter.
func sharedTempDir(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "silt-postgres-")
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	must(t, os.Chmod(dir, 0o755))
	return dir
}
