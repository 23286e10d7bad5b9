package sink_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/silt/silt/cluster/recovery"
	"github.com/silt/silt/cluster/restore"
	"github.com/silt/silt/cluster/salvage"
	"github.com/silt/silt/internal/batch"
	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/testkit/pgtest"
	"github.com/silt/silt/internal/testkit/wire"
	"github.com/silt/silt/internal/topicconfig"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/journal"
	"github.com/silt/silt/metadata/leases"
	"github.com/silt/silt/metadata/mirrors"
	"github.com/silt/silt/mirror/sink"
)

func TestAWriterWithoutGateways(t *testing.T) {
	r := newRig(t)
	r.story("a second mirror changes nothing", secondMirrorChangesNothing)
	r.story("a source that differs overwrites nothing", differingSourceOverwritesNothing)
	r.story("a source whose start overtakes the mirror is followed", overtakingStartIsFollowed)
	r.story("a marker that the source may have removed is missed", removedMarkerIsMissed)
	r.story("a failed upload leaves no hole, and memory is bounded", failedUploadLeavesNoHole)
	r.story("names are not shared, and promotions are whole", namesAndPromotions)
	r.story("mirrors share the partitions, and report their lag", sharingAndLag)
}

func secondMirrorChangesNothing(r *rig) {
	topic := r.create("twice", nil)
	first, second, idle := r.open(topic), r.open(topic), r.open(topic)
	r.check(r.add(first, 0, plain(0, "a", "b")))
	r.wantError("a repeat", r.add(second, 0, plain(0, "a", "b"), plain(2, "c")), sink.ErrMoved)
	r.wantError("an idle cursor", r.add(idle, 0), sink.ErrMoved)
	r.check(r.add(first, 0, plain(0, "a", "b")))
	r.wantLog(topic, 0, 2, 2)
}

func differingSourceOverwritesNothing(r *rig) {
	topic := r.create("differs", nil)
	r.check(r.add(r.open(topic), 0, transactional(1, 0, "a", "b")))
	damaged, emptied := plain(2, "c"), records(2, "c").From(1, 3, -1)
	damaged[len(damaged)-2]++
	emptied.Attributes, emptied.NumRecords, emptied.Records = 0x30, 0, nil
	for name, c := range map[string]struct {
		fetched []byte
		want    error
	}{
		"a batch across the head": {plain(1, "x", "y"), sink.ErrDiverged},
		"an emptied marker":       {emptied.Bytes(), sink.ErrDiverged},
		"a damaged batch":         {damaged, sink.ErrUnreadable},
		"a negative offset":       {plain(-5, "x"), sink.ErrUnreadable},
		"an old format":           {wire.MessageSet(1, wire.Uncompressed, wire.Record{}), batch.ErrOldFormat},
	} {
		r.wantError(name, r.add(r.open(topic), 0, c.fetched), c.want)
	}
	r.check(r.Store.Mirrors.Stop(r.Context(), topic.ID, "it was truncated"))
	wantEqual(r, "reason", r.Store.Topics.ByID(topic.ID).Mirror.Reason, "it was truncated")
	r.wantError("a copy after the stop", r.add(r.open(topic), 0, plain(2, "c")), sink.ErrFenced)
	r.wantError("growth after the stop", r.Store.Mirrors.Grow(r.Context(), topic.ID, 2), journal.ErrNotFollowing)
	r.wantLog(topic, 0, 0, 2)
}

func overtakingStartIsFollowed(r *rig) {
	topic := r.create("overtaken", nil)
	c := r.open(topic)
	r.check(r.add(c, 100))
	r.wantLog(topic, 100, 100, 100)
	r.check(r.add(c, 100, transactional(1, 100, "its marker will be deleted")))
	r.check(r.add(c, 200))
	r.check(r.add(c, 200, plain(200, "a")))
	r.wantLog(topic, 200, 201, 201)
	wantEqual(r, "skipped", r.progress(topic).Skipped, 99)
}

// Otherwise the marker of the producer's next transaction would commit the records of an aborted one.
func removedMarkerIsMissed(r *rig) {
	for retention, want := range map[string]error{"0": sink.ErrDiverged, "86400000": nil} {
		topic := r.create("markers-"+retention, topicconfig.Overrides{"cleanup.policy": "compact", "delete.retention.ms": retention})
		r.check(r.add(r.open(topic), 0, transactional(1, 0, "a"), commit(1, 5), transactional(1, 10, "aborted, perhaps")))
		r.wantError(topic.Name, r.add(r.open(topic), 0, transactional(1, 12, "b"), commit(1, 13)), want)
	}
}

// A gatedBucket holds up each upload until it is given a verdict.
type gatedBucket struct {
	bucket.Bucket
	entered chan chan error
}

func (b gatedBucket) PutParts(ctx context.Context, key string, parts [][]byte) error {
	verdict := make(chan error)
	b.entered <- verdict
	if err := <-verdict; err != nil {
		return err
	}
	return b.Bucket.PutParts(ctx, key, parts)
}

func failedUploadLeavesNoHole(r *rig) {
	topic, gate, full := r.create("holes", nil), gatedBucket{r.Bucket, make(chan chan error)}, errors.New("the bucket is full")
	w := r.newWriter(sink.Config{Bucket: gate, MaxBytes: 2 * int64(len(plain(0, "a")))})
	c := must(w.Open(r.Context(), topic))[0]
	var uploads [2]chan error
	for i := range uploads {
		r.check(w.Add(r.Context(), c, sink.Fetched{Records: plain(int64(i), "a")}))
		uploads[i] = <-gate.entered
	}
	brief, cancel := context.WithTimeout(r.Context(), 50*time.Millisecond)
	defer cancel()
	beyond := w.Add(brief, c, sink.Fetched{Records: plain(2, "a")})
	uploads[1] <- nil
	uploads[0] <- full
	r.wantError("a batch beyond the bound", beyond, context.DeadlineExceeded)
	r.check(w.Flush(r.Context()))
	r.wantError("the cursor", r.add(c, 0), full)
	r.wantLog(topic, 0, 0, 0)
}

func namesAndPromotions(r *rig) {
	ordinary := journal.NewTopic{Name: "ordinary", Partitions: 1, ReplicationFactor: 1}
	id := must(r.Store.Topics.Create(r.Context(), ordinary))
	r.wantError("a taken name", r.Store.Mirrors.Create(r.Context(), ordinary, journal.Source{}), journal.ErrTopicExists)
	topic := r.create("promoted", nil)
	r.wantError("with an ordinary topic", r.Store.Mirrors.Promote(r.Context(), topic.ID, id), journal.ErrNotFollowing)
	r.check(r.add(r.open(topic), 0, plain(0, "a")))

	// Nothing archives this cluster.
	r.check(r.Store.Topics.Promote(r.Context(), [][16]byte{topic.ID}))
	brief, cancel := context.WithTimeout(r.Context(), 300*time.Millisecond)
	defer cancel()
	if err := r.Store.Mirrors.Promote(brief, topic.ID); err == nil {
		r.Fatal("clients were admitted before the archive had the promotion")
	}
	must(r.Store.Mirrors.Topics(r.Context()))
	wantEqual(r, "state", r.Store.Topics.ByID(topic.ID).Mirror.State, journal.Promoting)
}

func sharingAndLag(r *rig) {
	topic := r.create("shared", nil)
	r.check(r.Store.Mirrors.Grow(r.Context(), topic.ID, 8))
	renew := func(process int64, job string) mirrors.Share {
		return must(r.Store.Mirrors.Renew(r.Context(), process, job))
	}
	r.eventually("two mirrors of one job have each partition once", func() bool {
		alone, a, b := renew(3, "another job"), renew(1, "job"), renew(2, "job")
		for _, p := range r.Store.Topics.ByID(topic.ID).Partitions {
			if a.Has(p) == b.Has(p) || !alone.Has(p) {
				return false
			}
		}
		return true
	})

	c := r.open(topic)
	observe := func() mirrors.TopicStatus {
		r.check(r.Store.Mirrors.Observe(r.Context(), []mirrors.Observation{{Topic: topic, End: 3}}))
		return must(r.Store.Mirrors.StatusOf(r.Context(), topic))[0]
	}
	for i, want := range []string{"3 false false", "2 true false", "1 true false", "0 true true"} {
		status := observe()
		_, known := status.TimeLeft()
		wantEqual(r, "lag, an estimate, caught up", fmt.Sprint(status.Lag(), known, !status.Progress[0].CaughtUpAt.IsZero()), want)
		r.check(r.add(c, 0, plain(int64(i), "a")))
	}
}

func TestARestoreMovesNoMirroredRecord(t *testing.T) {
	r := newRig(t)
	topic := r.create("orders", nil)
	must(r.Store.Topics.Create(t.Context(), journal.NewTopic{Name: "ordinary", Partitions: 1, ReplicationFactor: 1}))
	c := r.open(topic)
	r.check(r.add(c, 10, plain(10, "a"), transactional(1, 11, "b")))
	// With a gateway in the archive, the restore cannot know that it has every commit.
	must(r.Store.Leases.Renew(t.Context(), &leases.Lease{NodeID: 1, Process: 1, Addresses: []string{}}))
	r.check(r.NewArchiver().FlushToDelete(t.Context()))
	r.check(r.add(c, 10, plain(12, "c"), commit(1, 13)))

	postgres := pgtest.Database(t)
	var report salvage.Report
	r.check(restore.Run(t.Context(), restore.Config{
		Database: metadata.Config{URL: postgres, Logger: quiet}, Bucket: r.Bucket,
		OpenSpools: func(string) ([]salvage.Copies, error) { return nil, nil },
		Reported:   func(done recovery.Report) error { report = done.Salvage; return nil },
	}))
	wantEqual(r, "report", report, salvage.Report{Gaps: []salvage.Gap{{Place: salvage.Place{Topic: "ordinary"}, To: ledger.Leap}}})

	r = connect(t, postgres, r.bucket)
	r.wantLog(topic, 10, 11, 12)
	c = r.open(r.Store.Topics.ByName("orders"))
	wantEqual(r, "position", must(c.Position()), sink.Position{Offset: 12, LeaderEpoch: 7})
	r.check(r.add(c, 10, plain(12, "c"), commit(1, 13)))
	r.startGateway()
	wantEqual(r, "records", r.read(topic, 10, "c"), "10:a 11:b 12:c")
	wantEqual(r, "findings", r.findings(), nil)
}

func TestTheGateAndTheCheckGuardMirroredTopics(t *testing.T) {
	r := newRig(t)
	topic := r.create("orders", nil)
	foreign := ledger.Batch{Partition: topic.Partitions[0], Length: 100, Count: 1, Producer: -1}
	must(r.Store.Commits.Commit(t.Context(), []ledger.Chunk{{Segment: r.Store.Segments.NextSegment(), Bytes: 100, Batches: []ledger.Batch{foreign}}}, func() {}))
	if found := strings.Join(r.findings(), "\n"); !strings.Contains(found, "no mirror wrote them") {
		t.Errorf("the check found only: %s", found)
	}

	r.count(`UPDATE version_gate SET version = 1 RETURNING version`)
	err := r.Store.Mirrors.Create(t.Context(), journal.NewTopic{Name: "early", Partitions: 1}, journal.Source{})
	r.wantError("beside the first release", err, journal.ErrOldRelease)
}
