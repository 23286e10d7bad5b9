package groupapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/gateway/internal/group"
	"github.com/silt/silt/gateway/internal/group/streams"
	"github.com/silt/silt/internal/topicconfig"
	"github.com/silt/silt/metadata/journal"
)

// StreamsGroupHeartbeat serves v0-1. It also creates the application's missing internal topics, with the caller's ACLs. It never
// asks for a description of the topology, which Kafka does only with a plugin.
func (h *Handlers) StreamsGroupHeartbeat(ctx context.Context, r *api.Request, req *kmsg.StreamsGroupHeartbeatRequest) kmsg.Response {
	resp := newStreamsResponse(req)
	if err := h.beatStreams(ctx, r, req, resp); err != nil {
		resp = newStreamsResponse(req)
		resp.ErrorCode, resp.ErrorMessage = api.GroupCodes.Explain(err)
	}
	return resp
}

func newStreamsResponse(req *kmsg.StreamsGroupHeartbeatRequest) *kmsg.StreamsGroupHeartbeatResponse {
	resp := api.ResponseTo[*kmsg.StreamsGroupHeartbeatResponse](req)
	resp.Status = []kmsg.StreamsGroupHeartbeatResponseStatus{}
	return resp
}

func (h *Handlers) beatStreams(
	ctx context.Context, r *api.Request, req *kmsg.StreamsGroupHeartbeatRequest, resp *kmsg.StreamsGroupHeartbeatResponse,
) error {
	if err := r.Permit.Group(req.Group); err != nil {
		return err
	}
	if err := r.Permit.Topics(streams.TopicsOf(req)); err != nil {
		return err
	}
	beat, refused := streams.Parse(req)
	if refused != nil {
		resp.ErrorCode, resp.ErrorMessage = refused.Explain()
		return nil
	}
	if err := h.prepareJoin(ctx, r, req.MemberEpoch); err != nil {
		return err
	}
	var missing []kmsg.TopicInfo
	err := h.inGroup(ctx, r, req.Group, func(g *group.Group, env group.Env) { missing = g.StreamsHeartbeat(env, groupClient(r), beat, resp) })
	if err != nil || len(missing) == 0 {
		return err
	}
	failure := h.createInternalTopics(ctx, r.Permit, missing)
	for i, status := range resp.Status {
		if status.StatusCode == streams.MissingInternalTopics {
			resp.Status[i].StatusDetail += failure
		}
	}
	return nil
}

// createInternalTopics returns what to add to the member's status if a topic could not be created. The next heartbeat tries again.
func (h *Handlers) createInternalTopics(ctx context.Context, creator api.Permit, topics []kmsg.TopicInfo) (failure string) {
	creator.Needs = api.Needs{Topic: kmsg.ACLOperationCreate, Instead: kmsg.ACLOperationCreate}
	changes := make([]journal.TopicChange, len(topics))
	for i, topic := range topics {
		changes[i] = planInternalTopic(creator, topic)
	}
	ctx, cancel := context.WithTimeout(ctx, api.AdminTimeout)
	defer cancel()
	h.Topics.Change(ctx, changes, false)
	for i, change := range changes {
		if change.Err != nil && !errors.Is(change.Err, journal.ErrTopicExists) { // Another member may have been first.
			_, reason := api.AdminCodes.Explain(change.Err)
			return fmt.Sprintf("; %s cannot be created: %s", topics[i].Topic, *reason)
		}
	}
	return ""
}

func planInternalTopic(creator api.Permit, topic kmsg.TopicInfo) journal.TopicChange {
	raw := map[string]*string{}
	for _, config := range topic.Configs {
		raw[config.Key] = &config.Value
	}
	configs, badConfig := topicconfig.New(raw)
	factor, badFactor := api.ReplicationFactor(cmp.Or(topic.ReplicationFactor, -1))
	if err := cmp.Or(creator.Topic(topic.Topic), badConfig, badFactor); err != nil {
		return journal.TopicChange{Err: err}
	}
	return journal.Creation(journal.NewTopic{Name: topic.Topic, Partitions: int(topic.NumPartitions), ReplicationFactor: factor, Configs: configs})
}
