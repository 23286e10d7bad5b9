package mirror

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/silt/silt/internal/pause"
	"github.com/silt/silt/metadata/journal"
	"github.com/silt/silt/metadata/mirrors"
	"github.com/silt/silt/mirror/internal/source"
)

// quietPeriod is how long a topic must not have grown on the source before it is promoted.
const quietPeriod = 3 * time.Second

// answerChecks looks at the source for silt mirror promote, which has no way to reach it.
func (l *lead) answerChecks(ctx context.Context) error {
	checks, err := l.store.Mirrors.OpenChecks(ctx)
	if err != nil {
		return err
	}
	for check, ids := range checks {
		topics := map[string]*journal.Topic{}
		ids = slices.DeleteFunc(ids, func(id [16]byte) bool {
			t := l.store.Topics.ByID(id)
			if l.follows(t) {
				topics[t.Name] = t
			}
			return !l.follows(t)
		})
		if len(ids) == 0 {
			continue
		}
		var answer mirrors.Answer
		if answer.Remarks, err = l.settle(ctx, topics); err != nil {
			answer.Obstacle = err.Error()
		}
		if err := l.store.Mirrors.AnswerCheck(ctx, check, ids, answer); err != nil {
			return err
		}
	}
	return nil
}

// settle returns no error if the topics can be promoted with nothing lost. Silt then has all that the source had from before a quiet
// period until after the last copy of the groups' offsets, so none of those offsets was lowered.
func (l *lead) settle(ctx context.Context, topics map[string]*journal.Topic) (remarks []string, _ error) {
	names := slices.Sorted(maps.Keys(topics))
	before, err := l.levelEnds(ctx, topics, names)
	if err != nil {
		return nil, err
	}
	if !pause.For(ctx, quietPeriod) {
		return nil, ctx.Err()
	}
	if remarks, err = l.copyOffsets(ctx, topics, true); err != nil {
		return nil, fmt.Errorf("the groups' offsets cannot be copied yet: %w", err)
	}
	after, err := l.levelEnds(ctx, topics, names)
	for p, end := range after {
		if was, existed := before[p]; !existed || was != end {
			return nil, fmt.Errorf("%s is still growing on the source; stop its producers", p.Topic)
		}
	}
	return remarks, err
}

// levelEnds copies the topics' partitions and configs, and returns their ends on the source. It fails unless Silt's are the same.
func (l *lead) levelEnds(ctx context.Context, topics map[string]*journal.Topic, names []string) (map[source.Partition]int64, error) {
	theirs, err := l.source.Survey(ctx)
	if err != nil {
		return nil, fmt.Errorf("the source does not answer: %w", err)
	}
	outcomes := l.syncTopics(ctx, theirs, names)
	var current []*journal.Topic
	for _, name := range names {
		t := l.store.Topics.ByID(topics[name].ID)
		if outcomes[name] == nil && !l.follows(t) {
			outcomes[name] = errors.New("it no longer follows the source")
		}
		if outcomes[name] != nil {
			return nil, fmt.Errorf("%s: %w", name, outcomes[name])
		}
		current = append(current, t)
	}
	ends, err := l.source.Offsets(ctx, source.End, names...)
	if err != nil {
		return nil, fmt.Errorf("the source does not answer: %w", err)
	}
	statuses, err := l.store.Mirrors.StatusOf(ctx, current...)
	if err != nil {
		return nil, err
	}
	return ends, checkLevel(statuses, ends)
}

// checkLevel fails unless each partition of either side ends where the other's does.
func checkLevel(statuses []mirrors.TopicStatus, ends map[source.Partition]int64) error {
	partitions := 0
	for _, t := range statuses {
		for i, p := range t.Progress {
			if end, known := ends[source.Partition{Topic: t.Name, Index: int32(i)}]; !known || end != int64(p.Head) {
				return fmt.Errorf("%s is not level with the source yet", t.Name)
			}
		}
		partitions += len(t.Progress)
	}
	if partitions != len(ends) {
		return errors.New("the source has new partitions")
	}
	return nil
}
