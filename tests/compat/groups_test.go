//go:build compat

package compat

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/testkit/child"
	"github.com/silt/silt/internal/testkit/kafkatest"
	"github.com/silt/silt/internal/testkit/silttest"
)

const groupPartitions = 4

// billing is a group of that name which reads the topic orders, on three gateways.
type billing struct {
	*cluster
	gateway *silttest.Gateway
	client  *kgo.Client
	kadm    *kadm.Client
	head    int64    // Of every partition.
	values  []string // All that were produced.
	members []*javaConsumer
}

func newBilling(t *testing.T) *billing {
	t.Helper()
	b := &billing{cluster: newCluster(t)}
	b.gateway = b.startThreeOnMinIO()[0]
	b.kadm = b.admin(b.gateway)
	_, err := b.kadm.CreateTopic(b.ctx, groupPartitions, -1, nil, "orders")
	must(t, err)
	b.client, err = kgo.NewClient(kgo.SeedBrokers(b.gateway.Addr()), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	must(t, err)
	t.Cleanup(b.client.Close)

	// Under the consumer protocol each step of a rebalance waits for a heartbeat.
	resp, err := (&kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: "billing",
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: "consumer.heartbeat.interval.ms", Value: kmsg.StringPtr("500")}},
	}}}).RequestWith(b.ctx, b.client)
	must(t, err)
	if code := resp.Resources[0].ErrorCode; code != 0 {
		t.Fatalf("configuring the group gave code %d", code)
	}
	return b
}

// produce adds a record to each partition.
func (b *billing) produce() {
	b.t.Helper()
	for index := range int32(groupPartitions) {
		value := fmt.Sprintf("%d@%d", index, b.head)
		must(b.t, b.client.ProduceSync(b.ctx, &kgo.Record{Topic: "orders", Partition: index, Value: []byte(value)}).FirstErr())
		b.values = append(b.values, value)
	}
	b.head++
}

func (b *billing) awaitAllCommitted() {
	b.t.Helper()
	b.eventually("the commits", func() bool {
		offsets, err := b.kadm.FetchOffsets(b.ctx, "billing")
		must(b.t, err)
		for index := range int32(groupPartitions) {
			if offsets["orders"][index].At != b.head {
				return false
			}
		}
		return true
	})
}

// A javaConsumer is Kafka's VerifiableConsumer, which commits what it reads and prints each event as a line of JSON.
type javaConsumer struct{ *child.Process }

var (
	recordEvent = regexp.MustCompile(`"name":"record_data".*"value":"([^"]*)"`)
	moveEvent   = regexp.MustCompile(`"name":"partitions_(assigned|revoked)".*`)
)

func (j *javaConsumer) owned() (partitions int) {
	sign := map[string]int{"assigned": 1, "revoked": -1}
	for _, event := range moveEvent.FindAllStringSubmatch(j.Log(), -1) {
		partitions += sign[event[1]] * strings.Count(event[0], `"partition":`)
	}
	return partitions
}

func (b *billing) join(protocol string) *javaConsumer {
	b.t.Helper()
	process, err := child.Start(kafkatest.Tool(b.ctx, tools+"VerifiableConsumer", "--bootstrap-server", b.gateway.Addr(),
		"--topic", "orders", "--group-id", "billing", "--group-protocol", protocol, "--reset-policy", "earliest", "--verbose"))
	must(b.t, err)
	b.t.Cleanup(func() {
		process.Kill()
		if b.t.Failed() {
			b.t.Logf("a %s member printed:\n%s", protocol, process.Log())
		}
	})
	j := &javaConsumer{process}
	b.members = append(b.members, j)
	return j
}

func (b *billing) leave(members ...*javaConsumer) {
	b.t.Helper()
	for _, j := range members {
		_ = j.Stop(waitTimeout) // A JVM exits 143 on SIGTERM.
		wantText(b.t, j.Log(), "shutdown_complete")
	}
}

// share waits until the members have even shares, and then until they have committed a new record of each partition.
func (b *billing) share(members ...*javaConsumer) {
	b.t.Helper()
	b.eventually("even shares", func() bool {
		return !slices.ContainsFunc(members, func(j *javaConsumer) bool { return j.owned() != groupPartitions/len(members) })
	})
	b.produce()
	b.awaitAllCommitted()
}

// assignedWhileClosing is what the Java consumer logs if it is given another member's partitions just as it closes too.
var assignedWhileClosing = regexp.MustCompile(`ERROR .* Reconciliation failed\.\n.* could not be completed before the consumer closed`)

// wantEachReadOnce checks that the group read each record exactly once. Call it after all members have left.
func (b *billing) wantEachReadOnce() {
	b.t.Helper()
	var read []string
	for _, j := range b.members {
		for _, event := range recordEvent.FindAllStringSubmatch(j.Log(), -1) {
			read = append(read, event[1])
		}
		if strings.Contains(assignedWhileClosing.ReplaceAllString(j.Log(), ""), "ERROR") {
			b.t.Error("a member logged an error")
		}
	}
	wantSame(b.t, sorted(read), sorted(b.values))
}

func sorted(values []string) string { return strings.Join(slices.Sorted(slices.Values(values)), " ") }

func TestJavaConsumersShareATopicAndResumeAfterARestart(t *testing.T) {
	t.Parallel()
	for _, protocol := range []string{"classic", "consumer"} {
		t.Run(protocol, func(t *testing.T) {
			b := newBilling(t)
			first, second := b.join(protocol), b.join(protocol)
			b.share(first, second)
			b.leave(first, second)

			b.produce()
			restarted := b.join(protocol)
			b.share(restarted)
			b.leave(restarted)
			b.wantEachReadOnce()
		})
	}
}

func TestJavaConsumersChangeProtocolAndBackByRollingRestarts(t *testing.T) {
	b := newBilling(t)
	members := []*javaConsumer{b.join("classic"), b.join("classic")}
	b.share(members...)
	for _, protocol := range []string{"consumer", "classic"} {
		for i := range members {
			b.leave(members[i])
			members[i] = b.join(protocol)
			b.share(members...)
		}
		listed, err := b.kadm.ListGroupsByType(b.ctx, []string{protocol})
		must(t, err)
		wantSame(t, sorted(listed.Groups()), "billing")
	}
	b.leave(members...)
	b.wantEachReadOnce()
}

func TestConsumerGroupCommandListsDescribesResetsAndDeletes(t *testing.T) {
	t.Parallel()
	for protocol, assignor := range map[string]string{"classic": "range", "consumer": "uniform"} {
		t.Run(protocol, func(t *testing.T) {
			b := newBilling(t)
			box := b.startToolbox([]*silttest.Gateway{b.gateway})
			groups := func(args ...string) string {
				return box.use("consumer.group.ConsumerGroupCommand", strings.Join(args, " "))
			}
			group := func(args ...string) string { return groups(append([]string{"--group", "billing"}, args...)...) }
			member := b.join(protocol)
			b.share(member)

			wantSame(t, strings.ToLower(groups("--list", "--type", "--state")), "group type state billing "+protocol+" stable")
			wantText(t, group("--describe", "--state"), assignor+" Stable 1")
			wantText(t, group("--describe", "--members", "--verbose"), "/127.0.0.1 consumer-billing-1 4", "orders:0,1,2,3")
			b.leave(member)
			b.produce()
			wantText(t, group("--describe", "--offsets"), "billing orders 0 1 2 1", "billing orders 3 1 2 1")

			wantText(t, group("--reset-offsets", "--topic", "orders", "--to-latest", "--execute"), "billing orders 3 2")
			b.awaitAllCommitted()
			wantText(t, group("--delete-offsets", "--topic", "orders:0"), "orders 0 Successful")
			offsets, err := b.kadm.FetchOffsets(b.ctx, "billing")
			must(t, err)
			if _, kept := offsets.Lookup("orders", 0); kept || len(offsets["orders"]) != groupPartitions-1 {
				t.Errorf("the offsets that are left: %v", offsets)
			}

			wantText(t, group("--delete"), "was successful")
			wantSame(t, groups("--list"), "")
		})
	}
}
