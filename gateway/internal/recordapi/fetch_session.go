package recordapi

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/semaphore"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/gateway/reader"
	"github.com/silt/silt/internal/access"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/journal"
)

const (
	// maxWindow is the most partitions that one fetch is answered for. It bounds the cost of a fetch when the consumer is behind
	// on all of its partitions. It is as many slices of 1 KiB as a chunk holds, so that one fetch can take a whole segment.
	maxWindow = 8192
	// followedBytes is about what a session keeps for a partition, beside its topic's name.
	followedBytes = 320
)

// A fetchSession tracks which of a client's partitions may have news, so that the cost of a fetch depends on what has changed
// and not on how many partitions the client follows.
//
// A partition that may have news is marked mayHaveData, and is either in the window, which the next response is made from, or in
// the queue for it. For any other partition, the client has been sent all that the view shows.
type fetchSession struct {
	id, epoch int32
	byID      bool

	views  *journal.Views
	room   *semaphore.Weighted
	policy *access.Policy // The policy under which its partitions were allowed.
	watch  *journal.Watch

	topicsVersion int64 // The version of the topics at which its mirrored partitions were last looked up.

	all     map[api.TargetKey]*followed
	watched map[ledger.PartitionID]*followed
	shards  map[ledger.Shard]time.Time // For each shard, when a move of its route last caused all partitions to be looked up.

	toLookUp      []*followed
	window, queue []*followed
}

// followed is a session's state for one partition.
type followed struct {
	fetchTarget
	asked                               fetchAsk
	lastSent                            bounds
	needsLookup, mayHaveData, forgotten bool
}

// bounds are the three offsets that a response gives for each partition.
type bounds struct{ start, stable, head ledger.Offset }

var nothingSent = bounds{-1, -1, -1}

func newFetchSession(views *journal.Views, policy *access.Policy, room *semaphore.Weighted, id int32, byID bool) *fetchSession {
	return &fetchSession{
		id: id, epoch: 1, byID: byID, views: views, room: room, policy: policy, watch: views.Watch(nil),
		all: map[api.TargetKey]*followed{}, watched: map[ledger.PartitionID]*followed{}, shards: map[ledger.Shard]time.Time{},
	}
}

func (s *fetchSession) close() {
	s.watch.Close()
	for key := range s.all {
		s.room.Release(weightOf(key))
	}
}

func weightOf(key api.TargetKey) int64 { return followedBytes + int64(len(key.Ref.Name)) }

// follow adds the targets to the session, or updates their offsets and limits. It reports false if the gateway has no room for
// them.
func (s *fetchSession) follow(targets []fetchTarget) bool {
	for _, t := range targets {
		p := s.all[t.Key()]
		if p == nil {
			if !s.room.TryAcquire(weightOf(t.Key())) {
				return false
			}
			p = &followed{fetchTarget: fetchTarget{Ref: t.Ref, Index: t.Index}, lastSent: nothingSent}
			p.Ask, s.all[t.Key()] = &p.asked, p
			s.requireLookup(p)
		}
		p.asked = *t.Ask
		s.enqueue(p)
	}
	return true
}

func (s *fetchSession) forget(topics []kmsg.FetchRequestForgottenTopic) {
	before := len(s.all)
	for _, t := range topics {
		for _, index := range t.Partitions {
			key := api.TargetKey{Ref: api.TopicRef{Name: t.Topic, ID: t.TopicID, ByID: s.byID}, Index: index}
			if p := s.all[key]; p != nil {
				s.unwatch(p)
				p.forgotten = true
				delete(s.all, key)
				s.room.Release(weightOf(key))
			}
		}
	}
	if len(s.all) < before {
		for _, list := range []*[]*followed{&s.toLookUp, &s.window, &s.queue} {
			*list = slices.DeleteFunc(*list, func(p *followed) bool { return p.forgotten })
		}
	}
}

func (s *fetchSession) enqueue(p *followed) {
	if !p.mayHaveData {
		p.mayHaveData, s.queue = true, append(s.queue, p)
	}
}

// requireLookup makes the next fetch look up a partition again.
func (s *fetchSession) requireLookup(p *followed) {
	if !p.needsLookup {
		p.needsLookup, s.toLookUp = true, append(s.toLookUp, p)
	}
}

// applyLookup records what a lookup has found, and watches the partition. It also queues the partition, which may have changed
// before the watch began.
func (s *fetchSession) applyLookup(p *followed, found fetchTarget) {
	s.unwatch(p)
	p.fetchTarget, p.needsLookup = found, false
	if p.Err == nil {
		if _, known := s.shards[p.Partition.Shard]; !known {
			s.shards[p.Partition.Shard] = time.Time{}
		}
		s.watched[p.Partition.ID] = p
		s.watch.Add(p.Partition)
	}
	s.enqueue(p)
}

func (s *fetchSession) unwatch(p *followed) {
	if s.watched[p.Partition.ID] == p {
		delete(s.watched, p.Partition.ID)
		s.watch.Remove(p.Partition.ID)
	}
}

// gather fills the window with partitions that have news, and reports whether that is enough for the fetch.
func (s *fetchSession) gather(f reader.Fetch) bool {
	for id := range s.watch.Changes() {
		if p := s.watched[id]; p != nil {
			s.enqueue(p)
		}
	}
	var logs []journal.LogState
	failed := false
	next := s.window
	for s.window = nil; ; {
		found := s.logsOf(next)
		if len(logs) == 0 {
			logs = found[:0]
		}
		s.window, f.Wants = slices.Grow(s.window, len(next)), slices.Grow(f.Wants, len(next))
		for i, log := range found {
			p := next[i]
			p.mayHaveData = p.hasNews(log, f.ReadCommitted)
			if p.mayHaveData {
				s.window, logs, f.Wants = append(s.window, p), append(logs, log), append(f.Wants, wantOf(p.fetchTarget))
				failed = failed || p.Err != nil
			}
		}
		n := min(maxWindow-len(s.window), len(s.queue))
		if n <= 0 {
			break
		}
		next, s.queue = s.queue[:n], s.queue[n:]
	}
	return failed || len(s.window) >= maxWindow || len(s.all) == 0 || f.MinBytes <= 0 || len(logs) > 0 && f.SatisfiedBy(logs)
}

func (s *fetchSession) logsOf(some []*followed) []journal.LogState {
	partitions := make([]ledger.Partition, len(some))
	for i, p := range some {
		partitions[i] = p.Partition
	}
	return s.views.Logs(partitions)
}

func (p *followed) hasNews(log journal.LogState, readCommitted bool) bool {
	end := log.Head
	if readCommitted {
		end = log.Stable()
	}
	return p.Err != nil || log.Err != nil || p.asked.offset < end || p.asked.offset > log.Head || p.lastSent != bounds{log.Start, log.Stable(), log.Head}
}

// failAll puts every partition into the window, with an error.
func (s *fetchSession) failAll(err error) {
	s.window, s.queue = slices.Collect(maps.Values(s.all)), nil
	for _, p := range s.window {
		p.mayHaveData, p.Err = true, cmp.Or(p.Err, err)
	}
}

func targetsOf(some []*followed) []fetchTarget {
	targets := make([]fetchTarget, len(some))
	for i, p := range some {
		targets[i] = p.fetchTarget
	}
	return targets
}

// keepNews takes the results for the window, and returns only those that tell the client something new. A partition that got
// records or an error goes to the end of the queue, so that no partition starves.
func (s *fetchSession) keepNews(targets []fetchTarget, results []reader.Result) ([]fetchTarget, []reader.Result) {
	answered, kept := s.window, 0
	s.window = nil
	for i, p := range answered {
		t, result := targets[i], results[i]
		if t.Err != nil {
			s.requireLookup(p)
		}
		served := t.Err != nil || len(result.Batches) > 0
		if served {
			s.queue = append(s.queue, p)
		} else {
			s.window = append(s.window, p)
		}
		if p.noteSent(t.Err, result) || served {
			targets[kept], results[kept] = t, result
			kept++
		}
	}
	return targets[:kept], results[:kept]
}

// noteSent records the bounds that a response gives for the partition, and reports whether they are new to the client.
func (p *followed) noteSent(err error, result reader.Result) (news bool) {
	before := p.lastSent
	p.lastSent = nothingSent
	if err == nil {
		p.lastSent = bounds{result.Start, result.Stable, result.Head}
	}
	return p.lastSent != before
}
