//go:build compat

package compat

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/silt/silt/internal/testkit/child"
)

// franzTests are the tests of franz-go's kgo package that use a broker. Those of SASL and share groups
// are left out, and so is the one that needs a broker whose ApiVersions does not list Produce v2.
var franzTests = []string{
	"TestTxnEtl",
	"TestGroupETL", "TestGroupSimple", "Test848RegexBrokerResolves", "TestUnknownGroupOffsetFetchPinned",

	"TestAddRemovePartitions", "TestConsumeMaxDecompressBatchBytes", "TestConsumeRegex", "TestConsumeTopicRetrieval",
	"TestConsumeTopicRetrieval_Many", "TestDirectPartitionPurge", "TestHookPollStart", "TestPooling",
	"TestIssue325", "TestIssue337", "TestIssue434", "TestIssue523", "TestIssue648", "TestIssue810", "TestIssue865",
	"TestIssueFetchLargerThanBrokerMaxReadBytes", "TestPauseIssue489", "TestPauseIssueOct2023",

	"TestClient_Produce", "TestClient_ProduceLargeMessages", "TestIssue769", "TestIssue831", "TestIssue1034",
	"TestIssueProduceSyncManualPartitionNegativeDoesNotPanic", "TestPing",
}

func TestFranzGosOwnTestsPassOnThreeGateways(t *testing.T) {
	c := newCluster(t)
	// `go test` would run them in a grandchild, which a timeout here would leave behind.
	suite := filepath.Join(t.TempDir(), "kgo.test")
	c.run(exec.CommandContext(c.ctx, "go", "test", "-c", "-o", suite, "github.com/twmb/franz-go/pkg/kgo"), "")
	var seeds []string
	for _, g := range c.startAll(3) {
		seeds = append(seeds, g.Addr())
	}

	// They mostly wait, so more run at once than there are cores.
	cmd := exec.CommandContext(c.ctx, suite, "-test.v", "-test.parallel=8", "-test.run=^("+strings.Join(franzTests, "|")+")$")
	cmd.Env = append(os.Environ(), "KGO_SEEDS="+strings.Join(seeds, ","), "KGO_TEST_RF=1", "KGO_TEST_RECORDS=50000", "KGO_LOG_LEVEL=none")
	child.DieWithParent(cmd)
	output, err := cmd.CombinedOutput()
	report := string(output)
	t.Log(report)
	must(t, err)

	// They skip what ApiVersions does not list, and give up on their checks after a commit is refused as stale.
	for _, sign := range []string{"--- SKIP", "skipping validation"} {
		if strings.Contains(report, sign) {
			t.Errorf("the output has %q", sign)
		}
	}
	for _, name := range franzTests {
		if !strings.Contains(report, "--- PASS: "+name+" ") {
			t.Errorf("%s did not run", name)
		}
	}
}
