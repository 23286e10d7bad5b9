package records

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/time/rate"

	"github.com/silt/silt/internal/batch"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/show"
)

// A fakeTopic is a source with gaps, markers and wild timestamps, whose fetches end wherever they like.
type fakeTopic struct {
	*rand.Rand
	partitions []Partition
	batches    [][]placed
	records    []fakeRecord
	broken     int // The partition that cannot be read, or -1.
}

type fakeRecord struct {
	Label
	key       string
	timestamp int64
}

func newFakeTopic(seed uint64, partitions, batches int) *fakeTopic {
	f := &fakeTopic{Rand: rand.New(rand.NewPCG(seed, 0)), batches: make([][]placed, partitions), broken: -1}
	for i := range partitions {
		f.partitions = append(f.partitions, Partition{Partition: ledger.Partition{ID: ledger.PartitionID(i + 1)}, Index: i})
	}
	for range batches {
		f.write(f.IntN(partitions))
	}
	for i := range f.partitions {
		if log := &f.partitions[i].Log; f.IntN(4) == 0 {
			log.Start = min(ledger.Offset(f.IntN(10)), log.Head)
		}
	}
	f.records = slices.DeleteFunc(f.records, func(r fakeRecord) bool { return r.Offset < f.partitions[r.Partition].Log.Start })
	return f
}

func (f *fakeTopic) write(partition int) {
	log, timestamp := &f.partitions[partition].Log, f.Int64N(20)
	b := placed{LogBatch: ledger.LogBatch{Base: log.Head}, partition: partition}
	switch f.IntN(20) {
	case 0:
		b.Base, b.Batch = log.Head+ledger.Leap-1, batch.Empty(1, timestamp)
	case 1:
		b.Batch = batch.Marker(1, 0, true, timestamp)
		f.records = append(f.records, fakeRecord{Label{partition, b.Base, "commit", true}, "", timestamp})
	case 2, 3:
		b.Base += ledger.Offset(f.Int64N(1 << f.IntN(30))) // Key compaction has removed whole batches.
		fallthrough
	default:
		var builder batch.Builder
		for range 1 + f.IntN(12) {
			builder.Add(kmsg.Record{Key: fmt.Append(nil, "k", f.IntN(4)), Value: []byte("v")}, 1<<20)
		}
		b.Batch, _ = builder.Batch(timestamp).Filter(func(r batch.Record) bool {
			keep := r.OffsetDelta == 0 || f.IntN(4) > 0
			if keep {
				f.records = append(f.records, fakeRecord{Label{Partition: partition, Offset: b.Base + ledger.Offset(r.OffsetDelta)}, string(r.Key), timestamp})
			}
			return keep
		})
	}
	f.batches[partition], log.Head = append(f.batches[partition], b), b.End()
}

var errBroken = errors.New("the slice is damaged")

func (f *fakeTopic) fetch(_ context.Context, wants []want) ([]fetched, func(), error) {
	answers := make([]fetched, len(wants))
	for i, w := range wants {
		if w.Index == f.broken {
			answers[i].err = errBroken
			continue
		}
		room := f.IntN(6)
		for _, b := range f.batches[w.Index] {
			if got := len(answers[i].batches); b.End() > w.from && got < room && (got == 0 || b.Base < w.to) {
				answers[i].batches = append(answers[i].batches, b)
			}
		}
	}
	return answers, func() {}, nil
}

func (f *fakeTopic) offsetAt(_ context.Context, p Partition, millis int64) (ledger.Offset, error) {
	for _, r := range f.records {
		if r.Partition == p.Index && r.timestamp >= millis {
			return r.Offset, nil
		}
	}
	return p.Log.Head, nil
}

func (f *fakeTopic) browser() *Browser {
	b := newBrowser(f)
	b.pace.SetLimit(rate.Inf)
	return b
}

func (f *fakeTopic) labels(keep func(fakeRecord) bool) (labels []Label) {
	for _, r := range f.records {
		if keep(r) {
			labels = append(labels, r.Label)
		}
	}
	return labels
}

func labelsOf(records []Record) (labels []Label) {
	for _, r := range records {
		labels = append(labels, r.Label)
	}
	return labels
}

func wantOnce(t *testing.T, what string, got, wanted []Label) {
	t.Helper()
	byPlace := func(a, b Label) int {
		return cmp.Or(cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Offset, b.Offset))
	}
	got, wanted = slices.SortedFunc(slices.Values(got), byPlace), slices.SortedFunc(slices.Values(wanted), byPlace)
	if !slices.Equal(got, wanted) {
		t.Fatalf("%s gave %d records, not %d:\n got %.2000s\nwant %.2000s", what, len(got), len(wanted), fmt.Sprint(got), fmt.Sprint(wanted))
	}
}

// pageOn reads from a step to the end, in one direction. Some pages have so small a budget that they stop early.
func (f *fakeTopic) pageOn(t *testing.T, q Query, step Step) (labels []Label, last Page) {
	t.Helper()
	for range 10_000 {
		spend := budget{time: time.Hour, bytes: 1 << f.IntN(20)}
		page, err := f.browser().read(t.Context(), f.partitions, q, step, spend)
		if err != nil || page.Err != nil || len(page.Records) > q.Limit || page.Effort.Bytes > spend.bytes+1<<17 {
			t.Fatalf("a page has %d records after %d bytes: %v, %v", len(page.Records), page.Effort.Bytes, err, page.Err)
		}
		labels, step = append(labels, labelsOf(page.Records)...), Step{page.Newer, page.Backward}
		if page.Backward {
			step.Cursor = page.Older
		}
		if step.Cursor == "" {
			return labels, page
		}
	}
	t.Fatal("the pages do not end")
	return nil, last
}

func TestPagingEitherWayGivesEachRecordOnce(t *testing.T) {
	for seed := range uint64(150) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			f := newFakeTopic(seed, 1+int(seed%7), 50)
			q := Query{Partition: AllPartitions, View: Excerpt(Guessed), Limit: 1 + f.IntN(30)}
			if seed%15 == 0 {
				f, q.Limit = newFakeTopic(seed, 2*BandWidth+5, 200), 100
			} else if f.IntN(4) == 0 {
				q.Partition = f.IntN(len(f.partitions))
			}
			key := []string{"", "", "k1", "k9"}[f.IntN(4)]
			q.Filter = NewFilter(key, "")
			q.From = []*show.Place{nil, {}, {Time: new(time.UnixMilli(10))}}[f.IntN(3)]
			chosen := func(r fakeRecord) bool {
				return (key == "" || r.key == key) && (q.Partition == AllPartitions || r.Partition == q.Partition)
			}
			ahead := f.labels(func(r fakeRecord) bool {
				if q.From == nil || q.From.Time == nil {
					return chosen(r)
				}
				floor, _ := f.offsetAt(t.Context(), f.partitions[r.Partition], q.From.Millis())
				return chosen(r) && r.Offset >= floor
			})
			got, last := f.pageOn(t, q, Step{})
			wantOnce(t, "paging on", got, ahead)

			back, turn := labelsOf(last.Records), Step{last.Older, !last.Backward}
			if last.Backward {
				turn.Cursor = last.Newer
			}
			if turn.Cursor != "" {
				got, _ = f.pageOn(t, q, turn)
				back = append(back, got...)
			}
			if last.Bands == 1 { // The way back then goes past From.
				ahead = f.labels(chosen)
			}
			wantOnce(t, "paging back", back, ahead)
		})
	}
}

func TestASearchGoesOnWhileTheTopicGrows(t *testing.T) {
	f := newFakeTopic(1, 5, 100)
	q := Query{Partition: AllPartitions, Filter: NewFilter("k1", ""), View: Excerpt(Guessed), Limit: 10}
	before := f.labels(func(r fakeRecord) bool { return r.key == "k1" })
	first, _ := f.browser().Read(t.Context(), f.partitions, q, Step{})
	f.partitions, f.batches = append(f.partitions, Partition{Index: 5}), append(f.batches, nil)
	for _, i := range first.Band {
		f.write(i)
	}
	rest, _ := f.pageOn(t, q, Step{first.Older, true})
	wantOnce(t, "the search", append(rest, labelsOf(first.Records)...), before)
}

func TestAPartitionThatCannotBeReadIsNotPassedOver(t *testing.T) {
	f := newFakeTopic(2, 3, 30)
	f.broken = 1
	q := Query{Partition: AllPartitions, View: Excerpt(Guessed), Limit: MaxLimit}
	first, _ := f.browser().Read(t.Context(), f.partitions, q, Step{})
	if !errors.Is(first.Err, errBroken) || !first.Stopped {
		t.Fatalf("the page does not tell of its trouble: %v", first.Err)
	}
	wantOnce(t, "the first page", labelsOf(first.Records), f.labels(func(r fakeRecord) bool { return r.Partition != 1 }))
	f.broken = -1
	rest, _ := f.pageOn(t, q, Step{first.Older, true})
	wantOnce(t, "the rest", rest, f.labels(func(r fakeRecord) bool { return r.Partition == 1 }))
}

func TestACursorFitsALinkAndOnlyItsOwnQuery(t *testing.T) {
	f := newFakeTopic(3, 5000, 5000)
	q := Query{Partition: AllPartitions, View: Excerpt(Guessed), Limit: 5}
	page, _ := f.browser().Read(t.Context(), f.partitions, q, Step{})
	if len(page.Older) == 0 || len(page.Older) > 2500 {
		t.Fatalf("the cursor has %d bytes", len(page.Older))
	}
	other := q
	other.From = &show.Place{}
	for _, token := range []string{
		page.Older[:len(page.Older)-4], "?", other.encode(f.partitions, cursor{5000, 0, make([]ledger.Offset, BandWidth)}),
		q.encode(f.partitions, cursor{5000, 99, nil}), q.encode(f.partitions, cursor{5001, 0, nil}), q.encode(f.partitions, cursor{5000, 0, nil}),
	} {
		if _, err := f.browser().Read(t.Context(), f.partitions, q, Step{Cursor: token}); !errors.Is(err, ErrBadLink) {
			t.Errorf("%.20q gives %v", token, err)
		}
	}
}

func TestAFollowerGetsEachNewRecordOnceOrCountsWhatItSkips(t *testing.T) {
	f := newFakeTopic(4, BandWidth+50, 50)
	follower := f.browser().Follow(f.partitions, Query{Partition: AllPartitions, View: Excerpt(Guessed)})
	f.records = nil
	var got []Label
	for range 30 {
		f.write(f.IntN(len(f.partitions)))
		news, _ := follower.Look(t.Context(), f.partitions)
		got = append(got, labelsOf(news.Records)...)
	}
	wantOnce(t, "following", got, f.labels(func(fakeRecord) bool { return true }))
	for range maxBacklog {
		f.write(f.IntN(len(f.partitions)))
	}
	if news, _ := follower.Look(t.Context(), f.partitions); len(news.Records) != newsRecords || news.Skipped == 0 {
		t.Fatalf("a flood gives %d records, and skips %d", len(news.Records), news.Skipped)
	}
}

func TestReadersWaitForTheSharedLimits(t *testing.T) {
	b := newBrowser(nil)
	b.pace.SetLimit(1)
	if err := b.inTurn(t.Context(), func() (int64, error) { return burstBytes, nil }); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	if b.inTurn(ctx, func() (int64, error) { return 0, nil }) == nil {
		t.Fatal("a round ran although the bytes were spent")
	}
}

func TestATextIsFoundAcrossThePiecesOfALargeValue(t *testing.T) {
	filter := NewFilter("", "\ufeff ZOË\r\n")
	for before := pieceBytes - 5; before <= pieceBytes; before++ {
		if !filter.isIn([]byte(strings.Repeat("\xff", before) + "Zoë")) {
			t.Errorf("the text is missed after %d bytes", before)
		}
	}
}
