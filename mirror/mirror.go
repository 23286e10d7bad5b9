// Package mirror copies the topics of a cluster that speaks Kafka's protocol into Silt, at the same offsets, and follows them.
//
// Any number of mirrors may run, and each may be killed at any point. A mirror keeps nothing that it cannot lose: its position in a
// partition is that partition's head. Leases only keep two mirrors from doing the same work.
//
// Its API may change.
package mirror

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/cluster"
	"github.com/silt/silt/cluster/heal"
	"github.com/silt/silt/internal/pause"
	"github.com/silt/silt/internal/web"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/journal"
	"github.com/silt/silt/metadata/leases"
	"github.com/silt/silt/metadata/mirrors"
	"github.com/silt/silt/mirror/internal/source"
	"github.com/silt/silt/mirror/sink"
)

const (
	// tick is the pace of a mirror's own chores, and the least time between two tries of what has failed.
	tick = 250 * time.Millisecond
	// folderFlushInterval replaces the sink's pace in a file:// bucket, where a PUT has no price.
	folderFlushInterval = 50 * time.Millisecond
)

type mirror struct {
	cfg      Config
	log      *slog.Logger
	metrics  metrics
	troubles troubles
	source   *source.Client
	store    *metadata.Store
	sink     sink.Config

	process int64 // The random id under which this mirror holds its lease.
	share   atomic.Pointer[mirrors.Share]
	tenure  atomic.Pointer[tenure]
	cluster atomic.Pointer[source.Cluster] // The source, as it was last surveyed.
	stale   chan struct{}                  // Asks for a survey before the next is due.
}

// Run mirrors until ctx ends.
func Run(ctx context.Context, cfg Config) error {
	err := run(ctx, cfg)
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func run(ctx context.Context, cfg Config) error {
	if err := cfg.complete(); err != nil {
		return err
	}
	server, err := web.Start(web.Config{HTTP: cfg.HTTP, Logger: cfg.Logger})
	if err != nil {
		return err
	}
	defer server.Stop()
	m := &mirror{cfg: cfg, log: cfg.Logger, metrics: newMetrics(server.Metrics), process: rand.Int64(), stale: make(chan struct{}, 1)}
	m.tenure.Store(&tenure{})
	m.troubles.log, m.troubles.count = m.log, m.metrics.troubles
	if m.source, err = source.New(cfg.Source); err != nil {
		return err
	}
	defer m.source.Close()
	if err := m.survey(ctx); err != nil {
		return fmt.Errorf("the source: %w", err)
	}
	conn, err := cluster.Connect(ctx, cluster.Endpoints{
		Postgres: cfg.Postgres, PostgresFile: cfg.PostgresFile, Bucket: cfg.Bucket,
		NoMigrate: cfg.NoMigrate, Explain: server.Explain, Logger: cfg.Logger, Metrics: server.Metrics,
	})
	if err != nil {
		return err
	}
	defer conn.Store.Close()
	if err := m.join(ctx, conn, server); err != nil {
		return err
	}
	server.Ready.Store(true)
	m.log.Info("mirror ready", "source", m.cluster.Load().ID, "topics", len(cfg.topics.Of(*m.cluster.Load())), "http", server.Addr)
	return m.serve(ctx, conn)
}

// join makes the mirror one of the cluster's processes.
func (m *mirror) join(ctx context.Context, conn cluster.Connection, server *web.Server) error {
	if conn.ID == m.cluster.Load().ID {
		return fmt.Errorf("--from names this very cluster, %s; --postgres and --bucket must be those of the copy", conn.ID)
	}
	m.store, m.sink = conn.Store, sink.Config{Store: conn.Store, Bucket: conn.Bucket, Logger: m.log}
	if conn.Location.IsFolder() {
		m.sink.FlushInterval = folderFlushInterval
	}
	if err := conn.GuardPages(ctx, server, nil); err != nil {
		return err
	}
	server.OnScrape.MustRegister(lagCollector{m})
	return m.renew(ctx)
}

func (m *mirror) serve(ctx context.Context, conn cluster.Connection) error {
	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error { return conn.NewArchiver().Run(ctx) })
	parts.Go(func() error { return conn.Store.Follow(ctx) })
	parts.Go(func() error { m.keepSurveying(ctx); return nil })
	parts.Go(func() error { m.reportFirstCopy(ctx); return nil })
	parts.Go(func() error {
		// Once Postgres may have lost commits, all that was read from it is worthless, so the work starts anew.
		end := m.startWork(ctx)
		defer func() { end() }()
		return conn.NewWatcher(heal.Process{Compactor: m.process, Reset: func(context.Context) error {
			end()
			end = m.startWork(ctx)
			return nil
		}}).Run(ctx)
	})
	err := parts.Wait()
	if err := m.store.Mirrors.Release(context.WithoutCancel(ctx), m.process); err != nil {
		m.log.Warn("cannot give up the lease; it will run out", "err", err)
	}
	return err
}

// startWork starts all that writes to Silt. The function that it returns ends that, and waits for it.
func (m *mirror) startWork(ctx context.Context) (end func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() {
		for pause.For(ctx, leases.RenewInterval) {
			m.troubles.note(ctx, "renew the lease", "", m.renew(ctx))
		}
	})
	running.Go(func() { newCopier(m).run(ctx) })
	running.Go(func() { newLead(m).run(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}

// renew renews the lease. Mirrors share their work if they have the same source and select the same things.
func (m *mirror) renew(ctx context.Context) error {
	job := sha256.Sum256(fmt.Appendf(nil, "%q %s %s %t", m.cluster.Load().ID, m.cfg.topics, m.cfg.groups, m.cfg.CopyACLs))
	asked := time.Now()
	share, err := m.store.Mirrors.Renew(ctx, m.process, fmt.Sprintf("%x", job))
	if err == nil {
		m.tenure.Store(new(m.tenure.Load().renewed(asked, time.Now(), share.Leads())))
		m.share.Store(&share)
	}
	return err
}

func (m *mirror) survey(ctx context.Context) error {
	seen, err := m.source.Survey(ctx)
	if err == nil {
		m.cluster.Store(&seen)
	}
	return err
}

func (m *mirror) keepSurveying(ctx context.Context) {
	for pause.For(ctx, min(tick, m.cfg.SyncInterval)) {
		select {
		case <-m.stale:
		case <-time.After(m.cfg.SyncInterval - tick):
		case <-ctx.Done():
		}
		m.troubles.note(ctx, "reach the source", "", m.survey(ctx))
	}
}

// surveySoon has the source surveyed again, because what is known of it seems to be out of date.
func (m *mirror) surveySoon() {
	select {
	case m.stale <- struct{}{}:
	default:
	}
}

// follows reports whether a topic is a copy that this mirror's job keeps up.
func (m *mirror) follows(t *journal.Topic) bool {
	return t != nil && t.Mirror.State == journal.Following && t.Mirror.Cluster == m.cluster.Load().ID && m.cfg.topics.Has(t.Name)
}

// followed returns those topics by their names.
func (m *mirror) followed() map[string]*journal.Topic {
	topics := map[string]*journal.Topic{}
	for _, t := range m.store.Topics.InMirrorState(journal.Following) {
		if m.follows(t) {
			topics[t.Name] = t
		}
	}
	return topics
}

// stop ends the copying of a topic for good. If that cannot be stored, the cause will be found again.
func (m *mirror) stop(ctx context.Context, t *journal.Topic, reason string) {
	err := m.store.Mirrors.Stop(ctx, t.ID, reason)
	if err == nil {
		m.log.Error("stopped mirroring a topic; delete it to copy it anew, or promote it with --force", "topic", t.Name, "reason", reason)
	} else if !m.follows(m.store.Topics.ByID(t.ID)) {
		err = nil
	}
	m.troubles.note(ctx, "stop a topic", t.Name, err)
}
