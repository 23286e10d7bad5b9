package adminapi

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/metadata/journal"
)

// CreatePartitions serves v0-3. An explicit assignment must have the right shape, and is otherwise ignored.
func (h *Handlers) CreatePartitions(ctx context.Context, r *api.Request, req *kmsg.CreatePartitionsRequest) kmsg.Response {
	resp := api.ResponseTo[*kmsg.CreatePartitionsResponse](req)
	l := api.ConfirmTopics(ctx, h.Topics, r.Permit)
	asks, repeated := api.Distinct(req.Topics, func(t kmsg.CreatePartitionsRequestTopic) string { return t.Topic })
	changes := make([]journal.TopicChange, len(asks))
	for i, ask := range asks {
		changes[i] = planGrowth(l, ask)
		if repeated[ask.Topic] {
			changes[i].Err = errNamedTwice
		}
	}
	h.Topics.Change(ctx, changes, req.ValidateOnly)
	for i, change := range changes {
		topic := kmsg.CreatePartitionsResponseTopic{Topic: asks[i].Topic}
		topic.ErrorCode, topic.ErrorMessage = api.AdminCodes.Explain(change.Err)
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

func planGrowth(l api.Lookup, ask kmsg.CreatePartitionsRequestTopic) journal.TopicChange {
	t, err := l.FindToChange(api.TopicRef{Name: ask.Topic})
	if err == nil {
		err = checkAddedAssignment(t, ask)
	}
	if err != nil {
		return journal.TopicChange{Err: err}
	}
	return journal.Growth(t.ID, int(ask.Count))
}

func checkAddedAssignment(t *journal.Topic, ask kmsg.CreatePartitionsRequestTopic) error {
	added := int(ask.Count) - len(t.Partitions)
	if added <= 0 || ask.Assignment == nil {
		return nil
	}
	if len(ask.Assignment) != added {
		return api.Refuse(kerr.InvalidReplicaAssignment, "%d partitions are added, and %d assigned", added, len(ask.Assignment))
	}
	for _, a := range ask.Assignment {
		if err := checkReplicas(a.Replicas, int(t.ReplicationFactor)); err != nil {
			return err
		}
	}
	return nil
}
