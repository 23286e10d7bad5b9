package workloads

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/silt/silt/bench/report"
	"github.com/silt/silt/bench/rig"
	"github.com/silt/silt/internal/groupadmin"
)

const (
	idleGroup   = "idle"
	idleMembers = 200 // The most that a share group may have.
)

// idleQueue is the workload of a share group whose members wait for work that does not come.
type idleQueue struct{ members shareMembers }

func idleQueueContest() contest {
	return contest{workload: &idleQueue{}, warmups: 1, parts: true, entrants: []entrant{
		oneGateway.doing("", &idleQueue{}), oneBroker.doing("", &idleQueue{}),
	}}
}

func (*idleQueue) String() string {
	return fmt.Sprintf("%d members of a share group wait for %v on %d empty partitions", idleMembers, idleTime, queuePartitions)
}

func (*idleQueue) layout() report.Layout {
	return report.Layout{Columns: idleColumns, Notes: "Every member must still be in the group after a round."}
}

func (w *idleQueue) prepare(ctx context.Context, sys rig.System) error {
	if err := createTopic(ctx, sys.Addr(), queueTopic, queuePartitions); err != nil {
		return err
	}
	if err := w.members.join(ctx, sys.Addr(), idleGroup, idleMembers); err != nil {
		return err
	}
	for _, member := range w.members {
		member.ResumeFetchTopics(queueTopic) // The client goes on fetching without being polled, for as long as it gets nothing.
	}
	return sys.AwaitIdle(ctx)
}

func (w *idleQueue) finish() { w.members.leave() }

func (w *idleQueue) run(ctx context.Context, sys rig.System, _ string) (report.Round, error) {
	r, err := meteredIdle(ctx, sys)
	if err != nil {
		return r, err
	}
	for _, member := range w.members {
		// A member that has been given an error no longer fetches, and would cost nothing.
		if err := member.PollFetches(nil).Err(); err != nil { //nolint:staticcheck // A nil context is how franz-go is told not to wait.
			return r, err
		}
	}
	counts, err := groupadmin.ShareAssignments(ctx, kadm.NewClient(w.members[0]), idleGroup)
	if err == nil && len(counts) != idleMembers {
		err = fmt.Errorf("the group has %d members", len(counts))
	}
	return r, err
}
