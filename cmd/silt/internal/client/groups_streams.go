package client

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type streamsDescription = kmsg.StreamsGroupDescribeResponseGroup

// An input is a topic that a streams group reads.
type input struct {
	subtopology string
	internal    bool // The group itself writes it, to repartition its records.
}

func (k *kafka) describeStreamsGroups(ctx context.Context, names []string) (groups []group, _ error) {
	for _, name := range names {
		g, err := k.describeStreamsGroup(ctx, name)
		g.Group, g.err = name, err
		groups = append(groups, g)
	}
	return groups, nil
}

func (k *kafka) describeStreamsGroup(ctx context.Context, name string) (group, error) {
	// The offsets come first, because the client retries that request until the coordinator is ready, and does not retry the next.
	committed, err := k.admin.FetchOffsets(ctx, name)
	if err != nil {
		return group{}, err
	}
	described, err := k.askStreamsCoordinator(ctx, name)
	if err != nil {
		return group{}, err
	}
	inputs := inputsOf(described)
	lag, err := k.streamsLag(ctx, slices.Collect(maps.Keys(inputs)), committed)
	if err != nil {
		return group{}, err
	}
	g, owners := newGroup(name, streamsProtocol, described.State), map[string]int{}
	slices.SortFunc(described.Members, func(a, b kmsg.StreamsGroupDescribeResponseGroupMember) int {
		return cmp.Compare(a.MemberID, b.MemberID)
	})
	for i, m := range described.Members {
		member := groupMember{
			Member: m.MemberID, Client: m.ClientID, Host: m.ClientHost, Process: m.ProcessID,
			Active: taskNames(m.Assignment.ActiveTasks), Standby: taskNames(m.Assignment.StandbyTasks),
		}
		for _, task := range member.Active {
			owners[task] = i
		}
		g.Members = append(g.Members, member)
	}
	for _, p := range lag.Sorted() {
		row := newPartitionLag(p)
		row.internal = inputs[p.Topic].internal
		if i, owned := owners[taskName(inputs[p.Topic].subtopology, p.Partition)]; owned {
			row.Member = &g.Members[i].Member
			g.Members[i].Partitions++
		}
		g.Partitions = append(g.Partitions, row)
	}
	return g, nil
}

// askStreamsCoordinator finds the coordinator itself, since the client does not know where this request goes.
func (k *kafka) askStreamsCoordinator(ctx context.Context, name string) (streamsDescription, error) {
	coordinator := k.admin.FindGroupCoordinators(ctx, name)[name]
	if coordinator.Err != nil {
		return streamsDescription{}, coordinator.Err
	}
	resp, err := (&kmsg.StreamsGroupDescribeRequest{Groups: []string{name}}).RequestWith(ctx, k.client.Broker(int(coordinator.NodeID)))
	if err != nil {
		return streamsDescription{}, err
	}
	if len(resp.Groups) != 1 {
		return streamsDescription{}, fmt.Errorf("the coordinator described %d groups in place of one", len(resp.Groups))
	}
	return resp.Groups[0], kerr.ErrorForCode(resp.Groups[0].ErrorCode)
}

func inputsOf(described streamsDescription) map[string]input {
	inputs := map[string]input{}
	if described.Topology == nil {
		return inputs
	}
	for _, sub := range described.Topology.Subtopologies {
		for _, topic := range sub.SourceTopics {
			inputs[topic] = input{subtopology: sub.SubtopologyID}
		}
		for _, topic := range sub.RepartitionSourceTopics {
			inputs[topic.Topic] = input{subtopology: sub.SubtopologyID, internal: true}
		}
	}
	return inputs
}

// streamsLag covers the partitions that have a committed offset, and every partition of the inputs that exist.
func (k *kafka) streamsLag(ctx context.Context, inputs []string, committed kadm.OffsetResponses) (kadm.GroupLag, error) {
	topics := slices.AppendSeq(inputs, maps.Keys(committed))
	slices.Sort(topics)
	topics = slices.Compact(topics)
	starts, err := listOffsets(ctx, k.admin.ListStartOffsets, topics)
	if err != nil {
		return nil, err
	}
	ends, err := listOffsets(ctx, k.admin.ListEndOffsets, topics)
	ends.Each(func(end kadm.ListedOffset) {
		if _, has := committed.Lookup(end.Topic, end.Partition); !has && end.Partition >= 0 {
			committed.Add(kadm.OffsetResponse{Offset: kadm.Offset{Topic: end.Topic, Partition: end.Partition, At: -1}})
		}
	})
	return kadm.CalculateGroupLagWithStartOffsets(kadm.DescribedGroup{}, committed, starts, ends), err
}

// taskName names a task as Kafka Streams does in its logs.
func taskName(subtopology string, partition int32) string {
	return fmt.Sprintf("%s_%d", subtopology, partition)
}

func taskNames(tasks []kmsg.TaskIDs) []string {
	names := []string{}
	slices.SortFunc(tasks, func(a, b kmsg.TaskIDs) int { return cmp.Compare(a.SubtopologyID, b.SubtopologyID) })
	for _, t := range tasks {
		for _, p := range slices.Sorted(slices.Values(t.Partitions)) {
			names = append(names, taskName(t.SubtopologyID, p))
		}
	}
	return names
}
