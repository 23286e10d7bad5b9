package workloads

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/silt/silt/bench/rig"
)

// A roster records which partitions each member of a group believes that it owns.
type roster struct {
	partitions int
	changed    chan struct{} // Holds one signal.

	mu       sync.Mutex
	byMember map[*member]ownership // Only members that own something are in it.
	owned    map[int32]bool
	inEpoch  map[int32]int // How many of those members are in each epoch.
}

type ownership struct {
	epoch      int32
	partitions []int32
}

func newRoster(partitions int) *roster {
	return &roster{
		partitions: partitions,
		changed:    make(chan struct{}, 1),
		byMember:   map[*member]ownership{},
		owned:      map[int32]bool{},
		inEpoch:    map[int32]int{},
	}
}

// own replaces what a member owns. It fails if another member still owns one of the partitions.
func (r *roster) own(m *member, epoch int32, partitions []int32) error {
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
	r.byMember[m] = ownership{epoch, partitions}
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
	o, found := r.byMember[m]
	if !found {
		return
	}
	delete(r.byMember, m)
	for _, partition := range o.partitions {
		delete(r.owned, partition)
	}
	r.inEpoch[o.epoch]--
	if r.inEpoch[o.epoch] == 0 {
		delete(r.inEpoch, o.epoch)
	}
}

// awaitStable waits until the given number of members own all the partitions between them and are all in one epoch. It returns the
// time at which that happened. If the epochs were ignored, a KIP-848 group's result would be luck: it would depend only on when the
// one member that gains a partition sends its next heartbeat.
func (r *roster) awaitStable(ctx context.Context, members int) (time.Time, error) {
	ctx, cancel := context.WithTimeout(ctx, rig.PollTimeout)
	defer cancel()
	for {
		r.mu.Lock()
		owners, owned, epochs := len(r.byMember), len(r.owned), len(r.inEpoch)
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
