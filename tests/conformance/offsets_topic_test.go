package conformance

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const offsetsTopicName = "__consumer_offsets"

func TestOffsetsTopicIsInternal(t *testing.T) {
	c := connect(t)
	listed := slices.Contains(topicNames(ask(c, kmsg.NewPtrMetadataRequest())), offsetsTopicName)
	want(t, "listed before its first use", listed, pick(offsetsTopic, false, true))

	firstUse := metadataRequest(offsetsTopicName)
	firstUse.AllowAutoTopicCreation = true
	eventually(t, "the topic", func() bool { return only(t, ask(c, firstUse).Topics).ErrorCode == 0 })
	c.wantPartitions(offsetsTopicName, pick(offsetsTopic, 50, 1))
	described := c.describeTopic(offsetsTopicName)
	want(t, "internal", described.IsInternal, true)
	want(t, "internal", only(t, ask(c, describePartitionsRequest(offsetsTopicName)).Topics).IsInternal, true)
	want(t, "cleanup.policy", c.configs(offsetsTopicName)["cleanup.policy"].Value, new("compact"))

	p := topic{offsetsTopicName, described.TopicID}.partition(0)
	wantRefused(t, c.produce(p, batchOf("a").Bytes()), kerr.InvalidTopicException)
	c.wantValues(p)
	wantOffset(t, c.listOffset(p, latest), 0, -1)
	wantCode(t, c.create(topicSpec(offsetsTopicName, 1)).ErrorCode, kerr.TopicAlreadyExists)

	changed := pick(offsetsTopic, noError, kerr.InvalidTopicException)
	wantCode(t, c.grow(growth(offsetsTopicName, 51)), changed)
	wantCode(t, c.deleteTopic(offsetsTopicName).ErrorCode, changed)
}
