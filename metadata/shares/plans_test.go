package shares

import (
	"testing"

	"github.com/silt/silt/internal/testkit/pgtest"
	"github.com/silt/silt/metadata/internal/dbtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func TestHotStatementsProbeIndexesEvenWhenPlannedOnEmptyTables(t *testing.T) {
	dbtest.New(t).WantIndexProbes(map[string]string{
		"selectSlotShares":  selectSlotShares,
		"updateShares":      updateShares,
		"replayShares":      replayShares,
		"deleteGroupShares": deleteGroupShares,
		"deleteTopicShares": deleteTopicShares,
	})
}
