package streams

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A task is the work of one subtopology on one partition of each of its inputs.
type task struct {
	subtopology string
	partition   int32
}

func (t task) String() string { return fmt.Sprint(t.subtopology, "_", t.partition) }

// compareIDs orders the ids of subtopologies, which are usually numbers.
func compareIDs(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) }

// A role is what a member does with a task.
type role int8

const (
	active  role = iota // The member processes the task's records.
	standby             // The member only keeps a copy of the task's stores.
)

// A replica is a task in a role.
type replica struct {
	task
	role role
}

// otherRole returns the same task in the other role.
func (r replica) otherRole() replica { return replica{r.task, active + standby - r.role} }

// replicas maps each replica to the member epoch in which it was granted, or to 0 where that does not apply.
type replicas map[replica]int32

func (rs replicas) has(r replica) bool {
	_, ok := rs[r]
	return ok
}

func (rs replicas) sameReplicas(other replicas) bool {
	return maps.EqualFunc(rs, other, func(int32, int32) bool { return true })
}

func (rs replicas) sorted() []replica {
	return slices.SortedFunc(maps.Keys(rs), func(a, b replica) int {
		return cmp.Or(compareIDs(a.subtopology, b.subtopology), cmp.Compare(a.partition, b.partition), cmp.Compare(a.role, b.role))
	})
}

// list returns the tasks in one role, by subtopology. The result is never nil, since null means "unchanged".
func (rs replicas) list(in role) []kmsg.TaskIDs {
	list := []kmsg.TaskIDs{}
	for _, r := range rs.sorted() {
		if r.role != in {
			continue
		}
		if len(list) == 0 || list[len(list)-1].SubtopologyID != r.subtopology {
			list = append(list, kmsg.TaskIDs{SubtopologyID: r.subtopology})
		}
		last := &list[len(list)-1]
		last.Partitions = append(last.Partitions, r.partition)
	}
	return list
}

// reportedBy returns the replicas that a member says it has, or nil if it does not say. Silt assigns no warm-up tasks, which are
// standby tasks by another name.
func reportedBy(req *request) replicas {
	if req.ActiveTasks == nil {
		return nil
	}
	reported := replicas{}
	for in, list := range map[role][]kmsg.TaskIDs{active: req.ActiveTasks, standby: slices.Concat(req.StandbyTasks, req.WarmupTasks)} {
		for _, ids := range list {
			for _, partition := range ids.Partitions {
				reported[replica{task{ids.SubtopologyID, partition}, in}] = 0
			}
		}
	}
	return reported
}
