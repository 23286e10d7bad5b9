package conformance

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func describePartitionsRequest(names ...string) *kmsg.DescribeTopicPartitionsRequest {
	req := kmsg.NewPtrDescribeTopicPartitionsRequest()
	for _, name := range names {
		req.Topics = append(req.Topics, kmsg.DescribeTopicPartitionsRequestTopic{Topic: name})
	}
	return req
}

// pages follows the cursor to the end, and returns each page as a list of "topic/partition".
func (c *client) pages(req *kmsg.DescribeTopicPartitionsRequest) [][]string {
	c.t.Helper()
	var pages [][]string
	for range 1000 {
		resp := ask(c, req)
		var page []string
		for _, topic := range resp.Topics {
			wantCode(c.t, topic.ErrorCode, noError)
			for _, p := range topic.Partitions {
				page = append(page, fmt.Sprint(*topic.Topic, "/", p.Partition))
			}
		}
		pages = append(pages, page)
		if resp.NextCursor == nil {
			return pages
		}
		req.Cursor = &kmsg.DescribeTopicPartitionsRequestCursor{Topic: resp.NextCursor.Topic, Partition: resp.NextCursor.Partition}
	}
	c.t.Fatal("the cursor never ends")
	return nil
}

func TestDescribeTopicPartitionsDescribesATopic(t *testing.T) {
	forEachVersion(t, kmsg.DescribeTopicPartitions, func(t *testing.T, c *client, _ int16) {
		topic := c.newTopic(1)
		resp := ask(c, describePartitionsRequest(topic.name, topic.name))
		want(t, "cursor", resp.NextCursor, nil)
		described := only(t, resp.Topics)
		wantCode(t, described.ErrorCode, noError)
		want(t, "name", described.Topic, &topic.name)
		want(t, "id", described.TopicID, topic.id)
		want(t, "internal", described.IsInternal, false)
		want(t, "operations", described.AuthorizedOperations, allTopicOperations)

		p := only(t, described.Partitions)
		wantCode(t, p.ErrorCode, noError)
		want(t, "leader", p.LeaderID, nodeID)
		want(t, "leader epoch", p.LeaderEpoch, firstLeaderEpoch())
		want(t, "replicas", p.Replicas, []int32{nodeID})
		want(t, "in-sync replicas", p.ISR, []int32{nodeID})
		want(t, "eligible leaders", p.EligibleLeaderReplicas, []int32{})
		want(t, "last known eligible leaders", p.LastKnownELR, []int32{})
		want(t, "offline replicas", len(p.OfflineReplicas), 0)
	})
}

func TestDescribeTopicPartitionsPagesInOrderOfName(t *testing.T) {
	c := connect(t)
	a, b := c.newTopic(3).name, c.newTopic(2).name
	for limit, pages := range map[int32][][]string{
		2: {{a + "/0", a + "/1"}, {a + "/2", b + "/0"}, {b + "/1"}},
		3: {{a + "/0", a + "/1", a + "/2"}, {b + "/0", b + "/1"}},
		5: {{a + "/0", a + "/1", a + "/2", b + "/0", b + "/1"}},
		0: {{a + "/0"}, {a + "/1"}, {a + "/2"}, {b + "/0"}, {b + "/1"}},
	} {
		req := describePartitionsRequest(b, a)
		req.ResponsePartitionLimit = limit
		want(t, fmt.Sprint("pages of ", limit), c.pages(req), pages)
	}
}

func TestDescribeTopicPartitionsWithNoNamesListsEveryTopic(t *testing.T) {
	c := connect(t)
	name := c.newTopic(1).name
	req := describePartitionsRequest()
	req.ResponsePartitionLimit = 50
	want(t, "the topic is listed", slices.Contains(slices.Concat(c.pages(req)...), name+"/0"), true)
}

func TestDescribeTopicPartitionsReportsUnknownAndIllegalNames(t *testing.T) {
	c := connect(t)
	unknown := newName()
	for name, code := range map[string]*kerr.Error{unknown: kerr.UnknownTopicOrPartition, "a b": kerr.InvalidTopicException} {
		described := only(t, ask(c, describePartitionsRequest(name)).Topics)
		wantCode(t, described.ErrorCode, code)
		want(t, "name", described.Topic, &name)
		want(t, "id", described.TopicID, topicID{})
	}
	c.wantNoTopic(unknown)
}

func TestDescribeTopicPartitionsRefusesABadCursor(t *testing.T) {
	name := connect(t).newTopic(1).name
	for label, cursor := range map[string]kmsg.DescribeTopicPartitionsRequestCursor{
		"a topic that was not asked for": {Topic: newName()},
		"a negative partition":           {Topic: name, Partition: -1},
	} {
		t.Run(label, func(t *testing.T) {
			req := describePartitionsRequest(name)
			req.Cursor = &cursor
			wantCode(t, only(t, ask(connect(t), req).Topics).ErrorCode, kerr.InvalidRequest)
		})
	}
}
