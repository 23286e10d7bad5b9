package simulation

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/silt/silt/cluster/salvage"
	"github.com/silt/silt/internal/peer"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/internal/testkit/disktest"
	"github.com/silt/silt/metadata/leases"
	"github.com/silt/silt/segmenter"
	"github.com/silt/silt/segmenter/spool"
)

// bufferedBytes is so little that lanes get crowded, writes take the express lane, and some find no room.
const bufferedBytes = 20 << 10

const (
	clusterID     = "simulation"
	flushInterval = 250 * time.Millisecond
	drainTimeout  = 8 * time.Second
)

// A gateway is the product's write path and spool, put together as package gateway does.
type gateway struct {
	*process
	folder    *spool.Folder
	quorum    *spool.Quorum
	segmenter *segmenter.Segmenter
	live      atomic.Pointer[[]leases.Lease]
}

func (p *process) serve() {
	defer p.kill()
	if !p.join() {
		return
	}
	// A long outage of the bucket fills the smaller spool.
	folder, err := spool.OpenFolder(mount{p.disk.Load(), p}, spoolDir, clusterID, oneOf(p.luck, []int64{16 << 10, 1 << 20}))
	g := &gateway{process: p, folder: folder}
	if err != nil || g.renew(false) != nil {
		return
	}
	logger := slog.New(slog.DiscardHandler)
	g.quorum = spool.New(spool.Config{
		Folder: folder, Zone: p.zone, Store: p, Archive: p.Archive, Bucket: p.reachBucket(), Appender: p.reachBucket(),
		Gateways:      func() []leases.Lease { return *g.live.Load() },
		PeerAt:        func(l leases.Lease) spool.Peer { return remote{p, p.gateways[l.NodeID], l.Spool} },
		FlushInterval: flushInterval, Salvager: salvager{g}, Logger: logger,
	})
	writing := segmenter.Config{
		Journal: p, Writer: p, Bucket: p.reachBucket(), Spools: g.quorum, Durable: func(segment.ID, int64, []byte) {},
		FlushInterval: flushInterval, MaxBufferedBytes: bufferedBytes, Logger: logger,
	}
	if p.folder {
		writing.AppendToBucket, writing.Streak = g.quorum.AppendToBucket, 1 // The producers here pause too often for a longer streak.
	}
	g.segmenter = segmenter.New(writing)
	go func() { _ = g.quorum.Run(p.ctx) }() // Neither Run returns an error.
	go func() { _ = g.segmenter.Run(p.ctx) }()
	p.serving.Store(g)
	go p.watch()
	go p.keepArchiving()

	for leaving := false; sleep(p.ctx, time.Second); {
		if draining := p.draining.Load(); g.renew(draining) == nil && draining && !leaving {
			leaving = true
			go g.drain()
		}
	}
}

func (g *gateway) renew(draining bool) error {
	own := leases.Lease{Process: g.id, Writer: g.Writer(), Zone: g.zone, Spool: g.folder.ID(), Draining: draining}
	for g.gateways[own.NodeID] != g.machine {
		own.NodeID++
	}
	live, err := query(g.ctx, g.process, func(db *database) ([]leases.Lease, error) { return db.renew(own), nil })
	if err == nil {
		g.live.Store(&live)
	}
	return err
}

// drain empties the spool and ends the process. If the spool reports that it is empty, the machine's disk is replaced, so
// anything that was still needed on it shows up as lost.
func (g *gateway) drain() {
	defer g.kill()
	ctx, cancel := context.WithTimeout(g.ctx, drainTimeout)
	defer cancel()
	g.quorum.Leave()
	if g.quorum.AwaitEmpty(ctx) == nil && g.ctx.Err() == nil {
		g.note("%s has drained, and gets a new disk", g.name)
		g.disk.Store(disktest.New())
	}
}

// A remote is a spool as another gateway calls it.
type remote struct {
	from  *process
	to    *machine
	spool segment.SpoolID
}

func ask[T any](ctx context.Context, r remote, serve func(context.Context, peer.Spool) (T, error)) (T, error) {
	return call(ctx, r.from, route{2 * time.Millisecond, []*link{&r.from.toPeers, &r.to.fromPeers}}, func() (none T, _ error) {
		p := r.to.running.Load()
		p.awake()
		g := p.serving.Load()
		if g == nil || p.ctx.Err() != nil || g.folder.ID() != r.spool {
			return none, peer.ErrRefused
		}
		result, err := serve(p.ctx, g.quorum.Own())
		if p.ctx.Err() != nil {
			return none, errLost
		}
		return result, err
	})
}

func (r remote) tell(ctx context.Context, serve func(context.Context, peer.Spool) error) error {
	_, err := ask(ctx, r, func(ctx context.Context, s peer.Spool) (struct{}, error) { return struct{}{}, serve(ctx, s) })
	return err
}

func (r remote) Append(ctx context.Context, at segment.Range, body io.Reader) error {
	data, err := io.ReadAll(body)
	if err != nil {
		return err
	}
	return r.tell(ctx, func(ctx context.Context, s peer.Spool) error { return s.Append(ctx, at, bytes.NewReader(data)) })
}

func (r remote) Read(ctx context.Context, at segment.Range) ([]byte, error) {
	return ask(ctx, r, func(ctx context.Context, s peer.Spool) ([]byte, error) { return s.Read(ctx, at) })
}

func (r remote) Repair(ctx context.Context, id segment.ID) error {
	return r.tell(ctx, func(ctx context.Context, s peer.Spool) error { return s.Repair(ctx, id) })
}

func (r remote) Probe(ctx context.Context) error {
	return r.tell(ctx, func(ctx context.Context, s peer.Spool) error { return s.Probe(ctx) })
}

func (remote) Silent() bool { return false }

func (r remote) ID() segment.SpoolID { return r.spool }

func (remote) Live() bool { return true }

func (r remote) List(ctx context.Context) (map[segment.ID]int64, error) {
	sizes, err := ask(ctx, r, func(ctx context.Context, s peer.Spool) (map[segment.ID]int64, error) {
		return s.(salvage.Copies).List(ctx)
	})
	if err != nil {
		r.from.unanswered.Add(1)
	}
	return sizes, err
}
