package mirror

import (
	"maps"
	"testing"

	"github.com/silt/silt/internal/batch"
	"github.com/silt/silt/internal/batch/batchtest"
	"github.com/silt/silt/mirror/internal/source"
)

func fetched(base int64, epoch int32, values ...string) batch.Batch {
	draft := batchtest.Draft(batchtest.Spec{Records: batchtest.Values(values...)})
	draft.FirstOffset, draft.PartitionLeaderEpoch = base, epoch
	return batchtest.Seal(draft)
}

func TestABatchThatIsFetchedAgainShowsARewrittenLog(t *testing.T) {
	copied := seamAfter(fetched(8, 3, "a", "b"), false)
	for name, c := range map[string]struct {
		again           batch.Batch
		compacted, torn bool
	}{
		"the same":                 {fetched(8, 3, "a", "b"), false, false},
		"other records":            {fetched(8, 3, "a", "x"), false, true},
		"rewritten by compaction":  {fetched(8, 3, "a", "x"), true, false},
		"removed by compaction":    {fetched(10, 4, "c"), true, false},
		"of another leader":        {fetched(8, 4, "a", "b"), true, true},
		"reaching across the seam": {fetched(9, 3, "b", "c"), true, true},
	} {
		if torn := copied.tornBy(c.again, c.compacted); torn != c.torn {
			t.Errorf("a batch that is %s: torn is %t", name, torn)
		}
	}
}

func TestATopicGetsTheConfigsThatApplyOnTheSource(t *testing.T) {
	described := source.Configs{Values: map[string]source.Config{
		"retention.ms": {Value: "-1"}, "cleanup.policy": {Value: "delete", Own: true}, "retention.bytes": {Value: "-1"},
		"min.insync.replicas": {Value: "3", Own: true}, "remote.storage.enable": {Value: "true", Own: true},
		"segment.bytes": {Value: "1024", Own: true}, "message.format.version": {Value: "2.8", Own: true},
	}}
	got, err := adoptConfigs(described)
	if want := map[string]string{"retention.ms": "-1", "cleanup.policy": "delete"}; err != nil || !maps.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
	described.Values["cleanup.policy"] = source.Config{Value: "archive"}
	if _, err := adoptConfigs(described); err == nil {
		t.Error("an unknown cleanup.policy became delete")
	}
}
