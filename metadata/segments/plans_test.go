package segments

import (
	"testing"

	"github.com/silt/silt/internal/testkit/pgtest"
	"github.com/silt/silt/metadata/internal/dbtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func TestHotStatementsProbeIndexesEvenWhenPlannedOnEmptyTables(t *testing.T) {
	db := dbtest.New(t)
	db.WantIndexProbes(map[string]string{
		"lockWriter":          lockWriter,
		"raiseFloor":          raiseFloor,
		"selectSegments":      selectSegments,
		"updateHolders":       updateHolders,
		"sealSegment":         sealSegment,
		"finishSegment":       finishSegment,
		"forgetUnusedSegment": forgetUnusedSegment,
		"insertOpenSegment":   insertOpenSegment,
	})
	// These are about every spooled segment, so they may read all of that table.
	db.WantIndexProbes(map[string]string{
		"selectSpooled":         selectSpooled,
		"finishGrowingSegments": finishGrowingSegments,
		"forgetUnusedSegments":  forgetUnusedSegments,
	}, "spooled")
}
