package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/silt/silt/internal/bucket"
)

const (
	reserveFolder = "reserve/"

	// The small pieces are deleted one at a time, so that another is left if a gateway's write takes the room that the first
	// freed.
	smallPieces, smallPieceBytes = 4, 64 << 10
	// The large pieces make room for a segment. There is one for every bytesPerLargePiece that the cluster stores, up to
	// largePieces.
	largePieces, largePieceBytes = 16, 4 << 20
	bytesPerLargePiece           = 8 * largePieceBytes
)

// A Reserve is a set of filler objects, called pieces, that are deleted to make room in a full bucket. The room is for the writes
// that must come before real data can be deleted. Any number of processes may share the pieces.
type Reserve struct {
	bucket bucket.Bucket

	mu   sync.Mutex // Held while pieces are spent, so that Fill does not take the room back too soon.
	held int        // How many pieces, from the first, this process knows to be there.
}

// NewReserve returns a bucket's reserve, which is not known to hold anything until it is filled.
func NewReserve(b bucket.Bucket) *Reserve { return &Reserve{bucket: b} }

func pieceKey(i int) string { return fmt.Sprintf("%s%02d", reserveFolder, i) }

func pieceKeys(from, to int) (keys []string) {
	for i := from; i < to; i++ {
		keys = append(keys, pieceKey(i))
	}
	return keys
}

// Fill writes the missing pieces for a cluster that stores storedBytes. It makes no request if this process has already filled the
// reserve that far, and has spent none of it since.
func (r *Reserve) Fill(ctx context.Context, storedBytes int64) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	wanted := smallPieces + int(min(storedBytes/bytesPerLargePiece, largePieces))
	if r.held >= wanted {
		return nil
	}
	there, err := r.list(ctx)
	if err != nil {
		return err
	}
	for r.held = 0; r.held < wanted; r.held++ {
		if slices.Contains(there, pieceKey(r.held)) {
			continue
		}
		size := smallPieceBytes
		if r.held >= smallPieces {
			size = largePieceBytes
		}
		filler := make([]byte, size)
		rand.Read(filler) // Zeros would take no room in a store that compresses.
		if err := r.bucket.Put(ctx, pieceKey(r.held), filler); err != nil {
			return err
		}
	}
	return nil
}

// Doubt makes the next Fill look at which pieces are there.
func (r *Reserve) Doubt() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.held = 0
}

func (r *Reserve) list(ctx context.Context) (keys []string, _ error) {
	for object, err := range r.bucket.List(ctx, reserveFolder) {
		if err != nil {
			return nil, err
		}
		keys = append(keys, object.Key)
	}
	return keys, nil
}

// WriteSmall runs a small write to the bucket. For as long as the write fails, it deletes more of the reserve and tries again:
// first the small pieces one by one, then all of the large ones.
func (r *Reserve) WriteSmall(ctx context.Context, write func() error) error {
	shares := slices.Collect(slices.Chunk(pieceKeys(0, smallPieces), 1))
	return r.spend(ctx, write, append(shares, pieceKeys(smallPieces, smallPieces+largePieces))...)
}

// WriteLarge is like WriteSmall, for writing a segment that lets larger segments be deleted. It deletes only the large pieces,
// because that deletion will need the small ones.
func (r *Reserve) WriteLarge(ctx context.Context, write func() error) error {
	return r.spend(ctx, write, pieceKeys(smallPieces, smallPieces+largePieces))
}

// spend runs write, and after each failure deletes the next share of pieces and runs it again. It takes any failure to mean that
// the bucket is full, since stores report that in many ways. A wrong guess only costs the next Fill some PUTs.
func (r *Reserve) spend(ctx context.Context, write func() error, shares ...[]string) error {
	failure := write()
	if failure == nil {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.held = 0
	there, err := r.list(ctx)
	if err != nil {
		return errors.Join(failure, err)
	}
	for _, keys := range shares {
		keys = slices.DeleteFunc(keys, func(key string) bool { return !slices.Contains(there, key) })
		if len(keys) == 0 {
			continue
		}
		if _, err := r.bucket.Delete(ctx, keys); err != nil {
			return errors.Join(failure, err)
		}
		failure = write()
		if failure == nil {
			break
		}
	}
	return failure
}
