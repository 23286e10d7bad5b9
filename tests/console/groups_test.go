//go:build compat

package console

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestAnyGatewayShowsGroupsOfBothProtocolsWithTheirLag(t *testing.T) {
	t.Parallel()
	const clientID = `<marquee>"x"</marquee>`
	c := newCluster(t, "a", "b")
	c.createTopic("t", 2, nil)
	for n := range 7 {
		c.produce(c.client(), &kgo.Record{Topic: "t", Partition: int32(n % 2)})
	}
	b := newBrowser(t, c.gateways[1].HTTP())
	for _, g := range []struct {
		id, shown, protocol string
		options             []kgo.Opt
	}{
		{`../a b&c=#?"><script>1</script>`, `../a b&c=#?"><script>1</script>`, "classic", nil},
		{"line\nbreak\x00\u202e", `line\nbreak\x00\u202e`, "consumer", []kgo.Opt{kgo.ServerSideBalancer()}},
	} {
		var offsets kadm.Offsets
		offsets.AddOffset("t", 0, 1, -1)
		must(t, kadm.NewClient(c.client()).CommitAllOffsets(t.Context(), g.id, offsets))
		member := c.client(append(g.options, kgo.ConsumerGroup(g.id), kgo.ConsumeTopics("t"), kgo.DisableAutoCommit(), kgo.ClientID(clientID))...)
		must(t, member.PollFetches(t.Context()).Err())

		b.open("/groups?q=" + url.QueryEscape(g.id[:4]))
		want(t, "the group", b.rows(0)[0][:6], []string{g.shown, "Stable", g.protocol, "1", "1", "6"})
		b.click(g.shown)
		want(t, "its member", b.rows(0)[0][1:], []string{clientID, "/127.0.0.1", "2", "6"})
		owner := b.rows(0)[0][0]
		want(t, "its partitions", b.rows(1), [][]string{{"t", "0", "1", "4", "3", owner}, {"t", "1", "none", "3", "3", owner}})
	}
}

func TestLongListsHavePages(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "a")
	c.createTopic("wide", 10_000, map[string]*string{"retention.ms": new("123456")})
	c.produce(c.client(), &kgo.Record{Topic: "wide", Partition: 9876, Value: []byte("the only one")})
	admin := kadm.NewClient(c.client())
	var offsets kadm.Offsets
	offsets.AddOffset("wide", 9876, 0, -1)
	for n := range 52 {
		must(t, admin.CommitAllOffsets(t.Context(), fmt.Sprintf("%02d%s", n, strings.Repeat("w", 4*n)), offsets))
	}

	b := newBrowser(t, c.gateways[0].HTTP())
	b.open("/topics/wide")
	wantText(t, b.text(), "the only one", "123456", "Page 1 of 200")
	b.press("Last")
	want(t, "the last partitions", b.column(-1, 0), numbers(9950, 10_000))
	b.click("Groups")
	want(t, "groups on the first page", len(b.rows(0)), 50)
	b.press("Next")
	want(t, "the lag of those on the second", b.column(0, 5), []string{"1", "1"})

	const hostile = `"><img src=x onerror=alert(1)>`
	b.open("/topics?q=" + url.QueryEscape(hostile))
	for _, path := range []string{"/topics/" + url.PathEscape(hostile), "/groups?id=" + url.QueryEscape(hostile)} {
		want(t, "the status of "+path, b.try(path), 404)
		wantText(t, b.text(), "onerror=alert(1)>")
	}
}
