package main

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// A roster is what the members of a group believe they own.
type roster struct {
	partitions int
	changed    chan struct{} // Holds one signal.

	mu      sync.Mutex
	claims  map[*member]claim // Of the members that own something.
	owned   map[int32]bool
	inEpoch map[int32]int // How many of the claims are of each epoch.
}

type claim struct {
	epoch      int32
	partitions []int32
}

func newRoster(partitions int) *roster {
	return &roster{
		partitions: partitions,
		changed:    make(chan struct{}, 1),
		claims:     map[*member]claim{},
		owned:      map[int32]bool{},
		inEpoch:    map[int32]int{},
	}
}

// claim replaces what a member owns. It fails if another member still owns one of the partitions.
func (r *roster) claim(m *member, epoch int32, partitions []int32) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.drop(m)
	if len(partitions) == 0 {
		return nil
	}
	for _, partition := range partitions {
		if r.owned[partition] {
			return fmt.Errorf("partition %d has two owners in epoch %d", partition, epoch)
		}
		r.owned[partition] = true
	}
	r.claims[m] = claim{epoch, partitions}
	r.inEpoch[epoch]++
	select {
	case r.changed <- struct{}{}:
	default:
	}
	return nil
}

func (r *roster) release(m *member) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.drop(m)
}

func (r *roster) drop(m *member) {
	c, found := r.claims[m]
	if !found {
		return
	}
	delete(r.claims, m)
	for _, partition := range c.partitions {
		delete(r.owned, partition)
	}
	if r.inEpoch[c.epoch]--; r.inEpoch[c.epoch] == 0 {
		delete(r.inEpoch, c.epoch)
	}
}

// awaitStable returns the time at which so many members, all in one epoch, own all partitions between them.
// Without the epoch, a KIP-848 group's time would be luck: the phase of the one member that gains a partition.
func (r *roster) awaitStable(ctx context.Context, members int) (time.Time, error) {
	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	for {
		r.mu.Lock()
		owners, owned, epochs := len(r.claims), len(r.owned), len(r.inEpoch)
		r.mu.Unlock()
		if owners == members && owned == r.partitions && epochs == 1 {
			return time.Now(), nil
		}
		select {
		case <-r.changed:
		case <-ctx.Done():
			return time.Time{}, fmt.Errorf("%d members in %d epochs own %d partitions: %w", owners, epochs, owned, ctx.Err())
		}
	}
}
