package gateway

import (
	"context"

	"github.com/silt/silt/cluster/salvage"
)

// A spoolSalvager implements spool.Salvager for this gateway's spool.
type spoolSalvager struct{ *server }

func (s spoolSalvager) Searched(ctx context.Context) (bool, error) {
	return salvage.Searched(ctx, salvage.StoreOf(s.store), s.folder.ID())
}

func (s spoolSalvager) Search(ctx context.Context) error {
	report, err := salvage.SearchLate(ctx, salvage.StoreOf(s.store), s.bucket, s.folder)
	for _, r := range report.Recovered {
		s.log.Warn("recovered records that only this spool had", "topic", r.Topic, "partition", r.Partition, "records", r.Records)
	}
	for _, a := range report.Aborted {
		s.log.Warn("left out this spool's records of a transaction whose end is unknown",
			"transactional_id", a.TransactionalID, "producer_id", a.Producer, "epoch", a.Epoch, "records", a.LeftOut)
	}
	for _, name := range report.Damaged {
		s.log.Error("a copy in this spool is damaged, and may have held records that Postgres has lost", "segment", name)
	}
	return err
}
