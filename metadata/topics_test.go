package metadata

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/topicconfig"
)

func TestEachChangeOfACommitSeesThoseBeforeIt(t *testing.T) {
	db := newDatabase(t)
	p, other := db.start(), db.start()
	grown, doomed := p.createTopic("grown", 1), p.createTopic("doomed", 2)
	db.exec(`UPDATE cluster SET live_partitions = $1`, maxClusterPartitions-3)
	creation := func(name string, partitions int) TopicChange {
		return Creation(NewTopic{Name: name, Partitions: partitions})
	}
	changes := []TopicChange{
		creation("a.b", 2), creation("a_b", 1), creation("large", 2), creation("grown", 1),
		Growth(grown.ID, 2), Growth(grown.ID, 2), Deletion(doomed.ID), Deletion(doomed.ID),
	}
	p.ChangeTopics(t.Context(), changes, false)
	for i, want := range []error{nil, ErrNameCollides, ErrTooManyPartitions, ErrTopicExists, nil, ErrNotMorePartitions, nil, ErrNotFound} {
		if !errors.Is(changes[i].Err, want) {
			t.Errorf("change %d: got %v, want %v", i, changes[i].Err, want)
		}
	}
	wantEqual(t, "live partitions", db.number(`SELECT live_partitions FROM cluster`), maxClusterPartitions-2)

	check(t, other.ConfirmTopics(t.Context(), time.Now()))
	wantEqual(t, "topics", len(other.Topics()), 2)
	for _, name := range []string{"a.b", "grown"} {
		wantEqual(t, "partitions", len(other.Topic(name).Partitions), 2)
		for _, partition := range other.Topic(name).Partitions {
			other.want(plain(partition), ledger.Stored, 0)
		}
	}
	wantEqual(t, "a deleted partition", other.confirmed(doomed.Partitions[0]).Err, ErrNotFound)
}

func TestChangesLockTopicsInTheOrderOfTheirVersions(t *testing.T) {
	db := newDatabase(t)
	p, compactor := db.start(), db.connect()
	first, second := p.createTopic("first", 1), p.createTopic("second", 1)
	_, err := compactor.Exec(t.Context(), `BEGIN; SELECT FROM topics WHERE name = 'first' FOR SHARE`)
	check(t, err)
	changes, done := []TopicChange{Deletion(second.ID), Deletion(first.ID)}, make(chan struct{})
	go func() {
		defer close(done)
		p.ChangeTopics(t.Context(), changes, false)
	}()
	db.awaitBackend(`wait_event_type = 'Lock'`)
	_, err = compactor.Exec(t.Context(), `SELECT FROM topics WHERE name = 'second' FOR SHARE NOWAIT; COMMIT`)
	<-done
	check(t, errors.Join(err, changes[0].Err, changes[1].Err))
}

// BenchmarkTenThousandTopics creates, grows, configures and deletes them, with one call for each step.
func BenchmarkTenThousandTopics(b *testing.B) {
	p := newDatabase(b).start()
	changes, spent := make([]TopicChange, 10_000), map[string]time.Duration{}
	step := func(name string, change func(i int, id [16]byte) TopicChange) {
		began := time.Now()
		for i := range changes {
			changes[i] = change(i, changes[i].ID)
		}
		p.ChangeTopics(b.Context(), changes, false)
		spent[name] += time.Since(began)
		for _, c := range changes {
			check(b, c.Err)
		}
	}
	compact := func(topicconfig.Overrides) (topicconfig.Overrides, error) {
		return topicconfig.Overrides{"cleanup.policy": "compact"}, nil
	}
	for b.Loop() {
		step("create", func(i int, _ [16]byte) TopicChange {
			return Creation(NewTopic{Name: fmt.Sprint("topic-", i), Partitions: 1})
		})
		step("grow", func(_ int, id [16]byte) TopicChange { return Growth(id, 2) })
		step("configure", func(_ int, id [16]byte) TopicChange { return Reconfiguration(id, compact) })
		step("delete", func(_ int, id [16]byte) TopicChange { return Deletion(id) })
	}
	for name, d := range spent {
		b.ReportMetric(d.Seconds()/float64(b.N), name+"-s")
	}
}
