//go:build compat && full

package compat

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/silt/silt/internal/testkit/child"
	"github.com/silt/silt/internal/testkit/kafkatest"
	"github.com/silt/silt/internal/testkit/s3test"
	"github.com/silt/silt/internal/testkit/silttest"
)

// newFrameworkCluster starts three gateways with spools, and a compactor, on MinIO.
// Its deadline leaves time to start several JVMs in turn.
func newFrameworkCluster(t *testing.T) (c *cluster, gateways []*silttest.Gateway) {
	t.Helper()
	c = newCluster(t)
	ctx, cancel := context.WithTimeout(t.Context(), 3*waitTimeout)
	t.Cleanup(cancel)
	minio := s3test.Start(t)
	c.ctx, c.config.Bucket, c.config.Env = ctx, minio.MinIOURL(minio.NewBucket(t)), minio.Env()
	for range 3 {
		c.config.Args = []string{"--spool", t.TempDir()}
		gateways = append(gateways, c.start())
	}
	c.awaitMembers(gateways)
	c.startCompactor()
	return c, gateways
}

// framework returns the command for a JVM whose temporary files are removed with the test's, even if it is killed.
func (c *cluster) framework(jars kafkatest.Jars, class string, args ...string) *exec.Cmd {
	cmd := jars.Tool(c.ctx, class, args...)
	cmd.Env = append(os.Environ(), lightJVM+" -Xmx768m -Djava.io.tmpdir="+c.t.TempDir()+
		" -Dorg.slf4j.simpleLogger.log.org.apache.kafka.connect.runtime.rest.RestServer=info") // It names the port that it got.
	return cmd
}

// propertiesFile writes settings to a file and returns its path. If two settings have the same name, the later one counts.
func (c *cluster) propertiesFile(settings ...string) string {
	c.t.Helper()
	path := filepath.Join(c.t.TempDir(), "settings.properties")
	must(c.t, os.WriteFile(path, []byte(strings.Join(settings, "\n")), 0o600))
	return path
}

// whileRunning waits as eventually does, but fails at once if the process ends, since the event then cannot happen.
func (c *cluster) whileRunning(process *child.Process, what string, happened func() bool) {
	c.t.Helper()
	c.t.Log("waiting for", what)
	c.eventually(what, func() bool {
		if process.Ended() {
			c.t.Fatalf("a process ended during the wait for %s", what)
		}
		return happened()
	})
}

func TestSpringListenerCopiesEachLineOnceThoughAnInstanceAndAGatewayAreKilled(t *testing.T) {
	c, gateways := newFrameworkCluster(t)
	jars := c.compile(kafkatest.Framework("spring"), "../clients/spring/UppercaseListener.java")
	c.wantExactlyOnce(gateways, uppercase(func(brokers, instance string) *exec.Cmd {
		return c.framework(jars, "UppercaseListener", brokers, instance)
	}))
}
