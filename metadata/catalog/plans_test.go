package catalog

import (
	"testing"

	"github.com/silt/silt/internal/testkit/pgtest"
	"github.com/silt/silt/metadata/internal/dbtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func TestFrequentStatementsUseIndexes(t *testing.T) {
	dbtest.New(t).WantIndexProbes(map[string]string{
		"selectByID": selectByID, "selectByName": selectByName, "selectByTopic": selectByTopic, "selectTopic": selectTopic,
		"takeLease": takeLease, "renewLease": renewLease, "noteProblem": noteProblem, "lockTable": lockTable, "updateVersion": updateVersion,
	})
}
