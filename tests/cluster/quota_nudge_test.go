package cluster

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

func TestBatchThatAQuotaKeptUnreadDoesNotOvertakeANudgedOne(t *testing.T) {
	const rate = 1000
	c := newCluster(t)
	old := c.start()
	limited := old.connectLimited()
	limited.createTopic("orders", 64)
	limited.setQuota("producer_byte_rate", rate)
	moved, heir := c.moveAway(old, "orders")

	// The pause outlasts a nudge.
	began := time.Now()
	wantCode(t, limited.produce(moved[0], batchOfSize(7*rate)).ErrorCode, kerr.NotLeaderForPartition)
	wantCode(t, limited.produce(moved[0], batchOf("second")).ErrorCode, kerr.NotLeaderForPartition)
	wantAtLeast(t, "the second was answered", began, 6*time.Second)
	heir.connect().wantLog(moved[0])
}
