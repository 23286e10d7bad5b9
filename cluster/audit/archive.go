package audit

import (
	"context"

	"github.com/silt/silt/cluster/archiver"
	"github.com/silt/silt/internal/archive"
	"github.com/silt/silt/metadata/snapshot"
)

// An ArchiveReport is what a check has seen of the archive.
type ArchiveReport struct {
	archive.Health
	Progress snapshot.Progress // As it was before the archive was read.
}

// checkArchive checks that a restore could use the archive, and that the archive is this database's.
func (c *checker) checkArchive(ctx context.Context) (err error) {
	c.Progress.Begin("checking the archive", -1)
	r := &c.report.Archive
	// The database records an increment only after the bucket has it. So in this order, the bucket must have the recorded one.
	if r.Progress, err = c.Store.Snapshots.Progress(ctx); err != nil {
		return err
	}
	if r.Health, err = archive.Verify(ctx, c.Bucket, c.Deep, func() { c.advance(1) }); err != nil {
		return err
	}
	for _, damage := range r.Damaged {
		c.blameArchive(damage.Error())
	}
	if r.Newest() < r.Progress.Number {
		c.blameArchive(r.Progress.Number.Key() + " is missing, though the database wrote it")
	}
	standing, err := archiver.Compare(ctx, c.Store, c.Bucket)
	if err == nil && standing == archiver.Behind {
		c.blameArchive(archiver.ErrBehind.Error())
	}
	return err
}

func (c *checker) blameArchive(problem string) {
	if c.admit(&c.ofObjects) {
		c.say("%s", problem)
	}
}
