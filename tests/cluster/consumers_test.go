package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	groupPartitions   = 4
	heartbeatInterval = 500 * time.Millisecond
)

// A group is two franz-go consumers that share a topic of the group's name.
type group struct {
	t            *testing.T
	id, protocol string
	members      []*member
	seed         gateway
	producer     *kgo.Client
	head         int64 // Of every partition.
	mayRejoin    bool  // The members may have been told to join again.
}

type member struct {
	*kgo.Client
	owned, callbacks, heartbeats atomic.Int64
}

// OnBrokerE2E counts the heartbeats that were answered.
func (m *member) OnBrokerE2E(_ kgo.BrokerMetadata, key int16, e2e kgo.BrokerE2E) {
	if e2e.Err() == nil && (key == kmsg.Heartbeat.Int16() || key == kmsg.ConsumerGroupHeartbeat.Int16()) {
		m.heartbeats.Add(1)
	}
}

func (m *member) callback(sign int64) func(context.Context, *kgo.Client, map[string][]int32) {
	return func(_ context.Context, _ *kgo.Client, topics map[string][]int32) {
		m.callbacks.Add(1)
		for _, partitions := range topics {
			m.owned.Add(sign * int64(len(partitions)))
		}
	}
}

// newFranz returns a client that knows only of this gateway at first.
func (g gateway) newFranz(opts ...kgo.Opt) *kgo.Client {
	g.t.Helper()
	// Without AlwaysRetryEOF, a gateway that dies before a connection's first answer is taken for one that wants SASL.
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(g.Addr()), kgo.AlwaysRetryEOF(), kgo.MetadataMinAge(100*time.Millisecond))...)
	must(g.t, err)
	g.t.Cleanup(client.Close)
	return client
}

// startGroup starts the consumers, and returns before their group has formed. The gateway must outlive the group.
func (g gateway) startGroup(id, protocol string) *group {
	g.t.Helper()
	admin := g.connect()
	admin.createTopic(id, groupPartitions)
	admin.configure(kmsg.ConfigResourceTypeGroupConfig, id, "consumer.heartbeat.interval.ms", fmt.Sprint(millis(heartbeatInterval)))

	gr := &group{t: g.t, id: id, protocol: protocol, seed: g, producer: g.newFranz(kgo.RecordPartitioner(kgo.ManualPartitioner()))}
	for range 2 {
		m := new(member)
		opts := []kgo.Opt{
			kgo.ConsumerGroup(id), kgo.ConsumeTopics(id), kgo.DisableAutoCommit(), kgo.HeartbeatInterval(heartbeatInterval),
			kgo.OnPartitionsAssigned(m.callback(1)), kgo.OnPartitionsRevoked(m.callback(-1)), kgo.OnPartitionsLost(m.callback(-1)),
			kgo.FetchMaxWait(heartbeatInterval), kgo.WithHooks(m), kgo.WithContext(g.t.Context()),
		}
		if protocol == "consumer" {
			opts = append(opts, kgo.ServerSideBalancer())
		}
		m.Client = g.newFranz(opts...)
		gr.members = append(gr.members, m)
	}
	return gr
}

func (g *group) awaitShares() {
	g.t.Helper()
	for _, m := range g.members {
		eventually(g.t, "an even share of "+g.id, func() bool { return m.owned.Load() == groupPartitions/2 })
	}
	g.awaitHeartbeats()
}

// awaitHeartbeats waits long enough for each member to hear of a rebalance, if there is one, and to act on it.
func (g *group) awaitHeartbeats() {
	g.t.Helper()
	for _, m := range g.members {
		enough := m.heartbeats.Load() + 3
		eventually(g.t, "heartbeats in "+g.id, func() bool { return m.heartbeats.Load() >= enough })
	}
}

// advance adds a record to each partition. The members must read just those, and commit them.
func (g *group) advance() {
	g.t.Helper()
	ctx, cancel := context.WithTimeout(g.t.Context(), waitTimeout)
	defer cancel()
	var records []*kgo.Record
	for index := range int32(groupPartitions) {
		records = append(records, &kgo.Record{Topic: g.id, Partition: index})
	}
	must(g.t, g.producer.ProduceSync(ctx, records...).FirstErr())
	for _, m := range g.members {
		for read := 0; read < groupPartitions/2; {
			fetches := m.PollFetches(ctx)
			if err := fetches.Err(); !g.mayRejoin || !errors.As(err, new(*kgo.ErrGroupSession)) {
				must(g.t, err)
			}
			for r := range fetches.RecordsAll() {
				want(g.t, "the next offset in "+g.id, r.Offset, g.head)
				read++
			}
		}
		must(g.t, m.CommitUncommittedOffsets(ctx))
	}
	g.head++
}

// admin returns a new client each time. After a refused connection, franz-go's group members
// look for the coordinator again, but its admin requests do not.
func (g *group) admin() *kadm.Client {
	g.t.Helper()
	return kadm.NewClient(g.seed.newFranz())
}

func (g *group) wantAllCommitted() {
	g.t.Helper()
	var offsets kadm.OffsetResponses
	eventually(g.t, "the offsets of "+g.id, func() bool {
		admin := g.admin()
		defer admin.Close()
		var err error
		offsets, err = admin.FetchOffsets(g.t.Context(), g.id)
		return err == nil
	})
	for index := range int32(groupPartitions) {
		want(g.t, "a committed offset of "+g.id, offsets[g.id][index].At, g.head)
	}
}

// standing returns everything that a rebalance would change, as the members and the coordinator see it.
func (g *group) standing() (facts []string) {
	g.t.Helper()
	for _, m := range g.members {
		id, generation := m.GroupMetadata()
		facts = append(facts, fmt.Sprintf("%s in generation %d after %d callbacks", id, generation, m.callbacks.Load()))
	}
	admin := g.admin()
	if g.protocol == "consumer" {
		described, err := admin.DescribeConsumerGroups(g.t.Context(), g.id)
		must(g.t, err)
		d := described[g.id]
		must(g.t, d.Err)
		return append(facts, fmt.Sprintf("%s in epoch %d with %d members", d.State, d.Epoch, len(d.Members)))
	}
	described, err := admin.DescribeGroups(g.t.Context(), g.id)
	must(g.t, err)
	d := described[g.id]
	must(g.t, d.Err)
	return append(facts, fmt.Sprintf("%s with %d members", d.State, len(d.Members)))
}
