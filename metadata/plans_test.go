package metadata

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

type planNode struct {
	Type      string     `json:"Node Type"`
	Relation  string     `json:"Relation Name"`
	IndexCond string     `json:"Index Cond"`
	Plans     []planNode `json:"Plans"`
}

// wholeScans lists the tables that grow and that a plan reads without a condition on their index.
func (n planNode) wholeScans() (tables []string) {
	small := n.Relation == "" || n.Relation == "folds" || n.Relation == "shards" || n.Relation == "gateways"
	if !small && strings.HasSuffix(n.Type, "Scan") && n.Type != "Tid Scan" && n.IndexCond == "" {
		tables = append(tables, n.Relation)
	}
	for _, child := range n.Plans {
		tables = append(tables, child.wholeScans()...)
	}
	return tables
}

// A plan is made once, perhaps while the tables are empty, and is still in use when they are huge.
func TestHotStatementsProbeIndexesEvenWhenPlannedOnEmptyTables(t *testing.T) {
	db := newDatabase(t)
	db.exec(`VACUUM ANALYZE`)
	db.exec(`BEGIN`)
	db.exec(configure)
	for name, sql := range map[string]string{
		"selectEntriesFrom": selectEntriesFrom, "selectShards": selectShards, "selectProducers": selectProducers,
		"lockWriter": lockWriter, "raiseFloor": raiseFloor, "selectChangedTopics": selectChangedTopics,
		"selectUnfoldedShards": selectUnfoldedShards, "selectUnfolded": selectUnfolded, "trimJournal": trimJournal,
		"deleteProducers": deleteProducers, "selectSlices": selectSlices, "selectRowsAtTime": selectRowsAtTime,
		"selectMaxTimestamp": selectMaxTimestamp, "selectSimilarName": selectSimilarName, "selectTopic": selectTopic,
		"selectUnexpectedGenerations": selectUnexpectedGenerations, "deleteGroup": deleteGroup, "deleteMember": deleteMember,
		"selectOffsets": selectOffsets, "selectAllOffsets": selectAllOffsets, "deleteOffset": deleteOffset,
		"lockTransactions": lockTransactions, "selectTimedOut": selectTimedOut, "selectAborted": selectAborted,
		"endPendingOffsets": endPendingOffsets, "lockGroups": lockGroups,
		"selectUnmergedRows": selectUnmergedRows, "selectRowsAfter": selectRowsAfter, "selectRowsIn": selectRowsIn,
		"selectDirtyRowsBefore": selectDirtyRowsBefore, "selectStandings": selectStandings, "selectFronts": selectFronts,
		"selectDirt": selectDirt, "deleteEmptiedLogs": deleteEmptiedLogs, "lockSegments": lockSegments,
		"markDeadSegments": markDeadSegments, "selectDeadSegments": selectDeadSegments, "deleteSegments": deleteSegments,
		"claimRewrites": claimRewrites, "selectUnknownSegments": selectUnknownSegments, "selectLiveSegments": selectLiveSegments,
		"selectDeadBytes": selectDeadBytes,
		"lockOpenSegment": lockOpenSegment, "extendSegment": extendSegment, "selectSegments": selectSegments,
		"updateHolders": updateHolders, "sealSegment": sealSegment, "finishSegment": finishSegment, "forgetUnusedSegment": forgetUnusedSegment,
		"insertOpenSegment": insertOpenSegment, "selectSpooled": selectSpooled, "forgetUnusedSegments": forgetUnusedSegments,
	} {
		statement, err := db.conn.Prepare(t.Context(), strings.ToLower(name), sql)
		check(t, err)
		explain := "EXPLAIN (FORMAT JSON) EXECUTE " + name
		if n := len(statement.ParamOIDs); n > 0 {
			explain += fmt.Sprintf("(NULL%s)", strings.Repeat(", NULL", n-1))
		}
		var plans []struct{ Plan planNode }
		check(t, db.conn.QueryRow(t.Context(), explain).Scan(&plans))
		tables := plans[0].Plan.wholeScans()
		if sql == selectSpooled || sql == forgetUnusedSegments { // They are about the whole backlog.
			tables = slices.DeleteFunc(tables, func(table string) bool { return table == "spooled" })
		}
		if len(tables) > 0 {
			t.Errorf("%s reads all of %v", name, tables)
		}
	}
}
