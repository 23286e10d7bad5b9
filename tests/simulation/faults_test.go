package simulation

import (
	"errors"
	"path/filepath"
	"testing/synctest"
	"time"

	"github.com/silt/silt/internal/disk"
	"github.com/silt/silt/internal/testkit/disktest"
)

// A fault strikes a gateway, unless its name says otherwise, and is over at a given time.
type fault struct {
	name   string
	strike func(m *machine, until time.Time)
}

var faults = []fault{
	{"crash", (*machine).crash},
	{"pause", (*machine).pause},
	{"drain", func(m *machine, _ time.Time) { m.running.Load().draining.Store(true) }},
	{"power loss", (*machine).losePower},
	{"power loss everywhere", func(m *machine, until time.Time) {
		for _, g := range m.gateways {
			g.losePower(until)
		}
	}},
	{"a compactor's crash", func(m *machine, until time.Time) { oneOf(m.schedule, m.compactors).crash(until) }},
	{"a compactor's pause", func(m *machine, until time.Time) { oneOf(m.schedule, m.compactors).pause(until) }},
	{"trouble with its disk", troubleWith(func(m *machine) *link { return &m.toDisk })},
	{"trouble calling peers", troubleWith(func(m *machine) *link { return &m.toPeers })},
	{"trouble being called", troubleWith(func(m *machine) *link { return &m.fromPeers })},
	{"trouble reaching Postgres", troubleWith(func(m *machine) *link { return &m.toDatabase })},
	{"trouble reaching the bucket", troubleWith(func(m *machine) *link { return &m.toBucket })},
	{"trouble with Postgres, for all", troubleWith(func(m *machine) *link { return &m.db.link })},
	{"trouble with the bucket, for all", troubleWith(func(m *machine) *link { return &m.bucket.link })},
}

// losses are the faults that destroy copies. Two copies survive only one such fault, so a schedule has only one.
var losses = []fault{{"a wiped disk", (*machine).wipe}, {"a torn spool", (*machine).tear}}

// inflictFaults strikes with faults at random times, which may overlap, and returns when the last is over.
func (w *world) inflictFaults() {
	count := 4 + w.schedule.IntN(10)
	loss, over := w.schedule.IntN(count), time.Now()
	// Half of the schedules begin with an outage of the bucket, because most bugs in the spools show only while they hold
	// segments for a while.
	if w.schedule.IntN(2) == 0 {
		over = over.Add(upTo(w.schedule, 20*time.Second))
		w.note("the bucket is down until %v", over.Sub(w.began))
		w.bucket.trouble.Store(&trouble{until: over, losesOneIn: 1})
	}
	// A schedule uses only some kinds of fault, so that each comes often enough to overlap with the others.
	kinds := w.schedule.Perm(len(faults))[:2+w.schedule.IntN(len(faults)-1)]
	for i := range count {
		time.Sleep(upTo(w.schedule, 2*time.Second))
		synctest.Wait() // Now no goroutine is between checking that its process lives and acting on that.
		f, m := faults[oneOf(w.schedule, kinds)], oneOf(w.schedule, w.gateways)
		if i == loss {
			f = oneOf(w.schedule, losses)
		}
		until := time.Now().Add(upTo(w.schedule, oneOf(w.schedule, []time.Duration{time.Second, 12 * time.Second})))
		w.note("%s: %s until %v", m.name, f.name, until.Sub(w.began))
		f.strike(m, until)
		if until.After(over) {
			over = until
		}
	}
	time.Sleep(time.Until(over))
}

func (m *machine) crash(until time.Time) {
	m.downUntil.Store(&until)
	m.running.Load().kill()
}

func (m *machine) pause(until time.Time) { m.pausedUntil.Store(&until) }

func (m *machine) losePower(until time.Time) {
	m.crash(until)
	m.disk.Load().PowerLoss()
}

func (m *machine) wipe(until time.Time) {
	m.crash(until)
	m.disk.Store(disktest.New())
}

// tear cuts some copies short and flips a bit in the others.
func (m *machine) tear(until time.Time) {
	m.crash(until)
	fsys := m.disk.Load()
	for _, path := range m.copies() {
		data := make([]byte, must(fsys.Stat(path)).Size)
		must(must(fsys.Open(path)).ReadAt(data, 0))
		if at := m.luck.IntN(len(data) + 1); at == len(data) || m.luck.IntN(2) == 0 {
			data = data[:at]
		} else {
			data[at] ^= 0x10
		}
		must(0, disk.ChangeFolder(fsys, filepath.Dir(path), func() error {
			return errors.Join(fsys.Remove(path), disk.WriteFile(fsys, path, data))
		}))
	}
}

func troubleWith(of func(*machine) *link) func(*machine, time.Time) {
	return func(m *machine, until time.Time) {
		t := oneOf(m.schedule, []trouble{{losesOneIn: 1}, {losesOneIn: 3}, {losesOneIn: 10}, {delay: 700 * time.Millisecond}, {stalls: true}})
		t.until = until
		m.note("\tloses one in %d, delays by %v, stalls: %t", t.losesOneIn, t.delay, t.stalls)
		of(m).trouble.Store(&t)
	}
}
