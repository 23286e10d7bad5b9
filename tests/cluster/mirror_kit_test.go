package cluster

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/testkit/child"
	"github.com/silt/silt/internal/testkit/pgtest"
)

var mirrorReady = regexp.MustCompile(`msg="mirror ready".* http=(\S+)\s`)

// another returns a second cluster for the same test.
func (c *cluster) another() *cluster {
	folder := c.t.TempDir()
	return &cluster{t: c.t, postgres: pgtest.Database(c.t), bucket: folderURL(folder), folder: folder}
}

// A standby is a cluster that mirrors another Silt.
type standby struct {
	*cluster
	origin         *cluster
	source, target gateway
}

func newStandby(t *testing.T) *standby {
	c := newCluster(t)
	origin := c.another()
	return &standby{cluster: c, origin: origin, source: origin.start(), target: c.start()}
}

type runningMirror struct {
	*child.Process
	t    *testing.T
	http string
}

func (s *standby) variables() []string {
	return []string{
		"SILT_POSTGRES=" + s.postgres, "SILT_BUCKET=" + s.bucket, "SILT_BROKERS=" + s.target.Addr(),
		"SILT_MIRROR_FROM=" + s.source.listener(0), "SILT_TOPICS=.*", "SILT_SYNC_INTERVAL=100ms", "SILT_HTTP=127.0.0.1:0",
	}
}

func (s *standby) shell() shell { return shell{t: s.t, env: s.variables()} }

func (s *standby) startMirror(args ...string) runningMirror {
	s.t.Helper()
	process, err := child.Start(silt(context.Background(), s.variables(), append([]string{"mirror"}, args...)...))
	must(s.t, err)
	s.t.Cleanup(func() {
		process.Kill()
		if s.t.Failed() {
			s.t.Logf("mirror %d logged:\n%s", process.PID(), process.Log())
		}
	})
	m := runningMirror{Process: process, t: s.t}
	m.http = m.awaitLog(mirrorReady.String())[1]
	return m
}

func (m runningMirror) awaitLog(pattern string) []string {
	m.t.Helper()
	ctx, cancel := context.WithTimeout(m.t.Context(), waitTimeout)
	defer cancel()
	match, err := m.AwaitLog(ctx, regexp.MustCompile(pattern))
	must(m.t, err)
	return match
}

func (m runningMirror) metrics() string {
	_, text := getAs(m.t, nil, m.http, "/metrics")
	return text
}

func (m runningMirror) awaitMetric(line string) {
	m.t.Helper()
	eventually(m.t, line, func() bool { return strings.Contains(m.metrics(), "\n"+line+"\n") })
}

// awaitHead waits until the copy of a partition ends at an offset.
func (s *standby) awaitHead(p partition, head int) {
	s.t.Helper()
	client := s.target.connect()
	eventually(s.t, fmt.Sprint("offset ", head, " of ", p), func() bool {
		answer := client.listOffset(p, latest)
		return answer.ErrorCode == 0 && answer.Offset == int64(head)
	})
}

// awaitStop waits until a topic has stopped, and checks the reason.
func (s *standby) awaitStop(topic, reason string) {
	s.t.Helper()
	db := s.connectPostgres()
	eventually(s.t, topic+" to stop", func() bool {
		return holds(s.t, db, "SELECT EXISTS (SELECT FROM topics WHERE name = $1 AND mirror_state = 'stopped')", topic)
	})
	s.shell().wantFailure(reason, "mirror", "promote", topic, "--yes")
}

func (g gateway) commitFor(group string, p partition, offset int64) {
	g.t.Helper()
	var offsets kadm.Offsets
	offsets.AddOffset(p.topic, p.index, offset, -1)
	must(g.t, kadm.NewClient(g.newFranz()).CommitAllOffsets(g.t.Context(), group, offsets))
}

// committedBy returns a group's offset, or -1.
func (g gateway) committedBy(group string, p partition) (offset int64) {
	g.t.Helper()
	req := &kmsg.OffsetFetchRequest{Group: group, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: p.topic, Partitions: []int32{p.index}}}}
	client := g.connect()
	eventually(g.t, "the group's coordinator", func() bool {
		resp := ask(client, req)
		if slices.Contains([]int16{kerr.CoordinatorLoadInProgress.Code, kerr.NotCoordinator.Code, kerr.CoordinatorNotAvailable.Code}, resp.ErrorCode) {
			return false
		}
		wantCode(g.t, resp.ErrorCode, noError)
		offset = resp.Topics[0].Partitions[0].Offset
		return true
	})
	return offset
}
