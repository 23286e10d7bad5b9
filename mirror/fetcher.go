package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/silt/silt/internal/batch"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/pause"
	"github.com/silt/silt/mirror/internal/source"
	"github.com/silt/silt/mirror/sink"
)

const (
	// The fetchers share fetchMemory evenly, each within these bounds. A batch that is larger is still fetched, alone.
	fetchMemory                  = 64 << 20
	minFetchBytes, maxFetchBytes = 1 << 20, 16 << 20
	maxPartitionBytes            = 4 << 20

	fetchWait = 500 * time.Millisecond
	// After an answer of less than smallFetch, the next fetch waits until fetchPace has passed, so that records gather on the source.
	smallFetch = 256 << 10
	fetchPace  = 25 * time.Millisecond
	// refusedRest is how long a partition is left alone after an error that will not pass by itself.
	refusedRest = 5 * time.Second
	// maxUnreadable damaged answers in a row stop a topic.
	maxUnreadable = 5
)

// A step is one partition's part in one fetch.
type step struct {
	*follower
	at       sink.Position
	overlaps bool // The fetch begins with the last batch that was copied, to check the seam.
	answered bool
	answer   source.Fetched
	served   bool
	astray   bool // The answer suggests that the source does not have the position.
	ends     bool
}

// fetchFrom copies from one broker, until ctx ends or the broker leads none of this mirror's partitions. The sink only gathers what it
// is given, so each fetch overlaps the uploads and commits of those before it.
func (c *copier) fetchFrom(ctx context.Context, node int32) {
	for ctx.Err() == nil {
		began := time.Now()
		followers, fetchers := c.take(node)
		if fetchers == 0 {
			return
		}
		steps := make([]*step, len(followers))
		for i, f := range followers {
			steps[i] = &step{follower: f}
		}
		bytes := c.fetch(ctx, node, steps, int32(min(max(fetchMemory/fetchers, minFetchBytes), maxFetchBytes)))
		c.giveBack(steps)
		if bytes < smallFetch {
			pause.For(ctx, fetchPace-time.Since(began))
		}
	}
}

func (c *copier) fetch(ctx context.Context, node int32, steps []*step, maxBytes int32) (bytes int) {
	steps = slices.DeleteFunc(slices.Clone(steps), func(s *step) bool { return !c.prepare(ctx, s) })
	if len(steps) == 0 {
		return 0
	}
	f := source.Fetch{Node: node, MaxBytes: maxBytes, MaxPartitionBytes: min(maxBytes, maxPartitionBytes), MaxWait: fetchWait}
	for _, s := range steps {
		f.Wants = append(f.Wants, source.Want{
			Partition: s.Partition, TopicID: s.cursor.Topic.Mirror.TopicID, Epoch: s.leader.Epoch,
			Offset: int64(s.at.Offset), LastEpoch: s.seam.epoch, Overlap: s.overlaps,
		})
	}
	answers, err := c.source.Fetch(ctx, f)
	c.troubles.note(ctx, fmt.Sprint("fetch from broker ", node), "", err)
	if err != nil {
		for _, s := range steps {
			c.retry(s, err)
		}
		return 0
	}
	refusals := map[string]error{}
	for i, s := range steps {
		s.answered, s.answer = true, answers[i]
		bytes += len(s.answer.Records)
		refusals[s.Topic] = cmp.Or(refusals[s.Topic], c.receive(ctx, s))
	}
	for topic, err := range refusals {
		c.troubles.note(ctx, fmt.Sprint("fetch a topic from broker ", node), topic, err)
	}
	c.metrics.fetchedBytes.Add(float64(bytes))
	c.findPlaces(ctx, slices.DeleteFunc(steps, func(s *step) bool { return !s.astray }))
	return bytes
}

// prepare finds where to fetch from, and reports false if the cursor has ended.
func (c *copier) prepare(ctx context.Context, s *step) bool {
	var err error
	if s.at, err = s.cursor.Position(); err != nil {
		c.end(ctx, s, err)
		return false
	}
	if s.seam.end != int64(s.at.Offset) || s.at.Offset == 0 {
		s.seam = seam{end: int64(s.at.Offset), epoch: s.at.LeaderEpoch}
	}
	s.overlaps = !s.checked && s.at.Offset > 0
	return true
}

// receive acts on a partition's answer. It returns the source's error if that is worth logging.
func (c *copier) receive(ctx context.Context, s *step) error {
	switch err := s.answer.Err; {
	case errors.Is(err, kerr.OffsetOutOfRange), err == nil && s.answer.End < int64(s.at.Offset):
		s.astray = true
	case err == nil:
		c.copy(ctx, s)
	case errors.Is(err, source.ErrDiverged):
		c.halt(ctx, s, rewritten(s.Index, s.seam.end))
	case errors.Is(err, source.ErrUnreadable):
		c.end(ctx, s, fmt.Errorf("partition %d: %w", s.Index, err))
	default:
		c.retry(s, err)
		if !leaderMoved(err) {
			return fmt.Errorf("partition %d: %w", s.Index, err)
		}
	}
	return nil
}

func leaderMoved(err error) bool {
	return errors.Is(err, kerr.NotLeaderForPartition) || errors.Is(err, kerr.FencedLeaderEpoch) || errors.Is(err, kerr.UnknownLeaderEpoch)
}

// copy checks the seam if that is due, and gives the records to the sink.
func (c *copier) copy(ctx context.Context, s *step) {
	first, last := outerBatches(s.answer.Records)
	if s.overlaps && first != nil && first.Verify() == nil {
		if t := c.store.Topics.ByID(s.cursor.Topic.ID); t != nil && s.seam.tornBy(first, t.Settings.Compacted || s.answer.Upgraded) {
			c.halt(ctx, s, rewritten(s.Index, s.seam.end))
			return
		}
	}
	var next seam
	if last != nil {
		next = seamAfter(last, s.answer.Upgraded) // The sink is about to overwrite the epoch.
	}
	// A start beyond the position would make the sink leave offsets out, which only findPlaces may decide.
	if err := c.writer.Add(ctx, s.cursor, sink.Fetched{Records: s.answer.Records, Start: min(ledger.Offset(s.answer.Start), s.at.Offset)}); err != nil {
		c.end(ctx, s, err)
		return
	}
	s.served = last != nil
	s.checked = s.served || !s.overlaps
	s.begun = s.begun || next.end > s.seam.end || s.answer.End == s.seam.end
	if next.end > s.seam.end {
		s.seam, s.unreadable = next, 0
	}
}

// outerBatches returns the first and the last whole batch of an answer, or nil.
func outerBatches(records []byte) (first, last batch.Batch) {
	for len(records) >= batch.HeaderSize {
		b, rest, err := batch.Split(records)
		if err != nil {
			break
		}
		if first == nil {
			first = b
		}
		last, records = b, rest
	}
	return first, last
}

// findPlaces asks the source which offsets it has in partitions that are astray. Each then goes on, or its topic stops.
func (c *copier) findPlaces(ctx context.Context, steps []*step) {
	if len(steps) == 0 {
		return
	}
	names := map[string]bool{}
	for _, s := range steps {
		names[s.Topic] = true
	}
	topics := slices.Collect(maps.Keys(names))
	starts, startsErr := c.source.Offsets(ctx, source.Start, topics...)
	ends, endsErr := c.source.Offsets(ctx, source.End, topics...)
	c.troubles.note(ctx, "find where partitions start and end", "", cmp.Or(startsErr, endsErr))
	for _, s := range steps {
		start, hasStart := starts[s.Partition]
		end, hasEnd := ends[s.Partition]
		if hasStart && hasEnd {
			c.findPlace(ctx, s, reach{partition: s.Index, start: start, end: end, next: int64(s.at.Offset), begun: s.begun})
		} else {
			c.retry(s, nil)
		}
	}
}

func (c *copier) findPlace(ctx context.Context, s *step, r reach) {
	switch reason := r.broken(s.cursor.Topic); {
	case reason != "":
		c.halt(ctx, s, reason)
	case r.start >= r.next: // The last batch that was copied is gone, so there is no seam to check.
		if err := c.writer.Add(ctx, s.cursor, sink.Fetched{Start: ledger.Offset(r.start)}); err != nil {
			c.end(ctx, s, err)
		}
		s.checked, s.seam = true, seam{end: r.start, epoch: -1}
	default:
		// Kafka also calls an offset out of range if it knows nothing of the epoch that came with it.
		if s.answer.Err != nil && s.overlaps {
			s.seam.epoch = -1
		}
		c.retry(s, nil)
	}
}

// retry has a partition fetched again after a rest. Anything may have happened to it by then.
func (c *copier) retry(s *step, err error) {
	s.checked, s.restUntil = false, time.Now().Add(tick)
	if source.Lasting(err) {
		s.restUntil = time.Now().Add(refusedRest)
	} else {
		c.surveySoon()
	}
}

// end gives up a follower. Unless its topic stops, another will begin at what was committed.
func (c *copier) end(ctx context.Context, s *step, err error) {
	s.ends = true
	switch {
	case errors.Is(err, sink.ErrMoved), errors.Is(err, sink.ErrFenced):
	case errors.Is(err, sink.ErrDiverged):
		c.halt(ctx, s, "the source was truncated or rewritten: "+err.Error())
	case errors.Is(err, sink.ErrUnreadable), errors.Is(err, source.ErrUnreadable):
		s.unreadable++
		if s.unreadable >= maxUnreadable {
			c.halt(ctx, s, err.Error())
		}
	default:
		c.troubles.note(ctx, "store records", "", err)
	}
}

// halt stops a follower's topic. The topic may have been created again on the source, which is then the better reason.
func (c *copier) halt(ctx context.Context, s *step, reason string) {
	s.ends = true
	if c.follows(c.store.Topics.ByID(s.cursor.Topic.ID)) {
		_ = c.survey(ctx) // Without it the given reason stands.
		c.stop(ctx, s.cursor.Topic, cmp.Or(recreated(s.cursor.Topic, c.cluster.Load().Topics[s.Topic]), reason))
	}
}
