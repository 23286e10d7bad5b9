package cluster

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/creack/pty"
	"github.com/twmb/franz-go/pkg/kgo"
)

// hostile is text that, if printed raw, would clear the screen, set the title, begin a row, add a column and reverse the line.
const hostile = "a\x1b[2J\x1b]0;title\a\r\nrow\tcell\u009b31m\x7f\u202ez"

// A shell runs silt's client commands with variables that point at one gateway.
type shell struct {
	t     *testing.T
	env   []string
	input string
}

func (g gateway) shell(env ...string) shell {
	return shell{t: g.t, env: append([]string{"SILT_BROKERS=" + g.Addr()}, env...)}
}

func (s shell) piping(input string) shell {
	s.input = input
	return s
}

func (s shell) command(args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(s.t.Context(), waitTimeout)
	s.t.Cleanup(cancel)
	return silt(ctx, s.env, args...)
}

func (s shell) try(args ...string) (stdout, stderr string, err error) {
	var out, complaints bytes.Buffer
	cmd := s.command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(s.input), &out, &complaints
	err = cmd.Run()
	return out.String(), complaints.String(), err
}

// run returns the standard output of a command that must succeed.
func (s shell) run(args ...string) string {
	s.t.Helper()
	stdout, stderr, err := s.try(args...)
	if err != nil {
		s.t.Fatalf("silt %q: %v\n%s", args, err, stderr)
	}
	return stdout
}

// script returns a command that runs a shell script, in which $0 is silt.
func (s shell) script(script string) *exec.Cmd {
	cmd := s.command()
	cmd.Path, cmd.Args = "/bin/sh", []string{"sh", "-ec", script, binary}
	return cmd
}

// runScript returns all the output of a script that must succeed.
func (s shell) runScript(script string) string {
	s.t.Helper()
	out, err := s.script(script).CombinedOutput()
	if err != nil {
		s.t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

func (s shell) wantOutput(output string, args ...string) {
	s.t.Helper()
	if got := s.run(args...); got != output {
		s.t.Fatalf("silt %q printed\n%.500q, want\n%.500q", args, got, output)
	}
}

func (s shell) wantFailure(complaint string, args ...string) {
	s.t.Helper()
	_, stderr, err := s.try(args...)
	if err == nil {
		s.t.Fatalf("silt %q succeeded", args)
	}
	wantText(s.t, stderr, complaint)
	wantHarmless(s.t, stderr)
}

func decoded[T any](s shell, args ...string) (v T) {
	s.t.Helper()
	out := s.run(append(args, "--json")...)
	wantHarmless(s.t, out)
	must(s.t, json.Unmarshal([]byte(out), &v))
	return v
}

func wantHarmless(t *testing.T, text string) {
	t.Helper()
	harmful := func(r rune) bool { return r != '\n' && r != '\t' && unicode.In(r, unicode.Cc, unicode.Bidi_Control) }
	if !utf8.ValidString(text) || strings.ContainsFunc(text, harmful) {
		t.Fatalf("a terminal would act on %q", text)
	}
}

func sortedLines(text string) []string { return slices.Sorted(strings.Lines(text)) }

// A terminal is a command that runs on a pseudo-terminal.
type terminal struct {
	t        *testing.T
	cmd      *exec.Cmd
	keyboard *os.File
	closed   chan struct{}

	mu     sync.Mutex
	screen strings.Builder
}

func (s shell) onTerminal(args ...string) *terminal {
	s.t.Helper()
	return s.startOnTerminal(s.command(args...))
}

func (s shell) startOnTerminal(cmd *exec.Cmd) *terminal {
	s.t.Helper()
	keyboard, device, err := pty.Open()
	must(s.t, err)
	defer device.Close()
	s.t.Cleanup(func() { _ = keyboard.Close() })
	tty := &terminal{t: s.t, cmd: cmd, keyboard: keyboard, closed: make(chan struct{})}
	tty.cmd.Stdin, tty.cmd.Stdout, tty.cmd.Stderr = device, device, device
	must(s.t, tty.cmd.Start())
	go func() {
		defer close(tty.closed)
		_, _ = io.Copy(tty, keyboard) // On Linux the end is an error.
	}()
	return tty
}

func (tty *terminal) Write(p []byte) (int, error) {
	tty.mu.Lock()
	defer tty.mu.Unlock()
	return tty.screen.Write(p)
}

// text returns what the terminal has shown, with its "\r\n" turned back into "\n".
func (tty *terminal) text() string {
	tty.mu.Lock()
	defer tty.mu.Unlock()
	return strings.ReplaceAll(tty.screen.String(), "\r\n", "\n")
}

func (tty *terminal) await(text string) {
	tty.t.Helper()
	eventually(tty.t, text, func() bool { return strings.Contains(tty.text(), text) })
}

func (tty *terminal) press(keys string) {
	tty.t.Helper()
	_, err := tty.keyboard.WriteString(keys)
	must(tty.t, err)
}

func (tty *terminal) wantExit(status int) (screen string) {
	tty.t.Helper()
	err := tty.cmd.Wait()
	<-tty.closed
	if tty.cmd.ProcessState.ExitCode() != status {
		tty.t.Fatalf("got %v, want exit status %d:\n%s", err, status, tty.text())
	}
	return tty.text()
}

func wantRow(t *testing.T, table string, cells ...string) {
	t.Helper()
	for i, cell := range cells {
		cells[i] = regexp.QuoteMeta(cell)
	}
	if !regexp.MustCompile(`(?m)^` + strings.Join(cells, "  +") + `$`).MatchString(table) {
		t.Fatalf("the row %q is not in:\n%s", cells, table)
	}
}

// store writes each record to the partition that it names.
func (g gateway) store(topic string, records ...*kgo.Record) {
	g.t.Helper()
	producer := g.newFranz(kgo.DefaultProduceTopic(topic), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	must(g.t, producer.ProduceSync(g.t.Context(), records...).FirstErr())
}

// records reads n records with a client that shares no code with silt consume.
func (g gateway) records(topic string, n int) (records []*kgo.Record) {
	g.t.Helper()
	ctx, cancel := context.WithTimeout(g.t.Context(), waitTimeout)
	defer cancel()
	consumer := g.newFranz(kgo.ConsumeTopics(topic))
	for len(records) < n {
		fetches := consumer.PollFetches(ctx)
		must(g.t, fetches.Err())
		records = append(records, fetches.Records()...)
	}
	return records
}
