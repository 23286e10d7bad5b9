package compactor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/silt/silt/internal/segment"
)

const (
	// maxStashGet is more than the size of a gateway's segment, so that one GET takes all of it.
	maxStashGet = 24 << 20
	// The GETs for a stash hold up to stashingBytes in memory together.
	stashingBytes = 64 << 20
)

// inStash stands in a piece's range for the stash. No segment has this id.
var inStash segment.ID

// A stash is a temporary file with the pieces of some steps. A gateway's segment holds a little of many partitions, so each step wants
// a small range of every segment. With a stash, each segment is downloaded once for all of them.
//
// It only saves requests. A piece that did not get into it is read from the bucket, and one that did is verified like any other.
type stash struct{ file *os.File }

// stash downloads the segments that the steps would otherwise read in small GETs, and points their pieces at the copies.
// It returns nil if there are none, or if it cannot have a file.
func (c *compactor) stash(ctx context.Context, steps []step) *stash {
	if len(steps) < 2 || c.sizes.smallGet == 0 {
		return nil
	}
	lists := make([][]piece, len(steps))
	for i := range steps {
		lists[i] = steps[i].pieces
	}
	spans := slices.DeleteFunc(spansOf(maxStashGet, lists...), func(s span) bool {
		gets := s.stretches()
		return gets == 1 || s.bytes() >= gets*c.sizes.smallGet
	})
	if len(spans) == 0 {
		return nil
	}
	st, err := newStash(c.spillFolder)
	if err == nil {
		err = c.fill(ctx, st, spans, len(steps))
	}
	if errors.Is(err, errNoStash) {
		c.noStash.Do(func() { c.log.Warn(noStashWarning, "err", err) })
	}
	return st // Any other error is the bucket's, and the steps will meet it too.
}

// stretches counts how many runs of neighbouring pieces belong to one step each.
func (s span) stretches() int64 {
	n := int64(1)
	for i := 1; i < len(s); i++ {
		if s[i].step != s[i-1].step {
			n++
		}
	}
	return n
}

const noStashWarning = "merges will take more GETs; give TMPDIR a writable folder on a disk, with 1 GiB of room"

var errNoStash = errors.New("cannot write a temporary file")

// newStash creates a file and unlinks it at once, so it leaves nothing behind however the process ends.
func newStash(folder string) (*stash, error) {
	file, err := os.CreateTemp(folder, "silt-merge-")
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNoStash, err)
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, fmt.Errorf("%w: %w", errNoStash, errors.Join(err, file.Close()))
	}
	return &stash{file: file}, nil
}

func (st *stash) close() {
	if st != nil {
		st.file.Close()
	}
}

// fill downloads spans into a stash. Each step's pieces lie together there, so that it reads them in a few large ranges.
func (c *compactor) fill(ctx context.Context, st *stash, spans []span, steps int) error {
	next := make([]int64, steps+1) // By step, where its next piece goes.
	for _, s := range spans {
		for _, p := range s {
			next[p.step+1] += p.Length
		}
	}
	for i := range steps {
		next[i+1] += next[i]
	}
	memory := semaphore.NewWeighted(stashingBytes)
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(stepsAtOnce * getsAtOnce)
	for _, s := range spans {
		r, positions := s.extent(), make([]int64, len(s))
		for i, p := range s {
			positions[i] = next[p.step]
			next[p.step] += p.Length
		}
		held := min(r.Length, stashingBytes)
		if memory.Acquire(ctx, held) != nil {
			break
		}
		g.Go(func() error {
			defer memory.Release(held)
			data, err := c.bucket.GetRange(ctx, r.Segment.Key(), r.Position, r.Length)
			switch {
			case isMissing(err):
				return nil
			case err != nil:
				return err
			}
			return st.write(s, data, positions)
		})
	}
	return g.Wait()
}

// write copies a span's pieces from data, the bytes of its extent, to those positions. Only then does it point the pieces there.
func (st *stash) write(s span, data []byte, positions []int64) error {
	for i := 0; i < len(s); {
		n := 1
		for i+n < len(s) && s[i+n].step == s[i].step && s[i+n].from.Position == s[i+n-1].from.End() {
			n++
		}
		r := s[i : i+n].extent()
		if _, err := st.file.WriteAt(data[r.Position-s[0].from.Position:][:r.Length], positions[i]); err != nil {
			return fmt.Errorf("%w: %w", errNoStash, err)
		}
		i += n
	}
	for i, p := range s {
		p.from.Segment, p.from.Position = inStash, positions[i]
	}
	return nil
}

func (st *stash) read(s span) error {
	r := s.extent()
	data := make([]byte, r.Length)
	if _, err := st.file.ReadAt(data, r.Position); err != nil {
		return fmt.Errorf("read a temporary file: %w", err)
	}
	s.deal(data)
	return nil
}
