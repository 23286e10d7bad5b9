package batch_test

import (
	"bytes"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/batch"
	"github.com/silt/silt/internal/ledger"
)

func TestMarkerIsAWholeBatchOfTheSizeThatTheLedgerCounts(t *testing.T) {
	b, rest, err := batch.Split(batch.Marker(7, 3, true, 1_700_000_000_000))
	if err != nil || len(rest) > 0 || len(b) != ledger.MarkerBytes || b.Verify() != nil {
		t.Errorf("got %d bytes, %d more and error %v", len(b), len(rest), err)
	}
}

func TestDeleteHorizonLeavesAMarkerAsConsumersSawIt(t *testing.T) {
	b := batch.Marker(7, 3, true, now)
	b.SetBaseOffset(99)
	if _, ok := b.DeleteHorizon(); ok || !b.Control() {
		t.Fatal("a new marker has a horizon, or is no control batch")
	}
	want, _ := consume(t, b)
	for _, horizon := range []int64{now + 24*hour, now + 100_000*hour, now, 0} {
		b = b.WithDeleteHorizon(horizon)
		if got, ok := b.DeleteHorizon(); !ok || got != horizon || b.MaxTimestamp() != now {
			t.Errorf("got horizon %d (%v) and max timestamp %d, want %d and %d", got, ok, b.MaxTimestamp(), horizon, now)
		}
		got, next := consume(t, b)
		if len(got) != 1 || next != 100 || !got[0].Attrs.IsControl() || got[0].Timestamp.UnixMilli() != now ||
			!bytes.Equal(got[0].Key, want[0].Key) || !bytes.Equal(got[0].Value, want[0].Value) {
			t.Errorf("horizon %d changed the marker to %x", horizon, b)
		}
	}
}

func TestProducerCannotSetADeleteHorizon(t *testing.T) {
	b := mustAccept(t, forged(func(d *kmsg.RecordBatch) { d.Attributes = 0x40 }), defaultRules())
	if _, ok := b.DeleteHorizon(); ok {
		t.Error("a producer's batch has a horizon")
	}
}

func TestDeleteHorizonDoesNotHideDamage(t *testing.T) {
	b := batch.Marker(7, 3, true, now)
	b[len(b)-2]++
	if b.WithDeleteHorizon(now+hour).Verify() == nil {
		t.Error("the damaged marker got a valid CRC")
	}
}
