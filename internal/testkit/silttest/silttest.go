// Package silttest builds the silt binary and runs gateways and compactors as child processes, as an operator would.
package silttest

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/silt/silt/internal/testkit/child"
	"github.com/silt/silt/internal/testkit/pgtest"
	"github.com/silt/silt/internal/testkit/repo"
)

const (
	startTimeout = time.Minute
	stopTimeout  = time.Minute // Well above the default drain timeout.
)

var (
	gatewayReady   = regexp.MustCompile(`msg="gateway ready" node=(\d+) kafka=(\S+) http=(\S+)\s`)
	tablesReady    = regexp.MustCompile(`msg="silt-tables ready" http=(\S+)\s`)
	compactorReady = regexp.MustCompile(`msg="compactor ready" http=(\S+)\s`)
	mirrorReady    = regexp.MustCompile(`msg="mirror ready".* http=(\S+)\s`)
)

// Main is a TestMain that builds the binary and starts Postgres.
func Main(m *testing.M, binary *string) {
	dir, err := os.MkdirTemp("", "silt-binary-")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	if *binary, err = Build(dir); err != nil {
		log.Panic(err)
	}
	pgtest.Main(m)
}

// Build compiles the silt binary into dir and returns its path.
func Build(dir string) (binary string, err error) { return build(dir, "silt") }

// BuildTables is Build for silt-tables.
func BuildTables(dir string) (binary string, err error) { return build(dir, "silt-tables") }

func build(dir, program string) (binary string, err error) {
	root, err := repo.Root()
	if err != nil {
		return "", err
	}
	binary, err = filepath.Abs(filepath.Join(dir, program))
	if err != nil {
		return "", err
	}
	cmd := exec.Command("go", "build", "-o", binary, "./cmd/"+program)
	cmd.Dir = root
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", program, err, out)
	}
	return binary, nil
}

// Config describes one process.
type Config struct {
	Binary   string   // From Build.
	Postgres string   // The database's URL.
	Bucket   string   // The bucket's URL.
	Args     []string // More flags. They override those that this package sets.
	Env      []string // More NAME=VALUE variables.
}

type flag struct{ name, value string }

func (cfg Config) commandLine(command string, more ...flag) []string {
	args := []string{command}
	for _, flag := range append([]flag{{"--postgres", cfg.Postgres}, {"--bucket", cfg.Bucket}, {"--http", "127.0.0.1:0"}}, more...) {
		setsFlag := func(arg string) bool { return arg == flag.name || strings.HasPrefix(arg, flag.name+"=") }
		if flag.value != "" && !slices.ContainsFunc(cfg.Args, setsFlag) {
			args = append(args, flag.name, flag.value)
		}
	}
	return append(args, cfg.Args...)
}

// A Process is a running `silt gateway`, `silt compactor` or `silt-tables`.
type Process struct {
	process *child.Process
	http    string
}

// start waits for a log line that ends in the HTTP address, and returns what it matched.
// If the process exits instead, the error quotes its output.
func start(ctx context.Context, cfg Config, args []string, ready *regexp.Regexp) (*Process, []string, error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()

	cmd := exec.CommandContext(context.WithoutCancel(ctx), cfg.Binary, args...)
	// Without this, an S3 client that finds no keys would ask the cloud's metadata service.
	cmd.Env = slices.Concat(os.Environ(), []string{"AWS_EC2_METADATA_DISABLED=true"}, cfg.Env)
	process, err := child.Start(cmd)
	if err != nil {
		return nil, nil, fmt.Errorf("start %s: %w", args[0], err)
	}
	match, err := process.AwaitLog(ctx, ready)
	if err != nil {
		process.Kill()
		return nil, nil, fmt.Errorf("start %s: %w", args[0], err)
	}
	return &Process{process: process, http: match[len(match)-1]}, match, nil
}

// StartCompactor starts a compactor on loopback and waits until it is ready. The context bounds only the start.
func StartCompactor(ctx context.Context, cfg Config) (*Process, error) {
	p, _, err := start(ctx, cfg, cfg.commandLine("compactor"), compactorReady)
	return p, err
}

// StartMirror starts a mirror on loopback and waits until it is ready. Args must name its source. The context bounds only the start.
func StartMirror(ctx context.Context, cfg Config) (*Process, error) {
	p, _, err := start(ctx, cfg, cfg.commandLine("mirror"), mirrorReady)
	return p, err
}

// StartTables is StartCompactor for silt-tables. The config's Binary is from BuildTables.
func StartTables(ctx context.Context, cfg Config) (*Process, error) {
	p, _, err := start(ctx, cfg, cfg.commandLine("")[1:], tablesReady) // It has no commands.
	return p, err
}

// HTTP returns the HOST:PORT of the health and metrics endpoints.
func (p *Process) HTTP() string { return p.http }

// PID returns the process id.
func (p *Process) PID() int { return p.process.PID() }

// Log returns what the process has logged.
func (p *Process) Log() string { return p.process.Log() }

// Ended reports whether the process has exited.
func (p *Process) Ended() bool { return p.process.Ended() }

// Kill sends SIGKILL and waits until the process is gone. It does nothing to one that has ended.
func (p *Process) Kill() { p.process.Kill() }

// Stop sends SIGTERM and waits. It returns an error unless the process exited with status 0.
func (p *Process) Stop() error {
	if err := p.process.Stop(stopTimeout); err != nil {
		return fmt.Errorf("stop process %d: %w", p.PID(), err)
	}
	return nil
}

// A Gateway is a running `silt gateway`.
type Gateway struct {
	*Process
	nodeID int32
	addr   string
}

// StartGateway starts a gateway on loopback and waits until it is ready. The context bounds only the start.
func StartGateway(ctx context.Context, cfg Config) (*Gateway, error) {
	p, match, err := start(ctx, cfg, cfg.commandLine("gateway", flag{"--listen", "127.0.0.1:0"}), gatewayReady)
	if err != nil {
		return nil, err
	}
	nodeID, _ := strconv.ParseInt(match[1], 10, 32) // The pattern has matched digits.
	return &Gateway{Process: p, nodeID: int32(nodeID), addr: match[2]}, nil
}

// Addr returns the HOST:PORT that Kafka clients connect to.
func (g *Gateway) Addr() string { return g.addr }

// NodeID returns the gateway's broker id.
func (g *Gateway) NodeID() int32 { return g.nodeID }
