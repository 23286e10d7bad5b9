// Package storetest opens a metadata.Store for the tests of its parts, and does in one call what a gateway does in several.
package storetest

import (
	"context"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/internal/testkit/netfault"
	"github.com/silt/silt/internal/testkit/pgtest"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/internal/dbtest"
	"github.com/silt/silt/metadata/journal"
	"github.com/silt/silt/metadata/leases"
	"github.com/silt/silt/metadata/segments"
)

// BatchBytes is the length of every batch that this package makes.
const BatchBytes = 100

// A Process is a Store that keeps its views refreshed, and leaves every other chore to the test.
type Process struct {
	testing.TB
	*metadata.Store
	Stop func() // Ends the refreshes.
}

// Start opens a Process, which is closed when the test ends.
func Start(db *dbtest.Database) *Process { return startAt(db, db.URL) }

// StartBehindProxy opens a Process that reaches Postgres through a proxy, in which the test can cause faults.
func StartBehindProxy(db *dbtest.Database) (*Process, *netfault.Proxy) {
	proxy := netfault.New(db, pgtest.Addr(db.URL))
	return startAt(db, pgtest.Via(db.URL, proxy.Addr())), proxy
}

func startAt(db *dbtest.Database, url string) *Process {
	s, err := metadata.Open(db.Context(), metadata.Config{URL: url, Logger: slog.New(slog.DiscardHandler)})
	dbtest.Check(db, err)
	ctx, cancel := context.WithCancel(db.Context())
	var wg sync.WaitGroup
	wg.Go(func() { _ = s.Views.KeepRefreshing(ctx) })
	p := &Process{TB: db, Store: s, Stop: func() { cancel(); wg.Wait() }}
	db.Cleanup(func() { p.Stop(); s.Close() })
	return p
}

// CreateTopic creates a topic and returns it.
func (p *Process) CreateTopic(name string, partitions int) *journal.Topic {
	p.Helper()
	_, err := p.Topics.Create(p.Context(), journal.NewTopic{Name: name, Partitions: partitions, ReplicationFactor: 1})
	dbtest.Check(p, err)
	return p.Topics.ByName(name)
}

// DeleteTopic deletes a topic.
func (p *Process) DeleteTopic(t *journal.Topic) {
	p.Helper()
	changes := []journal.TopicChange{journal.Deletion(t.ID)}
	p.Topics.Change(p.Context(), changes, false)
	dbtest.Check(p, changes[0].Err)
}

// NewPartition creates the topic "orders" and returns its only partition.
func (p *Process) NewPartition() ledger.Partition { return p.CreateTopic("orders", 1).Partitions[0] }

// Plain returns a batch of one record that has no producer id.
func Plain(partition ledger.Partition) ledger.Batch {
	return ledger.Batch{Partition: partition, Length: BatchBytes, Count: 1, Producer: -1}
}

// Sequenced returns a batch of one record from producer 0.
func Sequenced(partition ledger.Partition, sequence int32) ledger.Batch {
	return ledger.Batch{Partition: partition, Length: BatchBytes, Count: 1, Sequence: sequence}
}

// Chunk puts the batches in one chunk, which is a new segment.
func (p *Process) Chunk(batches ...ledger.Batch) []ledger.Chunk {
	for i := range batches {
		batches[i].Position, batches[i].Stream = int64(i)*BatchBytes, uint64(i)
	}
	return []ledger.Chunk{{Segment: p.Segments.NextSegment(), Bytes: int64(len(batches)) * BatchBytes, Batches: batches}}
}

// Try commits the batches in one chunk.
func (p *Process) Try(batches ...ledger.Batch) ([][]ledger.Verdict, error) {
	return p.Commits.Commit(p.Context(), p.Chunk(batches...), func() {})
}

// Want commits a batch, and stops the test unless it gets that outcome and offset.
func (p *Process) Want(b ledger.Batch, outcome ledger.Outcome, offset ledger.Offset) {
	p.Helper()
	verdicts, err := p.Try(b)
	dbtest.Check(p, err)
	if v := verdicts[0][0]; v.Outcome != outcome || v.Offset != offset {
		p.Fatalf("got outcome %d at offset %d, want %d at %d", v.Outcome, v.Offset, outcome, offset)
	}
}

// Confirmed returns a partition as of a refresh that begins after the call.
func (p *Process) Confirmed(partition ledger.Partition) journal.LogState {
	p.Helper()
	logs, err := p.Views.ConfirmedLogs(p.Context(), []ledger.Partition{partition}, time.Now())
	dbtest.Check(p, err)
	return logs[0]
}

// Slices reads a whole partition as a fetch would, and stops the test at a gap.
func (p *Process) Slices(partition ledger.Partition) (all []ledger.Slice) {
	p.Helper()
	log := p.Confirmed(partition)
	dbtest.Check(p, log.Err)
	for next := log.Start; next < log.Head; {
		runs, err := p.Index.Locate(p.Context(), []journal.Lookup{{Partition: partition.ID, Log: log.Log, Offset: next, Bytes: 1 << 20}})
		dbtest.Check(p, err)
		if len(runs[0]) == 0 {
			p.Fatalf("no slice holds offset %d", next)
		}
		for _, s := range runs[0] {
			if s.Start != next {
				p.Fatalf("offset %d is followed by %d", next, s.Start)
			}
			all, next = append(all, s), s.End
		}
	}
	return all
}

// OpenIdle returns a store that uses Postgres only when the test calls it.
func OpenIdle(tb testing.TB, cfg metadata.Config) *metadata.Store {
	tb.Helper()
	cfg.Logger = slog.New(slog.DiscardHandler)
	s, err := metadata.Open(tb.Context(), cfg)
	dbtest.Check(tb, err)
	tb.Cleanup(s.Close)
	return s
}

// Renew takes or renews the lease on node id 1.
func Renew(tb testing.TB, s *metadata.Store) error {
	_, err := s.Leases.Renew(tb.Context(), &leases.Lease{NodeID: 1, Process: 1, Addresses: []string{"127.0.0.1:9092"}})
	return err
}

// Lease takes or renews the lease of a spool's gateway.
func (p *Process) Lease(spool segment.SpoolID, draining bool) {
	p.Helper()
	_, err := p.Leases.Renew(p.Context(), &leases.Lease{NodeID: int32(spool), Process: int64(spool), Addresses: []string{}, Spool: spool, Draining: draining})
	dbtest.Check(p, err)
}

// OpenSegment opens a segment whose holders are spools 1 and 2.
func (p *Process) OpenSegment() segment.ID {
	p.Helper()
	p.Lease(1, false)
	p.Lease(2, false)
	id := p.Segments.NextSegment()
	dbtest.Check(p, p.Segments.OpenSegment(p.Context(), id, []segment.SpoolID{1, 2}))
	return id
}

// SpooledChunk returns a chunk of one batch, which ends at the given position in a spooled segment.
func SpooledChunk(id segment.ID, end int64, b ledger.Batch) []ledger.Chunk {
	b.Position = end - BatchBytes
	return []ledger.Chunk{{Segment: id, Bytes: end, Spooled: true, Batches: []ledger.Batch{b}}}
}

// TrySpooled commits a SpooledChunk.
func (p *Process) TrySpooled(id segment.ID, end int64, b ledger.Batch) error {
	_, err := p.Commits.Commit(p.Context(), SpooledChunk(id, end, b), func() {})
	return err
}

// Seal seals a segment and returns it.
func (p *Process) Seal(id segment.ID) segments.Segment {
	p.Helper()
	s, err := p.Segments.Seal(p.Context(), id)
	dbtest.Check(p, err)
	return s
}

// Segment returns what Postgres knows of a segment.
func (p *Process) Segment(id segment.ID) segments.Segment {
	p.Helper()
	known, err := p.Segments.Describe(p.Context(), id)
	dbtest.Check(p, err)
	return known[id]
}
