package compactor

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/silt/silt/internal/batch"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/journal"
)

// A modelLog is everything that was ever written to a partition.
type modelLog struct {
	ledger.Partition
	compacted, expires bool
	records            []modelRecord
	trimmed            ledger.Offset
}

type modelRecord struct {
	record
	expired bool
	fate    *ledger.State
}

type model struct {
	*rig
	*rand.Rand
	logs    []*modelLog
	senders []*sender
	fates   map[*sender]*ledger.State
	written int
	apart   bool // Some segments hold only one partition, and so may be left in place.
}

func TestRandomWorkAndCrashesNeverChangeWhatAReaderMaySee(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := newModel(t, seed)
			first, second := m.worker(), m.worker()
			first.sizes.keys = 400 + m.IntN(2000) // Some passes run out of memory.
			if seed%2 == 0 {
				first.sizes.spill = 0
			}
			if seed%3 == 0 {
				first.turn = 0
			}
			first.sizes.smallGet = int64(seed%2) << 20
			if seed >= 3 {
				first.sizes.largeSlice, m.apart = 150, true
			}
			for range 40 {
				for range m.IntN(8) {
					m.act()
				}
				m.disturb(first, second)
				first.round()
				first.collect()
				m.verify()
			}
			for _, s := range m.senders {
				m.finish(s, true)
			}
			first.after = nil
			first.runUntilIdle()
			m.verify()
			m.verifyIdle()
		})
	}
}

func newModel(t *testing.T, seed uint64) *model {
	m := &model{rig: newRig(t), Rand: rand.New(rand.NewPCG(seed, 0)), fates: map[*sender]*ledger.State{}}
	const hour = "3600000"
	m.logs = []*modelLog{
		{Partition: m.topic("kept")},
		{Partition: m.topic("expiring", "retention.ms", hour), expires: true},
		{Partition: m.compacted("table", "delete.retention.ms", "0"), compacted: true},
		{Partition: m.compacted("windows", "delete.retention.ms", "0", "cleanup.policy", "compact,delete", "retention.ms", hour), compacted: true, expires: true},
	}
	m.senders = []*sender{nil, nil, m.transactor("a"), m.transactor("b")}
	return m
}

func (m *model) act() {
	l, s := m.logs[m.IntN(len(m.logs))], m.senders[m.IntN(len(m.senders))]
	switch n := m.IntN(20); {
	case n < 4:
		m.finish(s, n < 2)
	case n == 4 && !l.compacted:
		l.trimmed = max(l.trimmed, ledger.Offset(m.Int64N(int64(m.log(l.Partition).Head)/2+1)))
		_, err := m.store.Topics.Trim(m.Context(), []journal.Trim{{Partition: l.Partition, Before: l.trimmed}})
		m.check(err)
	default:
		m.send(s)
	}
}

func (m *model) finish(s *sender, commit bool) {
	if fate := m.fates[s]; s != nil && fate != nil {
		m.end(s, commit)
		*fate = ledger.Aborted
		if commit {
			*fate = ledger.Committed
		}
		delete(m.fates, s)
	}
}

func (m *model) send(by *sender) {
	fate := new(ledger.Committed)
	if by != nil {
		if m.fates[by] == nil {
			m.fates[by] = new(ledger.Ongoing)
		}
		fate = m.fates[by]
	}
	var sends []send
	for _, l := range m.logs {
		s := send{to: l.Partition, by: by, timestamp: ancient, codec: batch.Codec(m.IntN(5))}
		if m.written > 300+m.IntN(300) {
			s.timestamp = future
		}
		for range 1 + m.IntN(4) {
			text := fmt.Sprint("k", m.IntN(1+m.IntN(40)))
			m.written++
			if m.IntN(5) > 0 {
				text += fmt.Sprintf("=<%d>%s", m.written, strings.Repeat("x", m.IntN(200)))
			}
			s.records = append(s.records, text)
		}
		sends = append(sends, s)
	}
	var verdicts []ledger.Verdict
	together := len(sends)
	if m.apart {
		together = 1 + m.IntN(2)
	}
	for some := range slices.Chunk(sends, together) {
		_, more := m.produce(some...)
		verdicts = append(verdicts, more...)
	}
	for i, l := range m.logs {
		for j, text := range sends[i].records {
			at := verdicts[i].Offset + ledger.Offset(j)
			l.records = append(l.records, modelRecord{record{at, text}, l.expires && sends[i].timestamp == ancient, fate})
		}
	}
}

// disturb has a worker crash at one of its next requests, or be paused there while another works.
func (m *model) disturb(w, other *worker) {
	countdown, crash := m.IntN(30), m.IntN(2) == 0
	w.after = func(string) error {
		countdown--
		if countdown > 0 {
			return nil
		}
		if crash {
			return errors.New("crashed")
		}
		if countdown == 0 {
			other.runUntilIdle()
		}
		return nil
	}
}

func keyOf(r record) string { return strings.Split(r.text, "=")[0] }

func (m *model) verify() {
	for i, l := range m.logs {
		log, seen := m.log(l.Partition), m.read(l.Partition, 1+m.Int64N(3000))
		var committed []record
		for _, r := range l.records {
			switch {
			case r.offset >= log.Start && r.offset < log.Stable() && *r.fate == ledger.Committed:
				committed = append(committed, r.record)
			case r.offset < log.Start && r.offset >= l.trimmed && !r.expired && (!l.compacted || *r.fate == ledger.Committed && !l.superseded(r)):
				m.Fatalf("log %d starts at %d, past %v", i, log.Start, r.record)
			}
		}
		if !l.compacted {
			m.want(fmt.Sprint("log ", i), seen, committed)
			continue
		}
		m.want(fmt.Sprint("the table of log ", i), table(seen), table(committed))
		for _, r := range seen {
			at := slices.Index(committed, r)
			if at < 0 {
				m.Fatalf("log %d shows %v, which was not committed there", i, r)
			}
			committed = committed[at+1:]
		}
	}
}

// superseded reports whether key compaction may have removed a record.
func (l *modelLog) superseded(r modelRecord) bool {
	return !strings.Contains(r.text, "=") || slices.ContainsFunc(l.records, func(later modelRecord) bool {
		return later.offset > r.offset && *later.fate == ledger.Committed && keyOf(later.record) == keyOf(r.record)
	})
}

func table(records []record) map[string]record {
	latest := map[string]record{}
	for _, r := range records {
		latest[keyOf(r)] = r
		if keyOf(r) == r.text {
			delete(latest, r.text)
		}
	}
	return latest
}

// verifyIdle checks that the compactor has also done its work.
func (m *model) verifyIdle() {
	m.wantNoGarbage()
	for i, l := range m.logs {
		seen := m.read(l.Partition, 1<<20)
		const lastBatch = 4
		if l.compacted && len(seen) > len(table(seen))+lastBatch {
			m.Errorf("log %d has %d records for %d keys", i, len(seen), len(table(seen)))
		}
		start := m.log(l.Partition).Start
		if slices.ContainsFunc(l.records, func(r modelRecord) bool { return r.offset == start && r.expired }) && !l.compacted {
			m.Errorf("log %d starts at %d, which has expired", i, start)
		}
	}
}
