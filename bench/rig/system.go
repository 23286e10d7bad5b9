// Package rig starts the systems that the benchmarks measure, Silt and Apache Kafka, and meters their CPU time and memory. It serves
// only the bench command, and its API may change.
package rig

import (
	"context"
	"strconv"
	"time"
)

const (
	// Nodes is the size of a fleet of gateways, and of a replicated Kafka.
	Nodes = 3

	// InitialDelay is how long every system lets a new classic group wait for more members. Like HeartbeatInterval, it is far
	// below the default, so that waiting does not hide the servers' own time.
	InitialDelay = 500 * time.Millisecond
	// HeartbeatInterval is how often a group's members send a heartbeat. It must not divide the second that a coordinator
	// leaves between two assignments, or a heartbeat would race with the end of that second.
	HeartbeatInterval = 600 * time.Millisecond

	// leastIdleWait is the shortest time for which every system is still charged after its clients have finished.
	// It covers the work that a server puts off, such as Silt's folds, which are due after 5 s.
	leastIdleWait = 7 * time.Second

	mib = 1 << 20
)

// A System is a running server under test.
type System interface {
	Version() string
	Addr() string
	Components() []Component
	// AwaitIdle returns once the system has done the work that it put off, as far as that can be seen from outside.
	AwaitIdle(ctx context.Context) error
	// Reclaim returns once the files of a deleted topic are gone.
	Reclaim(ctx context.Context, topic string) error
	Stop() error
}

// A StartFunc starts a system that keeps its data in dir.
type StartFunc func(ctx context.Context, dir string) (System, error)

// A Profiler is a system that can profile its CPU, from now and for a given length of time.
type Profiler interface {
	Profile(ctx context.Context, length time.Duration, path string) error
}

// Millis formats d as a number of milliseconds, for one of Kafka's configs.
func Millis(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }
