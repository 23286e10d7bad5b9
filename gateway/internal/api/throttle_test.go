package api

import (
	"strconv"
	"testing"
	"time"

	"github.com/silt/silt/internal/access"
)

func allowanceFor(clientID string, limit float64) allowance {
	client := access.Part{Scope: access.Named, Name: clientID}
	return allowance{access.Quota{Entity: access.Entity{Client: client}, Rate: access.Produced}, limit}
}

func TestPauseIsWhatIsOwedBeyondTheBurst(t *testing.T) {
	a, began := allowances{paid: map[allowance]time.Time{}}, time.Now()
	for _, step := range []struct {
		what  string
		at    time.Duration
		on    allowance
		bytes int
		pause time.Duration
	}{
		{"the burst is free", 0, allowanceFor("a", 1000), 1000, 0},
		{"more is not", 0, allowanceFor("a", 1000), 4000, 4 * time.Second},
		{"time pays", 3 * time.Second, allowanceFor("a", 1000), 0, time.Second},
		{"debts add up", 3 * time.Second, allowanceFor("a", 1000), 500, 1500 * time.Millisecond},
		{"another client owes nothing", 3 * time.Second, allowanceFor("b", 1000), 1000, 0},
		{"a new limit starts afresh", 3 * time.Second, allowanceFor("a", 2000), 2000, 0},
		{"silence saves nothing up", time.Hour, allowanceFor("a", 1000), 3000, 2 * time.Second},
		{"a pause has a limit", time.Hour, allowanceFor("c", 1e-300), 1 << 30, maxThrottle - quotaBurst},
	} {
		if got := a.charge(step.on, step.bytes, began.Add(step.at)); got != step.pause {
			t.Errorf("%s: got a pause of %s, want %s", step.what, got, step.pause)
		}
	}
}

func TestChangingClientIDsShareOneAllowanceBeyondALimitAndAreForgotten(t *testing.T) {
	a, now := allowances{paid: map[allowance]time.Time{}}, time.Now()
	var pause time.Duration
	for i := range maxAllowances + 10 {
		pause = a.charge(allowanceFor(strconv.Itoa(i), 1000), 1000, now)
	}
	if len(a.paid) != maxAllowances+1 || pause != 9*time.Second {
		t.Errorf("%d allowances, and a pause of %s", len(a.paid), pause)
	}
	a.charge(allowanceFor("late", 1000), 1, now.Add(time.Minute))
	if len(a.paid) != 1 {
		t.Errorf("%d allowances are left", len(a.paid))
	}
}
