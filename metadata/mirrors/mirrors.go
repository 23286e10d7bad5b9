// Package mirrors keeps the state of mirrored topics: it creates, stops and promotes them, copies groups' offsets into them, reports
// how far they are behind, and shares their partitions among the mirrors. Package sink writes their records.
//
// A topic's own state is the field Mirror of journal.Topic. Every method here reads Postgres afresh, so each also works in a store that
// was opened for an operator. After a change, the store's Topics show it.
//
// Its API may change.
package mirrors

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/silt/silt/internal/topicconfig"
	"github.com/silt/silt/metadata/groups"
	"github.com/silt/silt/metadata/internal/pg"
	"github.com/silt/silt/metadata/journal"
	"github.com/silt/silt/metadata/snapshot"
)

// A Store reads and changes the state of mirrored topics.
type Store struct {
	pool      *pg.Pool
	views     *journal.Views
	topics    *journal.Topics
	groups    *groups.Store
	snapshots *snapshot.Store
}

// New returns a Store that reads through the views.
func New(pool *pg.Pool, views *journal.Views) *Store {
	return &Store{pool: pool, views: views, topics: journal.NewTopics(pool, views), groups: groups.New(pool), snapshots: snapshot.New(pool)}
}

// Topics returns the topics that a mirror has made, promoted ones too, sorted by name.
func (s *Store) Topics(ctx context.Context) ([]*journal.Topic, error) {
	if err := s.views.Refresh(ctx); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(s.topics.All(), func(t *journal.Topic) bool { return t.Mirror.State == journal.NeverMirrored }), nil
}

func (s *Store) change(ctx context.Context, change journal.TopicChange) error {
	return errors.Join(s.topics.ChangeOne(ctx, change), s.views.Refresh(ctx))
}

// Create creates a topic that follows a source. It fails with journal.ErrTopicExists or journal.ErrNameCollides if any topic has the
// name, even one that another mirror has just made, and with journal.ErrOldRelease during an upgrade from the first release.
// The caller has checked the configs.
func (s *Store) Create(ctx context.Context, t journal.NewTopic, source journal.Source) error {
	if err := topicconfig.CheckName(t.Name); err != nil {
		return err
	}
	if t.Name == topicconfig.OffsetsTopic {
		return fmt.Errorf("topic '%s' %w", t.Name, journal.ErrTopicExists)
	}
	return s.change(ctx, journal.MirrorCreation(t, source))
}

// Grow adds partitions to a topic until it has count of them. It fails with journal.ErrNotMorePartitions if it has that many already.
// Like Configure and Stop, it fails with journal.ErrNotFollowing if the topic is stopped or promoted.
func (s *Store) Grow(ctx context.Context, id [16]byte, count int) error {
	return s.change(ctx, journal.MirrorGrowth(id, count))
}

// Configure replaces a topic's configs. Its retention applies only once it is promoted: until then its start follows the source's.
func (s *Store) Configure(ctx context.Context, id [16]byte, configs topicconfig.Overrides) error {
	return s.change(ctx, journal.MirrorReconfiguration(id, configs))
}

// Stop fences the mirrors of a topic for good, and records why. The topic can still be read, promoted or deleted.
func (s *Store) Stop(ctx context.Context, id [16]byte, reason string) error {
	return s.change(ctx, journal.MirrorStop(id, reason))
}

// Promote makes topics ordinary ones, and returns once clients can write to them. One transaction fences the mirrors of them all, and
// aborts the source's open transactions. Promote then waits for the archive, which needs the bucket and a running gateway, compactor or
// mirror. If it fails during that wait, the gateways finish the promotion. It may be called again.
func (s *Store) Promote(ctx context.Context, ids ...[16]byte) error {
	if err := s.topics.Promote(ctx, ids); err != nil {
		return err
	}
	for {
		if err := s.views.Refresh(ctx); err != nil {
			return err
		}
		waiting := false
		for _, id := range ids {
			t := s.topics.ByID(id)
			if t == nil || t.Mirror.Copying() {
				return fmt.Errorf("%w: a topic was deleted, or Postgres has lost the promotion", pg.ErrConflict)
			}
			waiting = waiting || t.Mirrored()
		}
		if !waiting {
			return nil
		}
		if err := s.FinishPromotions(ctx); err != nil {
			return err
		}
	}
}

// FinishPromotions lets clients write to the topics that this process knows to be promoting, once the archive has their promotion.
// Whatever Postgres loses after that, a topic that clients have written to never follows its source again, or lacks a mirrored record.
func (s *Store) FinishPromotions(ctx context.Context) error {
	promoting := s.topics.InMirrorState(journal.Promoting)
	if len(promoting) == 0 {
		return nil
	}
	if err := s.snapshots.Await(ctx); err != nil {
		return fmt.Errorf("wait for the archive: %w", err)
	}
	for _, t := range promoting {
		if err := s.topics.ChangeOne(ctx, journal.Opening(t)); err != nil && !errors.Is(err, pg.ErrConflict) && !errors.Is(err, pg.ErrNotFound) {
			return err
		}
	}
	return nil
}
