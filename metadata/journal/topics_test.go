package journal_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/topicconfig"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/internal/dbtest"
	"github.com/silt/silt/metadata/internal/storetest"
	"github.com/silt/silt/metadata/journal"
)

func TestEachChangeOfACommitSeesThoseBeforeIt(t *testing.T) {
	db := dbtest.New(t)
	p, other := storetest.Start(db), storetest.Start(db)
	grown, doomed := p.CreateTopic("grown", 1), p.CreateTopic("doomed", 2)
	db.Exec(`UPDATE cluster SET live_partitions = $1`, journal.MaxClusterPartitions-3)
	creation := func(name string, partitions int) journal.TopicChange {
		return journal.Creation(journal.NewTopic{Name: name, Partitions: partitions})
	}
	changes := []journal.TopicChange{
		creation("a.b", 2), creation("a_b", 1), creation("large", 2), creation("grown", 1),
		journal.Growth(grown.ID, 2), journal.Growth(grown.ID, 2), journal.Deletion(doomed.ID), journal.Deletion(doomed.ID),
	}
	p.Topics.Change(t.Context(), changes, false)
	for i, want := range []error{nil, journal.ErrNameCollides, journal.ErrTooManyPartitions, journal.ErrTopicExists, nil, journal.ErrNotMorePartitions, nil, metadata.ErrNotFound} {
		if !errors.Is(changes[i].Err, want) {
			t.Errorf("change %d: got %v, want %v", i, changes[i].Err, want)
		}
	}
	dbtest.WantEqual(t, "live partitions", db.Number(`SELECT live_partitions FROM cluster`), journal.MaxClusterPartitions-2)

	dbtest.Check(t, other.Topics.Confirm(t.Context(), time.Now()))
	dbtest.WantEqual(t, "topics", len(other.Topics.All()), 2)
	for _, name := range []string{"a.b", "grown"} {
		dbtest.WantEqual(t, "partitions", len(other.Topics.ByName(name).Partitions), 2)
		for _, partition := range other.Topics.ByName(name).Partitions {
			other.Want(storetest.Plain(partition), ledger.Stored, 0)
		}
	}
	dbtest.WantEqual(t, "a deleted partition", other.Confirmed(doomed.Partitions[0]).Err, metadata.ErrNotFound)
}

func TestChangesLockTopicsInTheOrderOfTheirVersions(t *testing.T) {
	db := dbtest.New(t)
	p, compactor := storetest.Start(db), db.Connect()
	first, second := p.CreateTopic("first", 1), p.CreateTopic("second", 1)
	_, err := compactor.Exec(t.Context(), `BEGIN; SELECT FROM topics WHERE name = 'first' FOR SHARE`)
	dbtest.Check(t, err)
	changes, done := []journal.TopicChange{journal.Deletion(second.ID), journal.Deletion(first.ID)}, make(chan struct{})
	go func() {
		defer close(done)
		p.Topics.Change(t.Context(), changes, false)
	}()
	db.AwaitBackend(`wait_event_type = 'Lock'`)
	_, err = compactor.Exec(t.Context(), `SELECT FROM topics WHERE name = 'second' FOR SHARE NOWAIT; COMMIT`)
	<-done
	dbtest.Check(t, errors.Join(err, changes[0].Err, changes[1].Err))
}

// BenchmarkTenThousandTopics creates, grows, configures and deletes them, with one call for each step.
func BenchmarkTenThousandTopics(b *testing.B) {
	p := storetest.Start(dbtest.New(b))
	changes, spent := make([]journal.TopicChange, 10_000), map[string]time.Duration{}
	step := func(name string, change func(i int, id [16]byte) journal.TopicChange) {
		began := time.Now()
		for i := range changes {
			changes[i] = change(i, changes[i].ID)
		}
		p.Topics.Change(b.Context(), changes, false)
		spent[name] += time.Since(began)
		for _, c := range changes {
			dbtest.Check(b, c.Err)
		}
	}
	compact := func(topicconfig.Overrides) (topicconfig.Overrides, error) {
		return topicconfig.Overrides{"cleanup.policy": "compact"}, nil
	}
	for b.Loop() {
		step("create", func(i int, _ [16]byte) journal.TopicChange {
			return journal.Creation(journal.NewTopic{Name: fmt.Sprint("topic-", i), Partitions: 1})
		})
		step("grow", func(_ int, id [16]byte) journal.TopicChange { return journal.Growth(id, 2) })
		step("configure", func(_ int, id [16]byte) journal.TopicChange { return journal.Reconfiguration(id, compact) })
		step("delete", func(_ int, id [16]byte) journal.TopicChange { return journal.Deletion(id) })
	}
	for name, d := range spent {
		b.ReportMetric(d.Seconds()/float64(b.N), name+"-s")
	}
}
