// Package silttest builds the silt binary and runs gateways as child processes, as an operator would.
package silttest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/silt/silt/internal/testkit/child"
	"github.com/silt/silt/internal/testkit/repo"
)

const (
	startTimeout = time.Minute
	stopTimeout  = time.Minute // Well above the default drain timeout.
)

var readyLine = regexp.MustCompile(`msg="gateway ready" node=(\d+) kafka=(\S+) http=(\S+)\s`)

// Build compiles the silt binary into dir and returns its path.
func Build(dir string) (binary string, err error) {
	root, err := repo.Root()
	if err != nil {
		return "", err
	}
	binary, err = filepath.Abs(filepath.Join(dir, "silt"))
	if err != nil {
		return "", err
	}
	cmd := exec.Command("go", "build", "-o", binary, "./cmd/silt")
	cmd.Dir = root
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build silt: %w\n%s", err, out)
	}
	return binary, nil
}

// Config describes one gateway.
type Config struct {
	Binary   string   // From Build.
	Postgres string   // The database's URL.
	Bucket   string   // The bucket's URL.
	Args     []string // More flags. One that this package also sets replaces it.
	Env      []string // More NAME=VALUE variables.
}

func (cfg Config) commandLine() []string {
	args := []string{"gateway"}
	for _, flag := range []struct{ name, value string }{
		{"--postgres", cfg.Postgres},
		{"--bucket", cfg.Bucket},
		{"--listen", "127.0.0.1:0"},
		{"--http", "127.0.0.1:0"},
	} {
		setsFlag := func(arg string) bool { return arg == flag.name || strings.HasPrefix(arg, flag.name+"=") }
		if !slices.ContainsFunc(cfg.Args, setsFlag) {
			args = append(args, flag.name, flag.value)
		}
	}
	return append(args, cfg.Args...)
}

// A Gateway is a running `silt gateway`.
type Gateway struct {
	process    *child.Process
	nodeID     int32
	addr, http string
}

// StartGateway starts a gateway on loopback and waits until it is ready. The context bounds only the start.
// If the gateway exits instead, the error quotes its output.
func StartGateway(ctx context.Context, cfg Config) (*Gateway, error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()

	cmd := exec.CommandContext(context.WithoutCancel(ctx), cfg.Binary, cfg.commandLine()...)
	// Without this, an S3 client that finds no keys would ask the cloud's metadata service.
	cmd.Env = slices.Concat(os.Environ(), []string{"AWS_EC2_METADATA_DISABLED=true"}, cfg.Env)
	process, err := child.Start(cmd)
	if err != nil {
		return nil, fmt.Errorf("start gateway: %w", err)
	}
	gateway, err := awaitReady(ctx, process)
	if err != nil {
		process.Kill()
		return nil, fmt.Errorf("start gateway: %w", err)
	}
	return gateway, nil
}

func awaitReady(ctx context.Context, process *child.Process) (*Gateway, error) {
	match, err := process.AwaitLog(ctx, readyLine)
	if err != nil {
		return nil, err
	}
	nodeID, err := strconv.ParseInt(match[1], 10, 32)
	if err != nil {
		return nil, err
	}
	return &Gateway{process: process, nodeID: int32(nodeID), addr: match[2], http: match[3]}, nil
}

// Addr returns the HOST:PORT that Kafka clients connect to.
func (g *Gateway) Addr() string { return g.addr }

// HTTP returns the HOST:PORT of the health and metrics endpoints.
func (g *Gateway) HTTP() string { return g.http }

// NodeID returns the gateway's broker id.
func (g *Gateway) NodeID() int32 { return g.nodeID }

// PID returns the process id.
func (g *Gateway) PID() int { return g.process.PID() }

// Log returns what the gateway has logged.
func (g *Gateway) Log() string { return g.process.Log() }

// Kill sends SIGKILL and waits until the gateway is gone. It does nothing to one that has ended.
func (g *Gateway) Kill() { g.process.Kill() }

// Stop sends SIGTERM and waits for the drain. It returns an error unless the gateway exited with status 0.
func (g *Gateway) Stop() error {
	if err := g.process.Stop(stopTimeout); err != nil {
		return fmt.Errorf("stop gateway %d: %w", g.nodeID, err)
	}
	return nil
}
