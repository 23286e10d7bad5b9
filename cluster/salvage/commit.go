package salvage

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/internal/topicconfig"
	"github.com/silt/silt/metadata/journal"
	"github.com/silt/silt/metadata/jumps"
	"github.com/silt/silt/metadata/segments"
)

// A committer copies lost batches into new segments, and commits those.
type committer struct {
	*run
	sorter   *sorter
	last     segment.ID                              // The last segment that it wrote.
	shelters map[ledger.PartitionID]ledger.Partition // Where the batches of each unknown partition go.
}

// salvage finds the lost chunks and commits their batches. It takes each writer's chunks in order, and those of different writers
// by their timestamps. That is all that can order the batches of a producer without sequence numbers that changed gateways.
func (r *run) salvage(ctx context.Context) error {
	r.lostAt = r.jumps[r.since].At
	for _, s := range r.spools {
		r.lostAt = min(r.lostAt, r.jumps[min(s.since, r.since)].At)
	}
	if err := r.scan(ctx); err != nil {
		return err
	}
	streams, err := r.streams(ctx)
	if err != nil {
		return err
	}
	complete, err := r.complete(ctx)
	if err != nil {
		return err
	}
	c := &committer{run: r, sorter: newSorter(r.lostAt, complete), shelters: map[ledger.PartitionID]ledger.Partition{}}
	if err := c.merge(ctx, streams); err != nil {
		return err
	}
	c.sorter.drain()
	for !c.sorter.empty() {
		if err := c.commitStep(ctx); err != nil {
			return err
		}
	}
	return c.retireSurvivors(ctx)
}

// complete reports whether every acknowledged chunk must be among those that were found.
// A spooled chunk has two copies at least, so one spool may be missing, unless a copy in another is torn. If increments were passed
// over, the compactor may have deleted segments that the database never heard of.
func (r *run) complete(ctx context.Context) (bool, error) {
	if r.late || r.PassedOver || len(r.report.Damaged) > 0 {
		return false, nil
	}
	spools, known, err := r.Store.Jumps.Spools(ctx)
	missing := slices.DeleteFunc(spools, func(id segment.SpoolID) bool {
		return slices.ContainsFunc(r.spools, func(s searchedSpool) bool { return s.ID() == id })
	})
	return known && (len(missing) == 0 || len(missing) == 1 && !r.report.Torn), err
}

func (c *committer) merge(ctx context.Context, streams []*stream) error {
	var done, total int64
	for _, s := range streams {
		for _, st := range s.stretches {
			total += st.to - st.from
		}
	}
	for len(streams) > 0 {
		s := slices.MinFunc(streams, func(a, b *stream) int { return cmp.Compare(a.time(), b.time()) })
		var err error
		if len(s.chunks) > 0 {
			id, batches := s.next()
			err = c.add(ctx, id, batches)
		} else {
			err = s.load(ctx)
			done += s.current.to - s.current.from
			c.Progress("Salvaging records", done, total)
		}
		if err != nil {
			return err
		}
		streams = slices.DeleteFunc(streams, (*stream).ended)
	}
	return nil
}

// add gives a chunk's batches to the sorter, with the state that it needs for them, and commits any steps that are then full.
func (c *committer) add(ctx context.Context, id segment.ID, batches []*lostBatch) error {
	var unread []ledger.Batch
	for _, b := range batches {
		stored, err := c.route(ctx, b)
		if err != nil {
			return err
		}
		key, sequenced := b.ProducerKey()
		_, held := c.sorter.state.Producers[key]
		if stored && (sequenced && !held || !c.sorter.state.Has(b.Partition.ID)) {
			unread = append(unread, b.Batch)
		}
	}
	if len(unread) > 0 {
		state, err := c.Store.Salvage.Load(ctx, unread)
		if err != nil {
			return err
		}
		c.sorter.state.Absorb(state)
	}
	c.sorter.add(id, batches)
	for c.sorter.full() {
		if err := c.commitStep(ctx); err != nil {
			return err
		}
	}
	return nil
}

// route sets the partition that a batch is to go to, and reports whether the database has that partition.
// If the batch's own partition was created in the lost commits, it gets a topic that is named after it. If it was deleted, it gets none.
// If it is mirrored, then its promotion was lost with a damaged part of the archive, and the batch gets such a topic too.
func (c *committer) route(ctx context.Context, b *lostBatch) (stored bool, err error) {
	id := b.Partition.ID
	home, exists := c.homes[id]
	if exists && !home.Copying {
		b.Partition = home.Partition
		return true, nil
	}
	if !exists && !slices.ContainsFunc(c.jumps, func(j jumps.Jump) bool { return j.Skipped(id) }) {
		return false, nil
	}
	// A batch that will not be committed needs no real topic. It is judged in a partition with a negative id.
	imagined := ledger.Partition{ID: ^id}
	if b.Transaction != nil {
		b.Partition = imagined
		c.sorter.state.AssumeCreated(imagined.ID)
		return false, nil
	}
	shelter, exists := c.shelters[id]
	if !exists {
		// Nobody knows how long the lost topic was to keep its records, so this one keeps them for good.
		topic := journal.NewTopic{
			Name: fmt.Sprintf("recovered-partition-%d", id), Partitions: 1, ReplicationFactor: 1,
			Configs: topicconfig.Overrides{"retention.ms": "-1"},
		}
		if c.DryRun {
			shelter = imagined
			c.sorter.state.AssumeCreated(imagined.ID)
		} else if shelter, err = c.Store.Salvage.Shelter(ctx, topic); err != nil {
			return false, fmt.Errorf("create topic %s: %w", topic.Name, err)
		}
		c.shelters[id], c.homes[shelter.ID] = shelter, journal.Home{Partition: shelter, Topic: topic.Name}
		c.report.NewTopics = append(c.report.NewTopics, topic.Name)
	}
	b.Partition = shelter
	return !c.DryRun, nil
}

func (c *committer) commitStep(ctx context.Context) error {
	step, batches := c.sorter.step()
	for producer, records := range step.LeftOut {
		c.abortOf(producer).LeftOut += records
	}
	slices.SortStableFunc(batches, func(a, b *lostBatch) int { return cmp.Compare(a.Partition.ID, b.Partition.ID) })
	var verdicts []ledger.Verdict
	if !c.DryRun {
		chunk, err := c.upload(ctx, batches)
		if err == nil {
			verdicts, err = c.commit(ctx, step, chunk)
		}
		if err != nil {
			return err
		}
	}
	for i, b := range batches {
		if c.DryRun || verdicts[i].Outcome == ledger.Stored {
			c.recovered[c.placeOf(b.Partition.ID)] += int64(b.Count)
		}
	}
	return nil
}

// upload copies batches, which are sorted by partition, into a new segment.
func (c *committer) upload(ctx context.Context, batches []*lostBatch) (chunk ledger.Chunk, err error) {
	if len(batches) == 0 {
		return chunk, nil
	}
	if c.last.Number == 0 {
		// The segments get a writer of their own. If one became an orphan, its writer's floor would be raised past every usual number.
		if c.last.Writer, err = c.Store.Segments.NewWriter(ctx); err != nil {
			return chunk, err
		}
		c.last.Number = segment.FirstSalvaged
	}
	c.last.Number++
	parts := make([]segment.Part, len(batches))
	for i, b := range batches {
		parts[i] = segment.Part{Partition: int64(b.Partition.ID), Batch: b.data}
	}
	data, positions := segment.EncodeChunk(c.last, parts)
	chunk = ledger.Chunk{Segment: c.last, Bytes: int64(len(data))}
	for i, b := range batches {
		b.Position = positions[i]
		chunk.Batches = append(chunk.Batches, b.Batch)
	}
	return chunk, c.Bucket.Put(ctx, c.last.Key(), data)
}

func (c *committer) commit(ctx context.Context, step jumps.Step, chunk ledger.Chunk) ([]ledger.Verdict, error) {
	// No gateway folds while the database is closed, and a shard whose backlog is full would refuse the commit.
	if err := c.Store.Index.FoldDue(ctx, func(ledger.Shard) bool { return false }); err != nil {
		return nil, err
	}
	jump := c.newest()
	step.Jump, step.Commits = jump.Number, jump.Commits
	jump.Commits++
	return c.Store.Salvage.Commit(ctx, step, chunk, c.lostAt)
}

// retireSurvivors marks the survivors' objects as dealt with, so that a later salvage does not store what they never acknowledged.
// It leaves out a writer that has acknowledged a chunk which was not found, since a spool may yet bring that chunk.
func (c *committer) retireSurvivors(ctx context.Context) error {
	highest := map[segment.WriterID]int64{}
	for id, f := range c.segments {
		if !slices.Contains(c.Survivors.Writers, id.Writer) {
			continue
		}
		number, err := c.highestNumberIn(ctx, f)
		if err != nil {
			return err
		}
		highest[id.Writer] = max(highest[id.Writer], number)
	}
	for _, r := range c.Survivors.Acknowledged {
		if f := c.segments[r.Segment]; f == nil || f.damaged || f.soundTo < r.End() {
			delete(highest, r.Segment.Writer)
		}
	}
	if len(highest) == 0 || c.DryRun {
		return nil
	}
	var step jumps.Step
	for writer, number := range highest {
		step.Done = append(step.Done, jumps.Run{Writer: writer, Last: number})
	}
	_, err := c.commit(ctx, step, ledger.Chunk{})
	return err
}

// highestNumberIn returns a segment's number, or that of the last chunk that its object has past the committed length.
// A segment that is appended to gets its number before its chunks do.
func (r *run) highestNumberIn(ctx context.Context, f *found) (int64, error) {
	if f.row.State == segments.Forgotten || !f.inBucket() || f.size() <= f.row.Bytes {
		return f.id.Number, nil
	}
	data, err := r.readFrom(ctx, source{size: f.size()}, segment.Range{Segment: f.id, Position: f.row.Bytes, Length: f.size() - f.row.Bytes})
	chunks, _, _ := splitChunks(f.id, f.row.Bytes, data)
	if len(chunks) == 0 {
		return f.id.Number, err
	}
	return chunks[len(chunks)-1].id.Number, nil
}
