package cluster

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/silt/silt/internal/testkit/pgtest"
	"github.com/silt/silt/internal/testkit/silttest"
)

func TestAGatewayCommitsOnOneConnectionAndLeavesTheRoutesWithNone(t *testing.T) {
	c, role := newCluster(t), pgtest.NewRole(t)
	c.postgres = role.URL
	short := c.start()
	c.postgres = role.SuperuserURL
	other := c.start()
	awaitMembers(short, other)
	producer, consumer := short.connect(), other.connect()
	p := producer.createTopic("orders", 8)

	role.Limit(1)
	role.Disconnect()
	for offset := range 10 {
		producer.wantStored(p, batchOf("short"), offset)
	}
	producer.wantLog(p, slices.Repeat([]string{"short"}, 10)...)

	role.Limit(0)
	role.Disconnect()
	awaitMembers(other)
	consumer.wantStored(p, batchOf("other"), 10)

	role.Limit(-1)
	awaitMembers(short, other)
}

func TestEveryCommandTakesTheURLFromAFileAndAGatewayFollowsItsPassword(t *testing.T) {
	c, role := newCluster(t), pgtest.NewRole(t)
	file := filepath.Join(t.TempDir(), "postgres url.txt")
	must(t, os.WriteFile(file, []byte(role.URL+"\n"), 0o600))
	c.postgres, c.env = "", []string{"SILT_POSTGRES_FILE=" + file}
	g := c.start()
	client := g.connect()
	p := client.createTopic("orders", 1)

	role.SetPassword("second")
	must(t, os.WriteFile(file, []byte(role.URL+"\n"), 0o600))
	role.Disconnect()
	client.wantStored(p, batchOf("after"), 0)

	compactor, err := silttest.StartCompactor(t.Context(), silttest.Config{Binary: binary, Bucket: c.bucket, Env: c.env})
	must(t, err)
	t.Cleanup(compactor.Kill)
	for _, command := range []string{"migrate", "check", "segments"} {
		if out, err := silt(t.Context(), []string{"SILT_BUCKET=" + c.bucket}, command, "--postgres-file", file).CombinedOutput(); err != nil {
			t.Errorf("silt %s: %v: %s", command, err, out)
		}
	}
	if out, err := silt(t.Context(), []string{"SILT_POSTGRES_FILE=absent"}, "migrate", "--postgres", role.URL).CombinedOutput(); err != nil {
		t.Errorf("the flag did not win over the other's variable: %v: %s", err, out)
	}
}
