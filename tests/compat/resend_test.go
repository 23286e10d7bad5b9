//go:build compat

package compat

import (
	"bytes"
	"fmt"
	"slices"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/silt/silt/internal/testkit/kafkatest"
	"github.com/silt/silt/internal/testkit/netfault"
	"github.com/silt/silt/internal/testkit/silttest"
)

// Java goes on at a new leader while it still waits for the old one, so its resend can be older than the batches that are remembered.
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
	partition := partitions[slices.IndexFunc(partitions, func(p kadm.PartitionDetail) bool { return p.Leader == old.NodeID() })].Partition

	cmd := c.javaDriver(kafkatest.Current).with("metadata.max.age.ms=200", "request.timeout.ms=100000").
		command("produce", "--brokers", next.Addr(), "--topic", topic)
	input, err := cmd.StdinPipe()
	must(t, err)
	producer := c.background("producer", cmd)
	sent := 0
	store := func() {
		_, err := fmt.Fprintf(input, "%d\t%d\n", partition, sent)
		must(t, err)
		sent++
		c.eventually("a record", func() bool { return len(c.storedRecords(next, topic, partition)) >= sent })
	}

	front.Intercept(func(toServer bool, data []byte) netfault.Action {
		if id := topics[topic].ID; !toServer && bytes.Contains(data, id[:]) && !bytes.Contains(data, []byte(topic)) {
			return netfault.Hold // Only a Produce response has the topic's id without its name.
		}
		return netfault.Forward
	})
	store()
	must(t, syscall.Kill(old.PID(), syscall.SIGSTOP))
	c.awaitMembers([]*silttest.Gateway{next})
	asked := func() int { return c.counter(next, `silt_request_seconds_count{api="Metadata"}`) }
	enough := asked() + 3
	c.eventually("the producer to learn of its new leader", func() bool { return asked() >= enough })
	for range later {
		store()
	}
	front.Cut()

	must(t, input.Close())
	must(t, producer.StopWith(0, patience)) // It fails if a record does.
	if stored, confirmed := len(c.storedRecords(next, topic, partition)), c.counter(next, `"DUPLICATE_SEQUENCE_NUMBER"}`); stored != sent || confirmed != 1 {
		t.Errorf("%d records were stored of %d, and %d resends confirmed", stored, sent, confirmed)
	}
}
