package price

import (
	"fmt"
	"testing"
)

func TestAMonthCostsWhatTheManualSays(t *testing.T) {
	// A MiB a second that is kept for seven days and crosses zones twice, in 12 objects a second that are each read once.
	bill := Month(7*24*3600<<20, Rates{Puts: 12, Gets: 12, CrossZoneBytes: 2 << 20})
	got := fmt.Sprintf("%.0f + %.0f + %.0f = %.0f", bill.Requests(), bill.Storage, bill.CrossZone, bill.Total())
	if want := "170 + 14 + 103 = 287"; got != want {
		t.Fatalf("got %s, want %s", got, want)
	}
}
