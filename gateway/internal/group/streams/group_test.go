package streams

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/group/core"
	"github.com/silt/silt/internal/testkit/golden"
)

func TestAStableGroupWritesNothingAndSurvivesAFailover(t *testing.T) {
	w := newWorld(t)
	a, b := w.newClient("a", "p"), w.newClient("b", "q")
	settle(a, b)
	w.env.Now = w.env.Now.Add(time.Hour)
	w.failOver()
	w.wait(sessionTimeout - time.Second)

	req, resp := a.request(), &response{}
	req.TaskOffsets = []kmsg.TaskOffset{{SubtopologyID: "1", Offset: 7}}
	h, _ := Parse(&req)
	_, refused := w.Heartbeat(w.env, core.Client{ID: "client", Host: "/host"}, h, resp)
	want(t, "the refusal", refused, nil)
	want(t, "the epoch", resp.MemberEpoch, a.epoch)
	want(t, "there is something to store", w.Dirty(), false)
}

func TestTasksStayPutAndFailOverToTheirStandbys(t *testing.T) {
	w := newWorld(t)
	w.env.Settings.Streams.Standbys = 1
	a, b := w.newClient("a", "p"), w.newClient("b", "q")
	settle(a)
	settle(a, b)
	want(t, "the first keeps some of each subtopology", a.tasks(active), []string{"0_0", "0_1", "1_0", "1_1"})
	want(t, "the second's standbys", b.tasks(standby), []string{"1_0", "1_1"})

	c := w.newClient("c", "r")
	settle(a, b, c)
	before := map[*client]replicas{b: b.has, c: c.has}
	orphans := a.has
	a.leave(core.LeaveEpoch)
	settle(b, c)
	for heir, had := range before {
		for r := range had {
			if run := (replica{r.task, active}); r == run || orphans.has(run) {
				want(t, fmt.Sprint(r.task, " is active where its stores were"), heir.has.has(run), true)
			}
		}
	}
}

func TestATaskReturnsToTheDiskThatHasItsStores(t *testing.T) {
	w := newWorld(t)
	w.env.Settings.Streams.InitialDelay = time.Second
	w.catalog.set("keyed", 4)
	w.catalog.set("counts", 4)
	a, b := w.newClient("a", "p"), w.newClient("b", "q")
	a.join.TaskOffsets = []kmsg.TaskOffset{{SubtopologyID: "1", Partition: 0, Offset: 5}, {SubtopologyID: "1", Partition: 3, Offset: 9}}
	b.join.TaskOffsets = []kmsg.TaskOffset{{SubtopologyID: "1", Partition: 0, Offset: 8}, {SubtopologyID: "1", Partition: 2, Offset: 1}}
	a.beat()
	b.beat()
	want(t, "statuses", b.statuses, []int8{AssignmentDelayed})
	w.wait(time.Second)
	settle(a, b)
	want(t, "the second's stateful tasks", b.tasks(active)[2:], []string{"1_0", "1_2"})
}

func TestANewInstanceGetsWorkThoughThreadsOutnumberTasks(t *testing.T) {
	w := newWorld(t)
	var clients []*client
	for i := range 16 {
		clients = append(clients, w.newClient(fmt.Sprint(i), fmt.Sprint(i/8)))
		settle(clients...)
	}
	want(t, "idle threads of the second instance", len(slices.DeleteFunc(clients[8:], func(c *client) bool { return len(c.has) > 0 })), 4)
}

func TestStandbysGoToAnotherRack(t *testing.T) {
	w := newWorld(t)
	w.env.Settings.Streams.Standbys, w.env.Settings.Streams.RackTags = 1, []string{"zone"}
	var clients []*client
	for i, zone := range []string{"x", "x", "y", "y"} {
		c := w.newClient(fmt.Sprint(i), fmt.Sprint(i))
		c.join.ClientTags = []kmsg.StreamsGroupHeartbeatRequestClientTag{{Key: "zone", Value: zone}}
		clients = append(clients, c)
		settle(clients...)
	}
	for _, zone := range [][]*client{clients[:2], clients[2:]} {
		stores := slices.Concat(zone[0].tasks(active), zone[0].tasks(standby), zone[1].tasks(active), zone[1].tasks(standby))
		stores = slices.DeleteFunc(stores, func(name string) bool { return strings.HasPrefix(name, "0_") })
		want(t, "a zone's stores", slices.Sorted(slices.Values(stores)), []string{"1_0", "1_1", "1_2", "1_3"})
	}
}

func TestAMemberThatKeepsItsTasksTooLongIsRemoved(t *testing.T) {
	w := newWorld(t)
	a, b := w.newClient("a", "p"), w.newClient("b", "q")
	settle(a)
	b.beat()
	a.hear(w.send(a.request()))
	w.failOver()
	w.wait(rebalanceTimeout)
	wantCode(t, a.beat(), kerr.UnknownMemberID)
	settle(b)
	want(t, "the other's tasks", len(b.has), 8)
}

func TestATaskThatIsBegunAfterItWasTakenBackCannotCommit(t *testing.T) {
	w := newWorld(t)
	w.catalog.set("keyed", 4)
	w.catalog.set("counts", 4)
	a, b := w.newClient("a", "p"), w.newClient("b", "q")
	a.hear(w.send(a.request()))
	everything := a.told
	b.beat()
	a.hear(w.send(a.request())) // It reports no tasks, since it has yet to begin them.
	a.has = everything
	b.beat()
	want(t, "the second's tasks", b.tasks(active), []string{"0_2", "0_3", "1_2", "1_3"})
	allows, _ := w.AdmitCommit(w.env, "a", a.epoch)
	want(t, "the first may commit its own task", allows(idOf("in"), 0), true)
	want(t, "the first may commit the second's", allows(idOf("in"), 2), false)
	want(t, "the first may commit outside the topology", allows(idOf("other"), 2), true)
}

func TestAShutdownSurvivesAFailover(t *testing.T) {
	w := newWorld(t)
	a, b := w.newClient("a", "p"), w.newClient("b", "q")
	settle(a, b)
	req := a.request()
	req.ShutdownApplication = true
	w.send(req)
	w.failOver()
	b.beat()
	want(t, "statuses", b.statuses, []int8{ShutdownApplication})
}

func TestOffsetsExpireOnlyOnceNobodyReadsThem(t *testing.T) {
	w := newWorld(t)
	a := w.newClient("a", "p")
	settle(a)
	later := w.env.Now.Add(time.Hour)
	want(t, "those of an input", w.OffsetsExpire("keyed", later), false)
	want(t, "those of another topic", w.OffsetsExpire("other", later), true)
	a.leave(core.LeaveEpoch)
	want(t, "those of a group that has just emptied", w.OffsetsExpire("keyed", w.env.Now), false)
	want(t, "those of a group that has long been empty", w.OffsetsExpire("keyed", later), true)
}

func TestBadTopologiesAndThosePastALimitAreRefused(t *testing.T) {
	for name, spoil := range map[string]func(s []wireSubtopology) []wireSubtopology{
		"an id twice":   func(s []wireSubtopology) []wireSubtopology { return append(s, s[0]) },
		"no input":      func(s []wireSubtopology) []wireSubtopology { return append(s, wireSubtopology{SubtopologyID: "2"}) },
		"subtopologies": func(s []wireSubtopology) []wireSubtopology { return slices.Repeat(s, maxSubtopologies) },
		"topics": func(s []wireSubtopology) []wireSubtopology {
			s[0].SourceTopics = slices.Repeat(s[0].SourceTopics, maxTopics)
			return s
		},
		"bytes": func(s []wireSubtopology) []wireSubtopology {
			s[1].StateChangelogTopics[0].Configs[0].Value = strings.Repeat("x", maxTopologyBytes)
			return s
		},
		"an index": func(s []wireSubtopology) []wireSubtopology {
			s[0].CopartitionGroups = []kmsg.StreamsGroupHeartbeatRequestTopologySubtopologyCopartitionGroup{{SourceTopics: []int16{1}}}
			return s
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newWorld(t).newClient("a", "p")
			c.join.Topology.Subtopologies = spoil(counting())
			wantCode(t, c.beat(), kerr.StreamsInvalidTopology)
		})
	}
}

func TestHeartbeatsPastALimitAreRefusedBeforeTheyReachTheGroup(t *testing.T) {
	for name, spoil := range map[string]func(*request){
		"tasks": func(r *request) { r.ActiveTasks = []kmsg.TaskIDs{{Partitions: make([]int32, 2*maxTasks+1)}} },
		"an id": func(r *request) {
			r.StandbyTasks = []kmsg.TaskIDs{{SubtopologyID: strings.Repeat("0", maxSubtopologyIDBytes+1)}}
		},
		"offsets": func(r *request) { r.TaskOffsets = make([]kmsg.TaskOffset, core.MaxMemberBytes/core.ItemBytes+1) },
	} {
		t.Run(name, func(t *testing.T) {
			c := newWorld(t).newClient("a", "p")
			c.epoch = 1
			req := c.request()
			spoil(&req)
			_, refused := Parse(&req)
			code, _ := refused.Explain()
			wantCode(t, code, kerr.InvalidRequest)
		})
	}
}

func TestUnknownTaggedFieldsAreNotKept(t *testing.T) {
	w := newWorld(t)
	var tags kmsg.Tags
	tags.Set(9, []byte("of any size"))
	c := w.newClient("a", "p")
	c.join.TaskOffsets = []kmsg.TaskOffset{{UnknownTags: tags}}
	sent := &c.join.Topology.Subtopologies[1].StateChangelogTopics[0]
	sent.UnknownTags, sent.Configs[0].UnknownTags = tags, tags
	c.beat()
	want(t, "the offsets", w.members.Get("a").offsets, []kmsg.TaskOffset{{}})
	want(t, "the changelogs", w.topology.subtopologies[1].changelogs, counting()[1].StateChangelogTopics)
}

func TestAGroupStopsAtItsLimitsOfTasksAndMembers(t *testing.T) {
	w := newWorld(t)
	w.catalog.set("in", maxTasks/2+1)
	w.env.Settings.Streams.InitialDelay = time.Hour
	for i := range maxMembers {
		c := w.newClient(fmt.Sprint(i), "p")
		c.beat()
		want(t, "statuses", c.statuses, []int8{AssignmentDelayed, IncorrectlyPartitionedTopics})
	}
	wantCode(t, w.newClient("another", "p").beat(), kerr.GroupMaxSizeReached)
}

func TestStoredFormatIsStableAndDamageIsRefused(t *testing.T) {
	w := newWorld(t)
	w.env.Settings.Streams.Standbys = 1
	a, b := w.newClient("a", "p"), w.newClient("b", "q")
	a.join.InstanceID, a.join.RackID = new("i"), new("rack")
	a.join.UserEndpoint = &kmsg.StreamsGroupHeartbeatRequestUserEndpoint{Host: "host", Port: 8080}
	a.join.ClientTags = []kmsg.StreamsGroupHeartbeatRequestClientTag{{Key: "zone", Value: "x"}}
	a.join.Topology.Subtopologies[0].CopartitionGroups = []kmsg.StreamsGroupHeartbeatRequestTopologySubtopologyCopartitionGroup{{SourceTopics: []int16{0}}}
	b.join.Topology = a.join.Topology
	settle(a)
	b.beat()
	a.beat()
	golden.Check(t, "streams-v1.txt", fmt.Appendf(nil, "header %x\na %x\nb %x\n", w.header, w.rows["a"], w.rows["b"]))
	w.failOver()

	for length := range w.header {
		_, err := restore(w.header[:length], nil)
		want(t, "a header that is cut short is unreadable", errors.Is(err, core.ErrUnreadable), true)
	}
	for length := range w.rows["a"] {
		_, err := restore(w.header, map[string][]byte{"a": w.rows["a"][:length]})
		want(t, "a member that is cut short is unreadable", errors.Is(err, core.ErrUnreadable), true)
	}
}
