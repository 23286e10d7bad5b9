package cluster

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/testkit/netfault"
)

var faults = map[string]func(*netfault.Proxy){"cut": (*netfault.Proxy).Cut, "stalled": (*netfault.Proxy).Stall}

// refusals remembers the records that a gateway refused with an error which means that they were surely not written.
type refusals []string

// produce sends records that must fail retriably, each in a request of its own.
func (r *refusals) produce(c *client, p partition, values ...string) {
	c.t.Helper()
	for _, value := range values {
		req := produceRequest(p, batchOf(value))
		req.TimeoutMillis = 1 // The gateway then holds the request for its minimum time.
		c.send(req)
	}
	for _, value := range values {
		code := c.produced().ErrorCode
		wantCode(c.t, code, kerr.KafkaStorageError, kerr.NotEnoughReplicas, kerr.RequestTimedOut)
		if code != kerr.RequestTimedOut.Code {
			*r = append(*r, value)
		}
	}
}

// wantRecovery checks that both connections work again, and that no refused record has turned up.
func (r refusals) wantRecovery(producer, consumer *client, p partition) {
	t := producer.t
	t.Helper()
	eventually(t, "a write", func() bool { return producer.produce(p, batchOf("after")).ErrorCode == 0 })
	eventually(t, "a read", func() bool {
		values, _ := consumer.fetch(p, 0)
		return slices.Contains(values, "after")
	})
	log := consumer.readAll(p)
	want(t, "the first record", log[0], "before")
	if slices.ContainsFunc(log, func(value string) bool { return slices.Contains(r, value) }) {
		t.Errorf("%q were refused, and the log holds %q", r, log)
	}
}

func (c *client) wantNothingFetched(p partition, offset int) {
	c.t.Helper()
	values, code := c.fetch(p, offset)
	wantCode(c.t, code, noError, kerr.KafkaStorageError)
	want(c.t, "records", values, nil)
}

func TestWithoutPostgresAGatewayStaysReadyFailsRetriablyAndRecovers(t *testing.T) {
	t.Parallel()
	for name, fault := range faults {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			postgres := c.proxyPostgres()
			a, b := c.startPair()
			producer, consumer := a.connect(), b.connect()
			p := producer.createTopic("orders", 2)
			producer.wantStored(p, batchOf("before"), 0)
			leaders := consumer.leaders(p.topic)
			wantBothListed := func() {
				want(t, "brokers", producer.brokers(), addresses(a, b))
				want(t, "brokers", consumer.brokers(), addresses(a, b))
			}

			fault(postgres)
			var refused refusals
			throughout(leaseTerm+2*time.Second, func() {
				refused.produce(producer, p, fmt.Sprint("refused ", len(refused)))
				refused.produce(a.connect(), partition{"unheard-of", 0}, "astray")
				consumer.wantNothingFetched(p, 1)
				consumer.wantNothingFetched(p, 1000) // Only Postgres can say that this is out of range.
				wantCode(t, consumer.listOffset(p, latest).ErrorCode, kerr.KafkaStorageError)
				want(t, "leaders", consumer.leaders(p.topic), leaders)
				wantCode(t, consumer.describe("unheard-of").ErrorCode, kerr.LeaderNotAvailable)
				wantBothListed()
				a.wantStatus("/readyz", http.StatusOK)
			})

			postgres.Heal()
			throughout(leaseTerm+time.Second, wantBothListed) // Both leases have run out, but neither gateway is gone.
			refused.wantRecovery(producer, consumer, p)
		})
	}
}

func TestWithoutTheBucketAGatewayStaysReadyFailsRetriablyAndRecovers(t *testing.T) {
	t.Parallel()
	for scheme, urlOf := range drivers {
		t.Run(scheme, func(t *testing.T) {
			c := newCluster(t)
			bucket := c.proxyBucket(urlOf)
			a, b := c.start("--zone=a"), c.start("--zone=b") // In one zone they would share what they have in memory.
			producer, consumer := a.connect(), b.connect()
			for topic, fault := range faults {
				p := producer.createTopic(topic, 1)
				producer.wantStored(p, batchOf("before"), 0)

				fault(bucket)
				var refused refusals
				refused.produce(producer, p, "refused", "refused too")
				consumer.wantNothingFetched(p, 0)
				want(t, "the latest offset", consumer.head(p), 1)
				a.wantStatus("/readyz", http.StatusOK)

				bucket.Heal()
				refused.wantRecovery(producer, consumer, p)
			}
		})
	}
}

// wantRiddenOut breaks Postgres or the bucket for 2 s, and checks that producers who write meanwhile see no error.
func (c *cluster) wantRiddenOut(store *netfault.Proxy, fault func(*netfault.Proxy)) {
	t := c.t
	t.Helper()
	g := c.start()
	regular, newcomer := g.connect(), g.connect()
	p := regular.createTopic("orders", 1)
	regular.wantStored(p, batchOf("before"), 0)

	fault(store)
	time.AfterFunc(2*time.Second, store.Heal)
	newcomer.send(produceRequest(p, batchOf("during")))
	wantCode(t, regular.produce(p, batchOf("during")).ErrorCode, noError)
	wantCode(t, newcomer.produced().ErrorCode, noError)
	regular.wantLog(p, "before", "during", "during")
}

func TestAShortOutageOfPostgresIsRiddenOut(t *testing.T) {
	t.Parallel()
	for name, fault := range faults {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			c.wantRiddenOut(c.proxyPostgres(), fault)
		})
	}
}

func TestAShortOutageOfTheBucketIsRiddenOut(t *testing.T) {
	t.Parallel()
	for name, fault := range faults {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			c.wantRiddenOut(c.proxyBucket(drivers["s3"]), fault)
		})
	}
}

func TestAFloodDuringAnOutageStaysWithinTheBuffer(t *testing.T) {
	const limit, producers, batchesEach = 4 << 20, 8, 16
	c := newCluster(t)
	postgres := c.proxyPostgres()
	g := c.start("--max-buffered-bytes", "8MiB") // Half of it is for records that wait to be committed.
	p := g.connect().createTopic("orders", 1)
	request := versioned(produceRequest(p, batchOf(strings.Repeat("x", 256<<10))))
	var connections []*client
	for offset := range producers {
		connections = append(connections, g.connect())
		connections[offset].wantStored(p, batchOf("before"), offset)
	}

	postgres.Stall()
	var floods sync.WaitGroup
	for _, c := range connections {
		floods.Go(func() {
			if err := c.conn.Send(slices.Repeat([]kmsg.Request{request}, batchesEach)...); err != nil {
				t.Error(err)
			}
		})
	}
	defer floods.Wait()
	defer postgres.Heal()
	eventually(t, "the buffer to fill", func() bool { return g.metric("silt_buffered_bytes") > limit/2 })
	throughout(2*time.Second, func() {
		if buffered := g.metric("silt_buffered_bytes"); buffered > limit {
			t.Fatalf("%d bytes are buffered, and the limit is %d", buffered, limit)
		}
	})

	postgres.Heal()
	floods.Wait()
	for _, c := range connections {
		for range batchesEach {
			wantCode(t, c.produced().ErrorCode, noError, kerr.KafkaStorageError, kerr.RequestTimedOut)
		}
	}
	eventually(t, "the buffer to empty", func() bool { return g.metric("silt_buffered_bytes") == 0 })
}
