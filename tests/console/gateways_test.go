//go:build compat

package console

import (
	"crypto/rand"
	"flag"
	"math"
	"net/http"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

var traffic = flag.Duration("traffic", 0, "how long to fill the charts before their picture is taken")

func TestTheOverviewFollowsEveryGatewaysTraffic(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "eu-west-1a", "eu-west-1b", "eu-west-1c")
	c.createTopic("clicks", 64, nil)
	producer, consumers := c.client(), []*kgo.Client{c.client(kgo.ConsumeTopics("clicks")), c.client(kgo.ConsumeTopics("clicks"))}
	value, began := make([]byte, 8<<10), time.Now()
	rand.Read(value)
	send := func() {
		var records []*kgo.Record
		for p := range 64 + int32(48*math.Sin(time.Since(began).Seconds()/6)) {
			records = append(records, &kgo.Record{Topic: "clicks", Partition: (p + int32(time.Now().UnixNano()%64)) % 64, Value: value})
		}
		c.produce(producer, records...)
		for _, consumer := range consumers {
			consumer.PollFetches(nil) //nolint:staticcheck // That is how franz-go is asked not to wait.
		}
	}
	b := newBrowser(t, c.gateways[0].HTTP())
	eventually(t, "traffic on each gateway", func() bool {
		send()
		b.open("/?paused")
		rows := b.rows(0)
		return len(rows) == 6 && !slices.ContainsFunc(rows, func(row []string) bool { return slices.Contains(row, "0 B/s") || len(row) == 3 })
	})
	want(t, "the zones", b.column(0, 0), []string{"eu-west-1a", "1", "eu-west-1b", "2", "eu-west-1c", "3"})
	b.open("/?paused&sort=-gateway")
	want(t, "the sorted zones", b.column(0, 0), []string{"eu-west-1c", "3", "eu-west-1b", "2", "eu-west-1a", "1"})
	b.open("/?paused&q=WEST-1B")
	want(t, "the filtered zones", b.column(0, 0), []string{"eu-west-1b", "2"})
	for ; time.Since(began) < *traffic; time.Sleep(200 * time.Millisecond) {
		send()
	}
	b.open("/")
	b.photograph("gateways")

	eventually(t, "stored segments, and PUTs with a cost", func() bool {
		b.open("/bucket")
		return b.rows(0)[1][1] != "0" && b.rows(1)[1][2] != "$0.00"
	})
	wantText(t, b.text(), "A gateway has only just started.")
	b.photograph("bucket")

	b.open("/?paused")
	must(t, syscall.Kill(c.gateways[2].PID(), syscall.SIGSTOP))
	// The gateway's other threads run on, and could answer, until the one that gets the signal is given a core.
	_, err := syscall.Wait4(c.gateways[2].PID(), nil, syscall.WUNTRACED, nil)
	must(t, err)
	page, err := c.gateways[0].Get(t.Context(), "/")
	must(t, err)
	wantText(t, string(page), "not answering")
}

func TestOnLoopbackPagesAreNotServedUnderAWebSitesName(t *testing.T) {
	t.Parallel()
	g := newCluster(t, "a").gateways[0]
	status := func(method, host, path string) int {
		request, err := http.NewRequestWithContext(t.Context(), method, "http://"+g.HTTP()+path, nil)
		must(t, err)
		request.Host = host
		response, err := http.DefaultClient.Do(request)
		must(t, err)
		defer response.Body.Close()
		return response.StatusCode
	}
	for host, wanted := range map[string]int{"LocalHost:8080": 200, "[::1]:80": 200, "127.0.0.1": 200, "site.example": 403, "localhost.example:8080": 403} {
		want(t, "a page under "+host, status(http.MethodGet, host, "/topics"), wanted)
		want(t, "a probe under "+host, status(http.MethodGet, host, "/readyz"), 200)
	}
	want(t, "a POST", status(http.MethodPost, "localhost", "/topics"), http.StatusMethodNotAllowed)
}
