package cluster

import (
	"log/slog"
	"testing"

	"github.com/silt/silt/internal/testkit/pgtest"
	"github.com/silt/silt/internal/testkit/s3test"
)

func TestMissingKeysStopAProcessThatWouldRideOutAnOutage(t *testing.T) {
	server := s3test.Start(t)
	for _, url := range []string{server.S3URL(server.NewBucket(t)), server.MinIOURL(server.NewBucket(t))} {
		server.Setenv(t)
		endpoints := Endpoints{Postgres: pgtest.Database(t), Bucket: url, BucketMayBeDown: true, Logger: slog.New(slog.DiscardHandler)}
		connect := func() error {
			conn, err := Connect(t.Context(), endpoints)
			if err == nil {
				conn.Store.Close()
			}
			return err
		}
		check(t, connect())

		t.Setenv("AWS_ACCESS_KEY_ID", "")
		t.Setenv("AWS_SECRET_ACCESS_KEY", "")
		wantRefusal(t, connect(), "no credentials")
	}
}
