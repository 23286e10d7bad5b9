package topic

import (
	"cmp"
	"context"
	"maps"
	"sync"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// progress tracks what is left to read, for a read that stops at given offsets. A group's rebalances change it from another
// goroutine.
type progress struct {
	until Offsets

	mu       sync.Mutex
	next     Offsets // The next offset of each partition that this reader has and has not finished.
	assigned bool
	wasLeft  int64 // How many offsets were left when newlyPassed was last called.
}

func newProgress(r Read) *progress {
	p := &progress{until: r.Until, next: Offsets{}, wasLeft: span(r.From, r.Until)}
	if r.Group == "" {
		p.assigned = true
		for partition, from := range r.From {
			p.moveTo(partition, from)
		}
	}
	return p
}

func (p *progress) moveTo(partition int32, offset int64) {
	p.next[partition] = offset
	if offset >= p.until[partition] {
		delete(p.next, partition)
	}
}

func (p *progress) assign(partitions []int32, from Offsets) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.assigned = true
	for _, partition := range partitions {
		p.moveTo(partition, from[partition])
	}
}

func (p *progress) revoke(partitions []int32) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.assigned = false
	for _, partition := range partitions {
		delete(p.next, partition)
	}
}

// advance notes that nothing before offset is left to read.
func (p *progress) advance(partition int32, offset int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if next, ok := p.next[partition]; ok && offset > next {
		p.moveTo(partition, offset)
	}
}

func (p *progress) finished() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.until != nil && p.assigned && len(p.next) == 0
}

func (p *progress) left() Offsets {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.next)
}

// newlyPassed returns how many offsets the read has passed since the last call.
func (p *progress) newlyPassed() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	before := p.wasLeft
	p.wasLeft = span(p.next, p.until)
	return before - p.wasLeft
}

// span returns how many offsets lie between from and until, in all of from's partitions together.
func span(from, until Offsets) (n int64) {
	for p, offset := range from {
		n += max(0, until[p]-offset)
	}
	return n
}

// skipUnreadable moves the progress past offsets whose records were aborted, compacted or deleted. The client skips those too, but
// does not say so. Without this, a read whose last offsets have no records would wait for ever.
func (r *reader) skipUnreadable(ctx context.Context) error {
	admin := kadm.NewClient(r.client)
	starts, err := list(ctx, admin.ListStartOffsets, r.Log.Name)
	if err != nil {
		return err
	}
	for p, start := range starts {
		r.progress.advance(p, start)
	}
	detail, err := Lookup(ctx, admin, r.Log.Name)
	if err != nil {
		return err
	}
	byLeader := map[int32]Offsets{}
	for p, next := range r.progress.left() {
		leader := detail.Partitions[p].Leader
		if byLeader[leader] == nil {
			byLeader[leader] = Offsets{}
		}
		byLeader[leader][p] = next
	}
	for leader, offsets := range byLeader {
		err = cmp.Or(r.skipOn(ctx, r.client.Broker(int(leader)), detail.ID, offsets), err)
	}
	return Explain(r.Log.Name, err)
}

// skipOn fetches once from a leader, and moves each partition's progress up to its next readable record, or else past what was
// fetched.
func (r *reader) skipOn(ctx context.Context, leader *kgo.Broker, id kadm.TopicID, offsets Offsets) error {
	const maxBytes = 1 << 20
	req, isolation := kmsg.NewPtrFetchRequest(), kgo.ReadUncommitted()
	if r.Committed {
		req.IsolationLevel, isolation = 1, kgo.ReadCommitted()
	}
	asked := kmsg.FetchRequestTopic{Topic: r.Log.Name, TopicID: id}
	for p, offset := range offsets {
		from := kmsg.NewFetchRequestTopicPartition()
		from.Partition, from.FetchOffset, from.PartitionMaxBytes = p, offset, maxBytes
		asked.Partitions = append(asked.Partitions, from)
	}
	req.MaxBytes, req.Topics = maxBytes, []kmsg.FetchRequestTopic{asked}
	resp, err := req.RequestWith(ctx, leader)
	if err != nil {
		return err
	}
	for _, t := range resp.Topics {
		for _, answer := range t.Partitions {
			read, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{
				KeepControlRecords: true, IsolationLevel: isolation, Offset: offsets[answer.Partition],
			}, &answer, kgo.DefaultDecompressor(), nil)
			if len(read.Records) > 0 {
				next = read.Records[0].Offset
			}
			r.progress.advance(answer.Partition, next)
			err = cmp.Or(err, read.Err)
		}
	}
	return err
}
