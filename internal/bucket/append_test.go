package bucket_test

import (
	"testing"

	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/testkit/disktest"
)

func TestPowerLossCostsNoAppendThatWasAcknowledged(t *testing.T) {
	const key = "segments/00/1"
	for operation := 1; operation <= 40; operation++ {
		fsys := disktest.New()
		b := openOn(t, fsys).(bucket.Appender)
		fsys.PowerLossAt(operation)
		var acknowledged string
		for _, body := range []string{"first", "second", "third"} {
			if b.Append(t.Context(), key, int64(len(acknowledged)), []byte(body)) != nil {
				break
			}
			acknowledged += body
		}
		fsys.PowerLossAt(0)
		fsys.PowerLoss()
		if got, err := openOn(t, fsys).GetRange(t.Context(), key, 0, int64(len(acknowledged))); string(got) != acknowledged {
			t.Errorf("after a loss at operation %d: got %q and error %v, want %q", operation, got, err, acknowledged)
		}
	}
}

func TestAppendGoesOnlyAtTheEndOfAnObjectThatIsThere(t *testing.T) {
	b := openWith(t, bucket.Folder(t.TempDir()), bucket.Options{})
	appendAt := func(position int64, body string, wantOK bool) {
		t.Helper()
		if err := b.(bucket.Appender).Append(t.Context(), "a/b", position, []byte(body)); (err == nil) != wantOK {
			t.Fatalf("appending %q at %d: got error %v", body, position, err)
		}
	}
	appendAt(0, "one", true)
	appendAt(0, "again", false)
	appendAt(2, "early", false)
	appendAt(4, "late", false)
	appendAt(3, "two", true)
	wantObject(t, b, "a/b", []byte("onetwo"))
	if _, err := b.Delete(t.Context(), []string{"a/b"}); err != nil {
		t.Fatal(err)
	}
	appendAt(6, "gone", false)
}
