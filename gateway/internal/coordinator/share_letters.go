package coordinator

import (
	"context"
	"time"

	"github.com/silt/silt/gateway/internal/deadletter"
	"github.com/silt/silt/internal/sharestate"
	"github.com/silt/silt/metadata/groups"
)

const (
	// letterWriters is how many share partitions have their dead letters written at once. As many again can wait in line.
	letterWriters = 16
	letterRetry   = time.Second
)

// A posting is dead letters that are to be written.
type posting struct {
	deadletter.Letters
	partition *sharePartition
	claim     groups.Claim
	after     *write // Carries the decision to give the records up.
}

// post hands a partition's dead letters to a writer, if one is free. If the group no longer has a topic for them, the records are
// done without letters.
func (o *owned) post(p *sharePartition) {
	runs := p.Letters()
	if len(runs) == 0 || p.posting || o.now.Before(p.postAt) {
		return
	}
	if !o.rules.DeadLetters {
		for _, r := range runs {
			p.Posted([]sharestate.Range{r.Range})
		}
		return
	}
	source := o.c.cfg.Store.Topics.ByID(p.key.Topic)
	if source == nil {
		return // The letters wait until the topic is undeleted or purged.
	}
	if p.Dirty() {
		o.changed(p)
	}
	select {
	case o.c.postings <- posting{
		Letters: deadletter.Letters{
			Group: o.entry.id, Source: source, Partition: p.key.Partition, Runs: runs,
			Topic: o.settings.DeadLetterTopic, Copy: o.settings.CopyDeadLetters,
		},
		partition: p, claim: groups.Claim{Slot: groups.SlotOf(o.entry.id), Epoch: o.slot.epoch}, after: o.stored,
	}:
		p.posting = true
	default:
	}
}

func (c *Coordinator) writeLetters(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case job := <-c.postings:
			c.writePosting(ctx, job)
		}
	}
}

// writePosting marks records as done only once their letters are durable. A crash between the two repeats the letters.
func (c *Coordinator) writePosting(ctx context.Context, job posting) {
	var written []sharestate.Range
	err := job.after.await(ctx)
	if err == nil {
		written, err = c.cfg.DeadLetters.Write(ctx, job.Letters)
	}
	for _, r := range written {
		c.shareMetrics.letters.Add(float64(r.Len()))
	}
	if err != nil && ctx.Err() == nil {
		c.shareMetrics.letterFailures.Inc()
		c.complain.Do(func() {
			c.cfg.Logger.Warn("cannot write dead letters; their records wait", "group", job.Group, "topic", job.Topic, "err", err)
		})
	}
	c.withClaim(job.claim, func(sl *slot) {
		p, now := job.partition, time.Now()
		p.posting = false
		if err != nil {
			p.postAt = now.Add(letterRetry)
		}
		if g := sl.shares[job.Group]; g != nil && g.partitions[p.key] == p && !sl.leaving {
			o := c.own(sl, sl.groups[job.Group], now)
			p.Posted(written)
			o.post(p)
			o.changed(p)
		}
	})
}
