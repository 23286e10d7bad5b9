//go:build compat

package compat

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/silt/silt/internal/testkit/kafkatest"
	"github.com/silt/silt/internal/testkit/silttest"
)

const tools = "org.apache.kafka.tools."

// tool runs one of Kafka's tools and returns its output. They exit 0 after most errors, so one that is logged fails the test.
func (c *cluster) tool(g *silttest.Gateway, name string, args ...string) string {
	c.t.Helper()
	return c.toolWithInput(g, "", name, args...)
}

func (c *cluster) toolWithInput(g *silttest.Gateway, input, name string, args ...string) string {
	c.t.Helper()
	return c.toolAt(g.Addr(), input, name, args...)
}

func (c *cluster) toolAt(addr, input, name string, args ...string) string {
	c.t.Helper()
	cmd := kafkatest.Tool(c.ctx, tools+name, append([]string{"--bootstrap-server", addr}, args...)...)
	cmd.Env = append(os.Environ(), lightJVM)
	stdout, stderr := c.run(cmd, input)
	if strings.Contains(stderr, "ERROR") || strings.Contains(stderr, "Exception") {
		c.t.Fatalf("%s %q:\n%s", name, args, stderr)
	}
	return stdout
}

// consoleConsume reads the first records of a topic's first partition.
func (c *cluster) consoleConsume(g *silttest.Gateway, topic string, records int) string {
	c.t.Helper()
	return c.tool(g, "consumer.ConsoleConsumer", "--topic", topic, "--partition", "0", "--offset", "earliest",
		"--max-messages", strconv.Itoa(records))
}

func TestTopicCommandCreatesDescribesGrowsAndDeletes(t *testing.T) {
	c := newCluster(t)
	g := c.start()
	topics := func(args ...string) string { return c.tool(g, "TopicCommand", args...) }

	wantText(t, topics("--create", "--topic", "orders", "--partitions", "2", "--config", "retention.ms=60000"), "Created topic orders.")
	wantSame(t, topics("--alter", "--topic", "orders", "--partitions", "3"), "")
	wantText(t, topics("--describe", "--topic", "orders"), "PartitionCount: 3", "retention.ms=60000", "Partition: 2\tLeader: 1")
	wantSame(t, topics("--delete", "--topic", "orders"), "")
	wantSame(t, strings.TrimSpace(topics("--list", "--exclude-internal")), "")
}

func TestConfigCommandSetsDescribesAndDeletesATopicsConfigs(t *testing.T) {
	c := newCluster(t)
	g := c.start()
	_, err := c.admin(g).CreateTopic(c.ctx, 1, -1, nil, "orders")
	must(t, err)
	configs := func(args ...string) string {
		return c.tool(g, "ConfigCommand", append([]string{"--entity-type", "topics", "--entity-name", "orders"}, args...)...)
	}

	wantText(t, configs("--alter", "--add-config", "retention.ms=60000,max.message.bytes=5000"), "Completed updating")
	wantText(t, configs("--alter", "--delete-config", "retention.ms"), "Completed updating")
	described := configs("--describe")
	wantText(t, described, "max.message.bytes=5000")
	if strings.Contains(described, "retention.ms") {
		t.Errorf("a deleted config is described:\n%s", described)
	}
}

func TestTheConsoleProducersRecordsAreCountedAndRead(t *testing.T) {
	c := newCluster(t)
	g := c.start()
	const text = "one\ntwo\nthree\n"
	c.toolWithInput(g, text, "ConsoleProducer", "--topic", "words")

	for time, offset := range map[string]string{"earliest": "0", "latest": "3"} {
		wantSame(t, c.tool(g, "GetOffsetShell", "--topic", "words", "--time", time), "words:0:"+offset+"\n")
	}
	wantSame(t, c.consoleConsume(g, "words", 3), text)
}
