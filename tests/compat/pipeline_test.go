//go:build compat

package compat

import (
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/testkit/child"
	"github.com/silt/silt/internal/testkit/silttest"
)

const pipelinePartitions = 4

// A pipeline feeds an application, and counts what it commits.
type pipeline struct {
	*cluster
	app       application
	gateways  []*silttest.Gateway // Those that are alive.
	writer    *kgo.Client
	reader    *topicReader
	fed       int // Records of the input.
	committed int // Records of the output.
	want, got tally
}

func newPipeline(c *cluster, app application, gateways []*silttest.Gateway) *pipeline {
	c.t.Helper()
	p := newPipelineAt(c, app, addresses(gateways))
	p.gateways = gateways
	return p
}

// newPipelineAt returns a pipeline on any brokers. It has no gateways, so its caller starts the instances.
func newPipelineAt(c *cluster, app application, brokers []string) *pipeline {
	c.t.Helper()
	p := &pipeline{cluster: c, app: app, want: tally{}, got: tally{}}
	p.writeTo(brokers)
	c.createTopics(p.writer, pipelinePartitions, app.input, app.output)
	p.reader = c.readFrom(brokers, app.output, kgo.ReadCommitted())
	return p
}

func (p *pipeline) writeTo(brokers []string) {
	p.writer = p.dial(brokers, kgo.DefaultProduceTopic(p.app.input), kgo.RecordPartitioner(kgo.ManualPartitioner()))
}

func (p *pipeline) startInstance(name string) *child.Process {
	p.t.Helper()
	return p.background(name, p.app.command(strings.Join(addresses(p.gateways), ","), name))
}

// awaitSharing waits until the given number of members each have partitions, and returns their coordinator.
func (p *pipeline) awaitSharing(members int) *silttest.Gateway {
	p.t.Helper()
	if p.app.streamsGroup {
		return p.awaitSharingTasks(members)
	}
	idle := func(member kadm.DescribedGroupMember) bool {
		assignment, ok := member.Assigned.AsConsumer()
		return !ok || len(assignment.Topics) == 0
	}
	var group kadm.DescribedGroup
	p.eventually("the instances to share the partitions", func() bool {
		groups, err := kadm.NewClient(p.writer).DescribeGroups(p.ctx, p.app.group)
		must(p.t, err)
		group = groups[p.app.group]
		return group.State == "Stable" && len(group.Members) == members && !slices.ContainsFunc(group.Members, idle)
	})
	return p.gateways[slices.IndexFunc(p.gateways, func(g *silttest.Gateway) bool { return g.NodeID() == group.Coordinator.NodeID })]
}

func (p *pipeline) killGateway(victim *silttest.Gateway) {
	victim.Kill()
	p.gateways = slices.DeleteFunc(p.gateways, func(g *silttest.Gateway) bool { return g == victim })
}

// flow waits until a new record of each partition has come through. It feeds all the while, so it returns mid-stream.
func (p *pipeline) flow(what string) {
	p.t.Helper()
	p.feed()
	goal := maps.Clone(p.want)
	p.eventually(what, func() bool {
		p.feed()
		return p.reached(goal)
	})
}

// awaitOpenTransactions feeds without a pause until count transactions are open at
// once. A kill that follows is then likely to cut one short.
func (p *pipeline) awaitOpenTransactions(count int) {
	p.t.Helper()
	for {
		p.feed()
		open, err := kadm.NewClient(p.writer).ListTransactions(p.ctx, nil, []string{"Ongoing"})
		must(p.t, err)
		if len(open) >= count {
			return
		}
	}
}

// drain waits until all that was fed has come through.
func (p *pipeline) drain() {
	p.t.Helper()
	p.eventually("the last records", func() bool { return p.reached(p.want) })
}

// finish drains, stops the last instance, and checks that each input was counted once.
func (p *pipeline) finish(instance *child.Process) {
	p.t.Helper()
	p.drain()
	_ = instance.Stop(waitTimeout) // A JVM exits 143 on SIGTERM.
	p.count(p.reader.toEnd())
	wantSame(p.t, p.got.String(), p.want.String())
}

// feed adds a record to each partition.
func (p *pipeline) feed() {
	p.t.Helper()
	records := make([]*kgo.Record, pipelinePartitions)
	for i := range records {
		records[i] = p.app.feed(p.fed, p.want)
		records[i].Partition = int32(i)
		p.fed++
	}
	must(p.t, p.writer.ProduceSync(p.ctx, records...).FirstErr())
}

func (p *pipeline) reached(goal tally) bool {
	p.count(p.reader.arrived())
	return p.got.reaches(goal)
}

func (p *pipeline) count(outputs []*kgo.Record) {
	p.committed += len(outputs)
	for _, r := range outputs {
		p.app.count(r, p.got)
	}
}
