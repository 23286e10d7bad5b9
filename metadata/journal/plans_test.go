package journal

import (
	"testing"

	"github.com/silt/silt/internal/testkit/pgtest"
	"github.com/silt/silt/metadata/internal/dbtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func TestHotStatementsProbeIndexesEvenWhenPlannedOnEmptyTables(t *testing.T) {
	db := dbtest.New(t)
	db.WantIndexProbes(map[string]string{
		"selectEntriesFrom":    selectEntriesFrom,
		"selectTips":           selectTips,
		"selectShards":         selectShards,
		"selectProducers":      selectProducers,
		"selectChangedTopics":  selectChangedTopics,
		"selectUnfoldedShards": selectUnfoldedShards,
		"selectUnfolded":       selectUnfolded,
		"updateHidden":         updateHidden,
		"trimJournal":          trimJournal,
		"deleteProducers":      deleteProducers,
		"selectSlices":         selectSlices,
		"selectRowsAtTime":     selectRowsAtTime,
		"selectMaxTimestamp":   selectMaxTimestamp,
		"selectSimilarName":    selectSimilarName,
		"selectTopic":          selectTopic,
		"lockTransactions":     lockTransactions,
		"selectTimedOut":       selectTimedOut,
		"selectAborted":        selectAborted,
		"lockOpenSegment":      lockOpenSegment,
		"presumeOpenSegment":   presumeOpenSegment,
		"presumeTips":          presumeTips,
		"presumeTransactions":  presumeTransactions,
		"lockMirrorStates":     lockMirrorStates,
		"upsertPositions":      upsertPositions,
		"extendSegment":        extendSegment,
	})
}
