package records

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/silt/silt/internal/ledger"
)

// pickBytes is how much of the records one Pick visits. The record that passes it is the last.
const pickBytes = 1 << 20

// Pick visits the records that have exactly the given offsets, which must rise. An offset that has no record is passed over.
// It deals with the first offset at least, and returns those that are left for another call.
func (b *Browser) Pick(ctx context.Context, p Partition, offsets []ledger.Offset, visit func(Raw)) (left []ledger.Offset, err error) {
	end, _ := slices.BinarySearch(offsets, p.Log.Head)
	left = offsets[:end]
	for len(left) == end && end > 0 && err == nil {
		err = b.inTurn(ctx, func() (bytes int64, _ error) {
			answers, release, err := b.source.fetch(ctx, []want{{p, left[0], left[len(left)-1] + 1}})
			if err != nil {
				return 0, err
			}
			defer release()
			left, bytes, err = b.pickFrom(answers[0], left, visit)
			return bytes, err
		})
	}
	return left, err
}

func (b *Browser) pickFrom(f fetched, offsets []ledger.Offset, visit func(Raw)) (left []ledger.Offset, bytes int64, _ error) {
	dropBefore := func(offset ledger.Offset) {
		n, _ := slices.BinarySearch(offsets, offset)
		offsets = offsets[n:]
	}
	dropBefore(f.start)
	var picked int64
	for _, batch := range f.batches {
		if len(offsets) == 0 || offsets[0] >= batch.End() {
			continue
		}
		size, err := b.unpack(batch, func(r Raw) {
			if _, wanted := slices.BinarySearch(offsets, r.Offset); wanted && picked < pickBytes {
				visit(r)
				picked += sizeOf(r.Contents)
				dropBefore(r.Offset + 1)
			}
		})
		bytes += size
		if err != nil || picked >= pickBytes {
			return offsets, bytes, err
		}
		dropBefore(batch.End())
		if bytes >= maxRoundExpanded {
			break
		}
	}
	return offsets, bytes, f.err
}

// A Selection is some of one partition's offsets, in rising order.
type Selection struct {
	Partition Partition
	Offsets   []ledger.Offset
}

func selectionSubject(topic []Partition) string { return fmt.Sprint("selection ", topic[0].ID) }

// Select returns a token that names the committed records among those given, or "" if there are none.
func Select(topic []Partition, records []Record) string {
	records = slices.DeleteFunc(slices.Clone(records), func(r Record) bool { return !r.Committed() })
	if len(records) == 0 {
		return ""
	}
	slices.SortFunc(records, func(a, b Record) int {
		return cmp.Or(cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Offset, b.Offset))
	})
	// Each record is two numbers: how far its partition is past the last record's, and how far its offset is.
	var numbers []int64
	var last Label
	for _, r := range records {
		if r.Partition != last.Partition {
			last.Offset = 0
		}
		numbers, last = append(numbers, int64(r.Partition-last.Partition), int64(r.Offset-last.Offset)), r.Label
	}
	return pack(selectionSubject(topic), numbers)
}

// Selected is the inverse of Select.
func Selected(topic []Partition, token string) (selections []Selection, _ error) {
	numbers, ok := unpack(selectionSubject(topic), token)
	if !ok || len(numbers)%2 != 0 || len(numbers) > 2*MaxLimit {
		return nil, ErrBadLink
	}
	var index int
	var offset ledger.Offset
	for pair := range slices.Chunk(numbers, 2) {
		if pair[0] >= int64(len(topic)-index) {
			return nil, ErrBadLink
		}
		if pair[0] > 0 || selections == nil {
			index, offset = index+int(pair[0]), 0
			selections = append(selections, Selection{Partition: topic[index]})
		}
		offset += ledger.Offset(pair[1])
		if offset < 0 {
			return nil, ErrBadLink
		}
		last := &selections[len(selections)-1]
		last.Offsets = append(last.Offsets, offset)
	}
	return selections, nil
}
