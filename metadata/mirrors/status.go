package mirrors

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/groups"
	"github.com/silt/silt/metadata/internal/pg"
	"github.com/silt/silt/metadata/journal"
)

// maxRefreshes bounds the refreshes that bring views up to date. A view that must be rebuilt takes two.
const maxRefreshes = 3

// A sum in mirror_progress loses about half of its weight in seven seconds. The floor keeps one that is fading from underflowing.
const (
	elapsed = `extract(epoch FROM greatest(now() - p.seen_at, '0'))::float8`
	fade    = `(10 / (10 + ` + elapsed + `))`
)

// A partition had caught up with what the source had at one observation if its head has reached that end by the next. Under steady
// writes it may never be level at any one moment.
const upsertProgress = `
INSERT INTO mirror_progress AS p (topic_id, partition, source_start, source_end, head, seen_at, caught_up_at)
SELECT *, now(), CASE WHEN head >= source_end THEN now() END
FROM unnest($1::uuid[], $2::integer[], $3::bigint[], $4::bigint[], $5::bigint[]) AS k (topic_id, partition, source_start, source_end, head)
WHERE (SELECT mirror_state = 'following' FROM topics WHERE id = k.topic_id) ORDER BY topic_id, partition
ON CONFLICT (topic_id, partition) DO UPDATE
SET source_start = excluded.source_start, source_end = excluded.source_end, head = excluded.head, seen_at = now(),
    caught_up_at = coalesce(excluded.caught_up_at, CASE WHEN excluded.head >= p.source_end THEN p.seen_at END, p.caught_up_at),
    copied = greatest(p.copied * ` + fade + `, 1e-9) + greatest(excluded.head - greatest(p.head, excluded.source_start), 0),
    grown = greatest(p.grown * ` + fade + `, 1e-9) + greatest(excluded.source_end - p.source_end, 0),
    seconds = p.seconds * ` + fade + ` + ` + elapsed

const selectPositions = `SELECT topic_id, partition, leader_epoch, skipped FROM mirror_positions WHERE topic_id = ANY ($1)`

const selectProgress = `
SELECT topic_id, partition, source_start, source_end, seen_at, coalesce(caught_up_at, '0001-01-01Z'),
       copied / greatest(seconds, 0.1), grown / greatest(seconds, 0.1)
FROM mirror_progress WHERE topic_id = ANY ($1)`

const selectNow = `SELECT now()`

// An Observation is what a mirror has just seen of a partition of the source.
type Observation struct {
	Topic      *journal.Topic
	Partition  int32
	Start, End ledger.Offset // The source's log start offset and high watermark.
}

// Observe records observations, at most one for a partition, for Status to show. Call it about once a second.
func (s *Store) Observe(ctx context.Context, seen []Observation) error {
	partitions := make([]ledger.Partition, len(seen))
	for i, o := range seen {
		partitions[i] = o.Topic.Partitions[o.Partition]
	}
	var topics [][16]byte
	var indexes []int32
	var starts, ends, heads []int64
	for i, log := range s.views.Logs(partitions) {
		if o := seen[i]; log.Err == nil {
			topics, indexes = append(topics, o.Topic.ID), append(indexes, o.Partition)
			starts, ends, heads = append(starts, int64(o.Start)), append(ends, int64(o.End)), append(heads, int64(log.Head))
		}
	}
	if len(topics) == 0 {
		return nil
	}
	return s.pool.Work.Transact(ctx, func(tx *pg.Pipeline) error {
		tx.Queue(upsertProgress, topics, indexes, starts, ends, heads)
		return nil
	})
}

// A TopicStatus says how far a topic has got. The topic's Mirror has its state and its source.
type TopicStatus struct {
	*journal.Topic
	Progress []Progress // For each partition. It is empty once the topic is promoted.
	Now      time.Time  // By Postgres's clock, as all times here are.
}

// Progress says how far one partition has got.
type Progress struct {
	Start, Stable, Head ledger.Offset // In Silt. The head is where the mirror goes on.
	Open                int           // How many of the source's transactions are open here.
	LeaderEpoch         int32         // The source's, in the last batch that was copied, or -1.
	Skipped             int64         // The offsets that the source deleted before they were copied, once copying had begun.

	// The fields below are zero until a mirror has observed the partition, and again after a restore.
	SourceStart, SourceEnd ledger.Offset
	SeenAt                 time.Time
	CaughtUpAt             time.Time // Silt has all that the source had then. Zero if there is no such time.
	CopyRate, GrowthRate   float64   // How many offsets a second the head and the source's end have lately moved.
}

// Lag is how many offsets the source had, when it was last observed, that are still to be copied.
func (p Progress) Lag() int64 {
	return int64(ledger.Distance(max(p.Head, p.SourceStart), p.SourceEnd))
}

// Lag is the sum of the partitions' lags.
func (t TopicStatus) Lag() (lag int64) {
	for _, p := range t.Progress {
		lag += p.Lag()
	}
	return lag
}

// SeenAt is the time of the oldest among the partitions' last observations. It is zero if one has none, and the lag is then not known.
func (t TopicStatus) SeenAt() time.Time {
	if len(t.Progress) == 0 {
		return time.Time{}
	}
	return slices.MinFunc(t.Progress, func(a, b Progress) int { return a.SeenAt.Compare(b.SeenAt) }).SeenAt
}

// TimeLeft estimates when the lag will be gone. It reports false if the lag is not known, or is not shrinking.
func (t TopicStatus) TimeLeft() (_ time.Duration, known bool) {
	const longest = 365 * 24 * time.Hour
	if !t.LagKnown() {
		return 0, false
	}
	var gain float64
	for _, p := range t.Progress {
		gain += p.CopyRate - p.GrowthRate
	}
	switch lag := float64(t.Lag()); {
	case lag == 0:
		return 0, true
	case lag > gain*longest.Seconds():
		return 0, false
	default:
		return time.Duration(lag / gain * float64(time.Second)), true
	}
}

// Status returns the status of each topic that a mirror has made, promoted ones too, sorted by name.
func (s *Store) Status(ctx context.Context) ([]TopicStatus, error) {
	topics, err := s.Topics(ctx)
	if err != nil {
		return nil, err
	}
	return s.StatusOf(ctx, topics...)
}

// StatusOf is Status for the given topics.
func (s *Store) StatusOf(ctx context.Context, topics ...*journal.Topic) ([]TopicStatus, error) {
	// The heads are read first. With a leader epoch that is older than its head, a mirror would think the source truncated.
	logs, err := s.logsOf(ctx, topics)
	if err != nil {
		return nil, err
	}
	all, ids, progress := make([]TopicStatus, len(topics)), make([][16]byte, len(topics)), map[groups.TopicPartition]*Progress{}
	for i, t := range topics {
		all[i].Topic, ids[i] = t, t.ID
		if t.Mirrored() {
			all[i].Progress = make([]Progress, len(t.Partitions))
		}
		for index := range all[i].Progress {
			key := groups.TopicPartition{Topic: t.ID, Partition: int32(index)}
			log := logs[key]
			all[i].Progress[index] = Progress{Start: log.Start, Stable: log.Stable(), Head: log.Head, Open: len(log.Open), LeaderEpoch: -1}
			progress[key] = &all[i].Progress[index]
		}
	}
	var now time.Time
	db := s.pool.Work.Pipeline()
	queueProgress(db, ids, progress)
	pg.ScanRow(db.Queue(selectNow), &now)
	err = db.Send(ctx)
	for i := range all {
		all[i].Now = now
	}
	return all, err
}

// queueProgress queues the reads that fill in what the partitions' rows say.
func queueProgress(db *pg.Pipeline, ids [][16]byte, progress map[groups.TopicPartition]*Progress) {
	var key groups.TopicPartition
	var row Progress
	pg.EachRow(db.Queue(selectPositions, ids), []any{&key.Topic, &key.Partition, &row.LeaderEpoch, &row.Skipped}, func() error {
		if p := progress[key]; p != nil {
			p.LeaderEpoch, p.Skipped = row.LeaderEpoch, row.Skipped
		}
		return nil
	})
	columns := []any{&key.Topic, &key.Partition, &row.SourceStart, &row.SourceEnd, &row.SeenAt, &row.CaughtUpAt, &row.CopyRate, &row.GrowthRate}
	pg.EachRow(db.Queue(selectProgress, ids), columns, func() error {
		if p := progress[key]; p != nil {
			p.SourceStart, p.SourceEnd, p.SeenAt, p.CaughtUpAt = row.SourceStart, row.SourceEnd, row.SeenAt, row.CaughtUpAt
			p.CopyRate, p.GrowthRate = row.CopyRate, row.GrowthRate
		}
		return nil
	})
}

// logsOf reads the logs of those topics that are mirrored. It leaves out a partition whose topic has just been deleted.
func (s *Store) logsOf(ctx context.Context, topics []*journal.Topic) (map[groups.TopicPartition]ledger.Log, error) {
	var keys []groups.TopicPartition
	var partitions []ledger.Partition
	for _, t := range topics {
		for i := 0; i < len(t.Partitions) && t.Mirrored(); i++ {
			keys, partitions = append(keys, groups.TopicPartition{Topic: t.ID, Partition: int32(i)}), append(partitions, t.Partitions[i])
		}
	}
	s.views.Logs(partitions) // This makes refreshes cover their shards.
	for range maxRefreshes {
		if err := s.views.Refresh(ctx); err != nil {
			return nil, err
		}
		logs, loaded := map[groups.TopicPartition]ledger.Log{}, true
		for i, state := range s.views.Logs(partitions) {
			if state.Err == nil {
				logs[keys[i]] = state.Log
			}
			loaded = loaded && !errors.Is(state.Err, pg.ErrUnavailable)
		}
		if loaded {
			return logs, nil
		}
	}
	return nil, fmt.Errorf("%w: the journal of a shard cannot be read", pg.ErrUnavailable)
}
