package journal

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/topicconfig"
	"github.com/silt/silt/metadata/internal/pg"
)

// A topic is mirrored from its creation or never, and once it is promoted it stays so. A gateway whose topics are stale may therefore
// refuse a write that it could have taken, but never takes one that it should refuse. So an ordinary commit need not check.

// A MirrorState says how far a topic has come from being a copy of another cluster's to being an ordinary one.
type MirrorState string

// The states. They are stored, so their values must not change.
const (
	NeverMirrored MirrorState = ""
	Following     MirrorState = "following" // Only mirrors write to it.
	Stopped       MirrorState = "stopped"   // Nobody writes to it, because the source no longer continues it.
	Promoting     MirrorState = "promoting" // Mirrors are fenced, and clients may write once the archive has that.
	Promoted      MirrorState = "promoted"  // It is an ordinary topic.
)

// A Source is the topic that a mirrored topic is a copy of.
type Source struct {
	Cluster string   // The cluster's id.
	TopicID [16]byte // Zero if that cluster has no topic ids.
}

// Mirror is what a topic has to do with mirrors. It is zero in a topic that no mirror has made.
type Mirror struct {
	Source
	State  MirrorState
	Reason string // Why it is stopped.
	Since  int64  // When it got its state, in milliseconds.
}

// Copying reports whether the topic is following or stopped. Its offsets are then the source's to give.
func (m Mirror) Copying() bool { return m.State == Following || m.State == Stopped }

// Mirrored reports whether the topic refuses clients' writes, because it is mirrored and not yet promoted.
func (t *Topic) Mirrored() bool { return t.Mirror.Copying() || t.Mirror.State == Promoting }

// Reasons to refuse a change that concerns a mirror.
var (
	ErrMirrored     = errors.New("is a mirror of a topic in another cluster, and is read-only until `silt mirror promote` has promoted it")
	ErrNotFollowing = errors.New("the topic does not follow a source")
	ErrOldRelease   = errors.New("topics can be mirrored once every process of the first release has stopped")
)

// maxMirrorText bounds a source cluster's id and a reason, in bytes.
const maxMirrorText = 1000

const mirrorColumns = `mirror_state, mirror_cluster, mirror_topic_id, mirror_reason, mirror_since`

func (m *Mirror) columns() []any { return []any{&m.State, &m.Cluster, &m.TopicID, &m.Reason, &m.Since} }

const selectUpgraded = `SELECT version >= 2 FROM version_gate WHERE one`

const updateMirror = `
UPDATE topics SET version = $2, mirror_state = $3, mirror_cluster = $4, mirror_topic_id = $5, mirror_reason = $6,
                  mirror_since = (extract(epoch FROM now()) * 1000)::bigint
WHERE id = $1`

const deleteMirrorRows = `
WITH positions AS (DELETE FROM mirror_positions WHERE topic_id = $1),
     offsets AS (DELETE FROM mirror_offsets WHERE topic_id = $1)
DELETE FROM mirror_progress WHERE topic_id = $1`

const lockMirrorStates = `SELECT id, mirror_state FROM topics WHERE id = ANY ($1) ORDER BY version + 0 FOR SHARE`

// QueueMirrorLocks locks topics, so that none is stopped or promoted until tx ends. The map that it returns is filled when tx is sent.
func QueueMirrorLocks(tx *pg.Pipeline, ids [][16]byte) map[[16]byte]MirrorState {
	states := map[[16]byte]MirrorState{}
	var id [16]byte
	var state MirrorState
	pg.EachRow(tx.Queue(lockMirrorStates, ids), []any{&id, &state}, func() error {
		states[id] = state
		return nil
	})
	return states
}

func (c *topicCommit) setMirror(id [16]byte, m Mirror) {
	c.Queue(updateMirror, id, c.version, m.State, m.Cluster, m.TopicID, m.Reason)
}

// storable makes another cluster's text fit into a column.
func storable(text string) string {
	return strings.ToValidUTF8(strings.ReplaceAll(text[:min(len(text), maxMirrorText)], "\x00", ""), "")
}

// MirrorCreation is Creation for a topic that follows a source. Like Creation, it fails if any topic has the name.
func MirrorCreation(t NewTopic, source Source) TopicChange {
	change := Creation(t)
	id, create := change.ID, change.apply
	change.apply = func(c *topicCommit) error {
		switch {
		case !c.upgraded:
			return ErrOldRelease
		case storable(source.Cluster) != source.Cluster:
			return fmt.Errorf("the source cluster's id is not text of at most %d bytes", maxMirrorText)
		}
		if err := create(c); err != nil {
			return err
		}
		c.setMirror(id, Mirror{Source: source, State: Following})
		return nil
	}
	return change
}

// whileFollowing makes a change fail with ErrNotFollowing unless its topic is following.
func whileFollowing(id [16]byte, apply func(c *topicCommit, t *Topic) error) TopicChange {
	return changeOf(id, func(c *topicCommit, t *Topic) error {
		if t.Mirror.State != Following {
			return ErrNotFollowing
		}
		return apply(c, t)
	})
}

// MirrorGrowth is Growth for a topic whose source has grown.
func MirrorGrowth(id [16]byte, count int) TopicChange {
	return whileFollowing(id, func(c *topicCommit, t *Topic) error { return c.grow(id, t, count) })
}

// MirrorReconfiguration returns the change that gives a topic its source's configs.
func MirrorReconfiguration(id [16]byte, configs topicconfig.Overrides) TopicChange {
	return whileFollowing(id, func(c *topicCommit, t *Topic) error {
		t.Configs = configs
		c.Queue(updateConfigs, id, c.version, configs)
		return nil
	})
}

// MirrorStop returns the change after which no mirror commits to a topic.
func MirrorStop(id [16]byte, reason string) TopicChange {
	return whileFollowing(id, func(c *topicCommit, t *Topic) error {
		t.Mirror.State, t.Mirror.Reason = Stopped, storable(reason)
		c.setMirror(id, t.Mirror)
		return nil
	})
}

// Promote fences the mirrors of some topics and aborts the source's open transactions there, in one transaction for all of them.
// It leaves them Promoting, and passes over any that has got that far already. It waits for no refresh.
func (ts *Topics) Promote(ctx context.Context, ids [][16]byte) error {
	changes := make([]*TopicChange, len(ids))
	for i, id := range ids {
		changes[i] = new(changeOf(id, func(c *topicCommit, t *Topic) error {
			if t.Mirror.State == NeverMirrored {
				return ErrNotFollowing
			}
			if t.Mirror.Copying() {
				t.Mirror.State, t.Mirror.Reason = Promoting, ""
				c.promoted = append(c.promoted, t.Partitions...)
				c.setMirror(id, t.Mirror)
			}
			return nil
		}))
		changes[i].vital = true
	}
	return unlessRolledBack(ts.commitTopics(ctx, changes, false))
}

// Opening returns the change that lets clients write to a topic that is Promoting. The caller must have seen the archive take that
// version of the topic. The change fails with ErrConflict if the topic has changed since.
func Opening(seen *Topic) TopicChange {
	return changeOf(seen.ID, func(c *topicCommit, t *Topic) error {
		if t.version != seen.version || t.Mirror.State != Promoting {
			return fmt.Errorf("%w: the topic has changed", pg.ErrConflict)
		}
		t.Mirror.State = Promoted
		c.setMirror(seen.ID, t.Mirror)
		c.Queue(deleteMirrorRows, seen.ID)
		return nil
	})
}

// promote adds the abort markers of the commit's promoted partitions to its entries.
func (c *topicCommit) promote(locked *lockedShards) error {
	if !ledger.Promote(locked.scratch, c.entries, c.promoted, locked.now) {
		return fmt.Errorf("%w: a shard of the topic cannot be read", pg.ErrUnavailable)
	}
	return nil
}

// InMirrorState returns the topics that this process knows to be in a state, in no order.
func (ts *Topics) InMirrorState(state MirrorState) (found []*Topic) {
	ts.views.catalog.mu.RLock()
	defer ts.views.catalog.mu.RUnlock()
	for _, t := range ts.views.catalog.byID {
		if t.Mirror.State == state {
			found = append(found, t)
		}
	}
	return found
}
