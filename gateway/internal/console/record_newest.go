package console

import (
	"cmp"
	"context"
	"slices"

	"github.com/silt/silt/gateway/internal/console/records"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/journal"
)

// maxNewestPartitions is how many partitions a topic's page reads, so that its cost does not grow with their number.
const maxNewestPartitions = 16

type newestRecords struct {
	recordTable
	Read, Of int // How many of the partitions that have records were read.
}

// newest reads the ends of the partitions that were written last. That is judged by Postgres's clock, which no producer can set.
func (c *console) newest(ctx context.Context, topic *journal.Topic, logs []ledger.Log) (n newestRecords, err error) {
	n.Topic = newOpenTopic(topic, logs)
	filled := slices.DeleteFunc(slices.Clone(n.Topic.partitions), func(p records.Partition) bool { return p.Log.Start == p.Log.Head })
	n.Read, n.Of = min(len(filled), maxNewestPartitions), len(filled)
	if n.Read < n.Of {
		written, err := c.Store.Reports.LastCommits(ctx, topic.Partitions, logs)
		if err != nil {
			return n, err
		}
		slices.SortStableFunc(filled, func(a, b records.Partition) int { return cmp.Compare(written[b.ID], written[a.ID]) })
	}
	n.Records, err = c.browser.Newest(ctx, filled[:n.Read], c.newDecoding())
	return n, err
}
