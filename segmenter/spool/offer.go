package spool

import (
	"slices"
	"time"

	"github.com/silt/silt/internal/segment"
)

// maxOffered is how many segments may wait in memory for their upload. Beyond that, the oldest is read back from a spool.
const maxOffered = 4

// An offered segment is one whose writer still has its chunks, so that its first upload need not read and verify a copy.
type offered struct {
	id    segment.ID
	parts [][]byte
}

// through returns the parts that make up the segment's first bytes, and reports whether it has exactly those.
func (o offered) through(bytes int64) (_ [][]byte, ok bool) {
	for i, part := range o.parts {
		if bytes -= int64(len(part)); bytes == 0 {
			return o.parts[:i+1], true
		}
	}
	return nil, false
}

// offer keeps what was appended to a segment for its upload, unless uploads have to wait.
func (k *keeper) offer(id segment.ID, parts [][]byte) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if len(parts) > 0 && k.upload.idle(time.Now(), uploadsAtOnce) {
		k.offered = append(k.offered, offered{id, parts})
		k.offered = slices.Delete(k.offered, 0, max(0, len(k.offered)-maxOffered))
	}
}

func (k *keeper) takeOffer(id segment.ID) (o offered) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if i := slices.IndexFunc(k.offered, func(o offered) bool { return o.id == id }); i >= 0 {
		o = k.offered[i]
		k.offered = slices.Delete(k.offered, i, i+1)
	}
	return o
}
