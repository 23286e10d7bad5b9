package mirror

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/silt/silt/internal/access"
	"github.com/silt/silt/internal/pause"
	"github.com/silt/silt/metadata/journal"
	"github.com/silt/silt/mirror/internal/source"
)

// A lead does what only one of a job's mirrors need do: it copies all but the records, and answers silt mirror promote. It does one
// thing at a time, so that the last copy of a group's offsets is never overwritten by an earlier one.
type lead struct {
	*mirror
	acls map[access.ACL]bool // The source's, when this mirror last copied them. Nil if another may have done so since.
}

func newLead(m *mirror) *lead { return &lead{mirror: m} }

func (l *lead) run(ctx context.Context) {
	var synced time.Time
	for ok := true; ok; ok = pause.For(ctx, min(tick, l.cfg.SyncInterval)) {
		if !l.share.Load().Leads() {
			l.metrics.refused.Set(0)
			l.acls = nil
			continue
		}
		if time.Since(synced) >= l.cfg.SyncInterval {
			l.sync(ctx)
			synced = time.Now()
		}
		l.troubles.note(ctx, "answer silt mirror promote", "", l.answerChecks(ctx))
	}
}

var (
	errNoTopics  = errors.New("none matches --topics, or this user may see none; one that appears later is copied")
	errGone      = errors.New("the source no longer has the topic, or this user may no longer see it")
	errNameTaken = errors.New("its name is taken on Silt, and topics are never merged; delete Silt's, or add it to --exclude-topics")
)

func (l *lead) sync(ctx context.Context) {
	theirs, followed := *l.cluster.Load(), l.followed()
	names := l.cfg.topics.Of(theirs)
	var none error
	if len(names) == 0 {
		none = errNoTopics
	}
	l.troubles.note(ctx, "find topics on the source", "", none)
	names = slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(names, maps.Keys(followed)))))

	refused := 0
	for name, err := range l.syncTopics(ctx, theirs, names) {
		l.troubles.note(ctx, "mirror a topic", name, err)
		if err != nil {
			refused++
		}
	}
	l.metrics.refused.Set(float64(refused))
	_, err := l.copyOffsets(ctx, l.followed(), false)
	l.troubles.note(ctx, "copy groups' offsets", "", err)
	if l.cfg.CopyACLs {
		l.troubles.note(ctx, "copy ACLs", "", l.copyACLs(ctx))
	}
}

// syncTopics makes Silt's topics like the source's, and returns each one's outcome.
func (l *lead) syncTopics(ctx context.Context, theirs source.Cluster, names []string) map[string]error {
	outcomes := map[string]error{}
	var due []string
	for _, name := range names {
		t := l.store.Topics.ByName(name)
		topic, exists := theirs.Topics[name]
		switch {
		case t != nil && t.Mirror.State == journal.NeverMirrored:
			outcomes[name] = errNameTaken
		case t != nil && t.Mirror.State != journal.Following:
			outcomes[name] = nil
		case t != nil && t.Mirror.Cluster != theirs.ID:
			// This may be a mistake in --from, so the topic is not stopped.
			outcomes[name] = fmt.Errorf("it is a copy from another cluster, %q, and the source is %q; correct --from, or delete Silt's topic to copy it anew",
				t.Mirror.Cluster, theirs.ID)
		case !exists:
			outcomes[name] = errGone
		case t != nil && recreated(t, topic) != "":
			outcomes[name] = l.stopIfRecreated(ctx, t)
		default:
			due = append(due, name)
		}
	}
	configs := l.source.Configs(ctx, due)
	for _, name := range due {
		outcomes[name] = l.syncTopic(ctx, theirs, name, configs[name])
	}
	return outcomes
}

// stopIfRecreated asks the source once more, since the survey may be older than the copy.
func (l *lead) stopIfRecreated(ctx context.Context, t *journal.Topic) error {
	if err := l.survey(ctx); err != nil {
		return err
	}
	if reason := recreated(t, l.cluster.Load().Topics[t.Name]); reason != "" {
		l.stop(ctx, t, reason)
	}
	return nil
}

func (l *lead) syncTopic(ctx context.Context, theirs source.Cluster, name string, described source.Configs) error {
	// Without its configs, a topic would get a retention that could delete what the source keeps.
	configs, err := adoptConfigs(described)
	if err != nil {
		return fmt.Errorf("its configs on the source, for which the mirror needs DescribeConfigs: %w", err)
	}
	t, partitions := l.store.Topics.ByName(name), len(theirs.Topics[name].Leaders)
	if t == nil {
		created := journal.NewTopic{Name: name, Partitions: partitions, ReplicationFactor: 1, Configs: configs}
		err := l.store.Mirrors.Create(ctx, created, journal.Source{Cluster: theirs.ID, TopicID: theirs.Topics[name].ID})
		if err == nil {
			l.log.Info("mirroring a topic", "topic", name, "partitions", partitions)
		}
		return err
	}
	if partitions > len(t.Partitions) {
		if err := l.store.Mirrors.Grow(ctx, t.ID, partitions); err != nil {
			return err
		}
	}
	if maps.Equal(configs, t.Configs) {
		return nil
	}
	return l.store.Mirrors.Configure(ctx, t.ID, configs)
}
