package cluster

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestLagCountsPartitionsWithoutACommitFromTheirStart(t *testing.T) {
	g := newCluster(t).start("--group-initial-delay=0s")
	client, admin := g.connect(), kadm.NewClient(franzClient(t, g.Addr()))
	client.createTopic("t", 2)
	client.wantStored(partition{"t", 0}, batchOf("a", "b", "c", "d", "e"), 0)
	client.wantStored(partition{"t", 1}, batchOf("f", "g", "h", "i"), 0)
	var starts, commits kadm.Offsets
	starts.AddOffset("t", 1, 1, -1)
	deleted, err := admin.DeleteRecords(t.Context(), starts)
	must(t, err)
	must(t, deleted.Error())

	commits.AddOffset("t", 0, 3, -1)
	must(t, admin.CommitAllOffsets(t.Context(), "gone", commits))
	for group, options := range map[string][]kgo.Opt{
		"classic":  {kgo.ConsumeTopics("t")},
		"consumer": {kgo.ConsumeTopics("t"), kgo.ServerSideBalancer()},
		"regex":    {kgo.ConsumeTopics("^t$"), kgo.ServerSideBalancer(), kgo.ConsumeRegex()},
	} {
		member := franzClient(t, g.Addr(), append(options, kgo.ConsumerGroup(group), kgo.DisableAutoCommit())...)
		must(t, member.PollFetches(t.Context()).Err())
	}

	for group, lag := range map[string]int{"gone": 2 + 3, "classic": 5 + 3, "consumer": 5 + 3, "regex": 5 + 3} {
		want(t, "the command's lag of "+group, decoded[shownLag](g.shell(), "groups", "lag", group).Lag, lag)
		_, page := g.get("/groups?id=" + group)
		wantText(t, page, fmt.Sprintf("<dt>Lag</dt><dd>%d</dd>", lag))
		series := fmt.Sprintf(`silt_group_lag{group=%q,topic="t"} %d`, group, lag)
		eventually(t, series, func() bool { return g.hasSeries(series) })
	}
}

func TestTheFirstMeasureOfLagCountsRecordsThatWereJustWritten(t *testing.T) {
	g := newCluster(t).start()
	client := g.connect()
	client.createTopic("t", 1)
	var commits kadm.Offsets
	commits.AddOffset("t", 0, 0, -1)
	must(t, kadm.NewClient(franzClient(t, g.Addr())).CommitAllOffsets(t.Context(), "late", commits))
	client.wantStored(partition{"t", 0}, batchOf("a", "b", "c"), 0)
	want(t, "the lag", g.metric(`silt_group_lag{group="late",topic="t"}`), 3)
}

func TestMetricsNameNoGroupOrTopicOfASecuredClusterUnlessAsked(t *testing.T) {
	for name, args := range map[string][]string{
		"logins": {saslListener, "--admin-password", adminPassword},
		"ACLs":   {"--acls", "--superusers=User:ANONYMOUS"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			g := c.start(append(flags("--listen=127.0.0.1:0"), args...)...)
			client := connect(t, g.listener(0))
			p := client.createTopic("private-topic", 1)
			client.wantStored(p, batchOf("a", "b", "c", "d", "e"), 0)
			for group, offset := range map[string]int64{"private-slow": 1, "private-fast": 4} {
				var commits kadm.Offsets
				commits.AddOffset(p.topic, 0, offset, -1)
				must(t, kadm.NewClient(franzClient(t, g.listener(0))).CommitAllOffsets(t.Context(), group, commits))
			}
			eventually(t, "the largest lag", func() bool {
				_, metrics := g.get("/metrics")
				want(t, "a name is shown", strings.Contains(metrics, "private-"), false)
				return strings.Contains(metrics, `silt_group_lag{group="",topic=""} 4`)
			})

			must(t, g.Stop())
			g = c.start("--public-lag")
			eventually(t, "the named lag", func() bool { return g.hasSeries(`silt_group_lag{group="private-fast",topic="private-topic"} 1`) })
		})
	}
}
