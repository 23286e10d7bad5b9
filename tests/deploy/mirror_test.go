//go:build deploy

package deploy

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/testkit/pgtest"
	"github.com/silt/silt/internal/testkit/silttest"
)

// A source is a cluster for a mirror to copy. It has one topic, and a group of the same name that has read all of it.
type source struct{ addr, topic string }

// startSource starts a gateway with these flags, whose clients need these options.
func startSource(t *testing.T, flags []string, options ...kgo.Opt) source {
	t.Helper()
	gateway, err := silttest.StartGateway(t.Context(), silttest.Config{
		Binary: binary, Postgres: pgtest.Database(t), Bucket: "file://" + t.TempDir(), Args: append(flags, "--group-initial-delay=0s"),
	})
	must(t, err)
	t.Cleanup(gateway.Kill)
	return source{gateway.Addr(), roundTrip(t, append(options, kgo.SeedBrokers(gateway.Addr()))...)}
}

// startMirror starts a mirror of the source into the cluster that cfg describes.
func (s source) startMirror(t *testing.T, cfg silttest.Config) *silttest.Process {
	t.Helper()
	cfg.Args = []string{"--from", s.addr, "--topics", s.topic}
	mirror, err := silttest.StartMirror(t.Context(), cfg)
	must(t, err)
	t.Cleanup(mirror.Kill)
	return mirror
}

// awaitCopy waits until another cluster has the group's offsets. A mirror copies those only as far as it has copied the records.
func (s source) awaitCopy(t *testing.T, options ...kgo.Opt) {
	t.Helper()
	admin := kadm.NewClient(newClient(t, options...))
	eventually(t, func() error {
		offsets, err := admin.FetchOffsets(waitContext(t), s.topic)
		var sum int64
		offsets.Each(func(o kadm.OffsetResponse) { sum += o.At })
		if err == nil && sum != shards {
			err = fmt.Errorf("the group's offsets add up to %d, want %d", sum, shards)
		}
		return err
	})
}
