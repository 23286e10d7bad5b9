package conformance

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type deletion = kmsg.DeleteTopicsRequestTopic

// deleteTopics returns once the deletions have taken effect.
func (c *client) deleteTopics(deletions ...deletion) []kmsg.DeleteTopicsResponseTopic {
	c.t.Helper()
	req := kmsg.NewPtrDeleteTopicsRequest()
	req.Topics = deletions
	if c.version(kmsg.DeleteTopics) < 6 {
		req.TopicNames = each(deletions, func(d deletion) string { return *d.Topic })
	}
	resp := ask(c, req)
	c.settle()
	return resp.Topics
}

func (c *client) deleteTopic(name string) kmsg.DeleteTopicsResponseTopic {
	c.t.Helper()
	return only(c.t, c.deleteTopics(deletion{Topic: &name}))
}

func TestDeleteTopicsDeletesByNameOnce(t *testing.T) {
	forEachVersion(t, kmsg.DeleteTopics, func(t *testing.T, c *client, version int16) {
		topic := c.newTopic(2)
		deleted := c.deleteTopic(topic.name)
		wantCode(t, deleted.ErrorCode, noError)
		want(t, "name", deleted.Topic, &topic.name)
		want(t, "id", deleted.TopicID, since(version, 6, topic.id, topicID{}))
		wantCode(t, c.describeTopic(topic.name).ErrorCode, kerr.UnknownTopicOrPartition)
		want(t, "still listed", slices.Contains(topicNames(ask(c, kmsg.NewPtrMetadataRequest())), topic.name), false)

		again := c.deleteTopic(topic.name)
		wantCode(t, again.ErrorCode, kerr.UnknownTopicOrPartition)
		want(t, "name", again.Topic, &topic.name)
	})
}

func TestDeleteTopicsDeletesByIDOnce(t *testing.T) {
	c := connect(t)
	topic := c.newTopic(1)
	deleted := only(t, c.deleteTopics(deletion{TopicID: topic.id}))
	wantCode(t, deleted.ErrorCode, noError)
	want(t, "name", deleted.Topic, &topic.name)
	want(t, "id", deleted.TopicID, topic.id)
	c.wantNoTopic(topic.name)

	again := only(t, c.deleteTopics(deletion{TopicID: topic.id}))
	wantCode(t, again.ErrorCode, kerr.UnknownTopicID)
	want(t, "name", again.Topic, nil)
	want(t, "id", again.TopicID, topic.id)
}

func TestDeleteTopicsTakesAnIllegalNameForAnUnknownOne(t *testing.T) {
	for label, name := range illegalNames {
		t.Run(label, func(t *testing.T) {
			wantCode(t, connect(t).deleteTopic(name).ErrorCode, kerr.UnknownTopicOrPartition)
		})
	}
}

func TestDeleteTopicsRefusesAnAmbiguousRequest(t *testing.T) {
	topic := connect(t).newTopic(1)
	byName, byID := deletion{Topic: &topic.name}, deletion{TopicID: topic.id}
	for name, deletions := range map[string][]deletion{
		"neither name nor id":    {{}},
		"both name and id":       {{Topic: &topic.name, TopicID: topic.id}},
		"a name twice":           {byName, byName},
		"an id twice":            {byID, byID},
		"by name and then by id": {byName, byID},
	} {
		t.Run(name, func(t *testing.T) {
			c := connect(t)
			wantCode(t, only(t, c.deleteTopics(deletions...)).ErrorCode, kerr.InvalidRequest)
			wantCode(t, c.describeTopic(topic.name).ErrorCode, noError)
		})
	}
}

func TestEachTopicOfADeleteHasItsOwnOutcome(t *testing.T) {
	c := connect(t)
	known, unknown := c.newTopic(1).name, newName()
	codes := map[string]int16{}
	for _, deleted := range c.deleteTopics(deletion{Topic: &unknown}, deletion{Topic: &known}) {
		codes[*deleted.Topic] = deleted.ErrorCode
	}
	want(t, "codes", codes, map[string]int16{known: 0, unknown: kerr.UnknownTopicOrPartition.Code})
}

func TestRecreatedTopicSharesNothingWithTheOldOne(t *testing.T) {
	c := connect(t)
	old, producer := c.newPartition("max.message.bytes=5000"), c.newProducer()
	wantStoredAt(t, c.produce(old, producer.batch(0, "old")), 0)
	c.wantValues(old, "old")
	wantCode(t, c.deleteTopic(old.name).ErrorCode, noError)
	fresh := c.newTopicNamed(old.name, 1, keepForever).partition(0)

	want(t, "the id is new", fresh.id != old.id, true)
	wantCode(t, c.describeTopicByID(old.id).ErrorCode, kerr.UnknownTopicID)
	wantRefused(t, c.produce(old, batchOf("late").Bytes()), kerr.UnknownTopicID)
	wantFetchError(t, c.fetch(old.from(0)), kerr.UnknownTopicID)

	want(t, "overrides", c.overrides(fresh.name), settings{"retention.ms": "-1"})
	c.wantValues(fresh)
	wantStoredAt(t, c.produce(fresh, producer.batch(0, "fresh")), 0)
	c.wantValues(fresh, "fresh")
}

func TestNameLeadsToTheRecreatedTopicOnAnOldConnection(t *testing.T) {
	byName, admin := connect(t).pin(kmsg.Produce, 12).pin(kmsg.Fetch, 12), connect(t)
	p := admin.newPartition()
	byName.write(p, batchOf("old"))
	byName.wantValues(p, "old")

	wantCode(t, admin.deleteTopic(p.name).ErrorCode, noError)
	wantRefused(t, byName.produce(p, batchOf("lost").Bytes()), kerr.UnknownTopicOrPartition)
	wantFetchError(t, byName.fetch(p.from(0)), kerr.UnknownTopicOrPartition)
	wantNoOffset(t, byName.listOffset(p, latest), kerr.UnknownTopicOrPartition)

	admin.newTopicNamed(p.name, 1)
	wantStoredAt(t, byName.produce(p, batchOf("fresh").Bytes()), 0)
	byName.wantValues(p, "fresh")
}
