package simulation

import (
	"context"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/silt/silt/internal/disk"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/internal/testkit/disktest"
)

const spoolDir = "/spool"

// A machine runs one process after another.
type machine struct {
	*world
	name, zone string
	job        func(*process)
	db         *database // Only the compactor of a clone has another than the world's.

	disk                   atomic.Pointer[disktest.FS]
	running                atomic.Pointer[process]
	downUntil, pausedUntil atomic.Pointer[time.Time]

	toDatabase, toBucket, toDisk, toPeers, fromPeers link
}

func (w *world) machines() []*machine { return slices.Concat(w.gateways, w.compactors) }

// supervise runs processes until ctx ends.
func (m *machine) supervise(ctx context.Context) {
	for ctx.Err() == nil {
		p := m.newProcess(ctx)
		m.running.Store(p)
		go m.job(p)
		<-p.ctx.Done()
		time.Sleep(100 * time.Millisecond)
		if until := m.downUntil.Load(); until != nil {
			sleep(ctx, time.Until(*until))
		}
	}
}

// copies lists the segments in the spool.
func (m *machine) copies() (paths []string) {
	fsys := m.disk.Load()
	folders, _ := fsys.List(spoolDir) // There may be none yet.
	for _, folder := range folders {
		names, _ := fsys.List(filepath.Join(spoolDir, folder))
		for _, name := range names {
			if _, ok := segment.ParseID(name); ok {
				paths = append(paths, filepath.Join(spoolDir, folder, name))
			}
		}
	}
	return paths
}

// A process is a gateway, a compactor or a recovery. It stands in for its metadata.Store.
type process struct {
	*machine
	ctx            context.Context
	kill           context.CancelFunc
	id             int64
	writer, issued atomic.Int64
	draining       atomic.Bool
	serving        atomic.Pointer[gateway]

	entered, forgottenThrough atomic.Int64  // The incarnation that it has entered, and that one's last producer id before a jump.
	unanswered                atomic.Int64  // Counts the spools that a recovery could not list.
	refused                   chan struct{} // Says that the database has refused one of its transactions.

	viewing sync.Mutex // Guards views. It is locked after the database's lock and after the segmenter's.
	views   [shards]*ledger.View
}

func (m *machine) newProcess(ctx context.Context) *process {
	p := &process{machine: m, id: m.names.Add(1), refused: make(chan struct{}, 1)}
	p.ctx, p.kill = context.WithCancel(ctx)
	p.entered.Store(-1)
	return p
}

// awake returns when the process is not paused.
func (p *process) awake() {
	if until := p.pausedUntil.Load(); until != nil {
		time.Sleep(time.Until(*until))
	}
}

func (p *process) Writer() segment.WriterID { return segment.WriterID(p.writer.Load()) }

func (p *process) NextSegment() segment.ID {
	return segment.ID{Writer: p.Writer(), Number: p.issued.Add(1)}
}

// A mount is a disk as one process sees it. It is slow, sometimes fails, and cannot be changed once the process is dead.
type mount struct {
	disk.FS
	p *process
}

func (m mount) Create(path string) (disk.File, error) { return m.open(m.FS.Create, path) }

func (m mount) Open(path string) (disk.File, error) { return m.open(m.FS.Open, path) }

func (m mount) open(open func(string) (disk.File, error), path string) (disk.File, error) {
	if err := m.p.ctx.Err(); err != nil {
		return nil, err
	}
	f, err := open(path)
	return mountedFile{f, m.p}, err
}

func (m mount) Rename(from, to string) error {
	if err := m.p.ctx.Err(); err != nil {
		return err
	}
	return m.FS.Rename(from, to)
}

func (m mount) Remove(path string) error {
	if err := m.p.ctx.Err(); err != nil {
		return err
	}
	return m.FS.Remove(path)
}

type mountedFile struct {
	disk.File
	p *process
}

func (f mountedFile) Write(data []byte) (int, error) {
	if err := f.p.ctx.Err(); err != nil {
		return 0, err
	}
	return f.File.Write(data)
}

func (f mountedFile) Sync() error {
	if err := f.p.travel(route{3 * time.Millisecond, []*link{&f.p.toDisk}}); err != nil || f.p.ctx.Err() != nil {
		return errLost
	}
	return f.File.Sync()
}
