package recovery

import "testing"

func TestHeadsJumpUnlessEveryCommitIsAccountedFor(t *testing.T) {
	for e, want := range map[evidence]remedy{
		{}:               confirmStop,
		{leases: 1}:      jumpAndSalvage,
		{replayed: true}: jumpAndSalvage,
		{replayed: true, complete: true, leases: 2}:        jumpCounters,
		{passedOver: true}:                                 jumpAndSalvage,
		{passedOver: true, replayed: true, complete: true}: jumpAndSalvage,
	} {
		if got := e.remedy(); got != want {
			t.Errorf("%+v: got remedy %d, want %d", e, got, want)
		}
	}
}
