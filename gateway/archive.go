package gateway

import (
	"context"
	"errors"
	"time"

	"github.com/silt/silt/cluster/archiver"
)

// These bound how long a gateway waits for the archive when it starts and when it stops, since the bucket may be down.
const (
	joinArchiveWait  = 3 * time.Second
	leaveArchiveWait = 5 * time.Second
)

// archiveJoining sees to it that the archive has a gateway's lease before this one commits anything. A restore takes an archive
// without leases for that of a stopped cluster, to which nothing more has happened. A gateway that joins a running cluster does not
// wait, because clients are already being sent to it.
func (s *server) archiveJoining(ctx context.Context) error {
	if known, err := s.store.Snapshots.HasGateway(ctx); known && err == nil {
		return nil
	}
	return s.flushArchive(ctx, joinArchiveWait, "starting before the archive knows of this gateway")
}

// archiveLeaving archives all that the gateway has committed, once it has given up its lease. After the last gateway has done
// this, a restore is exact.
func (s *server) archiveLeaving(ctx context.Context) error {
	return s.flushArchive(context.WithoutCancel(ctx), min(leaveArchiveWait, s.cfg.DrainTimeout), "stopping before the archive is up to date")
}

// flushArchive fails only if the database is behind the archive. It logs any other failure with the given warning.
func (s *server) flushArchive(ctx context.Context, wait time.Duration, warning string) error {
	if !s.bucket.Checked() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	switch err := s.archiver.Flush(ctx); {
	case errors.Is(err, archiver.ErrBehind):
		return err
	case err != nil && !errors.Is(err, archiver.ErrNotBegun):
		s.log.Warn(warning, "err", err)
	}
	return nil
}
