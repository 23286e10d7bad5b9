package coordinator

import (
	"context"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/group"
	"github.com/silt/silt/internal/groupconfig"
	"github.com/silt/silt/metadata"
)

var defaultSettings = groupconfig.Overrides{}.Settings()

// A slot is a 64th of the groups. Its methods need its lock.
type slot struct {
	mu sync.Mutex

	epoch      int64 // Of the claim, or 0 without one.
	validUntil time.Time
	paused     bool  // Its timers do not run.
	dropped    int64 // The epoch of a claim that Postgres has yet to be told is given up.

	groups          map[string]*entry // Nil until they are read.
	settings        map[string]groupconfig.Settings
	settingsVersion int64

	unwritten []*entry
	next      *write // Will carry the unwritten groups.
}

// An entry is a group, and what has yet to be stored or told of it.
type entry struct {
	*group.Group
	id         string
	unreadable error // Its stored state is damaged or of a newer version, so it is left alone.

	slotFull  bool // The slot is full, so it may be asked about but must not come to exist.
	existed   bool
	queued    bool
	change    metadata.GroupWrite
	state     *write // Carries the machine's newest state. Nil if that has long been stored.
	offsetsAt time.Time

	lastTicket group.Ticket
	waiting    map[group.Ticket]chan<- answer
}

// An answer may be given once its write is stored.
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

// serving reports whether no other gateway can have taken the slot over yet.
func (sl *slot) serving(now time.Time) bool { return sl.groups != nil && now.Before(sl.validUntil) }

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
	sl.dropped, sl.epoch = sl.epoch, 0
	sl.groups, sl.unwritten, sl.next = nil, nil, nil
}

func (e *entry) failWaiting(failed *write) {
	for _, waiter := range e.waiting {
		waiter <- answer{after: failed}
	}
}

// storeChanges follows every call on a group: it has what changed stored, and passes on the answers that were held.
func (c *Coordinator) storeChanges(sl *slot, e *entry) {
	exists := e.Exists()
	if e.slotFull && exists {
		e.state = newWrite()
		e.state.finish(ErrTooMany)
		e.failWaiting(e.state)
		return
	}
	if e.existed && !exists {
		e.change = metadata.GroupWrite{Generation: e.change.Generation, Deleted: true}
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
