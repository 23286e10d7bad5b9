package ledger

import (
	"errors"
	"slices"
	"testing"

	"github.com/silt/silt/internal/batch"
	"github.com/silt/silt/internal/batch/batchtest"
	"github.com/silt/silt/internal/segment"
)

// commitTime is the time at which a shardTest decides.
const commitTime = 1000

func dated(timestamp int64, logAppendTime bool) batch.Batch {
	const logAppendTimeFlag = 0x08
	draft := batchtest.Draft(batchtest.Spec{Records: []batchtest.Record{{Timestamp: timestamp}}})
	if logAppendTime {
		draft.Attributes |= logAppendTimeFlag
	}
	return batchtest.Seal(draft)
}

func wantTimestamps(t *testing.T, run []Slice, data []byte, want ...int64) {
	t.Helper()
	var got []int64
	for _, s := range run {
		batches, err := s.AppendBatches(nil, data[s.Position:][:s.Length], false)
		for _, b := range batches {
			got, err = append(got, b.MaxTimestamp()), errors.Join(err, b.Verify())
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("got the timestamps %v, want %v", got, want)
	}
}

func TestLogAppendTimeIsTheTimeOfTheCommit(t *testing.T) {
	s := newShardTest(t)
	// One gateway's clock is ahead, and the topic goes back to CreateTime within the chunk.
	sent := []batch.Batch{dated(2000, true), dated(900, true), dated(3000, false), dated(500, false)}
	var batches []Batch
	for i, b := range sent {
		batches = append(batches, Batch{
			Partition: orders, Length: int64(len(b)), Count: 1, MaxTimestamp: b.MaxTimestamp(), LogAppendTime: b.LogAppendTime(), Sequence: int32(i),
		})
	}
	for _, v := range []Verdict{s.commit(batches...)[0], s.commit(batches[0])[0]} {
		if v.MaxTimestamp != commitTime {
			t.Errorf("outcome %d has the timestamp %d", v.Outcome, v.MaxTimestamp)
		}
	}
	log, _ := s.view.Log(orders.ID)
	data := slices.Concat(sent...)
	wantTimestamps(t, log.Recent, data, commitTime, commitTime, 3000, 500)
	if !slices.Equal(data, slices.Concat(sent...)) {
		t.Error("the bytes that readers share were changed")
	}

	data[len(sent[0])-1]++
	if _, err := log.Recent[0].AppendBatches(nil, data[:log.Recent[0].Length], false); !errors.Is(err, segment.ErrCorrupt) {
		t.Errorf("damage gave %v", err)
	}
}

func TestBatchesThatWereCommittedWithTheirArrivalTimesKeepThem(t *testing.T) {
	data := slices.Concat(dated(900, true), dated(950, true))
	wantTimestamps(t, []Slice{{End: 2, Length: int64(len(data)), MaxTimestamp: 950, CommittedAt: commitTime}}, data, 900, 950)
}
