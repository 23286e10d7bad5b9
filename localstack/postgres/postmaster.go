package postgres

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	pollInterval = 10 * time.Millisecond
	stopTimeout  = 30 * time.Second // After this, a clean shutdown gives way to an immediate one.

	// untilStdinCloses is a shell script that runs its arguments, beside a watcher that orders an immediate shutdown when standard
	// input closes. The kernel closes that pipe however this process ends. Unlike a parent-death signal, this works on macOS too.
	//
	// The watcher is forked twice, because the postmaster takes any child of its own for a backend. It signals its process group and
	// not a pid, because the group's id cannot be reused while the watcher is in the group.
	untilStdinCloses = `exec 4<&0; ( (read -r _ <&4; kill -s QUIT 0) & ); exec "$@" 4<&- </dev/null`
)

// A postmaster is Postgres's main process.
type postmaster struct {
	cmd      *exec.Cmd
	lifeline io.Closer // The write end of its watcher's standard input.
	exited   chan struct{}
	err      error // Set before exited is closed.
}

// startPostmaster returns a postmaster that accepts connections.
func startPostmaster(ctx context.Context, c *cluster, bin string, options []string) (*postmaster, error) {
	args := []string{"-c", untilStdinCloses, "sh", filepath.Join(bin, "postgres"), "-D", c.childPath(dataName)}
	cmd := c.command(context.WithoutCancel(ctx), "/bin/sh", slices.Concat(args, options)...)
	lifeline, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	started := time.Now()
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &postmaster{cmd: cmd, lifeline: lifeline, exited: make(chan struct{})}
	go func() {
		if err := cmd.Wait(); err != nil {
			p.err = c.explain("postgres", err)
		}
		close(p.exited)
	}()

	for !p.ready(c.path(dataName, "postmaster.pid"), started) {
		select {
		case <-time.After(pollInterval):
		case <-p.exited:
			return nil, cmp.Or(p.err, errors.New("postgres was shut down while it started"))
		case <-ctx.Done():
			p.abort()
			return nil, ctx.Err()
		}
	}
	return p, nil
}

// ready reports whether the postmaster accepts connections. It reads the status in the pid file, as pg_ctl does, since trying to
// connect could reach another program on the same port. It also checks the start time, because a crashed run may have left its file
// behind, and in a restarted container that file can well have the same pid.
func (p *postmaster) ready(pidFile string, started time.Time) bool {
	const pidLine, startTimeLine, statusLine = 0, 2, 7
	text, _ := os.ReadFile(pidFile) // It is missing at first.
	lines := strings.Split(string(text), "\n")
	if len(lines) <= statusLine {
		return false
	}
	startTime, _ := strconv.ParseInt(lines[startTimeLine], 10, 64)
	return lines[pidLine] == strconv.Itoa(p.pid()) &&
		startTime >= started.Unix() &&
		strings.TrimSpace(lines[statusLine]) == "ready"
}

func (p *postmaster) pid() int { return p.cmd.Process.Pid }

func (p *postmaster) wait() error {
	<-p.exited
	return p.err
}

// stop orders a fast shutdown, which disconnects clients and writes a checkpoint.
func (p *postmaster) stop() {
	_ = p.cmd.Process.Signal(syscall.SIGINT) // It fails only if the process has already ended.
	select {
	case <-p.exited:
	case <-time.After(stopTimeout):
		p.abort()
	}
}

// abort orders an immediate shutdown. No commit is lost: the next start replays the write-ahead log.
func (p *postmaster) abort() {
	_ = p.lifeline.Close()
	<-p.exited
}
