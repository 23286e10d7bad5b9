package gateway

import (
	"cmp"
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/metadata"
)

// DeleteTopics, v0-6. v6 takes a name or an id for each topic.

// A deletion is one topic that a request names, and its answer.
type deletion struct {
	answer kmsg.DeleteTopicsResponseTopic
	ref    topicRef
	found  bool
	err    error
}

// key is the same for two deletions of one topic, even if one is by name and the other by id.
func (d deletion) key() topicRef {
	if d.found {
		return topicRef{id: d.answer.TopicID}
	}
	return d.ref
}

func (c *conn) deleteTopics(ctx context.Context, req *kmsg.DeleteTopicsRequest) kmsg.Response {
	for _, name := range req.TopicNames {
		req.Topics = append(req.Topics, kmsg.DeleteTopicsRequestTopic{Topic: &name})
	}
	l := c.confirmTopics(ctx)
	var deletions []deletion
	asks, twice := distinct(req.Topics, deletionRef)
	for _, ask := range asks {
		deletions = append(deletions, planDeletion(l, ask, twice[deletionRef(ask)]))
	}
	deletions, repeated := distinct(deletions, deletion.key)

	changes := make([]metadata.TopicChange, len(deletions))
	for i, d := range deletions {
		if repeated[d.key()] {
			d.err = errNamedTwice
		}
		changes[i] = metadata.Deletion(d.answer.TopicID)
		changes[i].Err = d.err
	}
	c.store.ChangeTopics(ctx, changes, false)

	resp := responseTo[*kmsg.DeleteTopicsResponse](req)
	for i, d := range deletions {
		err := changes[i].Err
		if errors.Is(err, metadata.ErrNotFound) {
			err = d.ref.unknown()
		}
		d.answer.ErrorCode, d.answer.ErrorMessage = adminCodes.explain(err)
		resp.Topics = append(resp.Topics, d.answer)
	}
	return resp
}

func deletionRef(ask kmsg.DeleteTopicsRequestTopic) topicRef {
	return topicRef{name: *cmp.Or(ask.Topic, new(string)), id: ask.TopicID, byID: ask.TopicID != [16]byte{}}
}

func planDeletion(l lookup, ask kmsg.DeleteTopicsRequestTopic, twice bool) deletion {
	d := deletion{answer: kmsg.DeleteTopicsResponseTopic{Topic: ask.Topic, TopicID: ask.TopicID}, ref: deletionRef(ask)}
	if twice {
		d.err = errNamedTwice
		return d
	}
	if d.ref.byID == (ask.Topic != nil) {
		d.err = refuse(kerr.InvalidRequest, "give either a topic's name or its id")
		return d
	}
	if !d.ref.byID {
		// Delete implies Describe, but not where that is denied.
		describer := l.permit
		describer.needs.topic = describe
		if d.err = describer.topic(d.ref.name); d.err != nil {
			return d
		}
	}
	var t *metadata.Topic
	if t, d.err = l.findToChange(d.ref); d.err == nil {
		d.answer.Topic, d.answer.TopicID, d.found = &t.Name, t.ID, true
	}
	if !errors.Is(d.err, kerr.TopicAuthorizationFailed) {
		return d
	}
	// A caller who may describe the topic is told its name, or that there is none.
	if t = l.store.TopicByID(d.ref.id); t != nil && l.permit.mayOnTopic(describe, t.Name) {
		d.answer.Topic = &t.Name
	} else if !d.ref.byID && l.store.Topic(d.ref.name) == nil {
		d.err = d.ref.unknown()
	}
	return d
}
