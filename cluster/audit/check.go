package audit

import (
	"bytes"
	"context"
	"fmt"
	"sync"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata/groups"
	"github.com/silt/silt/metadata/reports"
)

// MaxNamed bounds how many damaged objects a check names, and separately how many other findings. The rest are only counted.
const MaxNamed = 1000

// Progress is told how far the work has got, by one goroutine at a time. Totals are estimates, and -1 if unknown.
type Progress interface {
	Begin(stage string, total int64)
	Advance(n int64)
}

// Options say how to check.
type Options struct {
	Deep     bool // Read every live byte.
	Progress Progress
	Found    func(damage string) // Called for each finding that is named, by one goroutine at a time.
	// CheckGroup says why a stored group cannot be read. Only the gateway knows that format. If it is nil, groups are not decoded.
	CheckGroup func(id string, stored groups.StoredGroup) error
}

// A Report is what a check has seen.
type Report struct {
	Listing
	Segments           int64 // The segments whose objects must exist.
	Spooled, Abandoned Tally // Segments that have records and no object to check.
	Partitions, Slices int64
	Bytes              int64 // The total size of the slices.
	Overtaken          int64 // Slices that the compactor moved or dropped, and deleted, before they could be read.
	Findings, Unnamed  int64
	Archive            ArchiveReport
}

type checker struct {
	Cluster
	Options

	mu                   sync.Mutex
	report               Report
	ofObjects, ofOffsets int
	broken               map[segment.ID]string // What is wrong with the size of each object that was named for it.
	mirrored             map[ledger.PartitionID]bool
}

// Check audits what was committed before the call. An error means that it could not finish; damage is in the report.
func Check(ctx context.Context, cl Cluster, opts Options) (Report, error) {
	c := &checker{Cluster: cl, Options: opts, broken: map[segment.ID]string{}}
	// Objects are checked before logs, so that the walk of the logs can say which records the damaged objects held.
	stages := []func(context.Context) error{
		c.checkListing, c.checkObjects, c.checkLiveBytes, c.readMirrored, c.checkLogs, c.checkGroups, c.checkSchemas, c.checkTables, c.checkArchive,
	}
	for _, stage := range stages {
		if err := stage(ctx); err != nil {
			return c.report, err
		}
	}
	return c.report, nil
}

func (c *checker) locked(do func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	do()
}

func (c *checker) advance(n int64) { c.locked(func() { c.Progress.Advance(n) }) }

// admit counts a finding, and reports whether to name it. Its argument counts the findings of that kind that are named already.
func (c *checker) admit(named *int) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.report.Findings++
	if *named == MaxNamed {
		c.report.Unnamed++
		return false
	}
	*named++
	return true
}

func (c *checker) say(format string, args ...any) {
	c.locked(func() { c.Found(fmt.Sprintf(format, args...)) })
}

func (c *checker) blameObject(id segment.ID, problem string) (named bool) {
	if named = c.admit(&c.ofObjects); named {
		c.say("object %s: %s", id.Key(), problem)
	}
	return named
}

// blameSize reports an object that is missing, too short or too long. The walk of the logs later names every slice in it.
func (c *checker) blameSize(id segment.ID, problem string) {
	if c.blameObject(id, problem) {
		c.locked(func() { c.broken[id] = problem })
	}
}

func (c *checker) blamePartition(ctx context.Context, id ledger.PartitionID, problem string) {
	if !c.admit(&c.ofOffsets) {
		return
	}
	switch topic, index, kept, err := c.Store.Reports.PartitionName(ctx, id); {
	case err != nil: // Report the finding even if the partition's name cannot be read.
		c.say("partition id %d: %s", id, problem)
	case topic == "":
		c.say("partition id %d of a deleted topic: %s", id, problem)
	case kept:
		c.say("deleted topic %q partition %d: %s", topic, index, problem)
	default:
		c.say("topic %q partition %d: %s", topic, index, problem)
	}
}

func (c *checker) blameOffsets(ctx context.Context, id ledger.PartitionID, start, end ledger.Offset, problem string) {
	c.blamePartition(ctx, id, fmt.Sprintf("offsets %d to %d: %s", start, end-1, problem))
}

// stillNeeded reports whether an object must still exist. It is called after the bucket has failed to return the object, because
// the compactor may have rightly deleted it meanwhile.
func (c *checker) stillNeeded(ctx context.Context, id segment.ID) (bool, error) {
	rows, err := c.Store.Reports.SegmentRows(ctx, []segment.ID{id})
	return rows[id].MustExist, err
}

func (c *checker) checkListing(ctx context.Context) (err error) {
	c.report.Listing, err = list(ctx, c.Cluster, c.Progress, func(row reports.SegmentRow, size int64) {
		// An object that is too short is found later, when checkObject asks for its last byte.
		if row.MustExist && size > row.Bytes && !c.wasAppendedTo(ctx, row.ID) {
			c.blameSize(row.ID, fmt.Sprintf("it has %d bytes instead of %d", size, row.Bytes))
		}
	})
	return err
}

// wasAppendedTo reports whether an object may be that of a segment that grew in the bucket. Such an object rightly goes on past
// its committed length, if an append was not committed. An object that cannot be read is left to checkObject.
func (c *checker) wasAppendedTo(ctx context.Context, id segment.ID) bool {
	head, err := c.Bucket.GetRange(ctx, id.Key(), 0, segment.OpeningSize)
	return err != nil || bytes.Equal(head, segment.Opening(id))
}

func (c *checker) checkGroups(ctx context.Context) error {
	found := func(group string, fault error) {
		if c.admit(&c.ofOffsets) {
			c.say("group %q: %v", group, fault)
		}
	}
	if err := c.decodeGroups(ctx, found); err != nil {
		return err
	}
	if err := c.Store.Groups.AuditBlocks(ctx, found); err != nil {
		return err
	}
	return c.Store.Shares.Audit(ctx, found)
}

func (c *checker) checkSchemas(ctx context.Context) error {
	return c.Store.Schemas.Audit(ctx, func(fault string) {
		if c.admit(&c.ofOffsets) {
			c.say("%s", fault)
		}
	})
}

func (c *checker) decodeGroups(ctx context.Context, found func(group string, fault error)) error {
	if c.CheckGroup == nil {
		return nil
	}
	for slot := range ledger.Shard(ledger.Shards) {
		stored, err := c.Store.Groups.InSlots(ctx, slot)
		if err != nil {
			return err
		}
		for id, g := range stored {
			if fault := c.CheckGroup(id, g); fault != nil {
				found(id, fault)
			}
		}
	}
	return nil
}
