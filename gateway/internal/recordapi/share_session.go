package recordapi

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/gateway/internal/coordinator"
	"github.com/silt/silt/gateway/internal/group/share"
	"github.com/silt/silt/internal/sharestate"
	"github.com/silt/silt/metadata/shares"
)

const (
	maxShareSessions = 2000
	// sharePartitionBytes is what each partition of a session counts against Handlers.SessionRoom.
	sharePartitionBytes = 64
	// defaultLockDuration is what a client is told until the group's owner has answered.
	defaultLockDuration = 30 * time.Second
)

// ShareSessions holds a gateway's share sessions. Its zero value is empty.
type ShareSessions struct {
	mu     sync.Mutex
	byID   map[shareSessionID]*shareSession
	opened int64
}

// Len returns the number of sessions.
func (ss *ShareSessions) Len() int {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	return len(ss.byID)
}

type shareSessionID struct{ group, member string }

// A shareSession is the partitions that a member fetches from this gateway. It has no say in who holds which record, so it does
// not matter to it where routes move. Any connection may use it, and it ends with the one that last opened it.
type shareSession struct {
	group  string
	holder sharestate.Holder

	// These fields need the lock of the ShareSessions.
	conn       *connState
	epoch      int32        // That of the next request.
	partitions []shares.Key // The slice is replaced and never changed.

	// acquiring is held while records are acquired, so that none are after the session's locks have been released.
	acquiring       sync.Mutex
	ended, acquired bool

	unanswered   atomic.Int64 // About how many records the member holds.
	lockDuration atomic.Int64
}

func (s *shareSession) noteLockDuration(d time.Duration) {
	if d > 0 {
		s.lockDuration.Store(int64(d))
	}
}

func (s *shareSession) lockMillis() int32 {
	return int32(time.Duration(s.lockDuration.Load()).Milliseconds())
}

// end reports whether the session may hold records.
func (s *shareSession) end() (mayHold bool) {
	s.acquiring.Lock()
	defer s.acquiring.Unlock()
	s.ended = true
	return s.acquired
}

func shareSessionOf(p api.Permit, group, member *string) (shareSessionID, error) {
	if group == nil {
		return shareSessionID{}, api.Refuse(kerr.InvalidRequest, "the request names no group")
	}
	if err := api.CheckGroup(p, *group); err != nil {
		return shareSessionID{}, err
	}
	if member == nil || *member == "" || len(*member) > share.MaxMemberIDBytes {
		return shareSessionID{}, api.Refuse(kerr.InvalidRequest, "a member's id must have from 1 to %d bytes", share.MaxMemberIDBytes)
	}
	return shareSessionID{*group, *member}, nil
}

// A sessionStep is what a request does to its session.
type sessionStep struct {
	id               shareSessionID
	epoch            int32
	added, forgotten []shares.Key
}

// stepSession opens, continues or closes a session. It returns the session's partitions, each time beginning with another, so that
// none is starved. Whoever closes a session must release its records.
func (h *Handlers) stepSession(r *api.Request, step sessionStep) (*shareSession, []shares.Key, error) {
	ss := h.ShareSessions
	ss.mu.Lock()
	defer ss.mu.Unlock()
	s := ss.byID[step.id]
	var err error
	switch {
	case step.epoch == openingEpoch:
		s, err = h.openSession(stateOf(r), step)
	case s == nil:
		err = kerr.ShareSessionNotFound
	case step.epoch == closingEpoch:
		h.removeSession(s)
		return s, nil, nil
	case step.epoch != s.epoch:
		err = kerr.InvalidShareSessionEpoch
	default:
		err = h.setPartitions(s, changedKeys(s.partitions, step))
	}
	if err != nil {
		return nil, nil, err
	}
	s.epoch = max(step.epoch+1, 1)
	first := int(step.epoch) % max(len(s.partitions), 1)
	return s, slices.Concat(s.partitions[first:], s.partitions[:first]), nil
}

// The functions below need the lock of the ShareSessions.

// openSession starts a member's session afresh. If the member has one already, it keeps the records that it holds.
func (h *Handlers) openSession(conn *connState, step sessionStep) (*shareSession, error) {
	ss := h.ShareSessions
	s := ss.byID[step.id]
	if s == nil {
		if len(ss.byID) >= maxShareSessions {
			return nil, api.Refuse(kerr.ShareSessionLimitReached, "a gateway can have %d share sessions", maxShareSessions)
		}
		ss.opened++
		s = &shareSession{group: step.id.group, holder: sharestate.Holder{Member: step.id.member, Gateway: h.Members.Process(), Session: ss.opened}}
		s.noteLockDuration(defaultLockDuration)
	}
	if err := h.setPartitions(s, changedKeys(nil, sessionStep{added: step.added})); err != nil {
		return nil, err
	}
	if ss.byID == nil {
		ss.byID = map[shareSessionID]*shareSession{}
	}
	ss.byID[step.id], s.conn = s, conn
	conn.endShareSessions = func() { h.endSessionsOf(conn) }
	return s, nil
}

func (h *Handlers) setPartitions(s *shareSession, partitions []shares.Key) error {
	if growth := int64(len(partitions)-len(s.partitions)) * sharePartitionBytes; growth < 0 {
		h.SessionRoom.Release(-growth)
	} else if growth > 0 && !h.SessionRoom.TryAcquire(growth) {
		return api.Refuse(kerr.ShareSessionLimitReached, "the gateway has no memory left for sessions")
	}
	s.partitions = partitions
	return nil
}

func (h *Handlers) removeSession(s *shareSession) {
	h.SessionRoom.Release(int64(len(s.partitions)) * sharePartitionBytes)
	delete(h.ShareSessions.byID, shareSessionID{s.group, s.holder.Member})
}

// changedKeys returns a session's partitions after a step.
func changedKeys(keys []shares.Key, step sessionStep) []shares.Key {
	if len(step.added)+len(step.forgotten) == 0 {
		return keys
	}
	skipped := make(map[shares.Key]bool, len(keys))
	for _, key := range step.forgotten {
		skipped[key] = true
	}
	return slices.Clone(slices.DeleteFunc(slices.Concat(keys, step.added), func(key shares.Key) bool {
		skip := skipped[key]
		skipped[key] = true
		return skip
	}))
}

// endSessionsOf ends the sessions of a connection that has closed, and gives their records back. It takes the lock itself.
func (h *Handlers) endSessionsOf(conn *connState) {
	ending := coordinator.Closed
	if h.Drain.SendingAway.Err() != nil {
		ending = coordinator.GatewayGoes
	}
	var releases sync.WaitGroup
	defer releases.Wait()
	h.ShareSessions.mu.Lock()
	defer h.ShareSessions.mu.Unlock()
	for _, s := range h.ShareSessions.byID {
		if s.conn != conn {
			continue
		}
		h.removeSession(s)
		releases.Go(func() {
			if s.end() {
				// If the owner cannot be reached, the locks run out by themselves.
				_, _ = h.Owners.Acknowledge(context.Background(), coordinator.AcknowledgeAsk{Group: s.group, Holder: s.holder, Ending: ending})
			}
		})
	}
}
