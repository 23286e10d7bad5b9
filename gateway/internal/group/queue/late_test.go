package queue

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/sharestate"
)

func TestALateAcknowledgementOfAForgottenDeliveryIsNotCalledMalformed(t *testing.T) {
	p, now, rules := New(0), time.Unix(1, 0), Rules{MaxLocks: 100, DeliveryLimit: 5}
	log := sharestate.Range{To: 100}
	for _, member := range []string{"steady", "cut off"} {
		p.Acquire(now, rules, sharestate.Holder{Member: member}, Reading{log, []sharestate.Range{log}}, Appetite{MaxRecords: 10, Exact: true})
	}
	p.Forget(func(h sharestate.Holder) bool { return h.Member == "cut off" })

	for last, want := range map[ledger.Offset]*kerr.Error{19: kerr.InvalidRecordState, 20: kerr.InvalidRequest} {
		if got := p.Acknowledge(now, rules, "cut off", []Acknowledgement{{First: 10, Last: last, Types: []int8{Accept}}}); got != want {
			t.Errorf("accepting offsets 10 to %d: got %v, want %v", last, got, want)
		}
	}
}
