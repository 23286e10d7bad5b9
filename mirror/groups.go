package mirror

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/groups"
	"github.com/silt/silt/metadata/journal"
	"github.com/silt/silt/mirror/internal/source"
)

// maxRemarks bounds what is said of the groups in one copy of their offsets.
const maxRemarks = 20

var errTenureEnded = errors.New("the lease was interrupted, so another mirror may have copied newer offsets")

// copyOffsets copies the groups' offsets in some topics. It returns remarks on the groups whose offsets may not be final.
// With stable, it fails if an open transaction is about to change one.
func (l *lead) copyOffsets(ctx context.Context, topics map[string]*journal.Topic, stable bool) (remarks []string, _ error) {
	if len(topics) == 0 {
		return nil, nil
	}
	query := source.GroupQuery{Groups: l.cfg.groups, Topic: func(name string) bool { return topics[name] != nil }, Stable: stable}
	began := time.Now()
	err := l.source.EachGroup(ctx, query, func(some []source.Group) error {
		if len(some) == 0 {
			return nil
		}
		// Offsets are read by name. So they may be those of a topic that was created again, which only a later survey can rule out.
		theirs, err := l.source.Survey(ctx)
		if err != nil {
			return err
		}
		if !l.tenure.Load().covers(began, time.Now()) {
			return errTenureEnded
		}
		left, err := l.store.Mirrors.CopyOffsets(ctx, copiesOf(some, topics, theirs))
		for _, g := range some {
			switch {
			case len(remarks) == maxRemarks:
			case slices.Contains(left, g.ID):
				remarks = append(remarks, fmt.Sprintf("Group %.200q is in use on Silt, or cannot be kept there, so its offsets were not copied.", g.ID))
			case g.Active:
				remarks = append(remarks, fmt.Sprintf("Group %.200q still has members on the source. What they commit from now on is not copied.", g.ID))
			}
		}
		return err
	})
	return remarks, err
}

func copiesOf(all []source.Group, topics map[string]*journal.Topic, theirs source.Cluster) groups.Copies {
	copies := groups.Copies{}
	for _, g := range all {
		copies[g.ID] = map[groups.TopicPartition]groups.CommittedOffset{}
		for p, commit := range g.Commits {
			t := topics[p.Topic]
			if topic, exists := theirs.Topics[p.Topic]; exists && t.Mirror.Cluster == theirs.ID && recreated(t, topic) == "" {
				copies[g.ID][groups.TopicPartition{Topic: t.ID, Partition: p.Index}] = groups.CommittedOffset{Offset: ledger.Offset(commit.Offset), Metadata: commit.Metadata}
			}
		}
	}
	return copies
}
