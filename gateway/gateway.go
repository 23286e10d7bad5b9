// Package gateway serves the Kafka protocol. A gateway keeps nothing that another could not replace. Records are in the bucket,
// or on several gateways until they are uploaded, and their order is in Postgres.
//
// This package wires the parts together. Only Run and the types of its Config are public API.
package gateway

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/cluster"
	"github.com/silt/silt/cluster/archiver"
	"github.com/silt/silt/cluster/heal"
	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/gateway/internal/coordinator"
	"github.com/silt/silt/gateway/internal/deadletter"
	"github.com/silt/silt/gateway/internal/meter"
	"github.com/silt/silt/gateway/internal/owners"
	"github.com/silt/silt/gateway/internal/recordapi"
	"github.com/silt/silt/gateway/internal/registry"
	"github.com/silt/silt/gateway/internal/routing"
	"github.com/silt/silt/gateway/internal/transport"
	"github.com/silt/silt/gateway/internal/trend"
	"github.com/silt/silt/gateway/reader"
	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/peer"
	"github.com/silt/silt/internal/web"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/leases"
	"github.com/silt/silt/segmenter"
	"github.com/silt/silt/segmenter/spool"
)

type server struct {
	cfg       Config
	began     time.Time
	log       *slog.Logger
	web       *web.Server
	metrics   metrics
	history   loadHistory
	lags      trend.History
	listeners []transport.Listener

	peerListener transport.Listener
	peerTLS      atomic.Pointer[tls.Config]
	peers        *peer.Client
	folder       *spool.Folder // Nil without --spool.
	quorum       *spool.Quorum

	clusterID string
	location  bucket.Location
	store     *metadata.Store
	bucket    *cluster.Bucket
	archiver  *archiver.Archiver
	watcher   *heal.Watcher
	members   *routing.Membership
	segmenter *segmenter.Segmenter
	reader    *reader.Reader
	groups    *coordinator.Coordinator
	owners    *owners.Owners
	meter     *meter.Meter
	traffic   *meter.Cluster
	registry  *registry.Registry

	shareSessions recordapi.ShareSessions

	security  security
	memory    transport.Memory
	transport *transport.Server
	conns     sync.WaitGroup // Done once every listener is closed and its connections have ended.
	drain     *api.Drain
}

func newServer(cfg Config) *server {
	return &server{cfg: cfg, began: time.Now(), log: cfg.Logger, drain: api.NewDrain(), memory: transport.NewMemory(cfg.connectionBytes())}
}

// Run serves clients until ctx ends, and then drains. It returns nil after a clean drain.
func Run(ctx context.Context, cfg Config) error {
	if err := cfg.complete(); err != nil {
		return err
	}
	s := newServer(cfg)
	defer s.closeListeners()
	for i, address := range cfg.Listen {
		var advertise string
		if i < len(cfg.Advertise) {
			advertise = cfg.Advertise[i]
		}
		l, err := transport.Listen(address, advertise, "--listen", "--advertise")
		if err != nil {
			return err
		}
		s.listeners = append(s.listeners, l)
	}
	err := s.prepareSecurity()
	if err != nil {
		return err
	}
	if s.peerListener, err = transport.Listen(cfg.Peer, cfg.PeerAdvertise, "--peer", "--peer-advertise"); err != nil {
		return err
	}
	defer s.peerListener.Close()
	if err := spool.CheckDurable(cfg.Spool, s.peerListener.Advertised); err != nil {
		return err
	}
	if s.web, err = s.startWeb(); err != nil {
		return err
	}
	defer s.web.Stop()
	s.metrics = newMetrics(s.web.Metrics, s.memory)

	defer s.close()
	if err = s.open(ctx); err != nil {
		if ctx.Err() != nil {
			return nil // The gateway was stopped before it served anyone.
		}
		return err
	}
	return s.serve(ctx)
}

// open connects to Postgres, the bucket and the spool, and joins the cluster.
func (s *server) open(ctx context.Context) error {
	conn, err := cluster.Connect(ctx, cluster.Endpoints{
		Postgres: s.cfg.Postgres, PostgresFile: s.cfg.PostgresFile, Bucket: s.cfg.Bucket,
		NoMigrate: s.cfg.NoMigrate, BucketMayBeDown: s.cfg.Spool != "",
		Explain: s.web.Explain, Logger: s.log, Metrics: s.web.Metrics, Disk: s.cfg.disk,
	})
	if err != nil {
		return err
	}
	s.store, s.bucket, s.clusterID, s.location = conn.Store, conn.Bucket, conn.ID, conn.Location
	s.web.Identify(s.clusterID)
	if err := s.recordSecurity(ctx); err != nil {
		return err
	}
	if err := s.loadPeerSecret(ctx); err != nil {
		return err
	}

	join := routing.Config{
		Leases: s.store.Leases, NodeID: s.cfg.NodeID, Peer: s.peerListener.Advertised, Zone: s.cfg.Zone, Logger: s.log,
		AwaitDeath: func(ctx context.Context, g leases.Lease) bool { return s.peerAt(g).AwaitDeath(ctx) },
	}
	for _, l := range s.listeners {
		join.Addresses = append(join.Addresses, l.Advertised)
	}
	if s.cfg.Spool != "" {
		if s.folder, err = spool.OpenFolder(s.cfg.disk, s.cfg.Spool, s.clusterID, s.cfg.SpoolMaxBytes); err != nil {
			return err
		}
		join.Spool = s.folder.ID()
	}
	if s.members, err = routing.Join(ctx, join); err != nil {
		return err
	}
	s.watcher = conn.NewWatcher(heal.Process{Recover: s.recoverDatabase, Reset: s.reset})
	s.archiver = conn.NewArchiver()
	if err := s.archiveJoining(ctx); err != nil {
		return err
	}
	s.assemble(cmp.Or(s.cfg.FlushInterval, conn.Location.FlushInterval()))
	s.transport = s.newTransport()
	s.watch()
	s.serveWebAPIs()
	s.web.Show(s.console())
	return nil
}

func (s *server) assemble(flushInterval time.Duration) {
	s.quorum = spool.New(spool.Config{
		Folder: s.folder, Zone: s.cfg.Zone, Store: s.store.Segments, Archive: s.store.Snapshots.Progress, Bucket: s.bucket,
		Appender:      s.bucket,
		Salvager:      spoolSalvager{s},
		Gateways:      s.members.Gateways,
		PeerAt:        func(g leases.Lease) spool.Peer { return s.peers.At(g.Peer, g.Zone, g.Spool) },
		FlushInterval: flushInterval, Logger: s.log, Metrics: s.web.Metrics,
	})
	s.reader = reader.New(reader.Config{
		Views: s.store.Views, Index: s.store.Index, Bucket: s.bucket, Spools: s.quorum, Sharer: s.sharer,
		CacheBytes: s.cfg.CacheBytes, Logger: s.log, Metrics: s.web.Metrics,
	})
	writing := segmenter.Config{
		Journal: s.store.Commits, Writer: s.store.Segments,
		Bucket: s.bucket, Durable: s.reader.Keep, FlushInterval: flushInterval, MaxBufferedBytes: s.cfg.segmenterBytes(),
		Logger: s.log, Metrics: s.web.Metrics,
	}
	if s.folder != nil {
		writing.Spools = s.quorum
	}
	if s.location.CanAppend() {
		writing.AppendToBucket = s.quorum.AppendToBucket
	}
	s.segmenter = segmenter.New(writing)
	s.groups = coordinator.New(coordinator.Config{
		Store: s.store, RoutedHere: s.members.Coordinates, InitialDelay: s.cfg.GroupInitialDelay, Logger: s.log, Metrics: s.web.Metrics,
		Alive: s.members.Alive, Reader: s.reader, DeadLetters: &deadletter.Writer{Topics: s.store.Topics, Reader: s.reader, Segmenter: s.segmenter},
	})
	s.owners = &owners.Owners{Local: s.groups, Members: s.members, PeerAt: s.peerAt}
	s.meter, s.traffic = meter.New(time.Now()), meter.NewCluster(s.members.Gateways, s.trafficOf)
}

func (s *server) close() {
	if s.folder != nil {
		_ = s.folder.Close() // Nothing is lost if this fails: all that the spool acknowledged is synced.
	}
	if s.peers != nil {
		s.peers.Close()
	}
	if s.store != nil {
		s.store.Close()
	}
}

// serve runs the gateway's parts until ctx ends or one of them fails, and then drains. The parts outlive ctx, because the drain
// needs them.
func (s *server) serve(ctx context.Context) error {
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error { return s.store.Run(running, s.members.RoutedHere) })
	for _, run := range []func(context.Context) error{
		s.members.Run, s.bucket.Await, s.servePeers, s.sendHints, s.quorum.Run, s.segmenter.Run, s.reader.Run, s.groups.Run, s.recordLoad,
		s.archiver.Run, s.watcher.Run, s.recordLag,
	} {
		parts.Go(func() error { return run(running) })
	}

	err := s.createOffsetsTopic(running)
	if err == nil {
		for i, l := range s.listeners {
			s.conns.Go(func() { s.transport.Serve(running, l, i, s.encryption(l)) })
		}
		s.announce()
		<-ctx.Done()
		err = s.leave(running)
	}
	stop()
	s.conns.Wait()
	failure := parts.Wait()
	if failure == nil {
		failure = s.archiveLeaving(running)
	}
	return errors.Join(err, failure)
}

func (s *server) announce() {
	info := Info{NodeID: s.members.NodeID(), HTTP: s.web.Addr, Web: s.web.WebAddr, Peer: s.peerListener.Addr().String()}
	for _, l := range s.listeners {
		info.Listeners = append(info.Listeners, l.Addr().String())
		for _, text := range s.warnings(l, s.store.Policy.Current()) {
			s.log.Warn(text, "listen", l.Addr())
		}
	}
	if !s.listeners[0].OnLoopback() && s.peerListener.OnLoopback() && s.cfg.PeerAdvertise == "" {
		s.log.Warn("gateways on other machines cannot reach this one; give it --peer", "peer", info.Peer)
	}
	s.web.WarnIfExposed(s.store.Policy.Current().Secured())
	s.web.Ready.Store(true)
	s.log.Info("gateway ready", "node", info.NodeID, "kafka", strings.Join(info.Listeners, ","), "http", info.HTTP, "peer", info.Peer, s.web.LogAttr())
	if s.cfg.Ready != nil {
		s.cfg.Ready(info)
	}
}

func (s *server) closeListeners() {
	for _, l := range s.listeners {
		_ = l.Close() // It fails only if the drain has closed it already.
	}
}
