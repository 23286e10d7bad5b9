//go:build compat

package compat

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/testkit/kafkatest"
	"github.com/silt/silt/internal/testkit/silttest"
)

// A toolbox runs Kafka's tools in one JVM. Those that read input or keep state in static fields need cluster.tool.
type toolbox struct {
	*cluster
	gateways []*silttest.Gateway
	commands *json.Encoder
	results  *json.Decoder
}

func (c *cluster) startToolbox(gateways []*silttest.Gateway) *toolbox {
	c.t.Helper()
	cmd := kafkatest.Tool(c.ctx, "../clients/java/Toolbox.java")
	cmd.Env, cmd.Stderr = append(os.Environ(), lightJVM), c.t.Output()
	commands, err := cmd.StdinPipe()
	must(c.t, err)
	results, err := cmd.StdoutPipe()
	must(c.t, err)
	must(c.t, cmd.Start())
	c.t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	return &toolbox{c, gateways, json.NewEncoder(commands), json.NewDecoder(results)}
}

// in returns the same toolbox for a subtest, which may not be parallel.
func (b toolbox) in(t *testing.T) *toolbox {
	b.cluster = new(*b.cluster)
	b.t = t
	return &b
}

type toolResult struct {
	Status         int
	Stdout, Stderr string
}

// try runs a tool with a command line in which no argument has a space. It adds --bootstrap-server where the tool takes it.
func (b *toolbox) try(name, line string) (result toolResult) {
	b.t.Helper()
	server := " --bootstrap-server " + b.gateways[0].Addr() + " "
	if name == "ClusterTool" {
		line += server
	} else {
		line = server + line
	}
	must(b.t, b.commands.Encode(strings.Fields(tools+name+" "+line)))
	must(b.t, b.results.Decode(&result))
	b.t.Logf("%s %s: exit %d\n%.3000s%.3000s", name, line, result.Status, result.Stdout, result.Stderr)
	return result
}

var signOfError = regexp.MustCompile(`ERROR|Exception|WARNING|(?m)^Error|[Ff]ailed`)

// use returns a tool's output with each run of space as one, since tables are padded to fit.
// Several tools exit 0 after an error, so any sign of one fails the test.
func (b *toolbox) use(name, line string) string {
	b.t.Helper()
	result := b.try(name, line)
	if result.Status != 0 || signOfError.MatchString(result.Stdout+result.Stderr) {
		b.t.Fatalf("%s %s failed", name, line)
	}
	return strings.Join(strings.Fields(result.Stdout), " ")
}

func (b *toolbox) wantRefusal(name, line, reason string) {
	b.t.Helper()
	result := b.try(name, line)
	wantText(b.t, result.Stdout+result.Stderr, reason)
}

// file puts text in a new file, and returns its path.
func (b *toolbox) file(text string) string {
	b.t.Helper()
	name := filepath.Join(b.t.TempDir(), "file")
	must(b.t, os.WriteFile(name, []byte(text), 0o600))
	return name
}

// fill creates a topic of one partition with the numbers from 0.
func (b *toolbox) fill(topic string, records int) *kgo.Client {
	b.t.Helper()
	client := b.connect(b.gateways)
	b.createTopics(client, 1, topic)
	b.produceNumbers(client, topic, records)
	return client
}

// forEachNode calls a function with each gateway's node id.
func (b *toolbox) forEachNode(call func(id, addr string)) {
	for _, g := range b.gateways {
		call(strconv.Itoa(int(g.NodeID())), g.Addr())
	}
}
