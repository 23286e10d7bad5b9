package bucket_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/disk"
	"github.com/silt/silt/internal/testkit/disktest"
)

func openOn(t *testing.T, fsys disk.FS) bucket.Bucket {
	t.Helper()
	return openWith(t, "file:///bucket", bucket.Options{Disk: fsys})
}

func TestPowerLossCostsNothingThatWasAcknowledged(t *testing.T) {
	for seed := range uint64(200) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { putThroughPowerLoss(t, rand.New(rand.NewPCG(seed, 0))) })
		})
	}
}

func putThroughPowerLoss(t *testing.T, random *rand.Rand) {
	t.Helper()
	fsys := disktest.New()
	b := openOn(t, fsys)
	fsys.PowerLossAt(1 + random.IntN(200))

	objects := map[string][]byte{}
	var puts sync.WaitGroup
	for i := range 24 {
		key, body := fmt.Sprintf("segments/%02x/%d", random.IntN(12), i), randomBytes(1+random.IntN(1000))
		objects[key] = body
		puts.Go(func() {
			if err := b.Put(t.Context(), key, body); err != nil {
				t.Errorf("one power loss should cost only a retry: %v", err)
			}
		})
	}
	puts.Wait()
	fsys.PowerLossAt(0)
	fsys.PowerLoss()

	restarted := openOn(t, fsys)
	for key, body := range objects {
		wantObject(t, restarted, key, body)
	}
}

func TestPowerLossLeavesAReplacedObjectWhole(t *testing.T) {
	for operation := 1; operation <= 10; operation++ {
		synctest.Test(t, func(t *testing.T) {
			fsys := disktest.New()
			b := openOn(t, fsys)
			put(t, b, "cluster.json", []byte("old"))

			fsys.PowerLossAt(operation)
			var replacing sync.WaitGroup
			replacing.Go(func() { _ = b.Put(t.Context(), "cluster.json", []byte("new")) })
			synctest.Wait() // The Put is done, or waits to retry.
			fsys.PowerLossAt(0)

			if got, err := b.Get(t.Context(), "cluster.json"); string(got) != "old" && string(got) != "new" {
				t.Errorf("after a loss at operation %d: got %q and error %v", operation, got, err)
			}
			replacing.Wait()
		})
	}
}

// faultyDisk calls its hooks, where they are set, at the moments that their names give.
type faultyDisk struct {
	disk.FS
	afterMkdir   func(path string)
	beforeCreate func()
	renameErr    error
	linkErr      error
}

func (d *faultyDisk) Mkdir(path string) error {
	err := d.FS.Mkdir(path)
	if err == nil && d.afterMkdir != nil {
		d.afterMkdir(path)
	}
	return err
}

func (d *faultyDisk) Create(path string) (disk.File, error) {
	if d.beforeCreate != nil {
		d.beforeCreate()
	}
	return d.FS.Create(path)
}

func (d *faultyDisk) Rename(oldPath, newPath string) error {
	if d.renameErr != nil {
		return d.renameErr
	}
	return d.FS.Rename(oldPath, newPath)
}

func (d *faultyDisk) Link(oldPath, newPath string) error {
	if d.linkErr != nil {
		return d.linkErr
	}
	return d.FS.Link(oldPath, newPath)
}

func TestPutDoesNotTrustAFolderThatAnotherHasJustMade(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fsys, resume := disktest.New(), make(chan struct{})
		defer close(resume)
		b := openOn(t, &faultyDisk{FS: fsys, afterMkdir: func(path string) {
			if path == "/bucket/segments/3f" {
				<-resume
			}
		}})
		go func() { _ = b.Put(t.Context(), "segments/3f/stuck", nil) }()
		synctest.Wait()

		put(t, b, "segments/3f/acknowledged", []byte("x"))
		fsys.PowerLoss()
		wantObject(t, b, "segments/3f/acknowledged", []byte("x"))
	})
}

func TestAnAbandonedPutDoesNotReplaceALaterOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var creates atomic.Int32
		b := openOn(t, &faultyDisk{FS: disktest.New(), beforeCreate: func() {
			if creates.Add(1) == 1 {
				time.Sleep(time.Minute)
			}
		}})
		put(t, b, "cluster.json", []byte("first"))
		put(t, b, "cluster.json", []byte("second"))

		time.Sleep(2 * time.Minute)
		wantObject(t, b, "cluster.json", []byte("second"))
	})
}

func TestASlowDiskIsNotHedged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var creates atomic.Int32
		b := openOn(t, &faultyDisk{FS: disktest.New(), beforeCreate: func() {
			creates.Add(1)
			time.Sleep(2 * time.Second)
		}})
		put(t, b, key, nil)
		if creates.Load() != 1 {
			t.Errorf("the object was written %d times", creates.Load())
		}
	})
}

func TestAHungDiskHoldsABoundedNumberOfRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var hung atomic.Int32
		resume := make(chan struct{})
		defer close(resume)
		b := openOn(t, &faultyDisk{FS: disktest.New(), beforeCreate: func() {
			hung.Add(1)
			<-resume
		}})
		for range 100 {
			wantMessage(t, b.Put(t.Context(), key, nil), "did not answer")
		}
		if hung.Load() != 64 {
			t.Errorf("%d requests reached the disk, want 64", hung.Load())
		}
	})
}

func TestAFailedPutLeavesNoFile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fsys := disktest.New()
		b := openOn(t, &faultyDisk{FS: fsys, renameErr: syscall.ENOSPC})
		wantError(t, b.Put(t.Context(), key, []byte("x")), syscall.ENOSPC)
		wantTempFiles(t, fsys)
	})
}

func TestOpenRemovesOnlyOldTemporaryFiles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // The fake clock starts at midnight on 2000-01-01.
		fsys := disktest.New()
		put(t, openOn(t, fsys), key, nil)
		for _, name := range []string{"19991231T220000Z-crashed", "19991231T235900Z-busy"} {
			if _, err := fsys.Create("/bucket/.tmp/" + name); err != nil {
				t.Fatal(err)
			}
		}
		openOn(t, fsys)
		wantTempFiles(t, fsys, "19991231T235900Z-busy")
	})
}

func wantTempFiles(t *testing.T, fsys disk.FS, want ...string) {
	t.Helper()
	if got, err := fsys.List("/bucket/.tmp"); err != nil || !slices.Equal(got, want) {
		t.Errorf("got temporary files %v and error %v, want %v", got, err, want)
	}
}

func TestOpenMakesTheFolderButNotItsParent(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "100% of #1? @home ")
	wantOpenError(t, bucket.Folder(filepath.Join(dir, "deeper")), "does not exist and cannot be created")

	put(t, open(t, bucket.Folder(dir)), "cluster.json", []byte("{}"))
	if _, err := os.Stat(filepath.Join(dir, "cluster.json")); err != nil {
		t.Error(err)
	}
	wantOpenError(t, bucket.Folder(filepath.Join(dir, "cluster.json")), "not a directory")
}

func TestAVanishedFolderIsAMissingBucketUntilItReturns(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "bucket")
	b := open(t, bucket.Folder(dir))
	put(t, b, key, []byte("x"))
	if err := os.RemoveAll(dir); err != nil {
		t.Fatal(err)
	}

	_, err := b.Get(t.Context(), key)
	wantMessage(t, err, "the bucket does not exist")
	wantMessage(t, b.Put(t.Context(), key, nil), "the bucket does not exist")

	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	put(t, b, key, []byte("y"))
}
