package cluster

import (
	"strings"
	"testing"
	"time"
)

func TestAnOutageFillsTheSpoolsAndThenWritesAreRefusedUntilTheyCatchUp(t *testing.T) {
	const limit, recordBytes = 1 << 20, 50 << 10
	t.Parallel()
	for name, fault := range faults {
		t.Run(name, func(t *testing.T) {
			q := newQuorum(t)
			a, b := q.startHolder("--spool-max-bytes=1MiB"), q.startHolder("--spool-max-bytes=1MiB")
			l, producer := a.newJournal("orders"), a.connect()
			l.padding = recordBytes
			fault(q.link)
			l.write(a.gateway, limit/2/recordBytes)
			for l.offer(producer, 2*time.Second) {
				if len(l.values)*recordBytes > limit {
					t.Fatalf("%d records were acknowledged, which do not fit", len(l.values))
				}
			}
			l.wantServedBy(b.gateway)
			for _, h := range []holder{a, b} {
				var used int
				for _, content := range h.copies() {
					used += len(content)
				}
				want(t, "the spool is within its limit", used <= limit, true)
			}

			q.link.Heal()
			l.write(a.gateway, 1)
			q.awaitUploads()
			fault(q.link)
			l.write(a.gateway, 3) // The spools have room again.
			q.wantInBucket(l)
		})
	}
}

func TestOnlyAGatewayWithASpoolStartsWithoutItsKnownBucket(t *testing.T) {
	q := newQuorum(t)
	q.link.Cut()
	q.wantRefusal(flags("--spool", t.TempDir()), "bucket")
	q.link.Heal()
	a, b, l := q.startOutage()
	a.Kill()
	b.Kill()
	q.wantRefusal(nil, "bucket")
	q.wantRefusal(flags("--spool", a.dir, "--bucket", q.s3.Via(q.link.Addr()).MinIOURL(q.name+"/elsewhere")), "bucket")

	a, b = q.startOn(a.dir), q.startOn(b.dir)
	wantText(t, a.Log(), "starting without the bucket")
	l.write(a.gateway, 2)
	l.wantServedBy(b.gateway)
	q.wantInBucket(l)
}

func TestABucketThatComesBackAsAnotherClustersGetsNothing(t *testing.T) {
	q := newQuorum(t)
	a, b, l := q.startOutage()
	a.Kill()
	b.lose()
	a = q.startOn(a.dir, "--drain-timeout=2s")
	own := q.s3.Swap(t, q.name, "cluster.json", []byte(`{"version":1,"cluster_id":"another"}`))

	q.link.Heal()
	eventually(t, "the gateway to give up", func() bool { return strings.Contains(a.Log(), `belongs to cluster "another"`) })
	wantText(t, a.Stop().Error(), "exit status 1")
	q.s3.Swap(t, q.name, "cluster.json", own)
	wantText(t, q.check(), "and 0 segments", "crash): none")

	q.startOn(a.dir)
	q.wantInBucket(l)
}
