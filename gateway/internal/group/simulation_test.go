package group

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

var seeds = flag.Uint64("seeds", 40, "how many random schedules to run for each mix of clients")

var topicNames = []string{"t", "u", "v"}

type style int

const (
	eager style = iota
	cooperative
	modern
)

// A process is one run of a simulated client, from its start until it stops or is killed.
type process interface {
	step()
	stop() // Stops gracefully.
	disconnect()
	application() *application
}

// A simulation runs well-behaved clients against a group. While it is stormy, answers are lost, clients are killed, and their
// surroundings change.
type simulation struct {
	*world
	random    *rand.Rand
	styles    []style
	processes [6]process // Nil where none runs. Those at even indexes are static members.
	stormy    bool
}

func TestRandomSchedulesNeverShareAPartitionAndConverge(t *testing.T) {
	for name, styles := range map[string][]style{
		"eager": {eager}, "cooperative": {cooperative}, "modern": {modern},
		"migrating": {eager, cooperative, cooperative, modern},
	} {
		for seed := range *seeds {
			t.Run(fmt.Sprint(name, "/seed=", seed), func(t *testing.T) { simulate(t, seed, styles) })
		}
	}
}

func TestSameScheduleGivesTheSameGroup(t *testing.T) {
	for seed := range uint64(5) {
		styles := []style{eager, cooperative, modern}
		want(t, "group", simulate(t, seed, styles), simulate(t, seed, styles))
	}
}

// simulate runs one random schedule, and returns what was stored once the group had become stable.
func simulate(t *testing.T, seed uint64, styles []style) string {
	s := &simulation{world: newWorld(t), random: rand.New(rand.NewPCG(seed, 0)), styles: styles, stormy: true}
	s.env.InitialDelay = time.Duration(s.random.IntN(2)) * time.Second
	s.env.Settings.AssignmentInterval = time.Duration(s.random.IntN(2)) * time.Second
	for range 800 {
		s.disturb()
		s.round()
	}
	s.stormy = false
	for range 2 * rebalanceTimeout / tick {
		s.round()
	}
	s.wantConverged()
	stored := fmt.Sprintf("%x %x", s.header, s.rows)

	s.advance(2 * sessionTimeout)
	s.wantState("Empty", 0)
	want(t, "unanswered tickets", len(s.open), 0)
	return stored
}

func (s *simulation) oneIn(n int) bool { return s.random.IntN(n) == 0 }

func (s *simulation) losesAnswer() bool { return s.stormy && s.oneIn(10) }

func (s *simulation) someTopics() []string {
	return slices.DeleteFunc(slices.Clone(topicNames), func(string) bool { return s.oneIn(3) })
}

func (s *simulation) disturb() {
	index := s.random.IntN(len(s.processes))
	switch p := s.processes[index]; {
	case p == nil:
		if s.oneIn(5) {
			s.processes[index] = s.start(index)
		}
	case s.oneIn(60):
		p.disconnect()
		s.processes[index] = nil
	case s.oneIn(20):
		p.stop()
		s.processes[index] = nil
	case s.oneIn(40):
		p.application().topics = s.someTopics()
	case s.oneIn(50):
		s.changeTopic()
	case s.oneIn(30) && s.Exists():
		s.failOver()
		for _, p := range s.running() {
			p.disconnect()
		}
	}
}

func (s *simulation) start(index int) process {
	app := application{topics: s.someTopics(), owned: grants{}}
	if index%2 == 0 {
		app.instanceID = new(fmt.Sprint("instance", index))
	}
	style := s.styles[s.random.IntN(len(s.styles))]
	if style == modern {
		return &modernProcess{s: s, app: app, id: s.env.NewID()}
	}
	return &classicProcess{s: s, app: app, eager: style == eager, version: int16(3 + 2*s.random.IntN(4))}
}

func (s *simulation) changeTopic() {
	name := topicNames[s.random.IntN(len(topicNames))]
	if s.oneIn(3) {
		s.catalog.set(name, 0)
	}
	if !s.oneIn(4) {
		s.catalog.set(name, s.catalog.topics[name].Partitions+1+s.random.Int32N(3))
	}
}

func (s *simulation) running() []process {
	return slices.DeleteFunc(slices.Clone(s.processes[:]), func(p process) bool { return p == nil })
}

func (s *simulation) round() {
	s.advance(tick)
	for _, p := range s.running() {
		if s.oneIn(2) {
			p.step()
			s.flush()
			s.owners()
		}
	}
	if s.stormy && s.Exists() {
		s.wantAllStored()
	}
}

// owners fails the test if two processes are consuming one partition.
func (s *simulation) owners() map[partition]*application {
	owners := map[partition]*application{}
	for _, p := range s.running() {
		for owned := range p.application().owned {
			if owners[owned] != nil {
				s.t.Fatalf("%v has two owners in a %s group", owned, s.List().GroupType)
			}
			owners[owned] = p.application()
		}
	}
	return owners
}

func (s *simulation) wantConverged() {
	if running := len(s.running()); running > 0 {
		s.wantState("Stable", running)
	}
	wanted := grants{}
	for _, p := range s.running() {
		subscribed := s.partitionsOf(p.application().topics)
		want(s.t, "owns only what it subscribes to", append(reportedPartitions{}, p.application().owned.sorted()...).within(subscribed), true)
		maps.Copy(wanted, subscribed)
	}
	want(s.t, "partitions with an owner", len(s.owners()), len(wanted))
}

func (s *simulation) partitionsOf(names []string) grants {
	all := grants{}
	for _, name := range names {
		topic := s.catalog.topics[name]
		for index := range topic.Partitions {
			all[partition{topic.ID, index}] = 0
		}
	}
	return all
}
