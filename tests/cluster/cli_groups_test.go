package cluster

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

type shownLag struct {
	Group   string
	Lag     int
	Members []struct {
		Member, Client string
		Partitions     int
	}
	Partitions []struct {
		Committed, End, Lag int
		Member              string
	}
}

func TestCLIShowsTheLagAndMembersOfAnActiveGroupAndWillNotResetIt(t *testing.T) {
	for _, protocol := range []string{"classic", "consumer"} {
		t.Run(protocol, func(t *testing.T) {
			g := newCluster(t).start("--group-initial-delay=1ms")
			gr, sh := g.startGroup("billing", protocol), g.shell()
			gr.awaitShares()
			gr.advance()
			g.connect().wantStored(partition{"billing", 1}, batchOf("a", "b"), 1)

			wantRow(t, sh.run("groups"), "billing", protocol, "Stable", "2", "2")
			sh.wantOutput(fmt.Sprintf(`[{"group":"billing","protocol":%q,"state":"Stable","members":2,"lag":2}]`+"\n", protocol), "groups", "--json")
			lag := decoded[shownLag](sh, "groups", "lag", "billing")
			want(t, "the members' shares", []int{lag.Members[0].Partitions, lag.Members[1].Partitions}, []int{groupPartitions / 2, groupPartitions / 2})
			wantRow(t, sh.run("groups", "lag", "billing"), "billing", "1", "1", "3", "2", lag.Partitions[1].Member)

			reset := []string{"groups", "reset", "billing", "--to=end", "--yes"}
			sh.wantFailure("stop its consumers", reset...)
			for _, m := range gr.members {
				m.Close()
			}
			want(t, "the lag after the refusal", decoded[shownLag](sh, "groups", "lag", "billing").Lag, 2)
			sh.run(reset...)
			wantRow(t, sh.run("groups"), "billing", protocol, "Empty", "0", "0")
		})
	}
}

func TestCLIResetsAGroupToEachKindOfPlace(t *testing.T) {
	g := newCluster(t).start("--group-initial-delay=1ms")
	g.storeHours()
	sh := g.shell()
	wantOffsets := func(offsets ...int) {
		t.Helper()
		var got []int
		for _, p := range decoded[shownLag](sh, "groups", "lag", "billing").Partitions {
			got = append(got, p.Committed)
		}
		want(t, "the offsets", got, offsets)
	}
	reset := func(args ...string) string {
		t.Helper()
		return sh.run(append([]string{"groups", "reset", "billing", "--yes"}, args...)...)
	}
	wantText(t, reset("--to=end", "--topic=hours"), "this creates it")
	wantOffsets(5, 1, 0)
	sh.wantFailure("pass --yes", "groups", "reset", "billing", "--to=start")
	sh.wantFailure("beyond the end", "groups", "reset", "billing", "--to=6", "--yes")
	wantRow(t, reset("--to=start"), "hours", "0", "5", "0")
	wantOffsets(0, 0, 0)
	reset("--to=1", "--topic=hours", "--partition=0")
	wantOffsets(1, 0, 0)
	reset("--to=2")
	wantOffsets(2, 1, 0)
	reset("--to=2020-01-31T03:00:00Z")
	sh.wantOutput("3\n4\n", "consume", "hours", "--group=billing")
}

func TestCLIDoesNotResetAGroupThatWasJoinedWhileItAsked(t *testing.T) {
	g := newCluster(t).start("--group-initial-delay=1ms")
	g.storeHours()
	sh := g.shell()
	tty := sh.onTerminal("groups", "reset", "billing", "--topic=hours", "--to=end")
	tty.await("Type yes")
	must(t, g.newFranz(kgo.ConsumerGroup("billing"), kgo.ConsumeTopics("hours"), kgo.DisableAutoCommit()).PollFetches(t.Context()).Err())
	tty.press("yes\n")
	wantText(t, tty.wantExit(1), "has become active")
	want(t, "the lag", decoded[shownLag](sh, "groups", "lag", "billing").Lag, 6)
}

func TestCLIKeepsHostileNamesInTheirCells(t *testing.T) {
	g := newCluster(t).start("--group-initial-delay=1ms")
	g.connect().wantStored(g.connect().createTopic("orders", 1), batchOf("a"), 0)
	member := g.newFranz(kgo.ConsumerGroup(hostile), kgo.ClientID(hostile), kgo.ConsumeTopics("orders"), kgo.DisableAutoCommit())
	must(t, member.PollFetches(t.Context()).Err())
	sh, long := g.shell(), strings.Repeat("x", 500)

	table := sh.run("groups", "lag", hostile)
	wantHarmless(t, table)
	wantRow(t, table, strconv.Quote(hostile), "Stable", "1", "1")
	want(t, "the lines of three tables with a row each", strings.Count(table, "\n"), 8)
	lag := decoded[shownLag](sh, "groups", "lag", hostile)
	want(t, "the names in JSON", []string{lag.Group, lag.Members[0].Client}, []string{hostile, hostile})
	sh.wantFailure("is active", "groups", "reset", hostile, "--to=end", "--yes")

	for _, name := range []string{"日本", "two words", long} {
		sh.run("groups", "reset", name, "--topic=orders", "--to=end", "--yes")
	}
	width := len(strconv.Quote(hostile))
	wantText(t, sh.run("groups"), "\n"+strconv.Quote(hostile)+"  classic ", "\n"+long+"  classic ",
		"\n日本"+strings.Repeat(" ", width-4)+"  classic ", "\n\"two words\""+strings.Repeat(" ", width-11)+"  classic ")
}
