package conformance

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// A difference is a way in which Silt departs from Kafka on purpose. It is a heading in docs/reference/compatibility.md.
type difference string

var (
	leaderEpochs      = declare("No leader epochs")
	oldVersions       = declare("Old versions are served")
	fetchSessions     = declare("A fetch session ends with its connection")
	wholeBatches      = declare("Fetches hold whole batches")
	anyReplicas       = declare("Any replicas are accepted")
	offsetsTopic      = declare("The offsets topic is an empty placeholder")
	earlyBatches      = declare("An early batch is retriable")
	oldResends        = declare("Java's old resends are confirmed")
	strictInput       = declare("Bad input always gets a proper error")
	durabilityConfig  = declare("Topics have a durability config")
	brokerConfigs     = declare("Broker configs are read-only")
	noPlacement       = declare("No partition lives on a broker")
	groupLimits       = declare("Groups have fixed limits")
	atomicEnds        = declare("A transaction ends in one step")
	gentleFencing     = declare("Fencing harms only the producer that is fenced")
	transactionLimits = declare("Transactions have fixed limits")
	noSegmentFiles    = declare("Cleanup waits for no segment file")
	backfillsStay     = declare("Old records stay for a while after they are written")
	noEmptyBatches    = declare("Compaction leaves no empty batches")
	byteRatesOnly     = declare("Quotas are byte rates")
	bothMechanisms    = declare("One request can set both of a user's credentials")
	regexFollowsACLs  = declare("A regex follows its own member's ACLs")
	deletedOnce       = declare("A deleted ACL is listed once")
	newTopologies     = declare("An empty streams group takes a new topology")
	tasksToldAgain    = declare("A streams member is told its tasks again")
	ownTasksOnly      = declare("A streams member commits only its own tasks")
	keptDeadLetters   = declare("A record waits for its dead letter")
	smallDifferences  = declare("Small differences in answers")

	// These show only beside Kafka's answer to the same request, in tests/differential.
	_ = declare("Messages, ids and order are Silt's own")
	_ = declare("A change is made before it is answered")
	_ = declare("A static member can join again under its own id")
	_ = declare("A refused request leaves nothing behind")
	_ = declare("The quorum is the gateways")
)

var declared []string

func declare(heading string) difference {
	declared = append(declared, heading)
	return difference(heading)
}

// pick returns the expectation for the broker under test. It takes a difference so that a case
// cannot expect two answers without naming the documented reason.
func pick[T any](_ difference, onKafka, onSilt T) T {
	if broker.isKafka {
		return onKafka
	}
	return onSilt
}

// firstLeaderEpoch is the epoch of a partition that has never changed its leader.
func firstLeaderEpoch() int32 { return pick[int32](leaderEpochs, 0, -1) }

func TestManualListsExactlyTheDeclaredDifferences(t *testing.T) {
	var listed []string
	for _, match := range matchInManual(t, "Differences", `(?m)^### (.+)$`) {
		listed = append(listed, match[1])
	}
	want(t, "differences in the manual", slices.Sorted(slices.Values(listed)), slices.Sorted(slices.Values(declared)))
}

// matchInManual returns the matches of pattern in one section of docs/reference/compatibility.md.
func matchInManual(t *testing.T, heading, pattern string) [][]string {
	t.Helper()
	page, err := os.ReadFile("../../docs/reference/compatibility.md")
	must(t, err)
	_, section, _ := strings.Cut(string(page), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	return regexp.MustCompile(pattern).FindAllStringSubmatch(section, -1)
}
