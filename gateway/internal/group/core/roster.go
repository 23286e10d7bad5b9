package core

import (
	"iter"
	"maps"
	"slices"
)

// A Roster holds the members of a share or streams group, and notes what has changed since the group was last stored.
// The zero value is empty and ready to use.
type Roster[M any] struct {
	members map[string]*M
	unsaved map[string]bool // The ids of members that changed or left.
	dirty   bool
}

// Len returns the number of members.
func (r *Roster[M]) Len() int { return len(r.members) }

// Get returns a member, or nil.
func (r *Roster[M]) Get(id string) *M { return r.members[id] }

// All yields the members in any order.
func (r *Roster[M]) All() iter.Seq[*M] { return maps.Values(r.members) }

// Sorted returns the members in the order of their ids.
func (r *Roster[M]) Sorted() (sorted []*M) {
	for _, id := range slices.Sorted(maps.Keys(r.members)) {
		sorted = append(sorted, r.members[id])
	}
	return sorted
}

// Save adds a member, or notes that it has changed.
func (r *Roster[M]) Save(id string, m *M) {
	if r.members == nil {
		r.members, r.unsaved = map[string]*M{}, map[string]bool{}
	}
	r.members[id], r.unsaved[id], r.dirty = m, true, true
}

// Remove takes out a member that was saved before.
func (r *Roster[M]) Remove(id string) {
	delete(r.members, id)
	r.unsaved[id], r.dirty = true, true
}

// SaveHeader notes that the group has changed apart from its members.
func (r *Roster[M]) SaveHeader() { r.dirty = true }

// Dirty reports whether there are changes to store.
func (r *Roster[M]) Dirty() bool { return r.dirty }

// MarkStored forgets the changes.
func (r *Roster[M]) MarkStored() {
	clear(r.unsaved)
	r.dirty = false
}

// TakeChanges returns the members that have changed since the last call, as Changes lists them.
func (r *Roster[M]) TakeChanges(pack func(*M) []byte) map[string][]byte {
	changed := make(map[string][]byte, len(r.unsaved))
	for id := range r.unsaved {
		changed[id] = nil
		if m := r.members[id]; m != nil {
			changed[id] = pack(m)
		}
	}
	r.MarkStored()
	return changed
}
