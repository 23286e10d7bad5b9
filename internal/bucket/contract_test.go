package bucket_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/testkit/s3test"
)

const key = "segments/3f/9a0c-000000000012"

// store makes an empty bucket and returns the URLs of prefixes in it.
type store func(t *testing.T) (urlOf func(prefix string) string)

// remoteDrivers give the URL of a bucket on a test server, by driver.
var remoteDrivers = map[string]func(*s3test.Server, string) string{
	"s3":    (*s3test.Server).S3URL,
	"minio": (*s3test.Server).MinIOURL,
}

// TestContract holds every driver to the same behaviour.
func TestContract(t *testing.T) {
	server := s3test.Start(t)
	server.Setenv(t)
	stores := map[string]store{
		"file": func(t *testing.T) func(string) string {
			dir := t.TempDir()
			return func(prefix string) string { return bucket.Folder(filepath.Join(dir, prefix)) }
		},
	}
	for driver, urlOf := range remoteDrivers {
		stores[driver] = func(t *testing.T) func(string) string {
			name := server.NewBucket(t)
			return func(prefix string) string { return urlOf(server, name+"/"+prefix) }
		}
	}

	for driver, newStore := range stores {
		for behaviour, check := range contract {
			t.Run(driver+"/"+behaviour, func(t *testing.T) { check(t, open(t, newStore(t)(""))) })
		}
		for behaviour, check := range listContract {
			t.Run(driver+"/"+behaviour, func(t *testing.T) { check(t, open(t, newStore(t)("a prefix"))) })
		}
		t.Run(driver+"/a sibling prefix is neither listed nor touched", func(t *testing.T) {
			urlOf := newStore(t)
			one, sibling := open(t, urlOf("one")), open(t, urlOf("one-more"))
			putAll(t, one, "a/both")
			putAll(t, sibling, "a/both", "a/theirs")

			wantListed(t, one, "a/", "a/both")
			wantDeleted(t, one, "a/both", "a/theirs")
			wantListed(t, sibling, "a/", "a/both", "a/theirs")
			wantListed(t, open(t, urlOf("")), "one/")
		})
		t.Run(driver+"/prefixes are separate buckets", func(t *testing.T) {
			urlOf := newStore(t)
			put(t, open(t, urlOf("one prefix")), "cluster.json", []byte("one"))

			wantObject(t, open(t, urlOf("")), "one prefix/cluster.json", []byte("one"))
			_, err := open(t, urlOf("one")).Get(t.Context(), "cluster.json")
			wantError(t, err, bucket.ErrNotFound)
		})
	}
}

var contract = map[string]func(*testing.T, bucket.Bucket){
	"parts make one object, and are left as they were": func(t *testing.T, b bucket.Bucket) {
		large := bytes.Repeat([]byte("large"), 50_000)
		parts := [][]byte{[]byte("small"), nil, large, []byte("last")}
		if err := b.PutParts(t.Context(), key, parts); err != nil {
			t.Fatal(err)
		}
		wantObject(t, b, key, []byte("small"+string(large)+"last"))
		wantObject(t, b, key, bytes.Join(parts, nil))
	},
	"an object comes back as it was put": func(t *testing.T, b bucket.Bucket) {
		for _, size := range []int{0, 1, 4096, 1 << 20} {
			body := randomBytes(size)
			put(t, b, fmt.Sprint(key, size), body)
			wantObject(t, b, fmt.Sprint(key, size), randomBytes(size))
		}
	},
	"a second put replaces the first": func(t *testing.T, b bucket.Bucket) {
		put(t, b, "cluster.json", []byte("the longer first"))
		put(t, b, "cluster.json", []byte("second"))
		wantObject(t, b, "cluster.json", []byte("second"))
	},
	"create never replaces an object, and can be repeated": func(t *testing.T, b bucket.Bucket) {
		for range 2 {
			wantError(t, b.Create(t.Context(), key, []byte("first")), nil)
		}
		for _, other := range []string{"other", "fir", "first and more", ""} {
			wantError(t, b.Create(t.Context(), key, []byte(other)), bucket.ErrExists)
		}
		wantObject(t, b, key, []byte("first"))
		wantDeleted(t, b, key)
		wantError(t, b.Create(t.Context(), key, []byte("again")), nil)
	},
	"of concurrent creates exactly one succeeds": func(t *testing.T, b bucket.Bucket) {
		var calls errgroup.Group
		var winners atomic.Int32
		for i := range 16 {
			calls.Go(func() error {
				err := b.Create(t.Context(), key, randomBytes(1000+i))
				if err == nil {
					winners.Add(1)
					wantObject(t, b, key, randomBytes(1000+i))
				} else if !errors.Is(err, bucket.ErrExists) {
					return err
				}
				return nil
			})
		}
		if err := calls.Wait(); err != nil || winners.Load() != 1 {
			t.Errorf("%d creates succeeded, and the error is %v", winners.Load(), err)
		}
	},
	"a range is exactly its bytes": func(t *testing.T, b bucket.Bucket) {
		body := randomBytes(1000)
		put(t, b, key, body)
		for _, r := range [][2]int64{{0, 1000}, {0, 1}, {999, 1}, {123, 456}, {500, 0}} {
			wantRange(t, b, r[0], body[r[0]:r[0]+r[1]])
		}
	},
	"a range past the end is truncated": func(t *testing.T, b bucket.Bucket) {
		put(t, b, key, randomBytes(1000))
		for _, r := range [][2]int64{{0, 1001}, {999, 2}, {1000, 1}, {5000, 10}, {0, 1 << 40}} {
			_, err := b.GetRange(t.Context(), key, r[0], r[1])
			wantError(t, err, bucket.ErrTruncated)
		}
	},
	"a negative or overflowing range is refused": func(t *testing.T, b bucket.Bucket) {
		put(t, b, key, randomBytes(1000))
		for _, r := range [][2]int64{{-1, 10}, {10, -1}, {1 << 62, 1 << 62}} {
			_, err := b.GetRange(t.Context(), key, r[0], r[1])
			wantMessage(t, err, "range is invalid")
		}
	},
	"a missing object is not found": func(t *testing.T, b bucket.Bucket) {
		_, err := b.Get(t.Context(), key)
		wantError(t, err, bucket.ErrNotFound)
		_, err = b.GetRange(t.Context(), key, 10, 10)
		wantError(t, err, bucket.ErrNotFound)
	},
	"a key cannot leave the bucket": func(t *testing.T, b bucket.Bucket) {
		for _, bad := range []string{"", ".", "../up", "/root", "a//b", "a/"} {
			wantMessage(t, b.Put(t.Context(), bad, nil), "relative path")
			_, err := b.Get(t.Context(), bad)
			wantMessage(t, err, "relative path")
		}
	},
	"a large object is read by range and not whole": func(t *testing.T, b bucket.Bucket) {
		body := randomBytes(20 << 20)
		put(t, b, key, body)
		wantRange(t, b, 1, body[1:])
		_, err := b.Get(t.Context(), key)
		wantMessage(t, err, "larger than")
	},
	"concurrent calls keep their own bytes": func(t *testing.T, b bucket.Bucket) {
		name := func(i int) string { return fmt.Sprintf("segments/%02x/%d", i%4, i) }
		var calls errgroup.Group
		for i := range 32 {
			calls.Go(func() error {
				body := randomBytes(10_000 + i)
				if err := b.Put(t.Context(), name(i), body); err != nil {
					return err
				}
				wantObject(t, b, name(i), body)
				return nil
			})
		}
		if err := calls.Wait(); err != nil {
			t.Fatal(err)
		}
	},
	"a cancelled call does nothing": func(t *testing.T, b bucket.Bucket) {
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		wantError(t, b.Put(ctx, key, []byte("x")), context.Canceled)
		_, err := b.Get(ctx, key)
		wantError(t, err, context.Canceled)
		_, err = b.Get(t.Context(), key)
		wantError(t, err, bucket.ErrNotFound)
	},
}

func tryOpen(t *testing.T, url string, opts bucket.Options) (bucket.Bucket, error) {
	t.Helper()
	loc, err := bucket.Parse(url)
	if err != nil {
		t.Fatal(err)
	}
	return bucket.Open(t.Context(), loc, opts)
}

func openWith(t *testing.T, url string, opts bucket.Options) bucket.Bucket {
	t.Helper()
	b, err := tryOpen(t, url, opts)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func open(t *testing.T, url string) bucket.Bucket {
	t.Helper()
	return openWith(t, url, bucket.Options{})
}

// randomBytes returns the same bytes for the same size.
func randomBytes(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(data)
	return data
}

func put(t *testing.T, b bucket.Bucket, key string, body []byte) {
	t.Helper()
	if err := b.Put(t.Context(), key, body); err != nil {
		t.Fatal(err)
	}
}

func wantObject(t *testing.T, b bucket.Bucket, key string, want []byte) {
	t.Helper()
	if got, err := b.Get(t.Context(), key); err != nil || !bytes.Equal(got, want) {
		t.Errorf("%s: got %d bytes and error %v, want the %d bytes that were put", key, len(got), err, len(want))
	}
}

func wantRange(t *testing.T, b bucket.Bucket, position int64, want []byte) {
	t.Helper()
	got, err := b.GetRange(t.Context(), key, position, int64(len(want)))
	if err != nil || !bytes.Equal(got, want) || cap(got) != len(want) {
		t.Errorf("%s at %d: got %d bytes in a buffer of %d and error %v, want the %d bytes that were put",
			key, position, len(got), cap(got), err, len(want))
	}
}

func wantError(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got error %v, want %v", err, want)
	}
}

// wantMessage checks that an error is one line, names the cause, shows no secret, and is neither ErrNotFound nor ErrTruncated.
func wantMessage(t *testing.T, err error, cause string) {
	t.Helper()
	if err == nil {
		t.Fatalf("got no error, want one that says %q", cause)
	}
	t.Log(err)
	if message := err.Error(); !strings.Contains(message, cause) || strings.Contains(message, "\n") || strings.Contains(message, "secret") {
		t.Errorf("want one line that says %q and shows no secret", cause)
	}
	if errors.Is(err, bucket.ErrNotFound) || errors.Is(err, bucket.ErrTruncated) {
		t.Error("the error blames the object")
	}
}
