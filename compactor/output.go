package compactor

import (
	"context"
	"slices"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata/compaction"
	"github.com/silt/silt/metadata/journal"
)

// maxReplaced bounds the rows that one transaction replaces. Every ten slices in a row count as one more row.
const maxReplaced = 10_000

// work is why a segment is written.
type work string

const (
	merging   work = "merge"
	rewriting work = "rewrite"
	cleaning  work = "keys"
)

// A draft is a merged row in the making: the adjacent rows that it will replace, and the batches that it keeps of them.
type draft struct {
	old      []ledger.Row
	from     ledger.Offset // The partition's start, if the batches before it were left out.
	tier     int16
	batches  []ledger.LogBatch
	arrivals []ledger.Arrival // One for each batch.
	bytes    int64
	markers  []journal.PartitionOffset // The transaction markers that key compaction has left out.
}

func (d *draft) keep(b ledger.LogBatch, arrival ledger.Arrival) {
	if b.End() > d.from {
		d.batches, d.bytes = append(d.batches, b), d.bytes+int64(len(b.Batch))
		d.arrivals = append(d.arrivals, arrival.Stamped(b.MaxTimestamp()))
	}
}

// row returns the new index row, without its location in a segment. It overwrites d.arrivals, so call it only once.
func (d *draft) row() ledger.Row {
	s := ledger.Slice{Start: max(d.old[0].Start(), d.from), End: d.old[len(d.old)-1].End(), Merged: true, MaxTimestamp: -1}
	for _, row := range d.old {
		s.CommittedAt = max(s.CommittedAt, row.Slices[len(row.Slices)-1].CommittedAt)
	}
	s.Vacant = int64(s.End - s.Start)
	for _, b := range d.batches {
		s.MaxTimestamp, s.Vacant = max(s.MaxTimestamp, b.MaxTimestamp()), int64(s.End-b.End())
		s.Undated = s.Undated || b.MaxTimestamp() < 0
	}
	row := ledger.Row{Partition: d.old[0].Partition, Tier: d.tier, Slices: []ledger.Slice{s}}
	if len(d.batches) > 0 {
		row.FirstStamp, row.Arrivals = s.StampOf(d.batches[0]), slices.Clone(ledger.JoinArrivals(d.arrivals))
	}
	return row
}

// An output gathers drafts into segments.
type output struct {
	*compactor
	work      work
	makesRoom bool // The new segments let larger ones be deleted, so writing them may spend the bucket's reserve.

	drafts []draft
	bytes  int64
	weight int
}

// add takes a draft, and stores the segment if that fills it.
func (o *output) add(ctx context.Context, d draft) error {
	o.drafts, o.bytes = append(o.drafts, d), o.bytes+d.bytes
	for _, row := range d.old {
		o.weight += 1 + len(row.Slices)/10
	}
	if o.bytes < o.sizes.segment && o.weight < maxReplaced {
		return nil
	}
	return o.flush(ctx)
}

// flush uploads the drafts as one segment, and then replaces their rows. A crash between the two leaves only an orphan.
// If the transaction fails, the object is not deleted, because the transaction may have committed all the same.
func (o *output) flush(ctx context.Context) error {
	if len(o.drafts) == 0 {
		return nil
	}
	r, parts := o.encode()
	u := upload{Replacement: r, work: o.work, bytes: o.bytes, at: time.Now()}
	o.drafts, o.bytes, o.weight = nil, 0, 0
	if len(parts) > 0 {
		if err := o.put(ctx, r.Segment, parts); err != nil {
			return err
		}
	}
	return o.commit(ctx, u)
}

func (o *output) put(ctx context.Context, id segment.ID, parts [][]byte) error {
	write := func() error { return o.bucket.PutParts(ctx, id.Key(), parts) }
	if o.makesRoom {
		return o.reserve.WriteLarge(ctx, write)
	}
	return write()
}

func (o *output) encode() (r compaction.Replacement, parts [][]byte) {
	r = o.replacement(o.work)
	var labels []segment.Label
	var contents [][][]byte
	var stored []*ledger.Slice
	for _, d := range o.drafts {
		row := d.row()
		h := o.homes.of[row.Partition.ID]
		r.Old, r.New, r.Markers = append(r.Old, d.old...), append(r.New, row), append(r.Markers, d.markers...)
		if o.work == cleaning && !slices.Contains(r.Unchanged, h.topic) {
			r.Unchanged = append(r.Unchanged, h.topic)
		}
		if len(d.batches) == 0 {
			continue
		}
		content, checksum := make([][]byte, len(d.batches)), uint32(0)
		for i, b := range d.batches {
			content[i], checksum = b.Batch, b.ExtendChecksum(checksum)
		}
		contents, stored = append(contents, content), append(stored, &row.Slices[0])
		labels = append(labels, segment.Label{
			TopicID: h.topic.ID, Topic: h.topic.Name, Partition: h.index, Start: int64(row.Start()), End: int64(row.End()), Checksum: checksum,
		})
	}
	if len(labels) == 0 {
		return r, nil
	}
	r.Segment = o.store.Segments.NextSegment()
	parts, r.SegmentBytes = segment.EncodeMerged(r.Segment, labels, contents)
	for i, s := range stored {
		s.Segment, s.Position, s.Length, s.Checksum = r.Segment, labels[i].Position, labels[i].Length, labels[i].Checksum
	}
	return r, parts
}

// replacement returns an empty Replacement that says how soon the segments which lose bytes to it are to be rewritten.
// Even bytes that were only copied elsewhere must leave the bucket in time, because their records may expire later.
func (c *compactor) replacement(w work) compaction.Replacement {
	r := compaction.Replacement{
		RewriteMostlyDead: c.cfg.wait(expiredRewriteWait),
		RewritePartlyDead: min(c.cfg.wait(deadBytesWait), maxDeadBytes),
	}
	if w == merging {
		r.RewriteMostlyDead = min(c.cfg.wait(movedRewriteWait), maxDeadBytes)
	}
	return r
}
