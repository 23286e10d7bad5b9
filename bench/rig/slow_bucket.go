package rig

import (
	"context"

	"github.com/silt/silt/internal/testkit/s3test"
	"github.com/silt/silt/internal/testkit/silttest"
)

// s3FlushInterval is how often a gateway PUTs to S3 by default.
const s3FlushInterval = "250ms"

// A slowBucket is MinIO, behind a proxy that delays as S3 does.
type slowBucket struct {
	*s3test.Slow
	stopMinIO func()
}

// startSlowBucket starts a bucket that keeps its data in dir, and makes it the one that cfg names.
func startSlowBucket(ctx context.Context, dir string, cfg *silttest.Config) (*slowBucket, error) {
	const name, seed = "bench", 1
	server, stop, err := s3test.StartMinIO(ctx, dir)
	if err != nil {
		return nil, err
	}
	if err := server.MakeBucket(ctx, name); err != nil {
		stop()
		return nil, err
	}
	b := &slowBucket{Slow: s3test.StartSlow(server.Addr(), seed), stopMinIO: stop}
	cfg.Bucket, cfg.Env = b.URL(server.S3URL(name)), server.Env()
	return b, nil
}

func (b *slowBucket) stop() {
	b.Close()
	b.stopMinIO()
}
