package cluster

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func numberedNames(prefix string, n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = fmt.Sprint(prefix, "-", i)
	}
	return names
}

// The test counts commits by the rows' xmin, which is the id of the transaction that wrote a row.
func TestOneRequestChangesAThousandTopicsInEachCommit(t *testing.T) {
	c := newCluster(t)
	g, db := c.start(), c.connectPostgres()
	admin, names := kadm.NewClient(g.newFranz()), numberedNames("bulk", 1001)
	wantTwoCommits := func(what, outcome string) {
		t.Helper()
		var topics, commits int
		must(t, db.QueryRow(t.Context(), `SELECT count(*), count(DISTINCT xmin::text) FROM topics WHERE `+outcome).Scan(&topics, &commits))
		want(t, "the topics that were "+what+", and their commits", []int{topics, commits}, []int{len(names), 2})
	}

	_, err := admin.CreateTopics(t.Context(), 2, -1, nil, names...)
	must(t, err)
	wantTwoCommits("created", "cardinality(shards) = 2")
	_, err = admin.UpdatePartitions(t.Context(), 3, names...)
	must(t, err)
	wantTwoCommits("grown", "cardinality(shards) = 3")
	_, err = admin.AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "retention.ms", Value: new("1000")}}, names...)
	must(t, err)
	wantTwoCommits("configured", "configs ? 'retention.ms'")
	client := g.connect()
	client.wantStored(partition{names[1000], 2}, batchOf("a"), 0)
	_, err = admin.DeleteTopics(t.Context(), names...)
	must(t, err)
	wantTwoCommits("deleted", "deleted_at IS NOT NULL")

	implicit := &kmsg.MetadataRequest{AllowAutoTopicCreation: true}
	for _, name := range names {
		implicit.Topics = append(implicit.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	for _, topic := range ask(client, implicit).Topics {
		wantCode(t, topic.ErrorCode, noError)
	}
	wantTwoCommits("created by Metadata", "name LIKE 'bulk%' AND deleted_at IS NULL")
	want(t, "the partitions are counted", holds(t, db, `SELECT live_partitions = (SELECT sum(cardinality(shards)) FROM topics WHERE deleted_at IS NULL) FROM cluster`), true)
}

func TestOneRequestConfiguresOrDeletesManyGroupsInFewCommits(t *testing.T) {
	c := newCluster(t)
	g, db := c.start(), c.connectPostgres()
	client, ids := g.connect(), numberedNames("bulk", 200)
	p, alter := client.createTopic("orders", 1), &kmsg.IncrementalAlterConfigsRequest{}
	for _, id := range ids {
		eventually(t, "a commit", func() bool { return client.commit(id, p, 1) == 0 })
		alter.Resources = append(alter.Resources, kmsg.IncrementalAlterConfigsRequestResource{
			ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: id,
			Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: "consumer.session.timeout.ms", Value: new("50000")}},
		})
	}
	ask(client, alter)
	want(t, "each slot's groups are configured in one commit",
		holds(t, db, `SELECT count(*) = $1 AND count(DISTINCT xmin::text) = count(DISTINCT slot) FROM group_configs`, len(ids)), true)

	// The first write waits for this lock, as it would for a slow disk, and the other deletions share the next.
	const writes = "silt_group_write_seconds_count"
	before := g.metric(writes)
	_, err := db.Exec(t.Context(), `BEGIN; LOCK groups IN SHARE MODE`)
	must(t, err)
	client.send(&kmsg.DeleteGroupsRequest{Groups: ids})
	watcher := g.connect()
	eventually(t, "every deletion to be decided", func() bool {
		listed := ask(watcher, &kmsg.ListGroupsRequest{})
		return listed.ErrorCode == 0 && len(listed.Groups) == 0
	})
	_, err = db.Exec(t.Context(), `COMMIT`)
	must(t, err)
	for _, deleted := range receive[*kmsg.DeleteGroupsResponse](client).Groups {
		wantCode(t, deleted.ErrorCode, noError)
	}
	want(t, "the deletions took two commits at most", g.metric(writes)-before <= 2, true)
	want(t, "the groups are gone", holds(t, db, `SELECT count(*) = 0 FROM groups`), true)
}
