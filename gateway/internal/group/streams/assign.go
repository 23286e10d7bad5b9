package streams

import (
	"cmp"
	"slices"
)

// A thread is a member while it is being assigned tasks.
type thread struct {
	process *process
	target  replicas
	actives int
	alike   int // How many active tasks it has of the subtopology that is being dealt.
}

// A process is the threads of one instance of the application.
type process struct {
	threads []*thread
	tags    []string // Its value for each of the group's rack tags.
	load    int      // How many replicas its threads have.
	spare   int      // How many of its threads may still get one active task more than the quota.
}

// compareLoads compares two processes' replicas per thread.
func compareLoads(a, b *process) int {
	return cmp.Compare(a.load*len(b.threads), b.load*len(a.threads))
}

// An assignment is the work of one call of assign.
type assignment struct {
	threads   []*thread
	processes []*process
	workloads []workload

	previous map[task]*thread    // The thread that was to have each task active.
	familiar map[task][]*thread  // The threads that have each task's stores on disk, the freshest first.
	copies   map[task][]*process // The processes that have been given each task, in any role.

	quota int // Every thread gets this many active tasks.
	spare int // How many threads may still get one more.
}

// maxRackTags is how many client tags Kafka Streams allows. The assignor ignores any further ones.
const maxRackTags = 5

// assign returns a target for each member. Every task is active on one member, and the members' numbers of active tasks differ by
// one at most. Within that, a task stays where it is, or else goes where its stores already are. A stateful task also gets standbys,
// each in another process.
func assign(members []*member, workloads []workload, standbys int, rackTags []string) []replicas {
	if len(members) == 0 {
		return nil
	}
	a := newAssignment(members, workloads, rackTags[:min(len(rackTags), maxRackTags)])
	a.recall(members)
	tasks := interleave(workloads, false)
	a.assignActives(tasks)
	a.assignStandbys(interleave(workloads, true), len(tasks), min(standbys, len(a.processes)-1))
	targets := make([]replicas, len(members))
	for i, t := range a.threads {
		targets[i] = t.target
	}
	return targets
}

func newAssignment(members []*member, workloads []workload, rackTags []string) *assignment {
	a := &assignment{workloads: workloads, previous: map[task]*thread{}, familiar: map[task][]*thread{}, copies: map[task][]*process{}}
	byID := map[string]*process{}
	for _, m := range members {
		p := byID[m.process]
		if p == nil {
			p = &process{}
			for _, key := range rackTags {
				p.tags = append(p.tags, m.tags[key])
			}
			byID[m.process], a.processes = p, append(a.processes, p)
		}
		t := &thread{process: p, target: replicas{}}
		p.threads, a.threads = append(p.threads, t), append(a.threads, t)
	}
	return a
}

// recall finds where each task's stores are: with the member that had it active, those that had it as a standby, and those that
// report having it on disk.
func (a *assignment) recall(members []*member) {
	type report struct {
		task
		*thread
		offset int64
	}
	var reports []report
	for i, m := range members {
		t := a.threads[i]
		for r := range m.target {
			if r.role == active {
				a.previous[r.task], a.familiar[r.task] = t, slices.Insert(a.familiar[r.task], 0, t)
			} else {
				a.familiar[r.task] = append(a.familiar[r.task], t)
			}
		}
		for _, o := range m.offsets {
			reports = append(reports, report{task{o.SubtopologyID, o.Partition}, t, o.Offset})
		}
	}
	slices.SortStableFunc(reports, func(a, b report) int { return cmp.Compare(b.offset, a.offset) })
	for _, r := range reports {
		a.familiar[r.task] = append(a.familiar[r.task], r.thread)
	}
}

// interleave lists the tasks by partition, so that any stretch of the list has a mix of the subtopologies.
func interleave(workloads []workload, onlyStateful bool) (tasks []task) {
	for _, w := range workloads {
		for partition := range w.tasks {
			if w.stateful || !onlyStateful {
				tasks = append(tasks, task{w.subtopology, partition})
			}
		}
	}
	slices.SortStableFunc(tasks, func(a, b task) int { return cmp.Compare(a.partition, b.partition) })
	return tasks
}

func (a *assignment) give(t *thread, r replica) {
	t.target[r], a.copies[r.task] = 0, append(a.copies[r.task], t.process)
	t.process.load++
	if r.role != active {
		return
	}
	if t.actives == a.quota {
		a.spare--
		t.process.spare--
	}
	t.actives++
}

func (a *assignment) hasRoom(t *thread) bool {
	return t.actives < a.quota || t.actives == a.quota && a.spare > 0 && t.process.spare > 0
}

func (a *assignment) assignActives(tasks []task) {
	threads := len(a.threads)
	a.quota, a.spare = len(tasks)/threads, len(tasks)%threads
	for _, p := range a.processes {
		// A process gets its share of the remainder, so that a new instance gets work even if there are more threads than tasks.
		p.spare = (a.spare*len(p.threads) + threads - 1) / threads
	}
	for _, t := range tasks {
		if owner := a.previous[t]; owner != nil && a.hasRoom(owner) {
			a.give(owner, replica{t, active})
		}
	}
	for _, t := range tasks {
		if len(a.copies[t]) == 0 {
			a.placeNearStores(t)
		}
	}
	for _, w := range a.workloads {
		a.deal(w)
	}
}

// placeNearStores makes a task active in a process that has its stores, if one has room.
func (a *assignment) placeNearStores(t task) {
	for _, knower := range a.familiar[t] {
		if !a.hasRoom(knower) {
			i := slices.IndexFunc(knower.process.threads, a.hasRoom)
			if i < 0 {
				continue
			}
			knower = knower.process.threads[i]
		}
		a.give(knower, replica{t, active})
		return
	}
}

// deal spreads a subtopology's remaining tasks, since its tasks are likely to weigh the same and those of another are not.
func (a *assignment) deal(w workload) {
	var left []task
	for partition := range w.tasks {
		if t := (task{w.subtopology, partition}); len(a.copies[t]) == 0 {
			left = append(left, t)
		}
	}
	if len(left) == 0 {
		return
	}
	for _, t := range a.threads {
		t.alike = 0
		for r := range t.target {
			if r.subtopology == w.subtopology {
				t.alike++
			}
		}
	}
	for _, next := range left {
		var best *thread // The quotas add up to the number of tasks, so some thread has room.
		for _, t := range a.threads {
			if a.hasRoom(t) && (best == nil || cmp.Or(t.alike-best.alike, t.actives-best.actives, compareLoads(t.process, best.process)) < 0) {
				best = t
			}
		}
		a.give(best, replica{next, active})
		best.alike++
	}
}

// assignStandbys first leaves standbys where the stores are, unless that overloads a thread or a better rack is to be had.
func (a *assignment) assignStandbys(stateful []task, actives, standbys int) {
	quota := (actives + standbys*len(stateful) + len(a.threads) - 1) / len(a.threads)
	for _, t := range stateful {
		for _, knower := range a.familiar[t] {
			if len(a.copies[t]) <= standbys && len(knower.target) < quota && a.isAsFarAsAny(knower.process, a.copies[t]) {
				a.give(knower, replica{t, standby})
			}
		}
	}
	for _, t := range stateful {
		for len(a.copies[t]) <= standbys {
			least := slices.MinFunc(a.farthest(a.copies[t]).threads, func(x, y *thread) int { return len(x.target) - len(y.target) })
			a.give(least, replica{t, standby})
		}
	}
}

// distance counts the rack tags in which p differs from all the processes that have a task. It is -1 if p is one of them.
func distance(p *process, copies []*process) (tags int) {
	if slices.Contains(copies, p) {
		return -1
	}
	for i, value := range p.tags {
		if !slices.ContainsFunc(copies, func(q *process) bool { return q.tags[i] == value }) {
			tags++
		}
	}
	return tags
}

func (a *assignment) isAsFarAsAny(p *process, copies []*process) bool {
	d := distance(p, copies)
	return d == len(p.tags) || d >= 0 && d == distance(a.farthest(copies), copies)
}

// farthest returns the process with the least load among those at the greatest distance.
func (a *assignment) farthest(copies []*process) (best *process) {
	greatest := -1
	for _, p := range a.processes {
		if d := distance(p, copies); d > greatest || d == greatest && d >= 0 && compareLoads(p, best) < 0 {
			best, greatest = p, d
		}
	}
	return best
}
