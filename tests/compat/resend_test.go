//go:build compat

package compat

import (
	"bytes"
	"fmt"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/silt/silt/internal/testkit/kafkatest"
	"github.com/silt/silt/internal/testkit/netfault"
	"github.com/silt/silt/internal/testkit/silttest"
)

// Java goes on writing at a new leader while it still waits for an answer from the old one. So the
// batch that it then resends can be older than the five that Silt remembers.
func TestJavaGetsPastAnAnswerThatWasLostWhileItsLeaderChanged(t *testing.T) {
	const topic, later = "orders", 6
	c, front := newCluster(t), netfault.New(t, "")
	next := c.start()
	c.config.Args = []string{"--advertise", front.Addr()}
	old := c.start()
	front.Retarget(old.Addr())
	c.awaitMembers([]*silttest.Gateway{next, old})

	admin := c.admin(next)
	_, err := admin.CreateTopic(c.ctx, 64, 1, nil, topic)
	must(t, err)
	topics, err := admin.ListTopics(c.ctx, topic)
	must(t, err)
	admin.Close()
	partitions := topics[topic].Partitions.Sorted()
	ledBy := func(g *silttest.Gateway) int32 {
		return partitions[slices.IndexFunc(partitions, func(p kadm.PartitionDetail) bool { return p.Leader == g.NodeID() })].Partition
	}
	moving, id := ledBy(old), topics[topic].ID

	cmd := c.javaDriver(kafkatest.Current).with("metadata.max.age.ms=200", "request.timeout.ms=100000").
		command("produce", "--brokers", next.Addr(), "--topic", topic)
	input, err := cmd.StdinPipe()
	must(t, err)
	producer := c.background("producer", cmd)
	sent := map[int32]int{}
	store := func(partition int32) {
		_, err := fmt.Fprintf(input, "%d\tx\n", partition)
		must(t, err)
		sent[partition]++
		c.eventually("a record", func() bool { return len(c.storedRecords(next, topic, partition)) >= sent[partition] })
	}
	store(ledBy(next)) // This connects the producer to next, where it can then ask for metadata.

	// Hold back Produce responses, which have the topic's id without its name. A read that also has a Metadata response must pass.
	var answers, held atomic.Int32
	front.Intercept(func(toServer bool, data []byte) netfault.Action {
		names := bytes.Count(data, []byte(topic))
		if toServer || bytes.Count(data, id[:]) <= names {
			return netfault.Forward
		}
		defer answers.Add(1)
		if names > 0 {
			return netfault.Forward
		}
		held.Add(1)
		return netfault.Hold
	})
	for held.Load() == 0 {
		store(moving)
		c.eventually("its answer", func() bool { return int(answers.Load()) >= sent[moving] })
	}
	must(t, syscall.Kill(old.PID(), syscall.SIGSTOP))
	c.awaitMembers([]*silttest.Gateway{next})
	asked := func() int { return c.counter(next, `silt_request_seconds_count{api="Metadata"}`) }
	enough := asked() + 3
	c.eventually("the producer to learn of its new leader", func() bool { return asked() >= enough })
	for range later {
		store(moving)
	}
	front.Cut()

	must(t, input.Close())
	must(t, producer.StopWith(0, waitTimeout)) // It fails if a record does.
	stored, confirmed := len(c.storedRecords(next, topic, moving)), c.counter(next, `"DUPLICATE_SEQUENCE_NUMBER"}`)
	if stored != sent[moving] || confirmed != 1 {
		t.Errorf("%d records were stored of %d, and %d resends confirmed", stored, sent[moving], confirmed)
	}
}
