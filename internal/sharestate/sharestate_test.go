package sharestate

import (
	"errors"
	"reflect"
	"testing"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/testkit/golden"
)

var everyStatus = State{Start: 100, Runs: []Run{
	{Range: Range{100, 103}, Status: Available, Deliveries: 2},
	{Range: Range{103, 110}, Status: Acquired, Deliveries: 1, Holder: Holder{Member: "worker", Gateway: 1 << 60, Session: 7}},
	{Range: Range{110, 111}, Status: Rejected, Deliveries: 1},
	{Range: Range{111, 113}, Status: Exhausted, Deliveries: 5},
	{Range: Range{113, 120 + ledger.Leap}, Status: Done},
}}

func TestVersion1StaysReadable(t *testing.T) {
	got, err := Unpack(golden.Check(t, "state-v1", everyStatus.Pack()))
	if err != nil || !reflect.DeepEqual(got, everyStatus) {
		t.Fatalf("got %+v, %v", got, err)
	}
}

func TestADamagedOrNewerStateIsRefused(t *testing.T) {
	packed := everyStatus.Pack()
	bad := [][]byte{
		append([]byte{2}, packed[1:]...), append(everyStatus.Pack(), 0), State{Start: -2}.Pack(),
		State{Runs: []Run{{}}}.Pack(), State{Runs: []Run{{Range: Range{0, 1}, Status: Exhausted + 1}}}.Pack(),
	}
	for n := range packed {
		bad = append(bad, packed[:n])
	}
	for _, b := range bad {
		if s, err := Unpack(b); !errors.Is(err, ErrUnreadable) {
			t.Errorf("%x was read as %+v, %v", b, s, err)
		}
	}
}

func TestLagCountsOnlyRecordsThatExistAndAreNotDone(t *testing.T) {
	for want, log := range map[ledger.Offset]ledger.Log{
		13 + 5: {Head: 125 + ledger.Leap},
		8 + 5:  {Start: 105, Head: 125 + ledger.Leap},
		4:      {Head: 104},
		0:      {Head: 50},
	} {
		if got := everyStatus.Lag(log); got != want {
			t.Errorf("in [%d, %d): got a lag of %d, want %d", log.Start, log.Head, got, want)
		}
	}
}
