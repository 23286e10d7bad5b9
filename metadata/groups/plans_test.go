package groups

import (
	"testing"

	"github.com/silt/silt/internal/testkit/pgtest"
	"github.com/silt/silt/metadata/internal/dbtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func TestHotStatementsProbeIndexesEvenWhenPlannedOnEmptyTables(t *testing.T) {
	db := dbtest.New(t)
	db.WantIndexProbes(map[string]string{
		"deleteGroup":            deleteGroup,
		"deleteMember":           deleteMember,
		"selectOffsets":          selectOffsets,
		"selectAllOffsets":       selectAllOffsets,
		"deleteOffset":           deleteOffset,
		"endPendingOffsets":      endPendingOffsets,
		"stampGroup":             stampGroup,
		"replayDeleteOffset":     replayDeleteOffset,
		"replayDeleteAllOffsets": replayDeleteAllOffsets,
		"selectBlocks":           selectBlocks,
		"selectPackable":         selectPackable,
		"takeRows":               takeRows,
		"unpackBlocks":           unpackBlocks,
		"deleteOldOffsets":       deleteOldOffsets,
		"replayOffsets":          replayOffsets,
		"replayBlocks":           replayBlocks,
		"presumeGroups":          presumeGroups,
		"replaceBlocks":          replaceBlocks,
		"lockGroups":             lockGroups,
	})
}
