package streams

import "slices"

// assignStandbys first leaves standbys where the stores are, unless that overloads a thread or a better rack is to be had.
func (a *assignment) assignStandbys(jobs []*job, standbys int) {
	stateful := slices.DeleteFunc(slices.Clone(jobs), func(j *job) bool { return !j.stateful })
	quota := (len(jobs) + standbys*len(stateful) + len(a.threads) - 1) / len(a.threads)
	for _, j := range stateful {
		for len(j.copies) <= standbys {
			if !a.keepStandby(j, quota) {
				break
			}
		}
	}
	for _, j := range stateful {
		for len(j.copies) <= standbys {
			p, _ := a.farthest(j)
			j.give(p.idlest(), standby)
		}
	}
}

// keepStandby gives a task one standby in a process that has its stores, and reports whether any was fit for that.
func (a *assignment) keepStandby(j *job, quota int) bool {
	greatest := -1 // It is found only when it is needed, since that takes a look at every process.
	for _, knower := range j.familiar {
		if slices.Contains(j.copies, knower.process) {
			continue
		}
		if len(knower.target) >= quota {
			knower = knower.process.idlest()
		}
		if len(knower.target) >= quota {
			continue
		}
		a.markTags(j, true)
		d := a.distance(knower.process)
		a.markTags(j, false)
		if d < len(knower.process.tags) && greatest < 0 {
			_, greatest = a.farthest(j)
		}
		if d >= greatest {
			j.give(knower, standby)
			return true
		}
	}
	return false
}

func (a *assignment) markTags(j *job, taken bool) {
	for _, p := range j.copies {
		for _, tag := range p.tags {
			a.taken[tag] = taken
		}
	}
}

// distance counts the rack tags in which p differs from all the copies whose tags are marked.
func (a *assignment) distance(p *process) (tags int) {
	for _, tag := range p.tags {
		if !a.taken[tag] {
			tags++
		}
	}
	return tags
}

// farthest returns the process with the least load among those that lack the task and are at the greatest distance from its copies.
func (a *assignment) farthest(j *job) (best *process, distance int) {
	a.markTags(j, true)
	defer a.markTags(j, false)
	distance = -1
	for _, p := range a.processes {
		if d := a.distance(p); (d > distance || d == distance && compareLoads(p, best) < 0) && !slices.Contains(j.copies, p) {
			best, distance = p, d
		}
	}
	return best, distance
}
