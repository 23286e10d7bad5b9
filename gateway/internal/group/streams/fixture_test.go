package streams

import (
	"maps"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/group/core"
	"github.com/silt/silt/internal/groupconfig"
)

// A catalog is the cluster's topics. A topic's id is its name.
type catalog struct {
	core.Topics // A streams group needs none of its other methods.
	version     int64
	sizes       map[string]int32
}

func idOf(name string) (id [16]byte) {
	copy(id[:], name)
	return id
}

func (c *catalog) Version() int64 { return c.version }

func (c *catalog) ByName(name string) (core.Topic, bool) {
	return core.Topic{ID: idOf(name), Name: name, Partitions: c.sizes[name]}, c.sizes[name] > 0
}

func (c *catalog) set(name string, partitions int32) {
	c.sizes[name] = partitions
	c.version++
}

// A world is a group with a coordinator's clock, storage and topics around it. Topic "in" has four partitions.
type world struct {
	*Group
	t       *testing.T
	env     core.Env
	catalog *catalog
	header  []byte
	rows    map[string][]byte
}

const (
	sessionTimeout   = 10 * time.Second
	rebalanceTimeout = 5 * time.Second
)

func newWorld(t *testing.T) *world {
	w := &world{Group: New("g"), t: t, catalog: &catalog{sizes: map[string]int32{"in": 4}}, rows: map[string][]byte{}}
	w.env = core.Env{Now: time.UnixMilli(1_700_000_000_000), Topics: w.catalog}
	w.env.Settings.Streams = groupconfig.Streams{Timing: groupconfig.Timing{SessionTimeout: sessionTimeout}}
	return w
}

// send serves a heartbeat as a gateway does: it stores the changes, and creates the missing topics.
func (w *world) send(req request) *response {
	resp := &response{}
	h, refused := Parse(&req)
	if refused == nil {
		var missing []kmsg.TopicInfo
		missing, refused = w.Heartbeat(w.env, core.Client{ID: "client", Host: "/host"}, h, resp)
		for _, topic := range missing {
			w.catalog.set(topic.Topic, topic.NumPartitions)
		}
	}
	if refused != nil && w.Dirty() {
		w.t.Fatal("a refused request changed the group")
	}
	resp.ErrorCode, resp.ErrorMessage = refused.Explain()
	w.store()
	return resp
}

func (w *world) store() {
	if w.Dirty() {
		changes := w.Changes()
		w.header = changes.Header
		maps.Copy(w.rows, changes.Members)
		maps.DeleteFunc(w.rows, func(_ string, row []byte) bool { return row == nil })
	}
}

func (w *world) wait(d time.Duration) {
	w.env.Now = w.env.Now.Add(d)
	w.Tick(w.env)
	w.store()
}

func restore(header []byte, rows map[string][]byte) (*Group, error) {
	u := core.NewUnpacker(header)
	u.Varint() // The kind.
	return Restore("g", u, rows)
}

// failOver replaces the group by what was stored of it, which must be the same.
func (w *world) failOver() {
	w.t.Helper()
	if w.header == nil {
		return
	}
	restored, err := restore(w.header, w.rows)
	if err != nil {
		w.t.Fatal(err)
	}
	want(w.t, "the stored header", w.header, w.Changes().Header)
	for m := range w.members.All() {
		want(w.t, "a stored member", w.rows[m.id], m.pack())
	}
	want(w.t, "the restored group", restored.Describe(w.env), w.Describe(w.env))
	w.Group = restored
	w.catalog.version++
	w.RestartTimers(w.env)
}

// counting reads "in", and counts its records by a new key.
func counting() []wireSubtopology {
	return []wireSubtopology{
		{SubtopologyID: "0", SourceTopics: []string{"in"}, RepartitionSinkTopics: []string{"keyed"}},
		{
			SubtopologyID: "1", RepartitionSourceTopics: []kmsg.TopicInfo{{Topic: "keyed"}},
			StateChangelogTopics: []kmsg.TopicInfo{{Topic: "counts", Configs: []kmsg.TopicInfoConfig{{Key: "cleanup.policy", Value: "compact"}}}},
		},
	}
}

// A client is one thread of an application.
type client struct {
	*world
	join     request // What it joins with.
	epoch    int32
	told     replicas // What it was last assigned.
	has      replicas // What it really runs.
	statuses []int8
}

func (w *world) newClient(id, process string) *client {
	return &client{world: w, join: request{
		Version: 1, Group: "g", MemberID: id, ProcessID: &process, RebalanceTimeoutMillis: int32(rebalanceTimeout.Milliseconds()),
		Topology: &kmsg.StreamsGroupHeartbeatRequestTopology{Subtopologies: counting()},
	}}
}

func (c *client) request() request {
	req := c.join
	if c.epoch != core.JoinEpoch {
		req = request{Version: 1, Group: "g", MemberID: req.MemberID, InstanceID: req.InstanceID, MemberEpoch: c.epoch, RebalanceTimeoutMillis: -1}
	}
	req.ActiveTasks, req.StandbyTasks, req.WarmupTasks = c.has.list(active), c.has.list(standby), []kmsg.TaskIDs{}
	return req
}

// hear takes note of an answer, without acting on it yet. A client that is fenced drops its tasks, and joins again next time.
func (c *client) hear(resp *response) int16 {
	if resp.ErrorCode != 0 {
		c.epoch, c.told, c.has = core.JoinEpoch, nil, nil
		return resp.ErrorCode
	}
	c.epoch, c.statuses = resp.MemberEpoch, nil
	for _, s := range resp.Status {
		c.statuses = append(c.statuses, s.StatusCode)
	}
	if resp.ActiveTasks != nil {
		c.told = reportedBy(&request{ActiveTasks: resp.ActiveTasks, StandbyTasks: resp.StandbyTasks})
	}
	return 0
}

// beat sends a heartbeat and acts on the answer.
func (c *client) beat() int16 {
	code := c.hear(c.send(c.request()))
	c.has = c.told
	return code
}

func (c *client) leave(epoch int32) {
	c.has, c.told, c.epoch = nil, nil, epoch
	c.send(c.request())
	c.epoch = core.JoinEpoch
}

func (c *client) tasks(in role) (list []string) {
	for _, r := range c.has.sorted() {
		if r.role == in {
			list = append(list, r.String())
		}
	}
	return list
}

// settle has the clients send heartbeats until the group is stable.
func settle(clients ...*client) {
	w := clients[0].world
	w.t.Helper()
	for range 10 {
		codes := make([]int16, len(clients))
		for i, c := range clients {
			codes[i] = c.beat()
		}
		if slices.Max(codes) == 0 && w.State() == "Stable" {
			return
		}
	}
	w.t.Fatalf("the group stays %s", w.State())
}

func want[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func wantCode(t *testing.T, got int16, code *kerr.Error) {
	t.Helper()
	want(t, "the error", kerr.TypedErrorForCode(got), code)
}
