// Package verify compares the topics of two clusters record by record. It is a Kafka client of both, and so sees what consumers see.
// Its API may change.
package verify

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/internal/pause"
	"github.com/silt/silt/mirror/internal/source"
)

const (
	// parallelPartitions are compared at once, each with one fetch of either side in memory.
	parallelPartitions = 8
	// maxNamed is how many differences of one topic are described. The rest are only counted.
	maxNamed  = 10
	retryWait = 200 * time.Millisecond
	// patience is how long a cluster may fail to answer before the comparison is given up.
	patience = 30 * time.Second
)

// Config says what to compare.
type Config struct {
	Source, Silt          []kgo.Opt
	Topics, ExcludeTopics string
	Wait                  time.Duration // How long Silt gets to reach the ends that the source had at the start.
	Promoted              bool          // Silt's topics have a life of their own, so they may start later and end later than the source's.
	Progress              Progress
}

// Progress is told how many offsets there are to compare, and how many more have been. Its methods are not called concurrently.
type Progress interface {
	Begin(stage string, total int64)
	Advance(n int64)
}

// A Result is what was found in one topic.
type Result struct {
	Topic       string   `json:"topic"`
	Records     int64    `json:"records"`   // Both sides have them, and they are equal. Transactions' markers are not counted.
	Compacted   int64    `json:"compacted"` // One side has them, and key compaction explains why the other does not.
	Expired     int64    `json:"expired"`   // Offsets that the source still has, and that are before the start of Silt's log.
	Beyond      int64    `json:"beyond"`    // Offsets of Silt's past the source's end, as after a promotion.
	Differences int64    `json:"differences"`
	Named       []string `json:"named"` // The first of the differences.
}

func (r *Result) differs(format string, args ...any) {
	r.add(Result{Differences: 1, Named: []string{fmt.Sprintf(format, args...)}})
}

func (r *Result) add(part Result) {
	r.Records += part.Records
	r.Compacted += part.Compacted
	r.Expired += part.Expired
	r.Beyond += part.Beyond
	r.Differences += part.Differences
	r.Named = append(r.Named, part.Named[:min(len(part.Named), maxNamed-len(r.Named))]...)
}

// Run compares each selected topic of the source with Silt's of the same name, up to the source's stable offsets as they are now.
func Run(ctx context.Context, cfg Config) ([]Result, error) {
	selection, err := source.ParseSelection(cfg.Topics, cfg.ExcludeTopics)
	if err != nil {
		return nil, err
	}
	theirs, err := newSide("the source", cfg.Source)
	if err != nil {
		return nil, err
	}
	defer theirs.client.Close()
	ours, err := newSide("Silt", cfg.Silt)
	if err != nil {
		return nil, err
	}
	defer ours.client.Close()

	v := &verification{cfg: cfg, theirs: theirs, ours: ours}
	if err := v.prepare(ctx, selection); err != nil {
		return nil, err
	}
	return v.compareAll(ctx)
}

type verification struct {
	cfg          Config
	theirs, ours *side
	topics       []string
	// The source's offsets after Silt's had been read. A mirrored topic is ahead of neither.
	theirStarts, theirEnds map[source.Partition]int64

	mu sync.Mutex // Guards the results and the progress.
}

func (v *verification) prepare(ctx context.Context, selection source.Selection) error {
	if err := v.theirs.look(ctx, selection); err != nil {
		return err
	}
	if v.topics = selection.Of(v.theirs.cluster); len(v.topics) == 0 {
		return errors.New("no topic of the source matches --topics, or this user may see none")
	}
	for deadline := time.Now().Add(v.cfg.Wait); ; pause.For(ctx, retryWait) {
		if err := v.ours.look(ctx, selection); err != nil {
			return err
		}
		if id := v.ours.cluster.ID; id != "" && id == v.theirs.cluster.ID {
			return errors.New("--from and --brokers name the same cluster")
		}
		if v.caughtUp() || time.Now().After(deadline) {
			break
		}
	}
	return v.theirs.retry(ctx, func() (err error) {
		if v.theirStarts, err = v.theirs.client.Offsets(ctx, source.Start, v.topics...); err != nil {
			return err
		}
		v.theirEnds, err = v.theirs.client.Offsets(ctx, source.End, v.topics...)
		return err
	})
}

func (v *verification) caughtUp() bool {
	for p, theirs := range v.theirs.stable {
		if ours, known := v.ours.stable[p]; !known || ours < theirs {
			return false
		}
	}
	return true
}

func (v *verification) compareAll(ctx context.Context) ([]Result, error) {
	var total int64
	for p := range v.theirs.stable {
		from, to := v.shared(p)
		total += to - from
	}
	v.cfg.Progress.Begin("Comparing", total)

	results := make([]Result, len(v.topics))
	partitions, ctx := errgroup.WithContext(ctx)
	partitions.SetLimit(parallelPartitions)
	for i, topic := range v.topics {
		result := &results[i]
		*result = Result{Topic: topic, Named: []string{}}
		theirs, ours := len(v.theirs.cluster.Topics[topic].Leaders), len(v.ours.cluster.Topics[topic].Leaders)
		if ours == 0 {
			result.differs("Silt has no such topic")
		} else if ours < theirs {
			result.differs("the source has %d partitions, and Silt has %d", theirs, ours)
		}
		for index := range int32(min(theirs, ours)) {
			partitions.Go(func() error {
				part, err := v.comparePartition(ctx, source.Partition{Topic: topic, Index: index})
				if err != nil {
					return fmt.Errorf("topic %s, partition %d: %w", topic, index, err)
				}
				v.mu.Lock()
				defer v.mu.Unlock()
				result.add(part)
				return nil
			})
		}
	}
	return results, partitions.Wait()
}

// shared returns the offsets that both sides have, as [from, to).
func (v *verification) shared(p source.Partition) (from, to int64) {
	from = max(v.theirs.start[p], v.ours.start[p])
	return from, max(from, min(v.theirs.stable[p], v.ours.stable[p]))
}

func (v *verification) comparePartition(ctx context.Context, p source.Partition) (Result, error) {
	from, to := v.shared(p)
	c := comparison{partition: p.Index, compacted: v.theirs.compacts(p.Topic) || v.ours.compacts(p.Topic), lone: map[uint64]loneRecord{}}
	c.Expired = max(0, min(v.ours.start[p], v.theirs.stable[p])-v.theirStarts[p])
	c.Beyond = max(0, v.ours.stable[p]-v.theirEnds[p])
	if c.Expired > 0 && !v.cfg.Promoted {
		c.differs("partition %d starts at offset %d on Silt, and at %d on the source", p.Index, v.ours.start[p], v.theirStarts[p])
	}
	if c.Beyond > 0 && !v.cfg.Promoted {
		c.differs("partition %d goes on to offset %d on Silt, and ends at %d on the source", p.Index, v.ours.stable[p], v.theirEnds[p])
	}
	if ours, theirs := v.ours.stable[p], v.theirs.stable[p]; ours < theirs {
		c.differs("partition %d: committed records end at offset %d on Silt, and at %d on the source", p.Index, ours, theirs)
	}
	theirs, ours := v.theirs.read(p, from, to), v.ours.read(p, from, to)
	theirs.advanced = func(n int64) {
		v.mu.Lock()
		defer v.mu.Unlock()
		v.cfg.Progress.Advance(n)
	}
	err := c.run(ctx, theirs, ours)
	return c.Result, err
}

// A side is one of the two clusters, as it was when it was last looked at.
type side struct {
	name          string
	client        *source.Client
	cluster       source.Cluster
	configs       map[string]source.Configs
	start, stable map[source.Partition]int64
}

func newSide(name string, options []kgo.Opt) (*side, error) {
	client, err := source.New(options)
	return &side{name: name, client: client}, err
}

func (s *side) look(ctx context.Context, selection source.Selection) error {
	return s.retry(ctx, func() (err error) {
		if s.cluster, err = s.client.Survey(ctx); err != nil {
			return err
		}
		topics := selection.Of(s.cluster)
		s.configs = s.client.Configs(ctx, topics)
		for _, topic := range topics {
			if err := s.configs[topic].Err; err != nil {
				return fmt.Errorf("read the configs of topic %s: %w", topic, err)
			}
		}
		if s.start, err = s.client.Offsets(ctx, source.Start, topics...); err != nil {
			return err
		}
		s.stable, err = s.client.Offsets(ctx, source.Stable, topics...)
		return err
	})
}

func (s *side) compacts(topic string) bool {
	return strings.Contains(s.configs[topic].Values["cleanup.policy"].Value, "compact")
}

// retry calls try until it succeeds, or has failed for too long or for good.
func (s *side) retry(ctx context.Context, try func() error) error {
	for deadline := time.Now().Add(patience); ; {
		err := try()
		if err == nil {
			return nil
		}
		if source.Lasting(err) || time.Now().After(deadline) || !pause.For(ctx, retryWait) {
			return fmt.Errorf("%s: %w", s.name, err)
		}
	}
}
