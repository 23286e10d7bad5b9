package coordinator

import (
	"context"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/group"
	"github.com/silt/silt/internal/groupconfig"
	"github.com/silt/silt/metadata/groups"
)

var defaultSettings = groupconfig.Overrides{}.Settings()

// A slot holds the groups whose ids hash to it, about a 64th of all groups. Its methods need its lock.
type slot struct {
	mu sync.Mutex

	epoch      int64 // The epoch of this gateway's claim on the slot, or 0 if it has none.
	validUntil time.Time
	paused     bool  // The groups' timers do not run, because Postgres has stalled.
	dropped    int64 // The epoch of a claim that was given up here, until Postgres has been told.

	groups          map[string]*entry // Nil until the groups have been read from Postgres.
	settings        map[string]groupconfig.Settings
	settingsVersion int64

	shares          map[string]*shareGroup // By the group's id. It is read together with the groups.
	sharePartitions int
	leaving         bool // The slot is being handed over, so it serves nothing more.

	unwritten []*entry
	next      *write // Will carry the unwritten groups.
}

// An entry is a group, with its changes that are not yet stored and the requests that wait for its answers.
type entry struct {
	*group.Group
	id         string
	unreadable error // Its stored state is damaged or of a newer version, so it is left alone.

	slotFull  bool // The slot has no room for this group, so it may be asked about but must not come to exist.
	existed   bool
	queued    bool
	change    groups.Write
	state     *write // The write that carries the group's newest state. Nil if that is unchanged since it was read.
	offsetsAt time.Time

	lastTicket group.Ticket
	waiting    map[group.Ticket]chan<- answer
}

// An answer is a response that may be given once the write in after has been stored.
type answer struct {
	response kmsg.Response
	after    *write
}

// A write is one slot's part in a transaction.
type write struct {
	done chan struct{}
	err  error
}

func newWrite() *write { return &write{done: make(chan struct{})} }

func (w *write) finish(err error) {
	w.err = err
	close(w.done)
}

func (w *write) finished() bool {
	if w == nil {
		return true
	}
	select {
	case <-w.done:
		return true
	default:
		return false
	}
}

func (w *write) await(ctx context.Context) error {
	if w == nil {
		return nil
	}
	select {
	case <-w.done:
		return w.err
	case <-ctx.Done():
		return ErrUnavailable
	}
}

// serving reports whether the slot is here to stay, and no other gateway can have taken it over yet.
func (sl *slot) serving(now time.Time) bool {
	return sl.groups != nil && !sl.leaving && now.Before(sl.validUntil)
}

// drop forgets the slot's groups, and fails everyone who waits for one.
func (sl *slot) drop(cause error) {
	if sl.epoch == 0 {
		return
	}
	failed := sl.next
	if failed == nil {
		failed = newWrite()
	}
	failed.finish(cause)
	for _, e := range sl.groups {
		e.failWaiting(failed)
	}
	for id := range sl.shares {
		sl.dropShares(id)
	}
	sl.dropped, sl.epoch, sl.leaving = sl.epoch, 0, false
	sl.groups, sl.unwritten, sl.next = nil, nil, nil
}

func (e *entry) failWaiting(failed *write) {
	for _, waiter := range e.waiting {
		waiter <- answer{after: failed}
	}
}

// storeChanges must follow every call on a group. It schedules a write of whatever the call changed, and hands the group's replies
// to the requests that wait for them. Each reply is sent only once that write is stored.
func (c *Coordinator) storeChanges(sl *slot, e *entry) {
	exists := e.Exists()
	if e.slotFull && exists {
		e.state = newWrite()
		e.state.finish(ErrTooMany)
		e.failWaiting(e.state)
		return
	}
	if e.existed && !exists {
		e.change = groups.Write{Generation: e.change.Generation, Deleted: true}
		sl.dropShares(e.id)
	}
	if e.Share() != nil && e.Dirty() {
		c.own(sl, e, time.Now()).adoptSubscribed()
	}
	if e.existed != exists || exists && e.Dirty() {
		e.state = c.schedule(sl, e)
	}
	e.existed = exists
	for _, r := range e.Replies() {
		e.waiting[r.Ticket] <- answer{response: r.Response, after: e.state}
		delete(e.waiting, r.Ticket)
	}
	if !exists && len(e.waiting) == 0 && e.state.finished() {
		delete(sl.groups, e.id)
	}
}

// schedule puts a group into the slot's next write.
func (c *Coordinator) schedule(sl *slot, e *entry) *write {
	if sl.next == nil {
		sl.next = newWrite()
		select {
		case c.toWrite <- struct{}{}:
		default:
		}
	}
	if !e.queued {
		e.queued, sl.unwritten = true, append(sl.unwritten, e)
	}
	return sl.next
}
