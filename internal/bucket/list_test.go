package bucket_test

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/disk"
	"github.com/silt/silt/internal/testkit/disktest"
)

// listContract is the part of the contract that covers List and Delete.
var listContract = map[string]func(*testing.T, bucket.Bucket){
	"a listing gives key, size and time": func(t *testing.T, b bucket.Bucket) {
		put(t, b, key, randomBytes(123))
		wantListed(t, b, "segments/", key)
		for object := range b.List(t.Context(), "segments/") {
			if object.Size != 123 || time.Since(object.Modified).Abs() > time.Minute {
				t.Errorf("got %+v", object)
			}
		}
	},
	"a listing holds its folder at any depth, and no sibling": func(t *testing.T, b bucket.Bucket) {
		inside := []string{"segments/a", "segments/b/c/d", "segments/e f+g%20&<é>"}
		putAll(t, b, append(inside, "segments-old/a", "segments.json")...)
		wantListed(t, b, "segments/", inside...)
		wantListed(t, b, "segments/b/", "segments/b/c/d")
		wantListed(t, b, "not/yet/")
		wantListed(t, b, "segments.json/")

		wantDeleted(t, b, inside...)
		wantListed(t, b, "segments/")
		wantListed(t, b, "segments-old/", "segments-old/a")
	},
	"a folder ends in a slash and cannot leave the bucket": func(t *testing.T, b bucket.Bucket) {
		for _, bad := range []string{"", "/", "segments", "../", "a//"} {
			_, err := list(t.Context(), b, bad)
			wantMessage(t, err, "ends in a slash")
		}
	},
	"more than a thousand objects are listed and deleted": func(t *testing.T, b bucket.Bucket) {
		keys := numberedKeys(1100)
		putAll(t, b, keys...)
		wantListed(t, b, "segments/", keys...)
		for range b.List(t.Context(), "segments/") {
			break
		}
		wantDeleted(t, b, keys[1:]...)
		wantListed(t, b, "segments/", keys[0])
	},
	"what never existed is gone": func(t *testing.T, b bucket.Bucket) {
		put(t, b, key, nil)
		wantDeleted(t, b)
		wantDeleted(t, b, "never", "never", "no/such/folder", "segments", key+"/below")
		wantListed(t, b, "segments/", key)
	},
	"a bad key does not stop the others": func(t *testing.T, b bucket.Bucket) {
		putAll(t, b, "a/1", "a/2")
		gone, err := b.Delete(t.Context(), []string{"a/../a/1", "a/\x01", "a/2"})
		wantMessage(t, err, `2 of 3 keys: "a/../a/1"`)
		wantKeys(t, gone, "a/2")
		wantListed(t, b, "a/", "a/1")
	},
	"a cancelled List or Delete does nothing": func(t *testing.T, b bucket.Bucket) {
		put(t, b, key, nil)
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		_, err := list(ctx, b, "segments/")
		wantError(t, err, context.Canceled)
		_, err = b.Delete(ctx, []string{key})
		wantError(t, err, context.Canceled)
		wantListed(t, b, "segments/", key)
	},
}

// remoteListContract is the part of the remote contract that covers List and Delete.
var remoteListContract = map[string]func(*testing.T, *proxy){
	"a missing bucket is neither empty nor deleted from": func(t *testing.T, p *proxy) {
		b := open(t, p.url)
		p.inject(always, answer(http.StatusNotFound, "NoSuchBucket"))
		wantNoBucket(t, b)
		p.wantFaults(t, 2) // The second batch is not tried.
	},
	"a 200 that is not the store's is neither a listing nor a delete": func(t *testing.T, p *proxy) {
		b := open(t, p.url)
		put(t, b, key, nil)
		welcome := func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html></html>") }
		p.inject(1, welcome)
		wantListed(t, b, "segments/", key)
		p.inject(1, welcome)
		wantDeleted(t, b, key)
		wantListed(t, b, "segments/")
	},
	"a short page is not the last, and a page is retried alone": func(t *testing.T, p *proxy) {
		b := open(t, p.url)
		var seconds atomic.Int32
		p.inject(always, func(w http.ResponseWriter, r *http.Request) {
			const object = "<Contents><Key>%s</Key></Contents>"
			more := "<IsTruncated>true</IsTruncated><NextContinuationToken>%s</NextContinuationToken>"
			body := fmt.Sprintf(object+object+more, "a/", "a/1", "second")
			switch r.URL.Query().Get("continuation-token") {
			case "second":
				if seconds.Add(1) == 1 {
					answer(http.StatusServiceUnavailable, "SlowDown")(w, r)
					return
				}
				body = fmt.Sprintf(more, "third")
			case "third":
				body = fmt.Sprintf(object, "a/2")
			}
			_, _ = fmt.Fprintf(w, "<ListBucketResult><Name>b</Name>%s</ListBucketResult>", body)
		})
		wantListed(t, b, "a/", "a/1", "a/2")
		p.wantFaults(t, 4)
	},
	"cancelling a listing ends its request": func(t *testing.T, p *proxy) {
		b := open(t, p.url)
		ctx, cancel := context.WithCancel(t.Context())
		ended := make(chan struct{})
		p.inject(1, func(_ http.ResponseWriter, r *http.Request) {
			cancel()
			<-r.Context().Done()
			close(ended)
		})
		_, err := list(ctx, b, "segments/")
		wantError(t, err, context.Canceled)
		<-ended
	},
	"keys fail one by one inside a 200": func(t *testing.T, p *proxy) {
		b := open(t, p.url)
		putAll(t, b, "a/denied", "a/throttled", "a/unmentioned")
		p.inject(1, func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, `<DeleteResult><Deleted><Key>a/fine</Key></Deleted>
				<Error><Key>a/absent</Key><Code>NoSuchKey</Code></Error>
				<Error><Key>a/denied</Key><Code>AccessDenied</Code></Error>
				<Error><Key>a/throttled</Key><Code>SlowDown</Code></Error></DeleteResult>`)
		})
		gone, err := b.Delete(t.Context(), []string{"a/absent", "a/denied", "a/fine", "a/throttled", "a/unmentioned"})
		wantMessage(t, err, `1 of 5 keys: "a/denied": access denied`)
		wantKeys(t, gone, "a/absent", "a/fine", "a/throttled", "a/unmentioned")
		wantListed(t, b, "a/", "a/denied")
	},
	"a delete carries Content-MD5 and no newer checksum": func(t *testing.T, p *proxy) {
		b := open(t, p.url)
		p.inject(1, func(w http.ResponseWriter, r *http.Request) {
			if names := fmt.Sprint(slices.Collect(maps.Keys(r.Header))); !strings.Contains(names, "Content-Md5") || strings.Contains(names, "Checksum") {
				t.Errorf("the headers are %s", names)
			}
			p.forward.ServeHTTP(w, r)
		})
		wantDeleted(t, b, key)
	},
}

func TestAVanishedFolderIsNeitherEmptyNorDeletedFrom(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "bucket")
	b := open(t, bucket.Folder(dir))
	if err := os.Remove(dir); err != nil {
		t.Fatal(err)
	}
	wantNoBucket(t, b)
}

func TestAListingPassesOverLinksAndOddNames(t *testing.T) {
	dir := t.TempDir()
	b := open(t, bucket.Folder(dir))
	putAll(t, b, "a/object", "elsewhere/object")
	for name, target := range map[string]string{"loop": ".", "dangling": "nothing", "out": "../elsewhere", "alias": "object"} {
		if err := os.Symlink(target, filepath.Join(dir, "a", name)); err != nil {
			t.Fatal(err)
		}
	}
	for _, name := range []string{"two\nlines", "not-utf8-\xff"} {
		_ = os.WriteFile(filepath.Join(dir, "a", name), nil, 0o600) // Some file systems refuse.
	}
	wantListed(t, b, "a/", "a/object")
}

func TestFilesMayVanishDuringAListing(t *testing.T) {
	b, keys := openOn(t, disktest.New()), numberedKeys(2500)
	putAll(t, b, keys...)
	for object, err := range b.List(t.Context(), "segments/") {
		if err != nil {
			t.Fatal(object, err)
		}
		wantDeleted(t, b, keys...)
		keys = nil
	}
}

func TestAListingRemovesOldTemporaryFiles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fsys := disktest.New()
		b := openOn(t, fsys)
		put(t, b, key, nil)
		if _, err := fsys.Create("/bucket/.tmp/20000101T000000Z-crashed"); err != nil {
			t.Fatal(err)
		}
		wantListed(t, b, "segments/", key)
		wantTempFiles(t, fsys, "20000101T000000Z-crashed")
		time.Sleep(2 * time.Hour)
		wantListed(t, b, "segments/", key)
		wantTempFiles(t, fsys)
	})
}

func TestPowerLossBringsBackNothingThatWasDeleted(t *testing.T) {
	for operation := 1; operation <= 30; operation++ {
		synctest.Test(t, func(t *testing.T) {
			fsys, keys := disktest.New(), numberedKeys(6)
			b := openOn(t, fsys)
			putAll(t, b, keys...)
			fsys.PowerLossAt(operation)
			wantDeleted(t, b, keys...)
			fsys.PowerLossAt(0)
			fsys.PowerLoss()
			wantListed(t, b, "segments/")
		})
	}
}

// lockedDisk refuses to remove one file.
type lockedDisk struct {
	disk.FS
	path string
}

func (d lockedDisk) Remove(path string) error {
	if path == d.path {
		return fs.ErrPermission
	}
	return d.FS.Remove(path)
}

func TestAFileThatCannotBeRemovedStopsNeitherItsBatchNorTheNext(t *testing.T) {
	keys := numberedKeys(1100)
	b := openOn(t, lockedDisk{disktest.New(), "/bucket/" + keys[0]})
	putAll(t, b, keys...)
	gone, err := b.Delete(t.Context(), keys)
	wantMessage(t, err, keys[0])
	wantKeys(t, gone, keys[1:]...)
	wantListed(t, b, "segments/", keys[0])
}

func numberedKeys(n int) []string {
	keys := make([]string, n)
	for i := range keys {
		keys[i] = fmt.Sprintf("segments/%02x/%d", i%3, i)
	}
	return keys
}

func putAll(t *testing.T, b bucket.Bucket, keys ...string) {
	t.Helper()
	var puts errgroup.Group
	puts.SetLimit(8)
	for _, key := range keys {
		puts.Go(func() error { return b.Put(t.Context(), key, []byte("x")) })
	}
	if err := puts.Wait(); err != nil {
		t.Fatal(err)
	}
}

func list(ctx context.Context, b bucket.Bucket, folder string) (keys []string, err error) {
	for object, err := range b.List(ctx, folder) {
		if err != nil {
			return keys, err
		}
		keys = append(keys, object.Key)
	}
	return keys, nil
}

func wantListed(t *testing.T, b bucket.Bucket, folder string, want ...string) {
	t.Helper()
	got, err := list(t.Context(), b, folder)
	wantError(t, err, nil)
	wantKeys(t, got, want...)
}

func wantDeleted(t *testing.T, b bucket.Bucket, keys ...string) {
	t.Helper()
	gone, err := b.Delete(t.Context(), keys)
	wantError(t, err, nil)
	wantKeys(t, gone, keys...)
}

func wantKeys(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		t.Errorf("got %d keys %q, want %d keys %q", len(got), got[:min(len(got), 10)], len(want), want[:min(len(want), 10)])
	}
}

func wantNoBucket(t *testing.T, b bucket.Bucket) {
	t.Helper()
	_, err := list(t.Context(), b, "segments/")
	wantMessage(t, err, "the bucket does not exist")
	gone, err := b.Delete(t.Context(), numberedKeys(1001))
	wantMessage(t, err, "the bucket does not exist")
	wantKeys(t, gone)
}
