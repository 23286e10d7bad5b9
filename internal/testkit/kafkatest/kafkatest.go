// Package kafkatest runs a real Apache Kafka broker, and Kafka's tools, from the jars in .tools/kafka.
package kafkatest

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/silt/silt/internal/testkit/child"
)

const (
	clusterID    = "c2lsdC1rYWZrYS10ZXN0cw" // Any 16 bytes in base64.
	startTimeout = 3 * time.Minute
)

var readyLine = regexp.MustCompile(`Kafka Server started`)

// Config describes a node. By default it is both broker and controller, with node id 1.
type Config struct {
	Dir        string            // An empty folder for its settings and data.
	Heap       string            // The JVM's heap, such as "2g". The default is "512m".
	Properties map[string]string // Broker settings, which override this package's.
	Controller *Broker           // A node whose cluster this one joins, as a broker only. Properties must then set node.id.

	// AdminPassword turns on the standard authorizer, and adds a SASL listener for SCRAM users and, with PLAIN, the superuser admin.
	AdminPassword string
}

// A Broker is a running Kafka node.
type Broker struct {
	process        *child.Process
	javaArgs       []string
	addr           string
	controllerAddr string
	loginAddr      string
}

// Start starts a broker on loopback and waits until it serves. The context bounds only the start.
func Start(ctx context.Context, cfg Config) (*Broker, error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()

	addrs, err := freeAddrs(ctx, 3)
	if err != nil {
		return nil, fmt.Errorf("find ports for Kafka: %w", err)
	}
	formatArgs := []string{"format", "-t", clusterID}
	if cfg.Controller != nil {
		addrs[1] = cfg.Controller.controllerAddr
	} else {
		formatArgs = append(formatArgs, "--standalone")
	}
	b := &Broker{addr: addrs[0], controllerAddr: addrs[1]}
	if cfg.AdminPassword != "" {
		b.loginAddr = addrs[2]
	}
	settings, err := b.writeSettings(cfg)
	if err != nil {
		return nil, fmt.Errorf("write Kafka's settings: %w", err)
	}
	format := Tool(ctx, "kafka.tools.StorageTool", append(formatArgs, "-c", settings)...)
	if out, err := format.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("format Kafka's storage: %w\n%s", err, out)
	}

	heap := cmp.Or(cfg.Heap, "512m")
	b.javaArgs = []string{"-Xms" + heap, "-Xmx" + heap, "kafka.Kafka", settings}
	if err := b.Resume(ctx); err != nil {
		return nil, err
	}
	return b, nil
}

// Resume starts a stopped broker on the data that it left, and waits until it serves.
func (b *Broker) Resume(ctx context.Context) error {
	process, err := child.Start(Current.java(context.WithoutCancel(ctx), b.javaArgs...))
	if err != nil {
		return fmt.Errorf("start Kafka: %w", err)
	}
	if _, err := process.AwaitLog(ctx, readyLine); err != nil {
		process.Kill()
		return fmt.Errorf("start Kafka: %w", err)
	}
	b.process = process
	return nil
}

// Addr returns the HOST:PORT that clients connect to.
func (b *Broker) Addr() string { return b.addr }

// LoginAddr returns the SASL listener's HOST:PORT, if there is one.
func (b *Broker) LoginAddr() string { return b.loginAddr }

// PID returns the JVM's process id.
func (b *Broker) PID() int { return b.process.PID() }

// Log returns what the broker has logged.
func (b *Broker) Log() string { return b.process.Log() }

// Stop kills the broker and waits until it is gone. A clean shutdown would only cost time.
func (b *Broker) Stop() { b.process.Kill() }

func (b *Broker) writeSettings(cfg Config) (path string, err error) {
	settings := map[string]string{
		"process.roles":                       "broker,controller",
		"node.id":                             "1",
		"log.dirs":                            filepath.Join(cfg.Dir, "data"),
		"listeners":                           "PLAINTEXT://" + b.addr + ",CONTROLLER://" + b.controllerAddr,
		"controller.listener.names":           "CONTROLLER",
		"controller.quorum.bootstrap.servers": b.controllerAddr,

		"offsets.topic.replication.factor":         "1",
		"transaction.state.log.replication.factor": "1",
		"transaction.state.log.min.isr":            "1",
		"group.initial.rebalance.delay.ms":         "0",

		"share.coordinator.state.topic.replication.factor": "1",
		"share.coordinator.state.topic.min.isr":            "1",
	}
	if cfg.Controller != nil {
		settings["process.roles"], settings["listeners"] = "broker", "PLAINTEXT://"+b.addr
	}
	if b.loginAddr != "" {
		settings["listeners"] += ",LOGIN://" + b.loginAddr
		maps.Copy(settings, securitySettings(cfg.AdminPassword))
	}
	maps.Copy(settings, cfg.Properties)

	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		fmt.Fprintf(&text, "%s=%s\n", name, settings[name])
	}
	if err := os.MkdirAll(cfg.Dir, 0o750); err != nil {
		return "", err
	}
	path = filepath.Join(cfg.Dir, "server.properties")
	return path, os.WriteFile(path, []byte(text.String()), 0o600)
}

// securitySettings turns on logins and ACLs. The node logs in for its calls to itself, so that the anonymous user needs no rights.
func securitySettings(password string) map[string]string {
	plain := fmt.Sprintf(`org.apache.kafka.common.security.plain.PlainLoginModule required username="admin" password=%q user_admin=%[1]q;`, password)
	return map[string]string{
		"authorizer.class.name":                "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"super.users":                          "User:admin",
		"listener.security.protocol.map":       "PLAINTEXT:PLAINTEXT,LOGIN:SASL_PLAINTEXT,CONTROLLER:SASL_PLAINTEXT",
		"inter.broker.listener.name":           "LOGIN",
		"sasl.mechanism.inter.broker.protocol": "PLAIN",
		"sasl.mechanism.controller.protocol":   "PLAIN",
		"sasl.enabled.mechanisms":              "PLAIN,SCRAM-SHA-256",

		"listener.name.controller.sasl.enabled.mechanisms":   "PLAIN",
		"listener.name.controller.plain.sasl.jaas.config":    plain,
		"listener.name.login.plain.sasl.jaas.config":         plain,
		"listener.name.login.scram-sha-256.sasl.jaas.config": "org.apache.kafka.common.security.scram.ScramLoginModule required;",
	}
}

// freeAddrs returns n distinct loopback addresses that were free a moment ago.
// Port 0 will not do: the controller's address is written into the storage before the node starts.
func freeAddrs(ctx context.Context, n int) ([]string, error) {
	addrs := make([]string, n)
	for i := range addrs {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close() // Held until all are chosen, so that they differ.
		addrs[i] = listener.Addr().String()
	}
	return addrs, nil
}
