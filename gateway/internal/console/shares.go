package console

import (
	"context"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/groups"
)

// addShareProgress adds the partitions in which a share group has a state to the others, and gives each its state.
func (c *console) addShareProgress(ctx context.Context, row *groupRow, partitions map[ledger.Partition]*groupPartition) error {
	stored, err := c.Store.Shares.OfGroup(ctx, groups.SlotOf(row.ID), row.ID)
	for _, s := range stored {
		topic := c.Store.Topics.ByID(s.Topic)
		switch {
		case s.Err != nil:
			row.State = "Unreadable"
		case topic != nil && int(s.Partition) < len(topic.Partitions):
			p := topic.Partitions[s.Partition]
			if partitions[p] == nil {
				partitions[p] = &groupPartition{Topic: topic.Name, Index: s.Partition}
			}
			partitions[p].Committed, partitions[p].Share = s.Start, &s.State
		}
	}
	return err
}
