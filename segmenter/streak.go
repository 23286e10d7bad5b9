package segmenter

import "time"

// An append to the bucket saves each chunk a file and an fsync, but its segment costs three transactions. That pays only for many chunks.
// Large chunks gain nothing, since their own files are written side by side, and bypass the page cache without a copy.
const (
	smallChunkBytes = 512 << 10
	streakGap       = 100 * time.Millisecond
	defaultStreak   = 16
)

// A streak counts the small chunks in a row that each came within streakGap of the one before.
type streak struct {
	chunks int
	last   time.Time
}

func (s *streak) note(bytes int, now time.Time) {
	s.chunks++
	if bytes >= smallChunkBytes || now.Sub(s.last) > streakGap {
		s.chunks = 0
	}
	s.last = now
}
