// Package child runs a server as a child process, keeps its output and stops it.
// On Linux the child dies with its parent, so a killed test leaves nothing behind.
package child

import (
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"runtime"
	"syscall"
	"time"
)

// A Process is a started child.
type Process struct {
	cmd     *exec.Cmd
	output  *output
	exited  chan struct{}
	exitErr error // Set before exited is closed.
}

// Start starts cmd, taking over its standard error, and its standard output unless that is set.
func Start(cmd *exec.Cmd) (*Process, error) {
	p := &Process{cmd: cmd, output: newOutput(), exited: make(chan struct{})}
	cmd.Stderr = p.output
	if cmd.Stdout == nil {
		cmd.Stdout = p.output
	}
	DieWithParent(cmd)

	started := make(chan error)
	go func() {
		// Linux signals the child when the thread that forked it ends, so this goroutine keeps that thread alive.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			p.exitErr = cmd.Wait()
			close(p.exited)
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Log returns the last few MiB of what the process has written.
func (p *Process) Log() string {
	text, _ := p.output.snapshot()
	return text
}

// AwaitLog waits until the output matches pattern, and returns the match and its groups.
// It fails if the process exits first.
func (p *Process) AwaitLog(ctx context.Context, pattern *regexp.Regexp) ([]string, error) {
	for exited := false; ; {
		text, grown := p.output.snapshot()
		if match := pattern.FindStringSubmatch(text); match != nil {
			return match, nil
		}
		if exited {
			return nil, fmt.Errorf("the process ended (%v):\n%s", p.cmd.ProcessState, lastLines(text))
		}
		select {
		case <-grown:
		case <-p.exited:
			exited = true
		case <-ctx.Done():
			return nil, fmt.Errorf("wait for %q: %w:\n%s", pattern, ctx.Err(), lastLines(text))
		}
	}
}

// Ended reports whether the process has exited.
func (p *Process) Ended() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Kill sends SIGKILL and waits until the process is gone.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // It fails only if the process has already ended.
	<-p.exited
}

// Stop is [Process.StopWith] SIGTERM.
func (p *Process) Stop(timeout time.Duration) error { return p.StopWith(syscall.SIGTERM, timeout) }

// StopWith sends a signal and waits for the exit, killing the process once the timeout has passed.
// It returns an error unless the process exited with status 0.
func (p *Process) StopWith(signal syscall.Signal, timeout time.Duration) error {
	_ = p.cmd.Process.Signal(signal) // It fails only if the process has already ended.
	select {
	case <-p.exited:
	case <-time.After(timeout):
		p.Kill()
		return fmt.Errorf("still running %v after signal %q:\n%s", timeout, signal, lastLines(p.Log()))
	}
	if p.exitErr != nil {
		return fmt.Errorf("%w:\n%s", p.exitErr, lastLines(p.Log()))
	}
	return nil
}
