package verify

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/silt/silt/mirror/internal/source"
)

// maxLoneKeys bounds the memory of one partition's comparison, at about 200 MiB.
const maxLoneKeys = 4 << 20

// A comparison walks both sides of one partition in step.
//
// Each side compacts keys in its own time. So in a compacted topic, a record that only one side has is no difference if a later
// record has its key, or if it is one that compaction removes anyway: a tombstone, a marker or an aborted record.
type comparison struct {
	Result
	partition int32
	compacted bool
	lone      map[uint64]loneRecord // By key, the records of one side that no later record has replaced yet.
}

type loneRecord struct {
	offset int64
	holder *side
}

func (c *comparison) run(ctx context.Context, theirs, ours *log) error {
	for {
		a, err := theirs.peek(ctx)
		if err != nil {
			return err
		}
		b, err := ours.peek(ctx)
		switch {
		case err != nil:
			return err
		case a == nil && b == nil:
			return c.finish(ctx, theirs, ours)
		case b == nil || a != nil && a.offset < b.offset:
			c.onlyIn(theirs.side, *a, ours.expired)
			theirs.drop()
		case a == nil || b.offset < a.offset:
			c.onlyIn(ours.side, *b, theirs.expired)
			ours.drop()
		default:
			c.inBoth(*a, *b)
			theirs.drop()
			ours.drop()
		}
		if len(c.lone) > maxLoneKeys {
			return fmt.Errorf("one side has compacted away records of over %d keys that the other still has; try again when both have compacted", maxLoneKeys)
		}
	}
}

func (c *comparison) inBoth(a, b record) {
	c.replaces(a)
	var what string
	switch {
	case a == b:
		if !a.marker {
			c.Records++
		}
		return
	case a.marker || b.marker:
		what = "the transactions' markers differ"
	case a.key != b.key:
		what = "the keys differ"
	case a.value != b.value:
		what = "the values differ"
	case a.headers != b.headers:
		what = "the headers differ"
	case a.timestamp != b.timestamp:
		what = "the timestamps differ"
	default:
		what = "the record is aborted on one side only"
	}
	c.differs("partition %d, offset %d: %s", c.partition, a.offset, what)
}

// onlyIn judges a record that the other side lacks. That side's retention has deleted all before the offset expired.
func (c *comparison) onlyIn(holder *side, r record, expired int64) {
	c.replaces(r)
	switch {
	case r.offset < expired:
	case !c.compacted:
		c.lacking(loneRecord{r.offset, holder})
	case r.marker:
	case r.aborted || r.tombstone:
		c.Compacted++
	default:
		c.lone[r.key] = loneRecord{r.offset, holder}
	}
}

// replaces excuses the lone record that has r's key.
func (c *comparison) replaces(r record) {
	if _, found := c.lone[r.key]; found && !r.marker && !r.aborted {
		delete(c.lone, r.key)
		c.Compacted++
	}
}

func (c *comparison) lacking(r loneRecord) {
	c.differs("partition %d, offset %d: only %s has a record", c.partition, r.offset, r.holder.name)
}

// finish reports the lone records. First it reads on to the present end of each side, where what replaced them may lie.
func (c *comparison) finish(ctx context.Context, logs ...*log) error {
	for _, compared := range logs {
		if len(c.lone) == 0 {
			return nil
		}
		if err := c.readOn(ctx, compared); err != nil {
			return err
		}
	}
	for _, r := range slices.SortedFunc(maps.Values(c.lone), func(a, b loneRecord) int { return cmp.Compare(a.offset, b.offset) }) {
		c.lacking(r)
	}
	return nil
}

func (c *comparison) readOn(ctx context.Context, compared *log) error {
	rest := compared.read(compared.partition, compared.end, compared.end)
	err := rest.retry(ctx, func() error {
		stable, err := rest.client.Offsets(ctx, source.Stable, rest.partition.Topic)
		rest.end = stable[rest.partition]
		return err
	})
	for err == nil && len(c.lone) > 0 {
		var r *record
		if r, err = rest.peek(ctx); r == nil {
			break
		}
		c.replaces(*r)
		rest.drop()
	}
	return err
}
