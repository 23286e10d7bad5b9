package console

import (
	"context"
	"slices"

	"github.com/silt/silt/gateway/internal/coordinator"
	"github.com/silt/silt/gateway/internal/group"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/sharestate"
	"github.com/silt/silt/metadata/groups"
	"github.com/silt/silt/metadata/journal"
)

// groupsAtOnce is how many groups have their members and offsets in memory together.
const groupsAtOnce = 1000

// A groupRow is read from Postgres, so any gateway can show any group.
type groupRow struct {
	ID, Protocol, State string
	Members, Topics     int
	Lag                 ledger.Offset
	Outlook             outlook
}

// A storedGroup is a group's row, and what that was made from.
type storedGroup struct {
	groupRow
	machine *group.Group        // Nil if it cannot be read.
	topics  map[*topicLogs]bool // Those that it subscribes to or has a place in.
	places  []place
}

// A place is how far a group has got in one partition.
type place struct {
	topic     *topicLogs
	index     int32
	committed ledger.Offset
	share     *sharestate.State // In a share group. Its start offset is then in committed.
}

func (p place) lag() ledger.Offset {
	if p.share != nil {
		return p.share.Lag(p.topic.logs[p.index])
	}
	return ledger.Distance(p.committed, p.topic.logs[p.index].Head)
}

// untouchedLag is a group's lag in logs of this length in which it has no place. Where a share group will begin is not decided yet.
func (g *storedGroup) untouchedLag(length ledger.Offset) ledger.Offset {
	if g.Protocol == "share" {
		return 0
	}
	return length
}

// A topicLogs is a topic and its partitions' logs.
type topicLogs struct {
	*journal.Topic
	logs   []ledger.Log
	length ledger.Offset // Of all the logs together.
}

// A groupReader reads the groups of one page. It looks at each topic once, however many groups use it.
type groupReader struct {
	*console
	topics     map[[16]byte]*topicLogs
	unmeasured []*topicLogs
}

// eachGroup visits those of the groups that exist, in order.
func (c *console) eachGroup(ctx context.Context, r request, ids []string, visit func(*storedGroup)) error {
	reader := groupReader{console: c, topics: map[[16]byte]*topicLogs{}}
	for ids := range slices.Chunk(ids, groupsAtOnce) {
		wholes, err := c.Store.Groups.Wholes(ctx, ids)
		if err != nil {
			return err
		}
		var found []*storedGroup
		for _, id := range ids {
			if whole := wholes[id]; whole != nil {
				found = append(found, reader.decode(id, whole))
			}
		}
		if err := reader.readLogs(ctx, r); err != nil {
			return err
		}
		for _, g := range found {
			g.sumLag()
			visit(g)
		}
	}
	return nil
}

func (gr *groupReader) decode(id string, whole *groups.Whole) *storedGroup {
	g := &storedGroup{groupRow: groupRow{ID: id, Members: len(whole.Members)}, topics: map[*topicLogs]bool{}}
	machine, err := group.RestoreAt(id, whole.Generation, whole.Header, whole.Members)
	if err == nil {
		g.machine, g.Protocol, g.State = machine, machine.List().GroupType, machine.List().GroupState
		for _, subscribed := range coordinator.SubscribedTopics(gr.Store, machine) {
			if topic := gr.topic(subscribed.ID); topic != nil {
				g.topics[topic] = true
			}
		}
	}
	add := func(topic [16]byte, p place) {
		if p.topic = gr.topic(topic); p.topic == nil || int(p.index) >= len(p.topic.Partitions) {
			return
		}
		g.topics[p.topic] = true
		if p.committed >= 0 {
			g.places = append(g.places, p)
		}
	}
	for _, o := range whole.Offsets {
		add(o.Topic, place{index: o.Partition, committed: o.Offset})
	}
	unreadable := err != nil || whole.Damaged
	for _, s := range whole.Shares {
		if s.Err != nil {
			unreadable = true
		} else {
			add(s.Topic, place{index: s.Partition, committed: s.Start, share: &s.State})
		}
	}
	if unreadable {
		g.State = "Unreadable"
	}
	return g
}

// topic returns nil if there is no such topic. Its logs are missing until readLogs is called.
func (gr *groupReader) topic(id [16]byte) *topicLogs {
	if gr.topics[id] == nil {
		if topic := gr.Store.Topics.ByID(id); topic != nil {
			gr.topics[id] = &topicLogs{Topic: topic}
			gr.unmeasured = append(gr.unmeasured, gr.topics[id])
		}
	}
	return gr.topics[id]
}

func (gr *groupReader) readLogs(ctx context.Context, r request) error {
	var partitions []ledger.Partition
	for _, t := range gr.unmeasured {
		partitions = append(partitions, t.Partitions...)
	}
	logs, err := gr.logs(ctx, r, partitions)
	if err != nil {
		return err
	}
	for _, t := range gr.unmeasured {
		t.logs, logs = logs[:len(t.Partitions)], logs[len(t.Partitions):]
		for _, log := range t.logs {
			t.length += ledger.Distance(log.Start, log.Head)
		}
	}
	gr.unmeasured = nil
	return nil
}

// sumLag starts from the lag of a group that has no place anywhere, and corrects that for each place. So its cost does not grow
// with the partitions that the group has not touched.
func (g *storedGroup) sumLag() {
	g.Topics = len(g.topics)
	for t := range g.topics {
		g.Lag += g.untouchedLag(t.length)
	}
	for _, p := range g.places {
		log := p.topic.logs[p.index]
		g.Lag += p.lag() - g.untouchedLag(ledger.Distance(log.Start, log.Head))
	}
}
