package queue

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/sharestate"
)

// A record is what the model knows of one offset.
type record struct {
	status     sharestate.Status
	deliveries int16
	holder     sharestate.Holder
	until      time.Time
	void       bool // It is not in the log, so the partition may finish it whenever it likes.
}

// A model does to each record by itself what a Partition does to runs, and checks that the two agree.
type model struct {
	*testing.T
	*Partition
	rand    *rand.Rand
	rules   Rules
	now     time.Time
	records []record
	batches []sharestate.Range
	stored  []byte
}

func newModel(t *testing.T, seed uint64) *model {
	m := &model{T: t, Partition: New(0), rand: rand.New(rand.NewPCG(seed, 0)), now: time.Unix(1, 0)}
	m.rules = Rules{LockDuration: 30 * time.Second, DeliveryLimit: int16(2 + m.rand.IntN(5)), MaxLocks: 20, Renewable: true, DeadLetters: seed%2 == 0}
	for len(m.records) < 200 {
		from, size, void := len(m.records), 1+m.rand.IntN(8), m.rand.IntN(5) == 0 && len(m.records) < 150
		m.records = append(m.records, slices.Repeat([]record{{void: void}}, size)...)
		if !void {
			m.batches = append(m.batches, sharestate.Range{From: ledger.Offset(from), To: ledger.Offset(from + size)})
		}
	}
	return m
}

func (m *model) anyHolder() sharestate.Holder {
	return sharestate.Holder{Member: fmt.Sprint(m.rand.IntN(2)), Gateway: m.rand.Int64N(2)}
}

func (m *model) fetch() {
	want := Appetite{MaxRecords: 1 + m.rand.Int64N(15), Exact: m.rand.IntN(2) == 0, BatchSize: 4}
	offer := m.Offer(m.rules, ledger.Offset(len(m.records)), want.MaxRecords)
	if offer.Records == 0 {
		return
	}
	if m.rand.IntN(4) == 0 { // Another member was quicker, so the offer is stale.
		offer.From = max(offer.From-10, 0)
	}
	read := Reading{Range: sharestate.Range{From: offer.From}}
	for _, b := range m.batches {
		if b.To > offer.From && (b.From < offer.To || read.Batches == nil) {
			read.Batches, read.To = append(read.Batches, b), b.To
		}
	}
	holder, total := m.anyHolder(), int64(0)
	for _, d := range m.Acquire(m.now, m.rules, holder, read, want) {
		total += d.Len()
		for offset := d.From; offset < d.To; offset++ {
			r := &m.records[offset]
			const longestBatch = 8
			beyond := d.Count == 1 && int64(offset-m.start) >= m.rules.MaxLocks+longestBatch
			if r.status != sharestate.Available || r.void || d.Count != r.deliveries+1 || d.Count > m.rules.DeliveryLimit || beyond {
				m.Fatalf("%+v has offset %d, which is %+v", d, offset, *r)
			}
			*r = record{status: sharestate.Acquired, deliveries: d.Count, holder: holder, until: m.now.Add(m.rules.LockDuration)}
		}
	}
	if want.Exact && total > want.MaxRecords {
		m.Fatalf("got %d records for %+v", total, want)
	}
}

func (m *model) giveUp(r *record, why sharestate.Status) {
	r.status = sharestate.Done
	if m.rules.DeadLetters {
		r.status = why
	}
}

func (m *model) release(r *record) {
	r.status = sharestate.Available
	if r.deliveries >= m.rules.DeliveryLimit {
		m.giveUp(r, sharestate.Exhausted)
	}
}

func (m *model) acknowledge() {
	first := max(int(m.start)-2+m.rand.IntN(25), 0)
	last := min(first+m.rand.IntN(4), len(m.records)-1)
	if first > last {
		return
	}
	ack, member, held := Acknowledgement{First: ledger.Offset(first), Last: ledger.Offset(last)}, m.anyHolder().Member, true
	for offset := first; offset <= last; offset++ {
		ack.Types = append(ack.Types, int8(m.rand.IntN(5)))
		r := m.records[offset]
		held = held && (offset < int(m.start) || r.status == sharestate.Acquired && r.holder.Member == member)
	}
	if refused := m.Acknowledge(m.now, m.rules, member, []Acknowledgement{ack}); (refused == nil) != held {
		m.Fatalf("%+v by member %s got %v", ack, member, refused)
	}
	for i, verdict := range ack.Types {
		switch r := &m.records[first+i]; {
		case !held || r.status != sharestate.Acquired:
		case verdict == Release:
			m.release(r)
		case verdict == Reject:
			m.giveUp(r, sharestate.Rejected)
		case verdict == Renew:
			r.until = m.now.Add(m.rules.LockDuration)
		default:
			r.status = sharestate.Done
		}
	}
}

func (m *model) eachHeld(change func(*record)) {
	for i := range m.records {
		if m.records[i].status == sharestate.Acquired {
			change(&m.records[i])
		}
	}
}

func (m *model) wait() {
	m.now = m.now.Add(time.Duration(m.rand.IntN(10)) * time.Second)
	m.Expire(m.now, m.rules)
	m.eachHeld(func(r *record) {
		if !r.until.After(m.now) {
			m.release(r)
		}
	})
}

func (m *model) endSession() {
	holder := m.anyHolder()
	m.EndSession(m.rules, holder)
	m.eachHeld(func(r *record) {
		if r.holder == holder {
			m.release(r)
		}
	})
}

func (m *model) post() {
	for _, run := range m.Letters() {
		m.Posted([]sharestate.Range{run.Range})
		for offset := run.From; offset < run.To; offset++ {
			m.records[offset].status = sharestate.Done
		}
	}
}

func (m *model) trim() {
	logStart := min(int(m.start)+m.rand.IntN(4), len(m.records))
	m.Trim(ledger.Offset(logStart))
	for i := range logStart {
		if !m.records[i].status.AwaitsLetter() {
			m.records[i].status = sharestate.Done
		}
	}
}

// move hands the partition to another owner, or has one take it over with only what was stored.
func (m *model) move() {
	packed, crashed := m.State(true).Pack(), m.rand.IntN(2) == 0
	if crashed {
		packed = m.stored
	}
	state, err := sharestate.Unpack(packed)
	if err != nil {
		m.Fatal(err)
	}
	m.Partition = Restore(state)
	m.RestartLocks(m.now, m.rules)
	m.eachHeld(func(r *record) {
		r.until = m.now.Add(m.rules.LockDuration)
		if crashed {
			r.status, r.deliveries = sharestate.Available, r.deliveries-1
		}
	})
}

// compare also stores the state if the partition asks for that.
func (m *model) compare() {
	if dirty, _ := m.TakeChanges(); dirty {
		m.stored = m.State(false).Pack()
	}
	state := m.State(true)
	for i, want := range m.records {
		got := sharestate.Run{}
		if i < int(state.Start) {
			got.Status = sharestate.Done
		}
		for _, r := range state.Runs {
			if int(r.From) <= i && i < int(r.To) {
				got = r
			}
		}
		same := got.Status == want.status && (got.Status == sharestate.Done || got.Deliveries == want.deliveries)
		if !same && !want.void || got.Status == sharestate.Acquired && got.Holder != want.holder {
			m.Fatalf("offset %d is %+v, want %+v", i, got, want)
		}
	}
}

func TestEveryRecordFaresAsItWouldByItselfAndTheQueueEmpties(t *testing.T) {
	for seed := range uint64(40) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := newModel(t, seed)
			m.compare()
			steps := slices.Concat(slices.Repeat([]func(){m.fetch, m.acknowledge, m.acknowledge}, 4), []func(){m.wait, m.endSession, m.post, m.trim, m.move})
			for n := 0; int(m.start) < len(m.records); n++ {
				if n == 20_000 {
					t.Fatalf("the queue is stuck at %+v", m.State(true))
				}
				steps[m.rand.IntN(len(steps))]()
				m.compare()
			}
		})
	}
}

func TestAHugeBatchIsDeliveredInParts(t *testing.T) {
	whole, rules := sharestate.Range{To: 1 << 30}, Rules{MaxLocks: 100, DeliveryLimit: 5}
	got := New(0).Acquire(time.Unix(1, 0), rules, sharestate.Holder{}, Reading{whole, []sharestate.Range{whole}}, Appetite{MaxRecords: 1})
	if len(got) != 1 || got[0].Len() != rules.MaxLocks+maxOvershoot {
		t.Fatalf("got %+v", got)
	}
}

func TestOnlySoManyStrandedRecordsArePassedOver(t *testing.T) {
	p, whole, rules := New(0), sharestate.Range{To: 1 << 30}, Rules{MaxLocks: 4000, DeliveryLimit: 5}
	for gateway := range int64(20) {
		holder := sharestate.Holder{Member: "restless", Gateway: gateway}
		p.Strand(holder)
		p.Acquire(time.Unix(1, 0), rules, holder, Reading{whole, []sharestate.Range{whole}}, Appetite{MaxRecords: 4000, Exact: true})
	}
	if want := ledger.Offset(maxStranded/4000+1) * 4000; p.end() != want {
		t.Fatalf("records were delivered up to offset %d, want %d", p.end(), want)
	}
	p.Expire(time.Unix(2, 0), rules)
	if !p.Idle() {
		t.Fatalf("stranded deliveries have counted: %+v", p.State(true))
	}
}
