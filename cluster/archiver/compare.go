package archiver

import (
	"context"
	"errors"
	"slices"

	"github.com/silt/silt/internal/archive"
	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/snapshot"
)

// A Standing says how a database compares with a bucket's archive.
type Standing int

// The standings.
const (
	NoArchive Standing = iota // The bucket has no increment.
	Level                     // The database has all that the archive has, and perhaps more.
	Behind                    // The archive has an increment that this database did not write.
)

// Compare says how the database compares with the archive. It changes nothing, and may be called while the archive is written.
func Compare(ctx context.Context, store *metadata.Store, b bucket.Bucket) (Standing, error) {
	// The bucket is read first. The database records each increment's id before the increment is written, so in this order it knows
	// of every one of its own that was found.
	newest, err := findNewest(ctx, b)
	if err != nil {
		return 0, err
	}
	p, err := store.Snapshots.Progress(ctx)
	switch {
	case err != nil:
		return 0, err
	case newest.Number == 0:
		return NoArchive, nil
	case p.Behind || judge(p, newest) == foreign:
		return Behind, nil
	}
	return Level, nil
}

// findNewest returns the header of the newest increment. Only its number is set if it is damaged, and nothing if there is none.
func findNewest(ctx context.Context, b bucket.Bucket) (archive.Header, error) {
	listing, err := archive.List(ctx, b)
	if err != nil || listing.Newest() == 0 {
		return archive.Header{}, err
	}
	h, err := archive.ReadHeader(ctx, b, listing.Newest())
	if errors.As(err, new(archive.Damage)) {
		return archive.Header{Number: listing.Newest()}, nil
	}
	return h, err
}

// A verdict says what the archive's newest increment means for a database.
type verdict int

const (
	expected    verdict = iota // It is the one that the database has recorded.
	unconfirmed                // It is the next one, and this database wrote it.
	lost                       // The one that the database has recorded is missing or damaged.
	superseded                 // It is an earlier incarnation's, whose commits this database has.
	foreign                    // Another database wrote it.
)

func judge(p snapshot.Progress, newest archive.Header) verdict {
	switch {
	case newest.Number < p.Number, newest.Number == p.Number && newest.Number != 0 && newest.ID == 0:
		if p.Broken {
			return expected // The next increment will not follow it anyway.
		}
		return lost
	case newest.Number == p.Number && (newest.ID == p.ID || p.ID == 0):
		return expected
	case newest.Number == p.Number+1 && slices.Contains(p.Attempts, newest.ID):
		return unconfirmed
	case p.Supersedes != 0 && newest.Incarnation == p.Supersedes:
		return superseded
	}
	return foreign
}
