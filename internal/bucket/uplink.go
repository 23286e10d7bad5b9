package bucket

import (
	"slices"
	"sync"
)

// A hedge of a PUT below minHeavyBytes takes too little of a link to matter.
const minHeavyBytes = mib

// An uplink knows the heavy PUTs that are under way, to tell one that straggles from several that share a full link.
// A hedge rescues the first, and only slows the others down.
type uplink struct {
	mu      sync.Mutex
	uploads []*upload // Oldest first.
}

type upload struct {
	size      int64
	overtaken bool // A PUT of about its size or more began later, and has succeeded.
}

// begin records a PUT. It returns nil if the PUT is not heavy, or if l is nil.
func (l *uplink) begin(size int64) *upload {
	if l == nil || size < minHeavyBytes {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	u := &upload{size: size}
	l.uploads = append(l.uploads, u)
	return u
}

func (l *uplink) end(u *upload, succeeded bool) {
	if u == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	i := slices.Index(l.uploads, u)
	for _, earlier := range l.uploads[:i] {
		earlier.overtaken = earlier.overtaken || succeeded && u.size >= earlier.size*3/4
	}
	l.uploads = slices.Delete(l.uploads, i, i+1)
}

// explains reports whether u may be slow only because it shares the link.
func (l *uplink) explains(u *upload) bool {
	if u == nil {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.uploads) > 1 && !u.overtaken
}
