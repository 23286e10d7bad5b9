// Package gateway serves the Kafka protocol. A gateway keeps nothing that another could not replace:
// records are in the bucket and their order is in Postgres.
package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/cluster"
	"github.com/silt/silt/internal/coordinator"
	"github.com/silt/silt/internal/reader"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/segmenter"
)

type server struct {
	cfg       Config
	log       *slog.Logger
	registry  *prometheus.Registry
	metrics   metrics
	listeners []listener
	ready     atomic.Bool

	clusterID string
	store     *metadata.Store
	members   *cluster.Membership
	segmenter *segmenter.Segmenter
	reader    *reader.Reader
	groups    *coordinator.Coordinator

	conns sync.WaitGroup
	drain drain
}

// Run serves clients until ctx ends, and then drains. It returns nil after a clean drain.
func Run(ctx context.Context, cfg Config) error {
	if err := cfg.complete(); err != nil {
		return err
	}
	s := &server{cfg: cfg, log: cfg.Logger, registry: prometheus.NewRegistry(), drain: newDrain()}
	s.metrics = newMetrics(s.registry)

	defer s.closeListeners()
	for i := range cfg.Listen {
		l, err := cfg.listen(i)
		if err != nil {
			return err
		}
		s.listeners = append(s.listeners, l)
	}
	web, err := net.Listen("tcp", cfg.HTTP)
	if err != nil {
		return fmt.Errorf("--http: %w", err)
	}
	defer s.serveHTTP(web)()

	err = s.open(ctx)
	if s.store != nil {
		defer s.store.Close()
	}
	if err != nil {
		if ctx.Err() != nil {
			return nil // Stopped before it served anyone.
		}
		return err
	}
	return s.serve(ctx, web.Addr().String())
}

// open connects to Postgres and the bucket, and joins the cluster.
func (s *server) open(ctx context.Context) error {
	location, err := bucket.Parse(s.cfg.Bucket)
	if err != nil {
		return err
	}
	if !s.cfg.NoMigrate {
		if err := metadata.Migrate(ctx, s.cfg.Postgres); err != nil {
			return err
		}
	}
	if s.store, err = metadata.Open(ctx, metadata.Config{URL: s.cfg.Postgres, Logger: s.log, Metrics: s.registry}); err != nil {
		return err
	}
	objects, err := bucket.Open(ctx, location, bucket.Options{Metrics: s.registry, Disk: s.cfg.disk})
	if err != nil {
		return err
	}
	if s.clusterID, err = cluster.Bind(ctx, s.store, objects, s.log); err != nil {
		return err
	}

	s.reader = reader.New(reader.Config{
		Store: s.store, Bucket: objects, CacheBytes: s.cfg.CacheBytes, Logger: s.log, Metrics: s.registry,
	})
	s.segmenter = segmenter.New(segmenter.Config{
		Journal: s.store, Bucket: objects, Uploaded: s.reader.Keep,
		FlushInterval: cmp.Or(s.cfg.FlushInterval, location.FlushInterval()), MaxBufferedBytes: s.cfg.MaxBufferedBytes,
		Logger: s.log, Metrics: s.registry,
	})

	join := cluster.Config{Store: s.store, NodeID: s.cfg.NodeID, Logger: s.log}
	for _, l := range s.listeners {
		join.Addresses = append(join.Addresses, l.advertised)
	}
	if s.members, err = cluster.Join(ctx, join); err != nil {
		return err
	}
	s.groups = coordinator.New(coordinator.Config{
		Store: s.store, RoutedHere: s.members.RoutedHere, InitialDelay: s.cfg.GroupInitialDelay, Logger: s.log, Metrics: s.registry,
	})
	return nil
}

// serve runs the gateway's parts. They outlive ctx, because the drain needs them.
func (s *server) serve(ctx context.Context, httpAddress string) error {
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	var parts errgroup.Group
	parts.Go(func() error { return s.store.Run(running, s.members.RoutedHere) })
	parts.Go(func() error { return s.members.Run(running) })
	parts.Go(func() error { return s.segmenter.Run(running) })
	parts.Go(func() error { return s.reader.Run(running) })
	parts.Go(func() error { return s.groups.Run(running) })

	err := s.createOffsetsTopic(running)
	if err == nil {
		for i := range s.listeners {
			s.conns.Go(func() { s.accept(running, i) })
		}
		s.announce(httpAddress)
		<-ctx.Done()
		err = s.drainClients(running)
	}
	stop()
	s.conns.Wait()
	return errors.Join(err, parts.Wait())
}

func (s *server) announce(httpAddress string) {
	info := Info{NodeID: s.members.NodeID(), HTTP: httpAddress}
	for _, l := range s.listeners {
		address := l.Addr().(*net.TCPAddr)
		info.Listeners = append(info.Listeners, address.String())
		if !address.IP.IsLoopback() {
			s.log.Warn("anyone who can reach this address can read and write every topic", "listen", address)
		}
	}
	s.ready.Store(true)
	s.log.Info("gateway ready", "node", info.NodeID, "kafka", strings.Join(info.Listeners, ","), "http", info.HTTP)
	if s.cfg.Ready != nil {
		s.cfg.Ready(info)
	}
}

func (s *server) closeListeners() {
	for _, l := range s.listeners {
		_ = l.Close() // It fails only if the drain has closed it already.
	}
}
