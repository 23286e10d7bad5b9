package s3test_test

import (
	"context"
	"testing"
	"time"

	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/testkit/s3test"
)

func TestASlowBucketCountsRequestsAndRecoversFromOutages(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	server := s3test.Start(t)
	server.Setenv(t)
	slow := s3test.StartSlow(server.Addr(), 1)
	defer slow.Close()
	loc, err := bucket.Parse(slow.URL(server.S3URL(server.NewBucket(t))))
	must(err)
	b, err := bucket.Open(t.Context(), loc, bucket.Options{})
	must(err)
	must(b.Put(t.Context(), "a/kept", []byte("x")))

	for _, outage := range []s3test.State{s3test.Down, s3test.Stalled} {
		slow.Set(outage)
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		if _, err := b.Get(ctx, "a/kept"); err == nil {
			t.Errorf("a GET got through outage %d", outage)
		}
		cancel()
	}

	slow.Set(s3test.Up)
	var keys []string
	for object, err := range b.List(t.Context(), "a/") {
		must(err)
		keys = append(keys, object.Key)
	}
	_, err = b.Delete(t.Context(), keys)
	must(err)
	for _, kind := range []s3test.Kind{s3test.Put, s3test.Get, s3test.List, s3test.Delete} {
		if slow.Counts()[kind] == 0 {
			t.Errorf("no %s among %v", kind, slow.Counts())
		}
	}
}
