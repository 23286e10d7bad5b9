package cluster

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const limitedID = "limited"

// setQuota sets the quota of limitedID, or removes it if the rate is 0. The
// change is in force on this gateway when setQuota returns.
func (c *client) setQuota(key string, rate float64) {
	c.t.Helper()
	resp := ask(c, &kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{{
		Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: "client-id", Name: new(limitedID)}},
		Ops:    []kmsg.AlterClientQuotasRequestEntryOp{{Key: key, Value: rate, Remove: rate == 0}},
	}}})
	wantCode(c.t, resp.Entries[0].ErrorCode, noError)
}

func (g gateway) connectLimited() *client {
	g.t.Helper()
	c := g.connect()
	c.conn.ClientID = limitedID
	return c
}

// produceSize writes a batch of that size, and returns how long the client is told to pause.
func (c *client) produceSize(p partition, size int) time.Duration {
	c.t.Helper()
	resp := ask(c, produceRequest(p, batchOfSize(size)))
	wantCode(c.t, resp.Topics[0].Partitions[0].ErrorCode, noError)
	return time.Duration(resp.ThrottleMillis) * time.Millisecond
}

func TestProduceQuotaHoldsForAClientThatIgnoresItsPauses(t *testing.T) {
	const rate = 100_000
	g := newCluster(t).start()
	other := g.connect()
	p := other.createTopic("limited", 1)
	other.setQuota("producer_byte_rate", rate)

	began, c := time.Now(), g.connectLimited()
	c.produceSize(p, 3*rate)
	c.produceSize(p, 2*rate)
	wantAtLeast(t, "the second produce was answered", began, 2*time.Second)
	g.connectLimited().produceSize(p, 1)
	wantAtLeast(t, "a new connection was answered", began, 4*time.Second)
	want(t, "another client's pause", other.produceSize(p, 9*rate), 0)
}

func TestFetchQuotaShrinksAnswersAndPacesThem(t *testing.T) {
	const rate, records = 100_000, 10
	g := newCluster(t).start()
	other := g.connect()
	p := other.createTopic("limited", 1)
	for offset := range records {
		other.wantStored(p, batchOfSize(rate*6/10), offset)
	}
	other.setQuota("consumer_byte_rate", rate)

	began, c := time.Now(), g.connectLimited()
	for offset := 0; offset < records; {
		values, code := c.fetch(p, offset)
		wantCode(t, code, noError)
		want(t, "an answer has at most two seconds' worth", len(values) <= 3, true)
		offset += len(values)
	}
	wantAtLeast(t, "all was read", began, 3*time.Second)

	other.setQuota("consumer_byte_rate", 100)
	want(t, "the pause is told", ask(c, fetchRequest(p, 0, 0)).ThrottleMillis > 500_000, true)
	want(t, "another client's pause", ask(other, fetchRequest(p, 0, 0)).ThrottleMillis, 0)
}

func TestThrottledClientsHoldNoMemoryAndGoOnWhenTheQuotaIsLifted(t *testing.T) {
	const size = 50_000
	g := newCluster(t).start("--slow-timeout", "1s")
	other := g.connect()
	p := other.createTopic("limited", 1)
	other.setQuota("producer_byte_rate", 50)

	muted, fresh := g.connectLimited(), g.connectLimited()
	want(t, "the pause is told", muted.produceSize(p, size) > 900*time.Second, true)
	muted.send(produceRequest(p, batchOfSize(size)))
	fresh.send(produceRequest(p, batchOfSize(size)))
	throughout(2*time.Second, func() {
		want(t, "records stored", other.head(p), 1)
		want(t, "bytes held", g.held(), 0)
	})

	other.setQuota("producer_byte_rate", 0)
	wantCode(t, muted.produced().ErrorCode, noError)
	wantCode(t, fresh.produced().ErrorCode, noError)
	want(t, "the pause", muted.produceSize(p, size), 0)
}
