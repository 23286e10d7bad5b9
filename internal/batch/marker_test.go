package batch_test

import (
	"testing"

	"github.com/silt/silt/internal/batch"
	"github.com/silt/silt/internal/ledger"
)

func TestMarkerIsAWholeBatchOfTheSizeThatTheLedgerCounts(t *testing.T) {
	b, rest, err := batch.Split(batch.Marker(7, 3, true, 1_700_000_000_000))
	if err != nil || len(rest) > 0 || len(b) != ledger.MarkerBytes || b.Verify() != nil {
		t.Errorf("got %d bytes, %d more and error %v", len(b), len(rest), err)
	}
}
