package adminapi

import (
	"cmp"
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/journal"
)

// A deletion is one topic that a request names, and its answer.
type deletion struct {
	answer kmsg.DeleteTopicsResponseTopic
	ref    api.TopicRef
	found  bool
	err    error
}

// key returns the same value for two deletions of one topic, even if one is by name and the other by id.
func (d deletion) key() api.TopicRef {
	if d.found {
		return api.TopicRef{ID: d.answer.TopicID}
	}
	return d.ref
}

// DeleteTopics serves v0-6. v6 takes a name or an id for each topic.
func (h *Handlers) DeleteTopics(ctx context.Context, r *api.Request, req *kmsg.DeleteTopicsRequest) kmsg.Response {
	for _, name := range req.TopicNames {
		req.Topics = append(req.Topics, kmsg.DeleteTopicsRequestTopic{Topic: &name})
	}
	l := api.ConfirmTopics(ctx, h.Topics, r.Permit)
	var deletions []deletion
	asks, twice := api.Distinct(req.Topics, deletionRef)
	for _, ask := range asks {
		deletions = append(deletions, h.planDeletion(l, ask, twice[deletionRef(ask)]))
	}
	deletions, repeated := api.Distinct(deletions, deletion.key)

	changes := make([]journal.TopicChange, len(deletions))
	for i, d := range deletions {
		if repeated[d.key()] {
			d.err = errNamedTwice
		}
		changes[i] = journal.Deletion(d.answer.TopicID)
		changes[i].Err = d.err
	}
	h.Topics.Change(ctx, changes, false)

	resp := api.ResponseTo[*kmsg.DeleteTopicsResponse](req)
	for i, d := range deletions {
		err := changes[i].Err
		if errors.Is(err, metadata.ErrNotFound) {
			err = d.ref.Unknown()
		}
		d.answer.ErrorCode, d.answer.ErrorMessage = api.AdminCodes.Explain(err)
		resp.Topics = append(resp.Topics, d.answer)
	}
	return resp
}

func deletionRef(ask kmsg.DeleteTopicsRequestTopic) api.TopicRef {
	return api.TopicRef{Name: *cmp.Or(ask.Topic, new(string)), ID: ask.TopicID, ByID: ask.TopicID != [16]byte{}}
}

func (h *Handlers) planDeletion(l api.Lookup, ask kmsg.DeleteTopicsRequestTopic, twice bool) deletion {
	d := deletion{answer: kmsg.DeleteTopicsResponseTopic{Topic: ask.Topic, TopicID: ask.TopicID}, ref: deletionRef(ask)}
	if twice {
		d.err = errNamedTwice
		return d
	}
	if d.ref.ByID == (ask.Topic != nil) {
		d.err = api.Refuse(kerr.InvalidRequest, "give either a topic's name or its id")
		return d
	}
	if !d.ref.ByID {
		// An ACL that allows Delete also allows Describe, but another ACL can still deny Describe.
		describer := l.Permit
		describer.Needs.Topic = kmsg.ACLOperationDescribe
		if d.err = describer.Topic(d.ref.Name); d.err != nil {
			return d
		}
	}
	var t *journal.Topic
	if t, d.err = l.FindToChange(d.ref); d.err == nil {
		d.answer.Topic, d.answer.TopicID, d.found = &t.Name, t.ID, true
	}
	if !errors.Is(d.err, kerr.TopicAuthorizationFailed) {
		return d
	}
	// The deletion is denied. A caller who may describe the topic is still told its name, or that it does not exist.
	if t = h.Topics.ByID(d.ref.ID); t != nil && l.Permit.MayOnTopic(kmsg.ACLOperationDescribe, t.Name) {
		d.answer.Topic = &t.Name
	} else if !d.ref.ByID && h.Topics.ByName(d.ref.Name) == nil {
		d.err = d.ref.Unknown()
	}
	return d
}
