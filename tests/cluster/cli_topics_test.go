package cluster

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestCLIManagesATopicFromCreationToDeletion(t *testing.T) {
	g := newCluster(t).start("--default-partitions=2")
	sh := g.shell()
	sh.wantOutput("[]\n", "topics", "--json")
	sh.wantOutput("Created topic plain with 2 partitions.\n", "topics", "create", "plain")
	sh.run("topics", "create", "orders", "--partitions=3", "--config", "cleanup.policy = compact,delete;retention.ms=-1")
	sh.wantOutput("TOPIC   PARTITIONS\norders  3\nplain   2\n", "topics")
	sh.wantOutput(`[{"topic":"orders","partitions":3},{"topic":"plain","partitions":2}]`+"\n", "topics", "list", "--json")

	g.connect().wantStored(partition{"plain", 1}, batchOf("a", "b"), 0)
	sh.wantOutput(`{"topic":"plain","configs":{},"partitions":[{"partition":0,"leader":1,"start":0,"end":0},{"partition":1,"leader":1,"start":0,"end":2}]}`+"\n",
		"topics", "describe", "plain", "--json")
	wantRow(t, sh.run("topics", "describe", "plain"), "1", "1", "0", "2")
	wantRow(t, sh.run("topics", "describe", "orders"), "cleanup.policy", "compact,delete")

	wantText(t, sh.run("topics", "grow", "orders", "--partitions=5", "--yes"), "Keys will map to other partitions")
	want(t, "the partitions", len(g.connect().leaders("orders")), 5)
	wantText(t, sh.run("topics", "delete", "plain", "--yes"), "up to 2 records")
	g.connect().wantNoTopic("plain")
}

func TestCLIDeletesATopicOnlyOnATypedYes(t *testing.T) {
	g := newCluster(t).start()
	g.connect().createTopic("orders", 1)
	sh := g.shell("SILT_YES=true")
	sh.piping("yes\n").wantFailure("pass --yes to delete it", "topics", "delete", "orders")
	sh.wantFailure("pass --yes to grow it", "topics", "grow", "orders", "--partitions=2")
	answer := func(word string, status int) {
		tty := sh.onTerminal("topics", "delete", "orders")
		tty.await("Type yes")
		tty.press(word + "\n")
		tty.wantExit(status)
	}
	answer("no", 1)
	want(t, "the partitions", len(g.connect().leaders("orders")), 1)
	answer("yes", 0)
	g.connect().wantNoTopic("orders")
}

func TestCLISaysWhatIsWrongWithACommand(t *testing.T) {
	g := newCluster(t).start("--no-auto-create-topics")
	g.connect().createTopic("orders", 2)
	sh := g.shell()
	for _, c := range [][]string{
		{"has no such command", "topics", "orders"},
		{`topic "orders" exists`, "topics", "create", "orders"},
		{"at least 1", "topics", "create", "new", "--partitions=0"},
		{"a topic's name is", "topics", "create", hostile},
		{`colour\x1b`, "topics", "create", "new", "--config=colour\x1b[2J=1"},
		{"silt topics lists them", "topics", "describe", "nothing"},
		{"silt topics lists them", "topics", "delete", "nothing", "--yes"},
		{"cannot be used as a topic", "topics", "delete", "", "--yes"},
		{"is the new total", "topics", "grow", "orders", "--partitions=1", "--yes"},
		{"silt topics create makes one", "produce", "nothing"},
		{"echo hello | silt produce", "produce", "orders", hostile},
		{"is a directory", "produce", "orders", t.TempDir()},
		{"they go from 0 to 1", "produce", "orders", "--partition=2"},
		{"takes KEY=VALUE", "produce", "orders", "--header=colour"},
		{"can't be used together", "produce", "orders", "--json", "--key-separator=:"},
		{"cannot be used as a topic", "consume", hostile},
		{"they go from 0 to 1", "consume", "orders", "--partition=-1"},
		{"add --follow", "consume", "orders", "--from=end"},
		{"a time such as", "consume", "orders", "--from=01/02/2026"},
		{"beyond the end", "consume", "orders", "--from=1700000000000"},
		{"at least 1", "consume", "orders", "--count=0"},
		{"not both", "consume", "orders", "--from=start", "--last=1"},
		{"needs a name", "consume", "orders", "--group="},
		{"silt groups reset moves", "consume", "orders", "--group=billing", "--from=start"},
		{"silt groups lists them", "groups", "lag", hostile},
		{"with --topic this creates one", "groups", "reset", "nobody", "--to=end", "--yes"},
		{"needs --topic", "groups", "reset", "nobody", "--to=end", "--partition=0"},
		{"whether they need --tls", "topics", "--tls"},
	} {
		sh.wantFailure(c[0], c[1:]...)
	}
	sh.wantOutput("TOPIC   PARTITIONS\norders  2\n", "topics")
}

func TestCLINeedsNoMoreThanACLsToReadAndWrite(t *testing.T) {
	g := newCluster(t).startWithLogins("--acls")
	g.setPassword("ann", "her password", kadm.ScramSha512)
	login := "SILT_BROKERS=" + g.listener(0)
	admin, ann := g.shell(login, "SILT_USER=admin", "SILT_PASSWORD="+adminPassword), g.shell(login, "SILT_USER=ann", "SILT_PASSWORD=her password")
	admin.run("topics", "create", "orders")
	ann.piping("a\n").wantFailure("No ACL allows this", "produce", "orders")

	for _, op := range []kmsg.ACLOperation{kmsg.ACLOperationRead, kmsg.ACLOperationWrite} {
		wantCode(t, ask(g.loggedIn(asAdmin), &kmsg.CreateACLsRequest{Creations: []kmsg.CreateACLsRequestCreation{{
			ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: "orders", ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
			Principal: "User:ann", Host: "*", Operation: op, PermissionType: kmsg.ACLPermissionTypeAllow,
		}}}).Results[0].ErrorCode, noError)
	}
	ann.piping("a\n").run("produce", "orders")
	ann.wantOutput("a\n", "consume", "orders")
	wantRow(t, ann.run("topics", "describe", "orders"), "0", "1", "0", "1")
	ann.wantFailure("No ACL allows this", "consume", "orders", "--group=billing")
	ann.wantFailure("No ACL allows this", "topics", "delete", "orders", "--yes")
}

func TestCLIHandlesTenThousandPartitions(t *testing.T) {
	const partitions, records = 10_000, 2_000
	sh := newCluster(t).start("--group-initial-delay=1ms").shell()
	var input strings.Builder
	for i := range records {
		fmt.Fprintf(&input, "%d:v\n", i)
	}
	sh.run("topics", "create", "wide", fmt.Sprint("--partitions=", partitions))
	sh.piping(input.String()).run("produce", "wide", "--key-separator=:")
	want(t, "the records", sortedLines(sh.run("consume", "wide", "--key-separator=:")), sortedLines(input.String()))
	want(t, "the lines of the table", strings.Count(sh.run("topics", "describe", "wide"), "\n"), 1+partitions)
	sh.run("groups", "reset", "billing", "--topic=wide", "--to=start", "--yes")
	lag := decoded[shownLag](sh, "groups", "lag", "billing")
	want(t, "the lag and the partitions", []int{lag.Lag, len(lag.Partitions)}, []int{records, partitions})
	want(t, "the records of the group", strings.Count(sh.run("consume", "wide", "--group=billing"), "\n"), records)
}

func TestCLIPrintsItsVersion(t *testing.T) {
	t.Parallel()
	sh := shell{t: t}
	build := decoded[map[string]string](sh, "version")
	want(t, "the platform", build["platform"], runtime.GOOS+"/"+runtime.GOARCH)
	wantText(t, sh.run("version"), "silt "+build["version"]+", ", runtime.Version())
}

func TestCLICompletesCommandsFlagsAndValues(t *testing.T) {
	t.Parallel()
	for line, completion := range map[string]string{
		"silt cons": "consume", "silt topics gr": "grow", "silt consume orders --foll": "--follow",
		"silt groups lag --bro": "--brokers", "silt consume orders --isolation read_u": "read_uncommitted",
	} {
		shell{t: t, env: []string{"COMP_LINE=" + line}}.wantOutput(completion + "\n")
	}
	bash := exec.CommandContext(t.Context(), "bash", "-c", `eval "$(silt completion bash)" && complete -p silt`)
	bash.Env = append(os.Environ(), "PATH="+filepath.Dir(binary))
	registered, err := bash.Output()
	must(t, err)
	wantText(t, string(registered), "-C 'silt' silt")
}
