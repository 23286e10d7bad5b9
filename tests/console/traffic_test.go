//go:build compat

package console

import (
	"crypto/rand"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestTrafficShowsWhoCausesTheLoadAndWhatTopicsCost(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "a", "b")
	b := newBrowser(t, c.gateways[0].HTTP())
	b.open("/traffic")
	wantText(t, b.text(), "There are no topics yet", "No client has made a request")
	b.photograph("traffic-empty")

	for _, topic := range []string{"clicks", "orders", "unused"} {
		c.createTopic(topic, 4, nil)
	}
	const marked = `<img src=x onerror=alert(1)> & "till"`
	tracker, till := c.client(kgo.ClientID("tracker")), c.client(kgo.ClientID(marked))
	consumer, value := c.client(kgo.ClientID("billing"), kgo.ConsumeTopics("orders")), make([]byte, 256<<10)
	rand.Read(value)
	// Rates fade, so each look at a page follows fresh traffic.
	show := func(path string) {
		for p := range int32(4) {
			c.produce(tracker, &kgo.Record{Topic: "clicks", Partition: p, Value: value})
		}
		c.produce(till, &kgo.Record{Topic: "orders", Value: value[:4<<10]})
		must(t, consumer.PollFetches(t.Context()).Err())
		b.open(path)
	}
	eventually(t, "the busiest first, with a cost", func() bool {
		show("/traffic?paused")
		topics := b.rows(0)
		return slices.Equal(b.column(0, 0), []string{"clicks", "orders", "unused"}) && b.rows(1)[0][0] == "tracker" &&
			strings.HasPrefix(topics[0][7], "$") && topics[0][7] != "$0.00" && topics[2][7] == "$0.00"
	})
	b.photograph("traffic")
	eventually(t, "the topic's own clients", func() bool {
		show("/topics/orders/traffic?paused&clients-sort=client-id")
		return slices.Equal(b.column(0, 0), []string{marked, "billing"})
	})
	wantText(t, b.text(), "Storage of", "It assumes that")
	b.photograph("traffic-topic")
	b.click(marked)
	eventually(t, "the client's own topics", func() bool { return slices.Equal(b.column(0, 0), []string{"orders"}) })
	want(t, "the status of a missing topic", b.try("/topics/missing/traffic"), 404)

	run(b, chromedp.EmulateViewport(390, 800))
	b.open("/topics/orders/traffic")
	b.open("/traffic?topics-sort=-a-month")
	b.photograph("traffic-phone")
}
