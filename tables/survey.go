package tables

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/topicconfig"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/catalog"
	"github.com/silt/silt/metadata/journal"
)

// An extent is the offsets that a topic had for a reader of committed records, at one moment. It has [starts[i], ends[i]) of partition i.
type extent struct {
	partitions   []ledger.Partition
	starts, ends []ledger.Offset
	origins      map[int]ledger.Offset // For some partitions, an offset below which they never had a record.
}

// origins watches where the partitions of a mirrored topic begin. The first copy takes one from offset 0 to its source's start, and
// the offsets between have not expired. Nothing stores that place, so a process knows it only if it has seen the step.
type origins struct {
	found map[int]ledger.Offset // Jobs share it, so it is replaced and never changed.
	ends  []ledger.Offset       // Those of the last survey.
	at    time.Time
}

func (o *origins) watch(e extent, now time.Time) {
	const maxBreak = time.Minute // In a longer one, records may have been copied and have expired again.
	found := map[int]ledger.Offset{}
	for i, start := range e.starts {
		if start > 0 && i < len(o.ends) && o.ends[i] == 0 && now.Sub(o.at) < maxBreak {
			found[i] = start
		}
	}
	if len(found) > 0 {
		maps.Copy(found, o.found)
		o.found = found
	}
	o.ends, o.at = e.ends, now
}

// beyond returns how many of the extent's offsets a version of its table has yet to take, and whether there is any to pass.
// A jump's gap has to be passed, but does not count.
func (e extent) beyond(v catalog.Version) (lag int64, some bool) {
	for i, end := range e.ends {
		var next ledger.Offset
		if i < len(v.Next) {
			next = v.Next[i]
		}
		lag, some = lag+int64(ledger.Distance(max(next, e.starts[i]), end)), some || next < end
	}
	return lag, some
}

// survey returns a job for each table that has work to be done now, and updates the tables' gauges.
func (s *scheduler) survey(ctx context.Context) (jobs []*job, _ error) {
	began := time.Now()
	tables, err := s.openTables(ctx)
	if err != nil {
		return nil, err
	}
	now, err := s.store.Now(ctx)
	if err != nil {
		return nil, err
	}
	var gauges []figures
	agendas := make(map[[16]byte]*agenda, len(tables))
	for _, t := range tables {
		a := s.agendas[t.ID]
		if a == nil {
			a = &agenda{}
		}
		agendas[t.ID] = a
		j := &job{table: t, agenda: a}
		var interval time.Duration
		if topic := s.store.Topics.ByID(t.TopicID); topic != nil && t.State == catalog.On {
			interval = topic.Settings.TableCommitInterval
			if j.extent, err = s.extentOf(ctx, topic, began); err != nil {
				s.complain(ctx, "cannot read the offsets of a topic", err, "topic", topic.Name)
			} else if topic.Mirror.State == journal.Following {
				a.origins.watch(j.extent, began)
			}
			j.extent.origins = a.origins.found
		}
		if t.State != catalog.Dropped {
			lag, _ := j.extent.beyond(t.Version)
			gauges = append(gauges, figures{t.Name, lag, t.Rows, t.Undecodable, t.Expired})
		}
		if !a.busy.Load() && s.plan(j, time.UnixMilli(now).Sub(t.CommittedAt) >= interval) {
			jobs = append(jobs, j)
		}
	}
	s.agendas = agendas
	if s.store.Policy.Current().Secured() && !s.cfg.PublicLag {
		gauges = []figures{unnamed(gauges)}
	}
	s.metrics.tables.Store(&gauges)
	return jobs, nil
}

// openTables returns the catalog, after it has given a table to each topic that should have one.
func (s *scheduler) openTables(ctx context.Context) ([]catalog.Table, error) {
	tables, err := s.store.Catalog.All(ctx)
	if err != nil {
		return nil, err
	}
	names := map[[16]byte]string{}
	for _, t := range tables {
		if t.State == catalog.On {
			names[t.TopicID] = t.Name
		}
	}
	var opened bool
	for _, topic := range s.store.Topics.All() {
		if topic.Settings.TableMode == topicconfig.NoTable || names[topic.ID] == topicconfig.NameKey(topic.Name) {
			continue
		}
		_, err := s.store.Catalog.Open(ctx, topic.ID)
		if err != nil && !errors.Is(err, metadata.ErrNotFound) {
			s.complain(ctx, "cannot create a table", err, "topic", topic.Name)
		}
		opened = opened || err == nil
	}
	if opened {
		return s.store.Catalog.All(ctx)
	}
	return tables, nil
}

func (s *scheduler) extentOf(ctx context.Context, topic *journal.Topic, since time.Time) (extent, error) {
	logs, err := s.reader.Logs(ctx, topic.Partitions, since)
	if err != nil {
		return extent{}, err
	}
	e := extent{partitions: topic.Partitions}
	for _, log := range logs {
		if errors.Is(log.Err, metadata.ErrNotFound) {
			return extent{}, nil // The topic has just been deleted.
		}
		if log.Err != nil {
			return extent{}, log.Err
		}
		e.starts, e.ends = append(e.starts, log.Start), append(e.ends, log.Stable())
	}
	return e, nil
}

// plan decides what a job is to do, and reports whether that is anything. A table that gets no records any more only loses its
// old snapshots and its garbage.
func (s *scheduler) plan(j *job, intervalOver bool) bool {
	a, t, now := j.agenda, j.table, time.Now()
	if t.State == catalog.On && j.extent.partitions == nil {
		return false
	}
	a.notice(t, s.store.Incarnation.ID(), now, s.cfg.DeleteGrace)
	if t.Leased && t.State != catalog.Dropped || now.Before(a.retryAt) {
		return false
	}
	_, unwritten := j.extent.beyond(t.Version)
	j.appends = t.State == catalog.On && (t.Location == "" || unwritten && (intervalOver || a.behind || t.Rows == 0))
	j.sweeps = a.mark != nil && !now.Before(a.mark.due)
	j.expires = t.State != catalog.Dropped && !unwritten && !a.expireAt.IsZero() && !now.Before(a.expireAt)
	return j.appends || j.sweeps || j.expires
}
