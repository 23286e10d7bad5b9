package streams

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/silt/silt/gateway/internal/group/core"
)

// A simulation has clients join, leave, crash, dawdle and lose answers, while the coordinator fails over and the configs change.
type simulation struct {
	*world
	*rand.Rand
	clients []*client
	started int
	// A late client can still be about to begin a task when the answer that takes it back is lost. No heartbeat tells of such a task,
	// so it can run twice for a moment, and only the fence on commits protects it.
	late bool
}

func TestNoTaskIsEverHeldTwiceAndTheGroupConverges(t *testing.T) {
	for seed := range uint64(200) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			s := &simulation{world: newWorld(t), Rand: rand.New(rand.NewPCG(seed, 0)), late: seed%2 == 0}
			s.catalog.set("in", 1+s.Int32N(6))
			s.env.Settings.Streams.Standbys = s.IntN(3)
			s.start()
			for range 300 {
				s.step()
				s.wantNoTaskTwice()
			}
			s.converge()
		})
	}
}

func (s *simulation) start() {
	s.started++
	c := s.newClient(fmt.Sprint("m", s.started), fmt.Sprint("p", s.IntN(4)))
	if s.IntN(3) == 0 {
		c.join.InstanceID = new(c.join.MemberID)
	}
	s.clients = append(s.clients, c)
}

func (s *simulation) step() {
	i := s.IntN(len(s.clients))
	c := s.clients[i]
	switch n := s.IntN(100); {
	case n < 40:
		c.hear(s.send(c.request()))
	case n < 70:
		c.has = c.told
	case n < 78:
		if !s.late {
			c.has = c.told
		}
		s.send(c.request()) // The answer is lost.
	case n < 83 && len(s.clients) < 7:
		s.start()
	case n < 87 && len(s.clients) > 1:
		if s.IntN(2) == 0 { // Otherwise it crashes.
			c.leave(core.LeaveEpoch)
		}
		s.clients = slices.Delete(s.clients, i, i+1)
	case n < 90 && c.join.InstanceID != nil:
		c.leave(core.StaticLeaveEpoch)
		s.started++
		c.join.MemberID, c.join.ProcessID = fmt.Sprint("m", s.started), new(fmt.Sprint("p", s.IntN(4)))
	case n < 92:
		s.env.Settings.Streams.Standbys = s.IntN(3)
	case n < 95:
		s.failOver()
	default:
		s.wait(2 * time.Second)
	}
}

// wantNoTaskTwice looks at what the clients really run. One that the group has removed no longer counts, since its commits fail.
func (s *simulation) wantNoTaskTwice() {
	type inProcess struct {
		task
		process string
	}
	running, stored := map[task]bool{}, map[inProcess]bool{}
	for _, c := range s.clients {
		if s.members.Get(c.join.MemberID) == nil {
			continue
		}
		for r := range c.has {
			if s.late && !s.mayCommit(c, r) {
				continue
			}
			folder := inProcess{r.task, *c.join.ProcessID}
			if stored[folder] || r.role == active && running[r.task] {
				s.t.Fatalf("task %s is held twice", r.task)
			}
			stored[folder], running[r.task] = true, running[r.task] || r.role == active
		}
	}
}

func (s *simulation) mayCommit(c *client, r replica) bool {
	allows, refused := s.AdmitCommit(s.env, c.join.MemberID, c.epoch)
	input := map[string]string{"0": "in", "1": "keyed"}[r.subtopology]
	return r.role == active && refused == nil && allows(idOf(input), r.partition)
}

func (s *simulation) converge() {
	for range 2 * sessionTimeout / time.Second { // The sessions of the clients that crashed end meanwhile.
		for _, c := range s.clients {
			c.beat()
			s.wantNoTaskTwice()
		}
		s.wait(time.Second)
	}
	want(s.t, "the state", s.State(), "Stable")
	var loads []int
	actives, standbys, processes := 0, 0, map[string]bool{}
	for _, c := range s.clients {
		loads, processes[*c.join.ProcessID] = append(loads, len(c.tasks(active))), true
		actives, standbys = actives+len(c.tasks(active)), standbys+len(c.tasks(standby))
	}
	partitions := int(s.catalog.sizes["in"])
	want(s.t, "active tasks", actives, 2*partitions)
	want(s.t, "standby tasks", standbys, partitions*min(s.env.Settings.Streams.Standbys, len(processes)-1))
	want(s.t, fmt.Sprint("the loads ", loads, " are even"), slices.Max(loads)-slices.Min(loads) <= 1, true)
}
