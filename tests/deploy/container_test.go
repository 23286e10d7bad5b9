//go:build deploy

package deploy

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/testkit/child"
)

// newIP returns a loopback address to stand for a container's own, so that its ports can stay as they are written.
func newIP() string {
	var b [3]byte
	_, _ = rand.Read(b[:])
	return net.IPv4(127, 1+b[0]%250, b[1], 1+b[2]%250).String()
}

var everyInterface = regexp.MustCompile(`(=|://)(:\d+)$`)

// A container is a process as a deployment describes it.
type container struct {
	ip    string
	args  []string
	env   map[string]string
	here  []string // Pairs of a path or host in the deployment and what stands for it on this machine.
	probe string   // The URL that says whether it is ready.
	grace time.Duration

	process *child.Process
}

// localize adapts a deployment's argument or variable to this machine. It replaces paths and hosts, and binds to
// the container's own address instead of every interface. The tests change nothing else.
func (c *container) localize(s string) string {
	return everyInterface.ReplaceAllString(strings.NewReplacer(c.here...).Replace(s), "${1}"+c.ip+"${2}")
}

func (c *container) commandLine() (args, env []string) {
	for _, arg := range c.args {
		args = append(args, c.localize(arg))
	}
	for name, value := range c.env {
		env = append(env, c.localize(name+"="+value))
	}
	return args, env
}

func (c *container) start(t *testing.T, program string) {
	t.Helper()
	args, env := c.commandLine()
	c.process = serve(t, withEnv(tool(t, program, args...), env...))
}

func (c *container) awaitReady(t *testing.T) {
	t.Helper()
	eventually(t, func() error {
		if c.process.Ended() {
			t.Fatalf("%v has exited", c.args)
		}
		_, err := get(c.probe)
		return err
	})
}

// stop signals the process, which must exit cleanly before the platform would have killed it.
func (c *container) stop(t *testing.T) {
	t.Helper()
	must(t, c.process.Stop(c.grace))
}

func get(url string) (string, error) {
	response, err := (&http.Client{Timeout: waitTimeout}).Get(url)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", url, response.Status)
	}
	return string(body), err
}

// A network is the addresses that a client can reach, and where each leads on this machine.
type network map[string]string

func (n network) dialer(secure *tls.Config) kgo.Opt {
	return kgo.Dialer(func(ctx context.Context, _, address string) (net.Conn, error) {
		switch to, ok := n[address]; {
		case !ok:
			return nil, fmt.Errorf("%s is none of %v", address, slices.Sorted(maps.Keys(n)))
		case secure != nil:
			return (&tls.Dialer{Config: secure}).DialContext(ctx, "tcp", to)
		default:
			return new(net.Dialer).DialContext(ctx, "tcp", to)
		}
	})
}

func newClient(t *testing.T, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(options...)
	must(t, err)
	t.Cleanup(client.Close)
	return client
}

// awaitGateways waits until clients are told of gateways in just these zones, and can call each.
func awaitGateways(t *testing.T, zones []string, options ...kgo.Opt) {
	t.Helper()
	client := newClient(t, options...)
	var cluster *kmsg.MetadataResponse
	eventually(t, func() (err error) {
		// This does not use kadm, which answers from a cache.
		if cluster, err = kmsg.NewPtrMetadataRequest().RequestWith(waitContext(t), client); err != nil {
			return err
		}
		var got []string
		for _, b := range cluster.Brokers {
			got = append(got, *cmp.Or(b.Rack, new("")))
		}
		if slices.Sort(got); !slices.Equal(got, zones) {
			return fmt.Errorf("the gateways' zones are %q, want %q", got, zones)
		}
		return nil
	})
	for _, b := range cluster.Brokers {
		_, err := client.Broker(int(b.NodeID)).Request(waitContext(t), kmsg.NewPtrApiVersionsRequest())
		must(t, err)
	}
}

const shards = 64

// roundTrip sends a record through each shard, and so through each gateway, and reads them back in a group.
func roundTrip(t *testing.T, options ...kgo.Opt) (topic string) {
	t.Helper()
	ctx, topic := waitContext(t), rand.Text()
	producer := newClient(t, append(slices.Clip(options), kgo.RecordPartitioner(kgo.ManualPartitioner()))...)
	_, err := kadm.NewClient(producer).CreateTopic(ctx, shards, -1, nil, topic)
	must(t, err)
	var records []*kgo.Record
	sent, received := map[int32]string{}, map[int32]string{}
	for partition := range int32(shards) {
		sent[partition] = rand.Text()
		records = append(records, &kgo.Record{Topic: topic, Partition: partition, Value: []byte(sent[partition])})
	}
	must(t, producer.ProduceSync(ctx, records...).FirstErr())

	consumer := newClient(t, append(slices.Clip(options), kgo.ConsumeTopics(topic), kgo.ConsumerGroup(topic))...)
	defer consumer.Close()
	for len(received) < shards {
		fetches := consumer.PollFetches(ctx)
		must(t, fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) { received[r.Partition] = string(r.Value) })
	}
	want(t, "records", received, sent)
	must(t, consumer.CommitUncommittedOffsets(ctx))
	return topic
}

// counted reports whether a series of a process is above zero.
func counted(t *testing.T, httpAddress, series string) bool {
	t.Helper()
	page, err := get("http://" + httpAddress + "/metrics")
	must(t, err)
	return regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(series) + ` [1-9]`).MatchString(page)
}

// wantQuorum checks that gateways reach each other's spools. A successful write does
// not show that, since it could have gone through the bucket.
func wantQuorum(t *testing.T, gateway *container, options ...kgo.Opt) {
	t.Helper()
	const series = `silt_chunks_total{durable="spools"}`
	eventually(t, func() error {
		if counted(t, gateway.ip+":8080", series) {
			return nil
		}
		roundTrip(t, options...)
		return errors.New(series + " is 0")
	})
}
