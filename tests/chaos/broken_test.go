//go:build chaos && linux

package chaos

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/silt/silt/internal/testkit/history"
	"github.com/silt/silt/internal/testkit/repo"
)

// A brokenBuild lacks one of the things that keep the log safe. Its faults are those that this one thing guards against.
type brokenBuild struct {
	name    string
	faults  string
	shows   history.Kind
	patches []patch
}

var noRollCall = patch{"metadata/internal/pg/pass.go", "g.pass.Load(); pass != nil {", "g.pass.Load(); false {"}

var brokenBuilds = []brokenBuild{
	{"acknowledge-before-durable", "kill-gateway,bucket-errors", history.Lost, []patch{{
		"segmenter/lane.go", "err := l.cfg.Bucket.Put(ctx, c.id.Key(), c.data)",
		"var err error; go l.cfg.Bucket.Put(context.Background(), c.id.Key(), c.data)",
	}}},
	{"one-copy", "wipe-spool", history.Lost, []patch{{"segmenter/spool/write.go", "range o.holders {", "range o.holders[:1] {"}}},
	{"no-fsync", "lose-power", history.Lost, []patch{{"segmenter/spool/copies.go", "return out.Sync()", "return nil"}}},
	{"no-deduplication", "lose-client-replies", history.Duplicated, []patch{{
		"internal/ledger/producer.go", "return Verdict{Outcome: Duplicate,", "return Verdict{Outcome: Stored,",
	}}},
	{"delete-without-the-fence", "delay-commits,skew-compactor", history.Lost, []patch{{
		"metadata/compaction/garbage.go", "floors := map[segment.WriterID]int64{}", "if true { return suspects, nil }; floors := map[segment.WriterID]int64{}",
	}}},
	{"assume-a-lost-commit-succeeded", "lose-commits", history.TwoValues, []patch{{
		"metadata/journal/commit.go", "err = c.settleDraft(ctx, c.last(), c.draft)", "err = nil",
	}}},
	// With the roll call, the gateways would put back what this build loses.
	{"commit-without-the-standby", "fail-over-postgres", history.TwoValues, []patch{{
		"metadata/internal/pg/pipeline.go", "IN ('off', 'local') THEN set_config('synchronous_commit', 'on', true)", "= 'on' THEN set_config('synchronous_commit', 'local', true)",
	}, noRollCall}},
	{"forget-aborts", "kill-gateway", history.AbortedRead, []patch{{"internal/ledger/marker.go", "producer.Open &&", "false &&"}}},
	{"commit-all-but-one-partition", "kill-gateway", history.Torn, []patch{{
		"internal/ledger/marker.go", "e, key := entries.Of(p.Shard), ending.Key(p)",
		"e, key := entries.Of(p.Shard), ending.Key(p); if len(entries) == 3 { changed := *ending; changed.Marker.Outcome = Aborted; ending = &changed }",
	}}},
	{"answer-before-offsets-are-stored", "lose-commits", history.WentBack, []patch{{
		"metadata/groups/groups.go", "return fenced, err", "return fenced, nil",
	}}},
	{"assign-before-revoking", "hold-snapshot", history.TwoOwners, []patch{{
		"gateway/internal/group/consumer_reconcile.go", "if owned.mayInclude(lost) {", "maps.Copy(kept, lost); clear(g.consumer.owners); if false {",
	}}},
	// These two faults strike the group's owner, whichever gateway that is.
	{"answer-before-acknowledgements-are-stored", "crash-postgres,lose-power", history.Redelivered, []patch{{
		"gateway/internal/coordinator/share_records.go", "return answer, cmp.Or(err, stored.await(ctx))", "_ = stored; return answer, cmp.Or(err)",
	}}},
	{"give-up-without-a-letter", "hold-snapshot", history.NoDeadLetter, []patch{{
		"gateway/internal/group/queue/acknowledge.go", "p.giveUp(rules, r, sharestate.Exhausted)", "p.finish(r)",
	}}},
}

// These lack the things that keep the log safe when Postgres is lost.
var forgetfulBuilds = []brokenBuild{
	{"delete-before-the-archive", "destroy+archive-refused", history.Damaged, []patch{
		{"compactor/garbage.go", "if err := c.awaitArchive(ctx); err != nil {", "if false {"},
	}},
	{"replace-archive-objects", "clone-in-the-dark+calm", history.TwoDatabases, []patch{
		{"cluster/archiver/round.go", "if !frees || t.cfg.MakeRoom == nil {", "if true { return t.cfg.Bucket.Put(ctx, key, body) } else if false {"},
		{"cluster/archiver/round.go", "if t.trusts() {", "if true {"},
	}},
	{"commit-without-the-roll-call", "rewind+calm", history.TwoValues, []patch{noRollCall}},
	{"no-jump", "destroy+outage", history.TwoValues, []patch{{"cluster/salvage/jump.go", "if len(ids) == 0 {", "if true {"}}},
}

// The broken builds are seldom run, so this quick test checks that their patches still match the source.
func TestBrokenBuildsStillFitTheSource(t *testing.T) {
	root, err := repo.Root()
	must(t, err)
	patches := slices.Clone(everyBuild)
	for _, b := range slices.Concat(brokenBuilds, forgetfulBuilds) {
		patches = append(patches, b.patches...)
	}
	for _, p := range patches {
		source, err := os.ReadFile(filepath.Join(root, p.file))
		must(t, err)
		p.apply(t, string(source))
	}
}

func TestBrokenBuildsAreCaught(t *testing.T) {
	length := min(time.Minute, *lengthFlag)
	for _, b := range brokenBuilds {
		t.Run(b.name, func(t *testing.T) { wantAnomaly(t, run(t, build(t, b.patches...), length, b.faults), b.shows) })
	}
	for _, b := range forgetfulBuilds {
		t.Run(b.name, func(t *testing.T) { wantAnomaly(t, runLosses(t, build(t, b.patches...), 2, b.faults), b.shows) })
	}
}

func wantAnomaly(t *testing.T, found history.Anomalies, kind history.Kind) {
	t.Helper()
	t.Logf("anomalies:\n%s", found)
	if found[kind] == nil {
		t.Errorf("none is %q", kind)
	}
}
