package cluster

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

var listedSegment = regexp.MustCompile(`(?m)^(\S+) +(?:open|sealed) `)

func (q *quorum) listSegments() (ids []string) {
	q.t.Helper()
	for _, match := range listedSegment.FindAllStringSubmatch(q.operate(0, "segments"), -1) {
		ids = append(ids, match[1])
	}
	return ids
}

func TestReadersWaitForLostHoldersUntilTheSegmentIsAbandoned(t *testing.T) {
	q := newQuorum(t)
	survivor := q.start()
	wantText(t, q.operate(0, "segments"), "Every record is in the bucket.")
	a, b, l := q.startOutage()
	admin := survivor.connect()
	admin.configureTopic(l.topic, "unclean.leader.election.enable", "true")
	admin.configureTopic(l.topic, "retention.ms", "-1")
	lost := []string{a.spoolID() + " (down)", b.spoolID() + " (down)"}
	wantText(t, q.operate(0, "segments"), a.spoolID()+" (node 2)", b.spoolID()+" (node 3)")
	a.lose()
	b.lose()
	q.link.Heal()
	l.write(survivor, 1)
	compactor := q.startEagerCompactor()

	reader := survivor.connect()
	wantWaiting := func() { reader.wantNothingFetched(l.partition, 0) }
	eventually(t, "the leases to end", func() bool {
		wantWaiting()
		return len(admin.brokers()) == 1
	})
	throughout(2*time.Second, wantWaiting)
	wantText(t, q.operate(0, "segments"), lost...)

	ids := q.listSegments()
	wantText(t, q.operate(1, "segments", "abandon", "orders"), "not a segment's id")
	wantText(t, q.operate(1, "segments", "abandon", ids[0]), "lost for good", "the segment is kept", "--yes")
	wantWaiting()
	compactor.Kill()
	for _, id := range ids {
		wantText(t, q.operate(0, "segments", "abandon", id, "--yes"), "The segment is abandoned.")
	}
	wantText(t, q.operate(0, "segments"), "Every record is in the bucket.")

	wantSkipped := func(g gateway) {
		t.Helper()
		ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
		defer cancel()
		fetches := g.newFranz(kgo.ConsumeTopics(l.topic)).PollFetches(ctx)
		must(t, fetches.Err())
		first := fetches.Records()[0]
		want(t, "the first record", string(first.Value), l.value(3))
		want(t, "its offset", first.Offset, 3)
	}
	wantSkipped(survivor)
	wantText(t, q.check(), fmt.Sprintf("readers skip: %d (", len(ids)), ids[0], "No damage found.")
	q.startEagerCompactor()
	eventually(t, "a merge", func() bool { return holds(t, q.db, "SELECT bool_and(merged) FROM segments WHERE live_bytes > 0") })
	wantSkipped(q.start())
	wantText(t, q.check(), "No damage found.")
}

func TestAbandonKeepsASegmentThatAHolderUploadedBeforeItWasLost(t *testing.T) {
	q := newQuorum(t)
	a, postgres := q.startBehindProxy()
	b := q.startHolder()
	l := a.newJournal("orders")
	q.link.Cut()
	l.write(a.gateway, 1)
	spools := []string{a.spoolID(), b.spoolID()}
	b.lose()
	q.holdStatements(postgres, "DELETE FROM spooled WHERE writer = $1 AND number = $2 AND EXISTS (SELECT FROM s) RETURNING", q.link.Heal)
	a.lose()
	postgres.Cut()

	q.awaitDown(spools...)
	id := q.listSegments()[0]
	wantText(t, q.operate(0, "segments", "abandon", id, "--yes"), "nothing is lost")
	wantText(t, q.operate(1, "segments", "abandon", id, "--yes"), "already stored")
	q.wantInBucket(l)
}

func TestAKilledDevKeepsWhatOnlyItsSpoolsHave(t *testing.T) {
	folder := devFolder(t)
	dev, addrs := startDev(t, folder, "--gateways=2")
	obstacle := filepath.Join(folder, "bucket", "segments") // A file in that folder's place fails every upload.
	must(t, os.WriteFile(obstacle, nil, 0o600))
	client := connect(t, addrs[0])
	p := client.createLastingTopic()
	client.wantStored(p, batchOf("hello"), 0)
	dev.Kill()
	eventually(t, "Postgres to exit", func() bool { return !postgresRuns(t, folder) })
	must(t, os.Remove(obstacle))

	refusal, _ := silt(t.Context(), nil, "dev", "--data", folder, "--listen=127.0.0.1:0", "--http=127.0.0.1:0").CombinedOutput()
	wantText(t, string(refusal), "run once with --gateways 2")
	dev, addrs = startDev(t, folder, "--gateways=2")
	connect(t, addrs[1]).wantLog(p, "hello")
	must(t, dev.Stop(waitTimeout))

	_, addrs = startDev(t, folder)
	connect(t, addrs[0]).wantLog(p, "hello")
}
