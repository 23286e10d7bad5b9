package disktest

import (
	"maps"
	"time"
)

// node is a file or a folder, both as it is now and as a power loss would leave it.
type node struct {
	data       []byte
	syncedSize int
	modified   time.Time

	entries       map[string]*node // Nil in a file.
	syncedEntries map[string]*node
}

func newFolder() *node {
	return &node{entries: map[string]*node{}, syncedEntries: map[string]*node{}}
}

func (n *node) sync() {
	n.syncedSize = len(n.data)
	n.syncedEntries = maps.Clone(n.entries)
}

func (n *node) discardUnsynced() {
	n.data = n.data[:n.syncedSize]
	n.entries = maps.Clone(n.syncedEntries)
	for _, child := range n.entries {
		child.discardUnsynced()
	}
}
