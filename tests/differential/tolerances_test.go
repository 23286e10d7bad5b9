//go:build compat

package differential

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

// A tolerance lets answers differ in one way that docs/reference/compatibility.md lists.
type tolerance struct {
	heading string
	fields  string // A pattern for the whole of mismatch.field.
	when    func(mismatch) bool
	parts   bool // The brokers' states differ afterwards, so the sequence ends.
}

const (
	leaderEpochs    = "No leader epochs"
	oldVersions     = "Old versions are served"
	wholeBatches    = "Fetches hold whole batches"
	earlyBatches    = "An early batch is retriable"
	ownWords        = "Messages, ids and order are Silt's own"
	apiTable        = "APIs"
	durability      = "Topics have a durability config"
	brokerConfigs   = "Broker configs are read-only"
	atomicEnds      = "A transaction ends in one step"
	strictInput     = "Bad input always gets a proper error"
	promptChanges   = "A change is made before it is answered"
	staticRejoin    = "A static member can join again under its own id"
	placeholder     = "The offsets topic is an empty placeholder"
	bothCredentials = "One request can set both of a user's credentials"
	noPlacement     = "No partition lives on a broker"
	noQuorum        = "The quorum is the gateways"
	corners         = "Small differences in answers"
)

var tolerances = []tolerance{
	{heading: ownWords, fields: `.*\.ErrorMessage`, when: func(m mismatch) bool {
		return m.inKafka.get("ErrorCode") != "0" || m.inSilt.get("ErrorCode") != "0" || values(`""`, null)(m) || values(`"NONE"`, null)(m)
	}},
	{heading: ownWords, fields: `DescribeConfigs.*\.Documentation`, when: neither(null)},
	{heading: ownWords, fields: `StreamsGroupHeartbeat.Status.StatusDetail`, when: neither(`""`)},
	{heading: noQuorum, fields: `DescribeQuorum.*\.(LeaderEpoch|HighWatermark|LogEndOffset|ReplicaDirectoryID)`, when: neither(absent)},
	{heading: noQuorum, fields: `DescribeQuorum.Nodes.Listeners`, when: func(m mismatch) bool { return m.kafka == nil || m.silt == nil }},
	{heading: corners, fields: `StreamsGroupHeartbeat\..*`, parts: true, when: func(m mismatch) bool {
		return strings.Contains(m.answer.get("ErrorMessage"), "Number of tasks for this subtopology")
	}},
	{heading: ownWords, fields: `.*(Timestamp|LogAppendTime)`, when: bothFromClocks},
	{heading: leaderEpochs, fields: `.*\.(Partition)?LeaderEpoch`, when: siltHas("-1")},
	{heading: oldVersions, fields: `ApiVersions.ApiKeys.MinVersion`, when: siltHas("0")},
	{heading: ownWords, fields: `Fetch.SessionID`, when: neither("0")},
	{heading: wholeBatches, fields: `Fetch.*\.Fragment`, when: siltHas("0")},
	{heading: wholeBatches, fields: `Fetch.*\.AbortedTransactions`, when: abortedBeyondBatches},
	{heading: wholeBatches, fields: `Fetch.*\.(Batches|AbortedTransactions)`, when: fragmentUsedTheRoom},
	{heading: earlyBatches, fields: `Produce.*\.ErrorCode`, when: all(values("45", "19"), sequenceIsAhead)},
	{heading: apiTable, fields: `ApiVersions.(ApiKeys|(Supported|Finalized)Features)`, when: siltHas(absent)},
	{heading: apiTable, fields: `ApiVersions.FinalizedFeaturesEpoch`, when: siltHas("1")},
	{heading: apiTable, fields: `ApiVersions.SupportedFeatures`, when: func(m mismatch) bool { return m.req.GetVersion() == 3 && m.silt.String() == null }},
	{heading: durability, fields: `(CreateTopics|DescribeConfigs).*\.Source`, when: all(within(`["min.insync.replicas"]`), values("3", "5"))},
	{heading: durability, fields: `DescribeConfigs.*\.ConfigSynonyms`, when: all(within(`["min.insync.replicas"]`), siltHas(absent))},
	{heading: durability, fields: `DescribeConfigs.*\.ConfigSynonyms.Source`, when: all(within(`["min.insync.replicas"]`), values("3", "5"))},
	{heading: brokerConfigs, fields: `DescribeConfigs.Resources.Configs.(Source|ReadOnly|ConfigSynonyms(.Source)?|Documentation)`, when: within(`Resources[4 "1"]`)},
	{heading: brokerConfigs, fields: `ListConfigResources.ConfigResources`, when: all(within(`[8 "1"]`), siltHas(absent))},
	{heading: atomicEnds, fields: `DescribeProducers.*\.CoordinatorEpoch`, when: values("-1", "0")},
	{heading: strictInput, fields: `CreateTopics.Topics.*`, when: createsNamesThatCollide, parts: true},
	{heading: strictInput, fields: `DescribeTopicPartitions\..*`, when: func(m mismatch) bool {
		return m.answer.children["Topics"].children[`[""]`].get("ErrorCode") == "-1"
	}},
	{heading: promptChanges, fields: `Metadata.Topics.*`, when: createsTopic},
	{heading: staticRejoin, fields: `ConsumerGroupHeartbeat\..*`, when: rejoinsUnderOwnID, parts: true},
	{heading: corners, fields: `IncrementalAlterConfigs.Resources.ErrorCode`, when: all(within(` ""]`), values("40", "42"))},
	{heading: corners, fields: `Produce.*\.LogStartOffset`, when: all(refused, siltHas("-1"))},
	{heading: corners, fields: `Produce.*\.LogAppendTime`, when: answersRetry},
	{heading: corners, fields: `Fetch.*\.LastStableOffset|ListOffsets.*\.Offset`, when: stableBeforeStart},
	{heading: corners, fields: `CreateTopics.Topics.Configs.Value`, when: echoesConfig},
	{heading: corners, fields: `DescribeGroups.*\.MemberAssignment`, when: func(m mismatch) bool {
		return m.kafka.String() == "0x" && m.above.get("State") != `"Stable"`
	}},
	{heading: corners, fields: `Fetch.*\.Batches.Attributes`, when: values("56", "48")},
	{heading: corners, fields: `Produce.*\.Error(Code|Records)`, when: hasTwoFaults},
	{heading: corners, fields: `DescribeTransactions.TransactionStates.Topics`, when: namesDeletedTopics},
	{heading: corners, fields: `CreateTopics.Topics.ErrorCode`, when: func(m mismatch) bool {
		return strings.Contains(m.inKafka.get("ErrorMessage"), "collides") && m.silt.String() != "0"
	}},
	{heading: corners, fields: `ListOffsets.*\.(Offset|Timestamp)`, when: findsDeletedRecord},
	{heading: placeholder, fields: `.*`, when: all(within(`"__transaction_state"`), siltHas(absent))},
	{heading: placeholder, fields: `.*`, when: all(within(`"__share_group_state"`), siltHas(absent))},
	{heading: ownWords, fields: `ShareFetch.*\.AcknowledgeErrorMessage`, when: func(m mismatch) bool { return m.inKafka.get("AcknowledgeErrorCode") != "0" }},
	{heading: corners, fields: `Share(Fetch|Acknowledge).*\.CurrentLeader.LeaderID`, when: values("0", "-1")},
	{heading: corners, fields: `ShareFetch.Topics`, when: namesPartitionWithoutNews},
	{heading: corners, fields: `Share(Fetch|Acknowledge).AcquisitionLockTimeoutMillis`, when: func(m mismatch) bool {
		return m.silt.String() == "30000" && !strings.Contains(m.inSilt.String(), "DeliveryCount")
	}},
	{heading: placeholder, fields: `DescribeLogDirs.*\.Size`, when: all(within(offsetsTopic), siltHas("0"))},
	{heading: bothCredentials, fields: `AlterUserSCRAMCredentials.Results.ErrorCode`, when: all(refused, siltHas("92"))},
	{heading: noPlacement, fields: `DescribeLogDirs.Dirs.Dir`, when: siltHas(`"/bucket"`)},
	{heading: noPlacement, fields: `DescribeLogDirs.Dirs.(Total|Usable)Bytes`, when: siltHas("-1")},
	{heading: corners, fields: `AlterPartition.*\.AllowReplicationFactorChange`, when: func(m mismatch) bool {
		return m.inKafka.get("Topics") == null && values("true", "false")(m)
	}},
}

var patterns = func() (compiled []*regexp.Regexp) {
	for _, rule := range tolerances {
		compiled = append(compiled, regexp.MustCompile("^(?:"+rule.fields+")$"))
	}
	return compiled
}()

func toleranceFor(m mismatch) *tolerance {
	for i, rule := range tolerances {
		if patterns[i].MatchString(m.field) && rule.when(m) {
			return &rule
		}
	}
	return nil
}

func TestManualListsEveryToleratedDifference(t *testing.T) {
	page, err := os.ReadFile("../../docs/reference/compatibility.md")
	must(t, err)
	for _, rule := range tolerances {
		if !strings.Contains(string(page), "# "+rule.heading+"\n") {
			t.Errorf("docs/reference/compatibility.md has no heading %q", rule.heading)
		}
	}
}
