//go:build compat

package compat

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/testkit/child"
)

// A groupTrial writes rounds: a record to each partition, which holds the round's number.
type groupTrial struct {
	*trial
	rounds  int64
	running []*groupMember
}

type groupMember struct {
	*child.Process
	output string // A file.
}

// shareInGroup changes a group's members while they read. It waits for their commits
// before each change, so any record that is read twice is a fault.
func (tr *trial) shareInGroup() {
	tr.createTopics(tr.client, groupPartitions, tr.topic)
	g := &groupTrial{trial: tr}
	g.writeRound()
	g.join()
	g.awaitCommits()

	g.join()
	g.awaitShares()
	g.writeRound()
	g.awaitCommits()

	first := g.leave()
	g.writeRound()
	g.awaitCommits()
	second := g.leave()

	g.writeRound()
	g.join()
	g.awaitCommits()
	third := g.leave()

	var want []string
	for i := range groupPartitions * g.rounds {
		want = append(want, fmt.Sprintf("%d\t%d\n", i%groupPartitions, i/groupPartitions))
	}
	wantSame(tr.t, sorted(slices.Concat(first, second, third)), sorted(want))
	wantSame(tr.t, fmt.Sprint(len(first), len(second), len(third)), "6 6 4")
}

func (g *groupTrial) writeRound() {
	g.t.Helper()
	for partition := range int32(groupPartitions) {
		must(g.t, g.client.ProduceSync(g.ctx, &kgo.Record{Topic: g.topic, Partition: partition, Value: fmt.Append(nil, g.rounds)}).FirstErr())
	}
	g.rounds++
}

func (g *groupTrial) join() {
	g.t.Helper()
	output, err := os.Create(filepath.Join(g.t.TempDir(), "records"))
	must(g.t, err)
	defer output.Close()
	cmd := g.driver.command(g.flags("consume", "--group", g.topic)...)
	cmd.Stdout = output
	g.running = append(g.running, &groupMember{g.background("member", cmd), output.Name()})
}

// leave stops the oldest member, and returns the lines that it printed.
func (g *groupTrial) leave() []string {
	g.t.Helper()
	member := g.running[0]
	g.running = g.running[1:]
	must(g.t, member.Stop(waitTimeout))
	output, err := os.ReadFile(member.output)
	must(g.t, err)
	return slices.Collect(strings.Lines(string(output)))
}

func (g *groupTrial) await(what string, happened func() bool) {
	g.t.Helper()
	g.eventually(what, func() bool {
		if slices.ContainsFunc(g.running, (*groupMember).Ended) {
			g.t.Fatalf("a member ended during the wait for %s", what)
		}
		time.Sleep(200 * time.Millisecond) // Poll slowly, because every library's trial polls at once.
		return happened()
	})
}

func (g *groupTrial) awaitCommits() {
	g.t.Helper()
	g.await(fmt.Sprint("the commits of ", g.rounds, " rounds"), func() bool {
		offsets, err := g.kadm.FetchOffsets(g.ctx, g.topic)
		must(g.t, err)
		for partition := range int32(groupPartitions) {
			if offsets[g.topic][partition].At != g.rounds {
				return false
			}
		}
		return true
	})
}

func (g *groupTrial) awaitShares() {
	g.t.Helper()
	g.await("even shares", func() bool {
		described, err := g.kadm.DescribeGroups(g.ctx, g.topic)
		must(g.t, err)
		even := 0
		for _, member := range described[g.topic].Members {
			if a, ok := member.Assigned.AsConsumer(); ok && len(a.Topics) == 1 && len(a.Topics[0].Partitions) == groupPartitions/len(g.running) {
				even++
			}
		}
		return described[g.topic].State == "Stable" && even == len(g.running)
	})
}
