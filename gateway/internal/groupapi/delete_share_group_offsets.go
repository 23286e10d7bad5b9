package groupapi

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
)

// DeleteShareGroupOffsets serves v0. The group must be empty.
func (h *Handlers) DeleteShareGroupOffsets(ctx context.Context, r *api.Request, req *kmsg.DeleteShareGroupOffsetsRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, api.AdminTimeout)
	defer cancel()
	resp := api.ResponseTo[*kmsg.DeleteShareGroupOffsetsResponse](req)
	var err error
	resp.Topics, err = h.deleteShares(ctx, r, req)
	resp.ErrorCode, resp.ErrorMessage = api.GroupCodes.Explain(err)
	return resp
}

func (h *Handlers) deleteShares(
	ctx context.Context, r *api.Request, req *kmsg.DeleteShareGroupOffsetsRequest,
) ([]kmsg.DeleteShareGroupOffsetsResponseTopic, error) {
	if err := r.Permit.Group(req.GroupID); err != nil {
		return nil, err
	}
	if req.GroupID == "" {
		return nil, kerr.InvalidGroupID
	}
	l := api.ConfirmTopics(ctx, h.Topics, r.Permit)
	if l.Err != nil {
		return nil, l.Err
	}
	var ids [][16]byte
	topics := make([]kmsg.DeleteShareGroupOffsetsResponseTopic, len(req.Topics))
	for i, t := range req.Topics {
		found, err := l.Find(api.TopicRef{Name: t.Topic})
		topics[i].Topic = t.Topic
		topics[i].ErrorCode, topics[i].ErrorMessage = api.GroupCodes.Explain(err)
		if err == nil {
			ids, topics[i].TopicID = append(ids, found.ID), found.ID
		}
	}
	deleted, err := h.Coordinator.DeleteShares(ctx, req.GroupID, ids)
	if err != nil {
		return nil, err
	}
	for i := range topics {
		if t := &topics[i]; t.ErrorCode == 0 && !deleted[t.TopicID] {
			t.TopicID, t.ErrorCode, t.ErrorMessage = [16]byte{}, kerr.UnknownTopicOrPartition.Code, new("the group has no offsets in this topic")
		}
	}
	return topics, nil
}
