package adminapi

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/gateway/internal/routing"
	"github.com/silt/silt/internal/topicconfig"
	"github.com/silt/silt/metadata/journal"
)

// CreateTopics serves v0-7. The replication factor may exceed the number of gateways. An explicit assignment is used only for
// the number of partitions and the replication factor.
func (h *Handlers) CreateTopics(ctx context.Context, r *api.Request, req *kmsg.CreateTopicsRequest) kmsg.Response {
	resp := api.ResponseTo[*kmsg.CreateTopicsResponse](req)
	l := api.ConfirmTopics(ctx, h.Topics, r.Permit)
	asks, repeated := api.Distinct(req.Topics, func(t kmsg.CreateTopicsRequestTopic) string { return t.Topic })
	topics, changes := make([]journal.NewTopic, len(asks)), make([]journal.TopicChange, len(asks))
	for i, ask := range asks {
		if repeated[ask.Topic] {
			changes[i].Err = errNamedTwice
		} else if topics[i], changes[i].Err = h.newTopic(l, ask); changes[i].Err == nil {
			changes[i] = journal.Creation(topics[i])
		}
	}
	h.Topics.Change(ctx, changes, req.ValidateOnly)
	for i, change := range changes {
		topic := kmsg.NewCreateTopicsResponseTopic()
		topic.Topic, topic.Configs = asks[i].Topic, []kmsg.CreateTopicsResponseTopicConfig{}
		topic.ErrorCode, topic.ErrorMessage = api.AdminCodes.Explain(change.Err)
		if change.Err == nil {
			topic.TopicID = change.ID
			describeCreated(&topic, topics[i], l.Permit)
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

func describeCreated(answer *kmsg.CreateTopicsResponseTopic, t journal.NewTopic, p api.Permit) {
	if !p.MayOnTopic(kmsg.ACLOperationDescribeConfigs, t.Name) {
		answer.ConfigErrorCode = kerr.TopicAuthorizationFailed.Code
		return
	}
	answer.NumPartitions, answer.ReplicationFactor = int32(t.Partitions), t.ReplicationFactor
	for _, e := range t.Configs.Describe() {
		answer.Configs = append(answer.Configs,
			kmsg.CreateTopicsResponseTopicConfig{Name: e.Name, Value: &e.Value, Source: int8(e.Source)})
	}
}

func (h *Handlers) newTopic(l api.Lookup, ask kmsg.CreateTopicsRequestTopic) (t journal.NewTopic, err error) {
	if err := cmp.Or(l.Permit.Topic(ask.Topic), api.CheckTopicName(ask.Topic), l.Err); err != nil {
		return t, err
	}
	// The commit in Postgres checks this too. It is checked here because Kafka reports it before the faults below.
	if h.Topics.ByName(ask.Topic) != nil {
		return t, api.Refuse(kerr.TopicAlreadyExists, "Topic '%s' already exists.", ask.Topic)
	}
	raw := map[string]*string{}
	for _, config := range ask.Configs {
		raw[config.Name] = config.Value
	}
	t = journal.NewTopic{Name: ask.Topic, Partitions: int(ask.NumPartitions), ReplicationFactor: ask.ReplicationFactor}
	if t.Configs, err = topicconfig.New(raw); err != nil {
		return t, err
	}
	if len(ask.ReplicaAssignment) > 0 {
		if t.Partitions != -1 || t.ReplicationFactor != -1 {
			return t, api.Refuse(kerr.InvalidRequest, "give either an assignment or the counts, not both")
		}
		t.Partitions, t.ReplicationFactor = len(ask.ReplicaAssignment), int16(len(ask.ReplicaAssignment[0].Replicas))
		return t, checkAssignment(ask.ReplicaAssignment, int(t.ReplicationFactor))
	}
	if t.ReplicationFactor, err = api.ReplicationFactor(t.ReplicationFactor); err != nil {
		return t, err
	}
	if t.Partitions == -1 {
		t.Partitions = h.Flags.DefaultPartitions
	}
	if t.Partitions < 1 {
		return t, api.Refuse(kerr.InvalidPartitions, "the number of partitions must be above 0, or -1 for the default")
	}
	return t, nil
}

func checkAssignment(assignment []kmsg.CreateTopicsRequestTopicReplicaAssignment, factor int) error {
	if factor > routing.MaxReplicas {
		return api.Refuse(kerr.InvalidReplicaAssignment, "a partition can have %d replicas", routing.MaxReplicas)
	}
	assigned := make([]bool, len(assignment))
	for _, a := range assignment {
		if a.Partition < 0 || int(a.Partition) >= len(assigned) || assigned[a.Partition] {
			return api.Refuse(kerr.InvalidReplicaAssignment, "the partitions must count up from 0, each once")
		}
		assigned[a.Partition] = true
		if err := checkReplicas(a.Replicas, factor); err != nil {
			return err
		}
	}
	return nil
}

func checkReplicas(replicas []int32, factor int) error {
	if factor < 1 || len(replicas) != factor || len(slices.Compact(slices.Sorted(slices.Values(replicas)))) != factor {
		return api.Refuse(kerr.InvalidReplicaAssignment, "every partition needs the same number of replicas, all different")
	}
	return nil
}
