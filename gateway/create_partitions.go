package gateway

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// CreatePartitions, v0-3. An explicit assignment must have the right shape, and is not otherwise used.

func (c *conn) createPartitions(ctx context.Context, req *kmsg.CreatePartitionsRequest) kmsg.Response {
	resp := responseTo[*kmsg.CreatePartitionsResponse](req)
	l := c.confirmTopics(ctx)
	asks, repeated := distinct(req.Topics, func(t kmsg.CreatePartitionsRequestTopic) string { return t.Topic })
	for _, ask := range asks {
		err := errNamedTwice
		if !repeated[ask.Topic] {
			err = c.growTopic(ctx, l, ask, req.ValidateOnly)
		}
		topic := kmsg.CreatePartitionsResponseTopic{Topic: ask.Topic}
		topic.ErrorCode, topic.ErrorMessage = adminCodes.explain(err)
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

func (c *conn) growTopic(ctx context.Context, l lookup, ask kmsg.CreatePartitionsRequestTopic, dryRun bool) error {
	t, err := l.findToChange(topicRef{name: ask.Topic})
	if err != nil {
		return err
	}
	if added := int(ask.Count) - len(t.Partitions); added > 0 && ask.Assignment != nil {
		if len(ask.Assignment) != added {
			return refuse(kerr.InvalidReplicaAssignment, "%d partitions are added, and %d assigned", added, len(ask.Assignment))
		}
		for _, a := range ask.Assignment {
			if err := checkReplicas(a.Replicas, int(t.ReplicationFactor)); err != nil {
				return err
			}
		}
	}
	ctx, cancel := context.WithTimeout(ctx, adminPatience)
	defer cancel()
	return c.store.GrowTopic(ctx, t.ID, int(ask.Count), dryRun)
}
