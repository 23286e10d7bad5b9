package memory_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/silt/silt/internal/access"
	"github.com/silt/silt/internal/configdef"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/internal/topicconfig"
	"github.com/silt/silt/metadata/groups"
	"github.com/silt/silt/metadata/internal/dbtest"
	"github.com/silt/silt/metadata/internal/storetest"
	"github.com/silt/silt/metadata/journal"
	"github.com/silt/silt/metadata/schemas"
	"github.com/silt/silt/metadata/segments"
	"github.com/silt/silt/metadata/shares"
)

// A workload is a seeded mix of everything that gateways decide, beside a compactor that deposits nothing.
type workload struct {
	*rig
	rand      *rand.Rand
	compactor *storetest.Process
	// pick chooses the gateway for the next request.
	pick func() *storetest.Process

	input, output *journal.Topic
	heads         [partitions]ledger.Offset // Of the input.
	spooled       map[*storetest.Process]*segments.Segment
	others        []*journal.Topic
	names         int

	consumers groups.Fence
	exists    bool // The consumers' group is stored.

	pipeline groups.Fence
	stages   [2]stage
	commits  []pipelineCommit
}

const partitions = 6

var seeds = flag.Uint64("seeds", 2, "how many seeded workloads each test runs")

// A stage is a producer that copies its half of the input's partitions to the output, exactly once.
type stage struct {
	*producer
	open *pipelineCommit
}

// A pipelineCommit is a transaction that has consumed an input partition up to an offset, and has written the record at outputAt.
type pipelineCommit struct {
	partition int
	upTo      ledger.Offset
	output    ledger.Partition
	outputAt  ledger.Offset
	producer  ledger.ProducerID
}

func newWorkload(t *testing.T, seed uint64) *workload {
	w := &workload{rig: newRig(t), rand: rand.New(rand.NewPCG(seed, 0)), spooled: map[*storetest.Process]*segments.Segment{}}
	t.Logf("seed %d", seed)
	w.compactor = w.start()
	w.pick = func() *storetest.Process { return []*storetest.Process{w.a, w.b, w.c}[w.rand.IntN(3)] }
	w.input, w.output = w.createTopic(w.a, "input", partitions), w.createTopic(w.b, "output", partitions)
	w.consumers, w.exists = w.newGroup(w.a, "consumers \x00\xff"), true
	w.pipeline = w.newGroup(w.b, "pipeline")
	for i := range w.stages {
		w.stages[i].producer = w.newProducer(w.a, fmt.Sprint("stage ", i))
	}
	for spool := range segment.SpoolID(3) {
		w.a.Lease(spool+1, false)
	}
	return w
}

func (w *workload) run(requests int) {
	mix := []func(*storetest.Process){
		w.produce, w.produce, w.produceSpooled, w.produceSpooled, w.produceSpooled, w.rotateSegment, w.process, w.process, w.process, w.process,
		w.commitOffset, w.commitOffset, w.acknowledge, w.changeGroup, w.changeTopics, w.changeSettings, w.changeSchemas, w.compact,
	}
	for range requests {
		mix[w.rand.IntN(len(mix))](w.pick())
	}
}

func (w *workload) inputBatch() ledger.Batch {
	i := w.rand.IntN(partitions)
	w.heads[i]++
	return storetest.Plain(w.input.Partitions[i])
}

func (w *workload) produce(p *storetest.Process) {
	batches := []ledger.Batch{w.inputBatch()}
	if len(w.others) > 0 {
		// An idempotent producer's first batch, and later its retry, which stores nothing.
		b := storetest.Sequenced(w.others[0].Partitions[0], 0)
		b.Producer = must(p.Producers.NewID(w.Context()))
		batches = append(batches, b)
		defer func() { must(p.Try(b)) }()
	}
	must(p.Try(batches...))
}

func (w *workload) produceSpooled(p *storetest.Process) {
	s := w.openSegment(p)
	s.Bytes += storetest.BatchBytes
	dbtest.Check(w, p.TrySpooled(s.ID, s.Bytes, w.inputBatch()))
}

func (w *workload) openSegment(p *storetest.Process) *segments.Segment {
	if w.spooled[p] == nil {
		w.spooled[p] = &segments.Segment{ID: p.Segments.NextSegment()}
		dbtest.Check(w, p.Segments.OpenSegment(w.Context(), w.spooled[p].ID, []segment.SpoolID{1, 2}))
	}
	return w.spooled[p]
}

func (w *workload) rotateSegment(p *storetest.Process) {
	holder := w.pick()
	sealed := holder.Seal(w.openSegment(p).ID)
	delete(w.spooled, p)
	switch {
	case sealed.LiveBytes == 0:
		dbtest.Check(w, holder.Segments.ForgetUnused(w.Context(), sealed.ID))
	case w.rand.IntN(3) == 0:
		dbtest.Check(w, holder.Segments.ChangeHolders(w.Context(), sealed, []segment.SpoolID{1, 3}, []segment.SpoolID{3}))
	default:
		dbtest.Check(w, holder.Segments.Finish(w.Context(), sealed, segments.Stored))
	}
}

func (w *workload) process(p *storetest.Process) {
	i := w.rand.IntN(len(w.stages))
	s := &w.stages[i]
	switch choice := w.rand.IntN(6); {
	case s.open == nil:
		partition, output := 2*w.rand.IntN(partitions/2)+i, w.output.Partitions[w.rand.IntN(partitions)]
		s.open = &pipelineCommit{partition: partition, upTo: w.heads[partition], output: output, producer: s.Producer}
		s.open.outputAt = must(p.Try(s.batch(output)))[0][0].Offset
		s.commitOffsets(w.pick(), w.pipeline, w.input, partition, s.open.upTo)
		return
	case choice == 0:
		s.producer = w.newProducer(p, s.id)
	case choice == 1:
		s.end(p, false)
	default:
		s.end(p, true)
		w.commits = append(w.commits, *s.open)
	}
	s.open = nil
}

func (w *workload) writeConsumers(p *storetest.Process, write groups.Write) {
	write.ID = w.consumers.Group
	if w.exists {
		write.Generation = new(w.consumers.Generation)
	} else if write.State == nil {
		write.State = &groups.StoredGroup{Generation: 1, Header: []byte("again")}
	}
	w.write(p, w.consumers, write)
	if w.exists = !write.Deleted || write.State != nil; write.State != nil {
		w.consumers.Generation = write.State.Generation
	}
}

func (w *workload) commitOffset(p *storetest.Process) {
	offsets := offsetAt(w.input, w.rand.IntN(partitions), ledger.Offset(w.rand.IntN(3)))
	for partition := range w.rand.IntN(2) * (8 + w.rand.IntN(4)) { // Enough for a block.
		maps.Copy(offsets, offsetAt(w.input, partition, ledger.Offset(w.rand.IntN(100))))
	}
	for _, key := range slices.SortedFunc(maps.Keys(offsets), func(a, b groups.TopicPartition) int { return int(a.Partition - b.Partition) }) {
		if offsets[key].Metadata = fmt.Sprint(w.rand.IntN(2)); w.rand.IntN(5*len(offsets)) == 0 {
			offsets[key] = nil
		}
	}
	w.writeConsumers(p, groups.Write{Offsets: offsets})
}

func (w *workload) acknowledge(p *storetest.Process) {
	key := shares.Key{Topic: w.input.ID, Partition: w.rand.Int32N(2)}
	changes := shares.Changes{States: map[shares.Key][]byte{key: {byte(w.rand.Int())}}}
	if w.rand.IntN(4) == 0 {
		changes.DeletedTopics = [][16]byte{w.input.ID}
	}
	w.writeConsumers(p, groups.Write{Shares: changes})
}

func (w *workload) changeGroup(p *storetest.Process) {
	state := &groups.StoredGroup{Generation: w.consumers.Generation + 1, Header: []byte{}, Members: map[string][]byte{
		fmt.Sprint(w.rand.IntN(3)): nil, fmt.Sprint(w.rand.IntN(3)): {byte(w.rand.Int())},
	}}
	switch w.rand.IntN(7) {
	case 0:
		w.writeConsumers(p, groups.Write{Deleted: true})
	case 1:
		w.writeConsumers(p, groups.Write{Deleted: true, State: state, Offsets: offsetAt(w.input, 0, 1)})
	case 2:
		w.writeConsumers(p, groups.Write{Expired: []groups.OffsetExpiry{{Topic: w.input.ID, All: w.rand.IntN(2) == 0}}})
	case 3:
		dbtest.Check(w, p.Groups.ReleaseClaims(w.Context(), []groups.Claim{w.consumers.Claim}))
		w.consumers.Claim = must(p.Groups.TakeOver(w.Context(), []ledger.Shard{w.consumers.Claim.Slot}))[0]
	default:
		w.writeConsumers(p, groups.Write{State: state})
	}
}

func (w *workload) changeTopics(p *storetest.Process) {
	switch choice := w.rand.IntN(4); {
	case choice == 0 || len(w.others) == 0:
		w.names++
		w.others = append(w.others, w.createTopic(p, fmt.Sprint("topic-", w.names), 1))
	case choice == 1:
		w.change(p, journal.Growth(w.others[0].ID, len(p.Topics.ByID(w.others[0].ID).Partitions)+1))
	case choice == 2:
		w.change(p, journal.Reconfiguration(w.others[0].ID, func(topicconfig.Overrides) (topicconfig.Overrides, error) {
			return []topicconfig.Overrides{nil, {"retention.ms": "1000"}}[w.rand.IntN(2)], nil
		}))
	default:
		w.change(p, journal.Deletion(w.others[0].ID))
		w.others = w.others[1:]
	}
}

func (w *workload) changeSettings(p *storetest.Process) {
	name := fmt.Sprint("user\xff", w.rand.IntN(3))
	if w.rand.IntN(3) == 0 {
		edit := groups.ConfigEdit{Group: name, Changes: []configdef.Change{{Name: "consumer.session.timeout.ms", Value: new("50000")}}}
		dbtest.Check(w, must(p.Groups.Configure(w.Context(), groups.SlotOf(name), []groups.ConfigEdit{edit}, false))[0])
		return
	}
	verifier := &access.Verifier{Iterations: 4096, Salt: []byte{byte(w.rand.Int())}, StoredKey: []byte("k"), ServerKey: []byte("s")}
	dbtest.Check(w, p.Policy.Change(w.Context(), func(now *access.Policy) access.Change {
		return access.Change{
			RemoveACLs: now.ACLs, AddACLs: []access.ACL{{Principal: name, Host: "*"}},
			Verifiers: map[access.Credential]*access.Verifier{{User: name, Mechanism: 1}: []*access.Verifier{nil, verifier}[w.rand.IntN(2)]},
			Quotas:    map[access.Quota]float64{{Rate: "producer_byte_rate"}: float64(w.rand.IntN(3)) / 2},
		}
	}))
}

func (w *workload) changeSchemas(p *storetest.Process) {
	s := must(p.Schemas.Subject(w.Context(), "orders-value"))
	switch n, choice := len(s.Versions), w.rand.IntN(5); {
	case choice == 0:
		dbtest.Check(w, p.Schemas.Configure(w.Context(), s, schemas.Settings{Level: "FULL", Normalize: []*bool{nil, new(true)}[w.rand.IntN(2)]}, false))
	case choice == 1 && n > 0:
		dbtest.Check(w, p.Schemas.Delete(w.Context(), s, s.Versions[n-1:], w.rand.IntN(2) == 0))
	default:
		r := schemas.Registration{Content: schemas.Content{Type: "AVRO", Text: fmt.Sprint(w.rand.IntN(4))}, Number: int32(n + 1)}
		if n > 0 && !s.Versions[0].Deleted {
			r.References = []schemas.Reference{{Name: "first", Subject: s.Name, Version: 1, ID: s.Versions[0].ID}}
		}
		must(p.Schemas.Register(w.Context(), s, r))
	}
}

// compact trims a partition that a gateway is serving, or folds the journals.
func (w *workload) compact(p *storetest.Process) {
	if w.rand.IntN(3) == 0 {
		w.fold()
		return
	}
	partition := w.input.Partitions[w.rand.IntN(partitions)]
	p.Views.Logs([]ledger.Partition{partition})
	w.refresh(p, p)
	must(w.compactor.Topics.Trim(w.Context(), []journal.Trim{{Partition: partition, Before: ledger.NoOffset}}))
	w.refresh(p)
}

func TestWithEveryGatewayAliveNothingIsLostOrMoved(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w := newWorkload(t, seed)
			var backups []backup
			for range 3 {
				backups = append(backups, w.backUp())
				w.run(80)
			}
			backups = append(backups, w.backUp())
			want := w.state()
			for i, b := range backups {
				w.rewind(b)
				missing := slices.ContainsFunc([]*storetest.Process{w.a, w.b, w.c}, w.missing)
				dbtest.WantEqual(t, fmt.Sprint("commits are missing from backup ", i), missing, i < len(backups)-1)
				outcome := w.heal(w.a, w.b, w.c)
				if !outcome.Complete || len(outcome.Lost) > 0 || len(outcome.Writers) != 3 {
					t.Errorf("backup %d: %+v", i, outcome)
				}
				w.wantState(want)

				// The healer has died, and another begins the recovery again.
				dbtest.WantEqual(t, "complete the second time", w.heal(w.a, w.b, w.c).Complete, true)
				w.wantState(want)
			}
			w.run(30) // The producers and the coordinator go on without an error.
		})
	}
}

func TestWithoutOneGatewayWhatIsReplayedIsConsistent(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w := newWorkload(t, seed)
			w.run(30)
			before := w.backUp()
			w.pick = func() *storetest.Process {
				if n := w.rand.IntN(25); n > 0 {
					return []*storetest.Process{w.a, w.b}[n%2]
				}
				return w.c
			}
			w.run(200)
			original := w.logs()
			w.rewind(before)
			outcome := w.heal(w.a, w.b)
			if outcome.Complete || outcome.Replayed == 0 || outcome.Refused == 0 {
				t.Fatalf("the workload has not tested both a replay and a refusal: %+v", outcome)
			}
			logs := w.logs()
			for id, log := range original {
				dbtest.WantEqual(t, fmt.Sprint("partition ", id), slices.Concat(logs[id]), slices.Concat(log[:len(logs[id])]))
				for _, s := range log[len(logs[id]):] {
					lost := slices.Contains(outcome.Lost, segment.Range{Segment: s.Segment, Position: s.Position, Length: s.Length})
					dbtest.WantEqual(t, fmt.Sprintf("%+v is named as lost", s), lost, s.InSegment() && s.Segment.Writer != w.c.Segments.Writer())
				}
			}
			w.wantExactlyOnce(logs)
			dbtest.WantEqual(t, "live bytes that no slice has",
				w.Number(`SELECT coalesce(sum(live_bytes), 0)::bigint FROM segments`), liveBytes(logs))
		})
	}
}

func liveBytes(logs map[ledger.PartitionID][]ledger.Slice) (n int64) {
	for _, log := range logs {
		for _, s := range log {
			if s.InSegment() {
				n += s.Length
			}
		}
	}
	return n
}

// wantExactlyOnce checks that each input partition's offset is that of its last committed transaction, that none before that one is
// missing, and that none has consumed a record which the log lacks.
func (w *workload) wantExactlyOnce(logs map[ledger.PartitionID][]ledger.Slice) {
	offsets := must(w.healer.Groups.Offsets(w.Context(), w.pipeline.Group, nil)).Committed
	var consumed [partitions]ledger.Offset
	var broken [partitions]bool
	for _, c := range w.commits {
		committed := slices.ContainsFunc(logs[c.output.ID], func(s ledger.Slice) bool {
			return s.Start > c.outputAt && s.Marker.Producer == c.producer && s.IsMarker()
		})
		if committed && broken[c.partition] {
			w.Errorf("%+v is committed, but an earlier transaction of its partition is not", c)
		} else if committed {
			consumed[c.partition] = c.upTo
		}
		broken[c.partition] = !committed
	}
	for i, p := range w.input.Partitions {
		got := offsets[groups.TopicPartition{Topic: w.input.ID, Partition: int32(i)}].Offset
		dbtest.WantEqual(w, fmt.Sprint("the offset of partition ", i), got, consumed[i])
		if head := w.Number(`SELECT head FROM logs WHERE partition_id = $1`, p.ID); int64(got) > head {
			w.Errorf("partition %d is consumed up to %d, but its head is %d", i, got, head)
		}
	}
}
