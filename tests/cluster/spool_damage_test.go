package cluster

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/internal/testkit/pgtest"
)

const copiesDamaged = `silt_spool_failures_total{kind="damaged"}`

// A harm damages a spool's copy, at the position of a record in it.
type harm func(path string, content []byte, at int) error

func flipABit(path string, content []byte, at int) error {
	content[at] ^= 1
	return os.WriteFile(path, content, 0o600)
}

func (h holder) damage(value string, do harm) {
	h.t.Helper()
	paths := h.copiesWith(value)
	want(h.t, "the spool has "+value, len(paths) > 0, true)
	for _, path := range paths {
		content, err := os.ReadFile(path)
		must(h.t, err)
		must(h.t, do(path, content, bytes.Index(content, []byte(value))))
	}
}

func (h holder) awaitCopyOf(value string) {
	h.t.Helper()
	eventually(h.t, "a repair", func() bool { return len(h.copiesWith(value)) > 0 })
}

func TestADamagedCopyIsRepairedFromAnotherHolder(t *testing.T) {
	t.Parallel()
	for name, do := range map[string]harm{
		"altered": flipABit,
		"torn":    func(path string, _ []byte, at int) error { return os.Truncate(path, int64(at)) },
		"missing": func(path string, _ []byte, _ int) error { return os.Remove(path) },
	} {
		t.Run(name, func(t *testing.T) {
			q := newQuorum(t)
			a, b, l := q.startOutage()
			a.Kill()
			a.damage(l.value(1), do)
			a = q.startOn(a.dir)
			l.wantServedBy(a.gateway)
			a.awaitCopyOf(l.value(1))

			// The copy has just been checked, and is harmed again under a running gateway.
			a.damage(l.value(1), do)
			a.awaitCopyOf(l.value(1))
			b.lose()
			q.wantInBucket(l)
		})
	}
}

func TestASegmentWithNoSoundCopyIsNeitherServedNorUploaded(t *testing.T) {
	q := newQuorum(t)
	a, b, l := q.startOutage()
	a.Kill()
	b.Kill()
	b.damage(l.value(0), flipABit)
	q.link.Heal()
	b = q.startOn(b.dir)
	eventually(t, "the damage to be found", func() bool { return b.metric(copiesDamaged) > 0 })
	throughout(2*time.Second, func() {
		b.connect().wantNothingFetched(l.partition, 0)
		want(t, "a segment is not stored", len(q.holders()) > 0, true)
	})
	wantText(t, b.Log(), "a spooled copy is damaged")
	wantText(t, q.check(), "crash): none", "No damage found.")

	// The other copy is damaged too, but elsewhere.
	a.damage(l.value(2), flipABit)
	q.startOn(a.dir)
	q.wantInBucket(l)
}

func TestASpoolOfAnotherClusterOrInUseIsRefused(t *testing.T) {
	q := newQuorum(t)
	a, b, l := q.startOutage()
	wantText(t, q.failToStart("--spool", a.dir), a.dir, "another running process")
	a.Kill()
	b.lose()
	other := flags("--spool", a.dir, "--postgres", pgtest.Database(t), "--bucket", folderURL(t.TempDir()))
	q.wantRefusal(other, a.dir, "belongs to cluster", "check --spool and --postgres")

	q.startOn(a.dir)
	q.wantInBucket(l)
}

func TestACopyWithoutARowIsKeptUntilTheArchiveAgrees(t *testing.T) {
	q := newQuorum(t)
	a, _, l := q.startOutage()
	a.Kill()
	forgotten := filepath.Join(a.folder(), segment.ID{Writer: 7, Number: 1}.String())
	must(t, os.WriteFile(forgotten, a.copies()[a.copiesWith(l.value(0))[0]], 0o600))
	isKept := func() bool { return a.copies()[forgotten] != nil }

	a = q.startOn(a.dir)
	throughout(3*time.Second, func() { want(t, "the copy is kept while the archive stands still", isKept(), true) })
	q.link.Heal()
	eventually(t, "the copy to be dropped", func() bool { return !isKept() })
	q.wantInBucket(l)
}
