//go:build compat

package compat

import (
	"os"
	"strconv"
	"strings"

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
