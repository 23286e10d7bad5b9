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
	tags    []int // Its value for each of the group's rack tags, as an index into assignment.taken.
	load    int   // How many replicas its threads have.
	spare   int   // How many of its threads may still get one active task more than the quota.
}

// compareLoads compares two processes' replicas per thread.
func compareLoads(a, b *process) int {
	return cmp.Compare(a.load*len(b.threads), b.load*len(a.threads))
}

// idlest returns the thread that has the fewest replicas.
func (p *process) idlest() *thread {
	return slices.MinFunc(p.threads, func(a, b *thread) int { return len(a.target) - len(b.target) })
}

// A job is a task while it is being assigned.
type job struct {
	task
	stateful bool
	previous *thread   // The thread that was to have it active.
	familiar []*thread // The threads that have its stores on disk, the freshest first.
	reports  []report  // The freshest first, and one for each process at most.

	active *thread    // The thread that has been given it to run.
	copies []*process // The processes that have been given it, in any role.
}

// A report says how far a thread's stores of a task have got.
type report struct {
	*thread
	offset int64
}

// maxReports is how many reports count for each task, which is one more than it can have copies. Members can send millions.
const maxReports = 4

// note keeps a report if it is among the freshest.
func (j *job) note(r report) {
	at := 0
	for ; at < len(j.reports) && j.reports[at].offset >= r.offset; at++ {
		if j.reports[at].process == r.process {
			return
		}
	}
	if at < maxReports {
		others := slices.DeleteFunc(j.reports, func(old report) bool { return old.process == r.process })
		j.reports = slices.Insert(others[:min(len(others), maxReports-1)], at, r)
	}
}

// An assignment is the work of one call of assign.
type assignment struct {
	threads   []*thread
	processes []*process
	jobs      map[string][]*job // By subtopology and partition.
	taken     []bool            // For each value of each rack tag, whether a copy of the task that is being placed has it.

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
	a := newAssignment(members, rackTags[:min(len(rackTags), maxRackTags)])
	jobs := a.listJobs(workloads)
	a.recall(members, jobs)
	a.keepActives(jobs)
	for _, w := range workloads {
		a.deal(a.jobs[w.subtopology])
	}
	a.assignStandbys(jobs, min(standbys, len(a.processes)-1))
	targets := make([]replicas, len(members))
	for i, t := range a.threads {
		targets[i] = t.target
	}
	return targets
}

func newAssignment(members []*member, rackTags []string) *assignment {
	type tag struct{ key, value string }
	a, byID, indexes := &assignment{jobs: map[string][]*job{}}, map[string]*process{}, map[tag]int{}
	for _, m := range members {
		p := byID[m.process]
		if p == nil {
			p = &process{}
			for _, key := range rackTags {
				t := tag{key, m.tags[key]}
				if _, known := indexes[t]; !known {
					indexes[t] = len(indexes)
				}
				p.tags = append(p.tags, indexes[t])
			}
			byID[m.process], a.processes = p, append(a.processes, p)
		}
		t := &thread{process: p, target: replicas{}}
		p.threads, a.threads = append(p.threads, t), append(a.threads, t)
	}
	a.taken = make([]bool, len(indexes))
	return a
}

// listJobs makes a job of each task. It lists them by partition, so that any stretch of the list has a mix of the subtopologies.
func (a *assignment) listJobs(workloads []workload) (jobs []*job) {
	for _, w := range workloads {
		for partition := range w.tasks {
			a.jobs[w.subtopology] = append(a.jobs[w.subtopology], &job{task: task{w.subtopology, partition}, stateful: w.stateful})
		}
		jobs = append(jobs, a.jobs[w.subtopology]...)
	}
	slices.SortStableFunc(jobs, func(a, b *job) int { return cmp.Compare(a.partition, b.partition) })
	return jobs
}

// jobOf returns nil if there is no such task.
func (a *assignment) jobOf(t task) *job {
	if jobs := a.jobs[t.subtopology]; t.partition >= 0 && int(t.partition) < len(jobs) {
		return jobs[t.partition]
	}
	return nil
}

// recall finds where each task's stores are: with the member that had it active, those that had it as a standby, and those that
// report having it on disk.
func (a *assignment) recall(members []*member, jobs []*job) {
	for i, m := range members {
		t := a.threads[i]
		for r := range m.target {
			switch j := a.jobOf(r.task); {
			case j == nil:
			case r.role == active:
				j.previous, j.familiar = t, slices.Insert(j.familiar, 0, t)
			default:
				j.familiar = append(j.familiar, t)
			}
		}
		for _, o := range m.offsets {
			if j := a.jobOf(task{o.SubtopologyID, o.Partition}); j != nil {
				j.note(report{t, o.Offset})
			}
		}
	}
	for _, j := range jobs {
		for _, r := range j.reports {
			j.familiar = append(j.familiar, r.thread)
		}
	}
}

func (j *job) give(t *thread, in role) {
	t.target[replica{j.task, in}], j.copies = 0, append(j.copies, t.process)
	t.process.load++
}

func (a *assignment) activate(j *job, t *thread) {
	j.give(t, active)
	j.active = t
	if t.actives == a.quota {
		a.spare--
		t.process.spare--
	}
	t.actives++
}

func (a *assignment) hasRoom(t *thread) bool {
	return t.actives < a.quota || t.actives == a.quota && a.spare > 0 && t.process.spare > 0
}

// keepActives sets the quotas, and within them makes tasks active where they were, or else where their stores are.
func (a *assignment) keepActives(jobs []*job) {
	threads := len(a.threads)
	a.quota, a.spare = len(jobs)/threads, len(jobs)%threads
	for _, p := range a.processes {
		// A process gets its share of the remainder, so that a new instance gets work even if there are more threads than tasks.
		p.spare = (a.spare*len(p.threads) + threads - 1) / threads
	}
	for _, j := range jobs {
		if j.previous != nil && a.hasRoom(j.previous) {
			a.activate(j, j.previous)
		}
	}
	for _, j := range jobs {
		if j.active == nil {
			a.placeNearStores(j)
		}
	}
}

// placeNearStores makes a task active in a process that has its stores, if one has room.
func (a *assignment) placeNearStores(j *job) {
	for _, knower := range j.familiar {
		if !a.hasRoom(knower) {
			i := slices.IndexFunc(knower.process.threads, a.hasRoom)
			if i < 0 {
				continue
			}
			knower = knower.process.threads[i]
		}
		a.activate(j, knower)
		return
	}
}

// deal spreads a subtopology's remaining tasks, since its tasks are likely to weigh the same and those of another are not.
func (a *assignment) deal(jobs []*job) {
	for _, t := range a.threads {
		t.alike = 0
	}
	for _, j := range jobs {
		if j.active != nil {
			j.active.alike++
		}
	}
	for _, j := range jobs {
		if j.active != nil {
			continue
		}
		var best *thread // The quotas add up to the number of tasks, so some thread has room.
		for _, t := range a.threads {
			if a.hasRoom(t) && (best == nil || t.needsMoreThan(best)) {
				best = t
			}
		}
		a.activate(j, best)
		best.alike++
	}
}

func (t *thread) needsMoreThan(other *thread) bool {
	switch {
	case t.alike != other.alike:
		return t.alike < other.alike
	case t.actives != other.actives:
		return t.actives < other.actives
	}
	return compareLoads(t.process, other.process) < 0
}
