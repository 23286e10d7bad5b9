package batch_test

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/silt/silt/internal/batch"
	"github.com/silt/silt/internal/batch/batchtest"
)

// placed gives a batch or a message its offset.
func placed(offset int64, entry []byte) []byte {
	binary.BigEndian.PutUint64(entry, uint64(offset))
	return entry
}

func oldMessage(magic int8, offset int64, value string) []byte {
	return placed(offset, legacy{magic: magic, Record: batchtest.Record{Value: []byte(value), Timestamp: 100 + offset}}.encode())
}

// wantFetched checks each record as OFFSET=VALUE@TIMESTAMP, with a bar after each batch.
func wantFetched(t *testing.T, data []byte, from int64, want string) {
	t.Helper()
	data, _, err := batch.Upgrade(data, from)
	if err != nil {
		t.Fatal(err)
	}
	batches, err := batch.SplitFetched(data)
	var got []string
	for _, b := range batches {
		var last int32
		if err := b.EachContents(func(c batch.Contents) {
			got, last = append(got, fmt.Sprintf("%d=%s@%d", b.BaseOffset()+int64(c.OffsetDelta), c.Value, c.Timestamp)), c.OffsetDelta
		}); err != nil || last != b.LastOffsetDelta() {
			t.Fatalf("the batch at %d ends at delta %d, and its records at %d: %v", b.BaseOffset(), b.LastOffsetDelta(), last, err)
		}
		got = append(got, "|")
	}
	if err != nil || strings.Join(got, " ") != want {
		t.Errorf("got %q, %v; want %q", strings.Join(got, " "), err, want)
	}
}

func TestFetchedMessagesKeepTheirOffsetsAndTimestamps(t *testing.T) {
	plain := slices.Concat(oldMessage(1, 5, "a"), oldMessage(1, 9, "b"))
	wantFetched(t, plain, 0, "5=a@105 9=b@109 |")
	wantFetched(t, plain, 7, "5=a@105 | 9=b@109 |")

	absolute := placed(23, wrapped(0, batch.Gzip, slices.Concat(oldMessage(0, 20, "c"), oldMessage(0, 23, "d"))))
	relative := placed(34, wrapped(1, batch.Snappy, slices.Concat(oldMessage(1, 0, "e"), oldMessage(1, 4, "f"))))
	current := placed(35, batchtest.Build(batchtest.Spec{Records: []batchtest.Record{{Value: []byte("g"), Timestamp: 7}}}))
	wantFetched(t, slices.Concat(plain, absolute, relative, current), 0, "5=a@105 9=b@109 | 20=c@-1 23=d@-1 | 30=e@100 34=f@104 |")
	wantFetched(t, current, 0, "35=g@7 |")

	const attributesAt, logAppendTime = 17, 0x08
	relative[attributesAt] |= logAppendTime
	wantFetched(t, sealMessage(relative), 0, "30=e@0 34=f@0 |")
}

func TestFetchedMessagesMayEndInPartOfOneButMayNotBeDamaged(t *testing.T) {
	first, second := oldMessage(1, 3, "a"), oldMessage(1, 4, "b")
	for cut := range second {
		wantFetched(t, slices.Concat(first, second[:cut]), 0, "3=a@103 |")
	}
	for name, data := range map[string][]byte{
		"a flipped byte": patched(first, len(first)-1, 'x'), "a repeat": slices.Concat(first, first),
		"zeros": make([]byte, 100), "a negative length": patched(first, 8, 0xff),
	} {
		if _, _, err := batch.Upgrade(data, 0); err == nil {
			t.Errorf("%s passed", name)
		}
	}
}
