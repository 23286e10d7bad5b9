// Package gateway serves the Kafka protocol. A gateway keeps nothing that another could not replace:
// records are in the bucket and their order is in Postgres.
package gateway

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/internal/cluster"
	"github.com/silt/silt/internal/console"
	"github.com/silt/silt/internal/coordinator"
	"github.com/silt/silt/internal/reader"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/segmenter"
)

type server struct {
	cfg       Config
	log       *slog.Logger
	web       *console.Server
	metrics   metrics
	listeners []listener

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
	s := &server{cfg: cfg, log: cfg.Logger, drain: newDrain()}
	defer s.closeListeners()
	for i := range cfg.Listen {
		l, err := cfg.listen(i)
		if err != nil {
			return err
		}
		s.listeners = append(s.listeners, l)
	}
	var err error
	if s.web, err = console.Start(cfg.HTTP, s.log); err != nil {
		return err
	}
	defer s.web.Stop()
	s.metrics = newMetrics(s.web.Metrics)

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
	return s.serve(ctx)
}

// open connects to Postgres and the bucket, and joins the cluster.
func (s *server) open(ctx context.Context) error {
	conn, err := cluster.Connect(ctx, cluster.Endpoints{
		Postgres: s.cfg.Postgres, Bucket: s.cfg.Bucket, NoMigrate: s.cfg.NoMigrate, Logger: s.log, Metrics: s.web.Metrics, Disk: s.cfg.disk,
	})
	if err != nil {
		return err
	}
	s.store, s.clusterID = conn.Store, conn.ID

	s.reader = reader.New(reader.Config{
		Store: s.store, Bucket: conn.Bucket, CacheBytes: s.cfg.CacheBytes, Logger: s.log, Metrics: s.web.Metrics,
	})
	s.segmenter = segmenter.New(segmenter.Config{
		Journal: s.store, Bucket: conn.Bucket, Uploaded: s.reader.Keep,
		FlushInterval: cmp.Or(s.cfg.FlushInterval, conn.Location.FlushInterval()), MaxBufferedBytes: s.cfg.MaxBufferedBytes,
		Logger: s.log, Metrics: s.web.Metrics,
	})

	join := cluster.Config{Store: s.store, NodeID: s.cfg.NodeID, Logger: s.log}
	for _, l := range s.listeners {
		join.Addresses = append(join.Addresses, l.advertised)
	}
	if s.members, err = cluster.Join(ctx, join); err != nil {
		return err
	}
	s.groups = coordinator.New(coordinator.Config{
		Store: s.store, RoutedHere: s.members.RoutedHere, InitialDelay: s.cfg.GroupInitialDelay, Logger: s.log, Metrics: s.web.Metrics,
	})
	return nil
}

// serve runs the gateway's parts. They outlive ctx, because the drain needs them.
func (s *server) serve(ctx context.Context) error {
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
		s.announce()
		<-ctx.Done()
		err = s.drainClients(running)
	}
	stop()
	s.conns.Wait()
	return errors.Join(err, parts.Wait())
}

func (s *server) announce() {
	info := Info{NodeID: s.members.NodeID(), HTTP: s.web.Addr}
	for _, l := range s.listeners {
		address := l.Addr().(*net.TCPAddr)
		info.Listeners = append(info.Listeners, address.String())
		if !address.IP.IsLoopback() {
			s.log.Warn("anyone who can reach this address can read and write every topic", "listen", address)
		}
	}
	s.web.Ready.Store(true)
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
