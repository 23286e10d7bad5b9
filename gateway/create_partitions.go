package gateway

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/metadata"
)

// CreatePartitions, v0-3. An explicit assignment must have the right shape, and is not otherwise used.

func (c *conn) createPartitions(ctx context.Context, req *kmsg.CreatePartitionsRequest) kmsg.Response {
	resp := responseTo[*kmsg.CreatePartitionsResponse](req)
	l := c.confirmTopics(ctx)
	asks, repeated := distinct(req.Topics, func(t kmsg.CreatePartitionsRequestTopic) string { return t.Topic })
	changes := make([]metadata.TopicChange, len(asks))
	for i, ask := range asks {
		changes[i] = planGrowth(l, ask)
		if repeated[ask.Topic] {
			changes[i].Err = errNamedTwice
		}
	}
	c.store.ChangeTopics(ctx, changes, req.ValidateOnly)
	for i, change := range changes {
		topic := kmsg.CreatePartitionsResponseTopic{Topic: asks[i].Topic}
		topic.ErrorCode, topic.ErrorMessage = adminCodes.explain(change.Err)
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

func planGrowth(l lookup, ask kmsg.CreatePartitionsRequestTopic) metadata.TopicChange {
	t, err := l.findToChange(topicRef{name: ask.Topic})
	if err == nil {
		err = checkAddedAssignment(t, ask)
	}
	if err != nil {
		return metadata.TopicChange{Err: err}
	}
	return metadata.Growth(t.ID, int(ask.Count))
}

func checkAddedAssignment(t *metadata.Topic, ask kmsg.CreatePartitionsRequestTopic) error {
	added := int(ask.Count) - len(t.Partitions)
	if added <= 0 || ask.Assignment == nil {
		return nil
	}
	if len(ask.Assignment) != added {
		return refuse(kerr.InvalidReplicaAssignment, "%d partitions are added, and %d assigned", added, len(ask.Assignment))
	}
	for _, a := range ask.Assignment {
		if err := checkReplicas(a.Replicas, int(t.ReplicationFactor)); err != nil {
			return err
		}
	}
	return nil
}
