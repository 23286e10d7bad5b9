package workloads

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/bench/report"
	"github.com/silt/silt/bench/rig"
	"github.com/silt/silt/internal/groupadmin"
)

const (
	idleGroup   = "idle"
	idleMembers = 200 // The most that a share group may have.
	// idleQueueTime is the default interval of heartbeats, so a round has one from each member.
	idleQueueTime = 5 * time.Second
)

// idleQueue is the workload of a share group whose members wait for work that does not come.
type idleQueue struct {
	members shareMembers
	fetches atomic.Int64 // Those that have been answered.
}

// OnBrokerE2E implements kgo.HookBrokerE2E.
func (w *idleQueue) OnBrokerE2E(_ kgo.BrokerMetadata, key int16, e2e kgo.BrokerE2E) {
	if kmsg.Key(key) == kmsg.ShareFetch && e2e.Err() == nil {
		w.fetches.Add(1)
	}
}

func idleQueueContest() contest {
	return contest{workload: &idleQueue{}, warmups: 1, parts: true, entrants: []entrant{
		oneGateway.doing("", &idleQueue{}), oneBroker.doing("", &idleQueue{}),
	}}
}

func (*idleQueue) String() string {
	return fmt.Sprintf("%d members of a share group wait for %v on %d empty partitions", idleMembers, idleQueueTime, queuePartitions)
}

func (*idleQueue) layout() report.Layout {
	return report.Layout{
		Columns: append([]report.Column{{Title: "fetches/s", Decimals: 0}}, idleColumns...),
		Notes:   "Every member must still be in the group after a round, and must have had no error.",
	}
}

func (w *idleQueue) prepare(ctx context.Context, sys rig.System) error {
	if err := createTopic(ctx, sys.Addr(), queueTopic, queuePartitions); err != nil {
		return err
	}
	if err := w.members.join(ctx, sys.Addr(), idleGroup, idleMembers, kgo.FetchMaxWait(javaFetchWait), kgo.WithHooks(w)); err != nil {
		return err
	}
	for _, member := range w.members.clients {
		member.ResumeFetchTopics(queueTopic) // The client goes on fetching without being polled, for as long as it gets nothing.
	}
	return nil
}

func (w *idleQueue) finish() { w.members.leave() }

func (w *idleQueue) run(ctx context.Context, sys rig.System, _ string) (report.Round, error) {
	began, before := time.Now(), w.fetches.Load()
	r, err := meteredIdle(ctx, sys, idleQueueTime)
	if err != nil {
		return r, err
	}
	r.Figures = append([]float64{float64(w.fetches.Load()-before) / time.Since(began).Seconds()}, r.Figures...)
	for _, member := range w.members.clients {
		// A member that has been given an error no longer fetches, and would cost nothing.
		if err := member.PollFetches(nil).Err(); err != nil { //nolint:staticcheck // A nil context is how franz-go is told not to wait.
			return r, err
		}
	}
	counts, err := groupadmin.ShareAssignments(ctx, kadm.NewClient(w.members.clients[0]), idleGroup)
	if err == nil && len(counts) != idleMembers {
		err = fmt.Errorf("the group has %d members", len(counts))
	}
	return r, err
}
