package rig

import (
	"context"

	"github.com/silt/silt/internal/testkit/s3test"
	"github.com/silt/silt/internal/testkit/silttest"
)

// s3FlushInterval is how often a gateway PUTs to S3 by default.
const s3FlushInterval = "250ms"

const bucketName, delaySeed = "bench", 1

// startMinIO starts a server that keeps its data in dir, and makes the bucket in it.
func startMinIO(ctx context.Context, dir string) (_ *s3test.Server, stop func(), _ error) {
	server, stop, err := s3test.StartMinIO(ctx, dir)
	if err != nil {
		return nil, nil, err
	}
	if err := server.MakeBucket(ctx, bucketName); err != nil {
		stop()
		return nil, nil, err
	}
	return server, stop, nil
}

// A slowBucket is MinIO, behind a proxy that delays as S3 does.
type slowBucket struct {
	*s3test.Slow
	stopMinIO func()
}

// startSlowBucket starts a bucket that keeps its data in dir, and makes it the one that cfg names.
func startSlowBucket(ctx context.Context, dir string, cfg *silttest.Config) (*slowBucket, error) {
	server, stop, err := startMinIO(ctx, dir)
	if err != nil {
		return nil, err
	}
	b := &slowBucket{Slow: s3test.StartSlow(server.Addr(), delaySeed), stopMinIO: stop}
	cfg.Bucket, cfg.Env = b.URL(server.S3URL(bucketName)), server.Env()
	return b, nil
}

func (b *slowBucket) stop() {
	b.Close()
	b.stopMinIO()
}
