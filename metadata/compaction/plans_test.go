package compaction

import (
	"testing"

	"github.com/silt/silt/internal/testkit/pgtest"
	"github.com/silt/silt/metadata/internal/dbtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func TestHotStatementsProbeIndexesEvenWhenPlannedOnEmptyTables(t *testing.T) {
	db := dbtest.New(t)
	db.WantIndexProbes(map[string]string{
		"selectUnmergedRows":    selectUnmergedRows,
		"selectBacklog":         selectBacklog,
		"selectRowsAfter":       selectRowsAfter,
		"selectRowsIn":          selectRowsIn,
		"selectDirtyRowsBefore": selectDirtyRowsBefore,
		"selectStandings":       selectStandings,
		"selectFronts":          selectFronts,
		"selectDirt":            selectDirt,
		"deleteEmptiedLogs":     deleteEmptiedLogs,
		"lockSegments":          lockSegments,
		"markDeadSegments":      markDeadSegments,
		"selectDeadSegments":    selectDeadSegments,
		"deleteSegments":        deleteSegments,
		"takeRewrites":          takeRewrites,
		"rewriteOverlong":       rewriteOverlong,
		"selectUnknownSegments": selectUnknownSegments,
		"selectLiveSegments":    selectLiveSegments,
		"selectDeadBytes":       selectDeadBytes,
	})
}
