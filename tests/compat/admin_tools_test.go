//go:build compat

package compat

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestKafkasToolsWorkOnThreeGateways(t *testing.T) {
	c := newCluster(t)
	c.config.Args = []string{"--acls", "--superusers", "User:ANONYMOUS"}
	box := c.startToolbox(c.startThreeOnMinIO())
	for _, tool := range []struct {
		name string
		test func(*testing.T, *toolbox)
	}{
		{"topics", testTopics},
		{"configs", testConfigs},
		{"groups", testGroups},
		{"acls", testACLs},
		{"log-dirs", testLogDirs},
		{"cluster", testCluster},
		{"features", testFeatures},
		{"metadata-quorum", testQuorum},
		{"broker-api-versions", testAPIVersions},
		{"leader-election", testLeaderElection},
		{"reassign-partitions", testReassignment},
		{"streams-application-reset", testStreamsResetter},
		{"transactions", testTransactions},
		{"get-offsets", testGetOffsets},
		{"delete-records", testDeleteRecords},
		{"console", testConsole},
		{"perf-test", testPerformance},
		{"e2e-latency", testLatency},
		{"verifiable-producer", testVerifiableProducer},
		{"console-share-consumer and share-groups", testShareGroups},
		{"verifiable-share-consumer", testVerifiableShareConsumer},
		{"share-consumer-perf-test", testSharePerformance},
	} {
		t.Run(tool.name, func(t *testing.T) { tool.test(t, box.in(t)) })
	}
}

func testTopics(t *testing.T, b *toolbox) {
	topics := func(line string) string { return b.use("TopicCommand", line) }
	wantSame(t, topics("--create --topic orders --partitions 2 --replication-factor 4 --config retention.ms=60000"), "Created topic orders.")
	b.wantRefusal("TopicCommand", "--create --topic orders", "already exists")
	wantSame(t, topics("--alter --topic orders --partitions 3"), "")
	described := topics("--describe --topic orders")
	wantText(t, described, "PartitionCount: 3 ReplicationFactor: 4", "retention.ms=60000")
	wantMatch(t, described, `Partition: 2 Leader: [123] Replicas: \d,\d,\d,\d Isr: \d,\d,\d,\d`)
	for _, fault := range []string{"under-replicated", "unavailable", "under-min-isr"} {
		wantSame(t, topics("--describe --"+fault+"-partitions"), "")
	}
	wantSame(t, topics("--list --topic orders"), "orders")
	wantSame(t, topics("--delete --topic orders"), "")
	wantSame(t, topics("--list --topic orders"), "")
}

func testConfigs(t *testing.T, b *toolbox) {
	configs := func(line string) string { return b.use("ConfigCommand", line) }
	b.fill("tuned", 0)
	for _, entity := range []struct{ kind, name, kept, dropped string }{
		{"topics", "tuned", "max.message.bytes=5000", "retention.bytes=7000"},
		{"groups", "tuners", "consumer.session.timeout.ms=50000", "consumer.heartbeat.interval.ms=6000"},
		{"clients", "tuner", "producer_byte_rate=1048576", "consumer_byte_rate=1048576"},
	} {
		kind := "--entity-type " + entity.kind
		named := kind + " --entity-name " + entity.name
		dropped, _, _ := strings.Cut(entity.dropped, "=")
		wantText(t, configs(named+" --alter --add-config "+entity.kept+","+entity.dropped), "Completed updating")
		wantText(t, configs(named+" --alter --delete-config "+dropped), "Completed updating")
		for _, which := range []string{named, kind} {
			described := configs(which + " --describe")
			wantText(t, described, entity.name, entity.kept)
			wantNoText(t, described, entity.dropped)
		}
	}
	brokers := configs("--entity-type brokers --describe --all")
	b.forEachNode(func(id, _ string) { wantText(t, brokers, "All configs for broker "+id, " node.id="+id+" ") })
	wantText(t, configs("--entity-type brokers --entity-default --describe"), "Default configs for brokers")
	wantSame(t, configs("--entity-type client-metrics --describe"), "")
	b.wantRefusal("ConfigCommand", "--entity-type brokers --entity-name 2 --alter --add-config log.retention.ms=1", "from its flags")
}

func wantNoText(t *testing.T, text, part string) {
	t.Helper()
	if strings.Contains(text, part) {
		t.Fatalf("%q is in:\n%s", part, text)
	}
}

func (b *toolbox) commit(client *kgo.Client, group, topic string, offset int64) {
	b.t.Helper()
	offsets := kadm.Offsets{}
	offsets.AddOffset(topic, 0, offset, -1)
	must(b.t, kadm.NewClient(client).CommitAllOffsets(b.ctx, group, offsets))
}

// testGroups makes so many groups that each gateway coordinates some.
func testGroups(t *testing.T, b *toolbox) {
	const groups = 20
	client := b.fill("grouped", 1)
	for n := range groups {
		b.commit(client, fmt.Sprint("team-", n), "grouped", 1)
	}
	listed := b.use("GroupsCommand", "--list")
	for n := range groups {
		if count := strings.Count(listed, fmt.Sprintf(" team-%d Classic", n)); count != 1 {
			t.Errorf("team-%d is listed %d times", n, count)
		}
	}
	wantSame(t, b.use("GroupsCommand", "--list --share"), "GROUP TYPE PROTOCOL")
}

func testACLs(t *testing.T, b *toolbox) {
	const entry = "principal=User:alice, host=*, operation=WRITE, permissionType=ALLOW"
	acls := func(line string) string { return b.use("AclCommand", line+" --topic guarded") }
	wantText(t, acls("--add --allow-principal User:alice --producer"), "Adding ACLs")
	wantText(t, acls("--list"), entry)
	acls("--remove --force")
	wantSame(t, acls("--list"), "")
}

func testLogDirs(t *testing.T, b *toolbox) {
	b.use("TopicCommand", "--create --topic sized --replication-factor 2")
	b.produceNumbers(b.connect(b.gateways), "sized", 100)
	var size int
	for _, batch := range b.storedBatches(b.gateways[0], "sized", 0) {
		size += len(batch.Bytes())
	}
	for _, which := range []string{"", "--topic-list sized"} {
		dirs := b.use("LogDirsCommand", "--describe "+which)
		b.forEachNode(func(id, _ string) { wantText(t, dirs, `"broker":`+id) })
		wantNoText(t, dirs, `"error":"`)
		if replicas := strings.Count(dirs, fmt.Sprintf(`{"partition":"sized-0","size":%d,`, size)); replicas != 2 {
			t.Errorf("%d replicas have %d bytes, want 2", replicas, size)
		}
	}
}

func testCluster(t *testing.T, b *toolbox) {
	metadata, err := b.admin(b.gateways[1]).BrokerMetadata(b.ctx)
	must(t, err)
	wantSame(t, b.use("ClusterTool", "cluster-id"), "Cluster ID: "+metadata.Cluster)
	endpoints := b.use("ClusterTool", "list-endpoints --include-fenced-brokers")
	b.forEachNode(func(id, addr string) {
		wantMatch(t, endpoints, id+" "+strings.Replace(addr, ":", " ", 1)+" (null )?unfenced broker")
	})
}

func testFeatures(t *testing.T, b *toolbox) {
	wantText(t, b.use("FeatureCommand", "describe"),
		"group.version SupportedMinVersion: 0 SupportedMaxVersion: 1 FinalizedVersionLevel: 1",
		"metadata.version SupportedMinVersion: 3.3-IV3 SupportedMaxVersion: 4.4-IV2 FinalizedVersionLevel: 4.4-IV2",
		"transaction.version SupportedMinVersion: 0 SupportedMaxVersion: 2 FinalizedVersionLevel: 2")
}

func testAPIVersions(t *testing.T, b *toolbox) {
	versions := b.use("BrokerApiVersionsCommand", "")
	b.forEachNode(func(id, addr string) {
		wantMatch(t, versions, addr+` \(id: `+id+` [^)]*\) -> \( Produce\(0\): 0 to 13 \[usable: 13\]`)
	})
	wantText(t, versions, "DescribeLogDirs(35): 0 to 5 [usable: 5]", "ShareFetch(78): 1 to 2 [usable: 2]", "CreateDelegationToken(38): UNSUPPORTED")
}

func testLeaderElection(t *testing.T, b *toolbox) {
	b.fill("led", 0)
	for _, kind := range []string{"preferred", "unclean"} {
		elect := func(which string) string { return b.use("LeaderElectionCommand", "--election-type "+kind+" "+which) }
		wantSame(t, elect("--topic led --partition 0"), "Valid replica already elected for partitions led-0")
		wantSame(t, elect("--all-topic-partitions"), "")
	}
}

func testReassignment(t *testing.T, b *toolbox) {
	const tool = "reassign.ReassignPartitionsCommand"
	b.fill("placed", 1)
	generated := b.use(tool, "--generate --broker-list 1,2,3 --topics-to-move-json-file "+b.file(`{"version": 1, "topics": [{"topic": "placed"}]}`))
	current := regexp.MustCompile(`^Current partition replica assignment \S*"replicas":\[(\d)\]\S* Proposed`).FindStringSubmatch(generated)
	if current == nil {
		t.Fatal("the output has no current assignment")
	}
	plan := func(replicas string) string {
		return " --reassignment-json-file " + b.file(`{"version": 1, "partitions": [{"topic": "placed", "partition": 0, "replicas": [`+replicas+`]}]}`)
	}
	wantText(t, b.use(tool, "--execute"+plan(current[1])), "Successfully started partition reassignment for placed-0")
	wantText(t, b.use(tool, "--verify"+plan(current[1])), "Reassignment of partition placed-0 is completed.", "Clearing topic-level throttles")
	b.wantRefusal(tool, "--execute"+plan("1,2,3"), "has no data to move")
	wantSame(t, b.use(tool, "--list"), "No partition reassignments found.")
}

func testStreamsResetter(t *testing.T, b *toolbox) {
	client := b.fill("app-input", 10)
	b.createTopics(client, 1, "app-counts-changelog", "app-words-repartition")
	b.commit(client, "app", "app-input", 10)

	wantText(t, b.use("StreamsResetter", "--application-id app --input-topics app-input"), "Topic: app-input Partition: 0 Offset: 0", "Done.")
	wantSame(t, b.use("TopicCommand", "--list --topic app-.*"), "app-input")
	wantText(t, b.use("consumer.group.ConsumerGroupCommand", "--describe --group app"), "app app-input 0 0 10 10")
}
