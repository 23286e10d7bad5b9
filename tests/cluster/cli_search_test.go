package cluster

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// A searchScene is a cluster with logins and the topic "orders", which the user ann may only read.
type searchScene struct {
	t          *testing.T
	admin, ann shell
	producer   *kgo.Client
}

func newSearchScene(t *testing.T) searchScene {
	g := newCluster(t).startWithLogins("--group-initial-delay=1ms")
	g.setPassword("ann", "secret", kadm.ScramSha512)
	s := searchScene{
		t: t, admin: g.shell("SILT_USER=admin", "SILT_PASSWORD="+adminPassword), ann: g.shell("SILT_USER=ann", "SILT_PASSWORD=secret", "TZ=UTC"),
		producer: g.newFranz(kgo.SASL(asAdmin), kgo.DefaultProduceTopic("orders"), kgo.RecordPartitioner(kgo.ManualPartitioner()),
			kgo.ProducerBatchCompression(kgo.NoCompression())),
	}
	s.admin.run("topics", "create", "orders", "--partitions=2")
	reading := kadm.NewACLs().Allow("User:ann").Topics("orders").Groups("billing").ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpRead)
	_, err := kadm.NewClient(s.producer).CreateACLs(t.Context(), reading)
	must(t, err)
	eventually(t, "ann's ACL", func() bool {
		_, _, err := s.ann.try("consume", "orders")
		return err == nil
	})
	return s
}

// store writes a record with a timestamp at that hour of 31 January 2020.
func (s searchScene) store(partition int32, hour int, key, value string) {
	s.t.Helper()
	at := time.Date(2020, time.January, 31, hour, 0, 0, 0, time.UTC)
	must(s.t, s.producer.ProduceSync(s.t.Context(), &kgo.Record{Partition: partition, Timestamp: at, Key: []byte(key), Value: []byte(value)}).FirstErr())
}

// fill adds so many records to partition 0, each with 1 KiB that no test looks for.
func (s searchScene) fill(n int) {
	s.t.Helper()
	var records []*kgo.Record
	for range n {
		records = append(records, kgo.KeyStringRecord("filler", strings.Repeat(".", 1<<10)))
	}
	must(s.t, s.producer.ProduceSync(s.t.Context(), records...).FirstErr())
}

func (s searchScene) wantValues(values string, args ...string) {
	s.t.Helper()
	got := strings.Fields(strings.Join(sortedLines(s.ann.run(append([]string{"consume", "orders"}, args...)...)), ""))
	want(s.t, fmt.Sprint(args), strings.Join(got, " "), values)
}

func TestCLIFindsAKeyInEveryPartitionAndValuesByPattern(t *testing.T) {
	s := newSearchScene(t)
	s.store(0, 0, "ann", "coffee")
	s.store(0, 1, "ann", "tea")
	s.store(0, 2, "anna", "Teacake")
	s.fill(1500) // More than the first step of a search backwards.
	s.store(1, 3, "ann", "juice")
	s.store(1, 4, "\x00\x00\x00*", "a+b")
	s.store(1, 5, "", "keyless")
	follower := s.ann.onTerminal("consume", "orders", "--key=ann", "--follow", "--count=4")
	follower.await("juice")
	s.admin.run("topics", "grow", "orders", "--partitions=3", "--yes")
	s.admin.piping("water\n").run("produce", "orders", "--key=ann", "--partition=2")
	want(t, "what was followed", sortedLines(follower.wantExit(0)), sortedLines("coffee\ntea\njuice\nwater\n"))

	s.wantValues("coffee juice tea water", "--key=ann")
	s.wantValues("juice tea water", "--key=ann", "--last=1")
	s.wantValues("coffee", "--key=ann", "--partition=0", "--count=1")
	s.wantValues("Teacake", "--key=anna", "--count=1")
	s.wantValues("a+b", "--key-base64=AAAAKg==")
	s.wantValues("keyless", "--key=")
	s.wantValues("tea", "--grep=tea")
	s.wantValues("Teacake tea", "--grep=(?i)^tea")
	s.wantValues("tea", "--grep=(?i)^tea", "--key=ann")
	s.wantValues("a+b", `--grep=\Qa+b`)

	stdout, stderr, err := s.ann.try("consume", "orders", "--key=Ann")
	must(t, err)
	want(t, "a search in vain", []string{stdout, stderr}, []string{"", "Searched 1,507 records, and none matches.\n"})

	s.ann.env = append(s.ann.env, "SILT_KEY=ann") // This is silt produce's.
	s.wantValues("a+b juice keyless", "--partition=1")
	s.admin.run("topics", "create", "salaries")
	s.ann.wantFailure("No ACL allows this", "consume", "salaries", "--key=ann")
}

func TestCLIConsumesUntilEachKindOfPlace(t *testing.T) {
	s := newSearchScene(t)
	for hour := range 5 {
		s.store(0, hour, "ann", fmt.Sprint(hour))
	}
	s.store(1, 3, "bob", "other")
	s.wantValues("0 1 other", "--until=2")
	s.wantValues("1 2", "--from=1", "--until=3")
	s.wantValues("4", "--from=4", "--until=100")
	s.wantValues("", "--until=start")
	s.wantValues("0 1 2", "--until=2020-01-31 03:00")
	s.wantValues("1 2", "--until=2020-01-31 03:00", "--last=2")
	s.wantValues("2 3", "--from=2020-01-31 02:00", "--until=2020-01-31 03:30", "--key=ann")
	s.wantValues("0 1 2 3 4 other", "--until=7d")
	s.wantValues("0 1 2", "--group=billing", "--until=2020-01-31 03:00")
	s.wantValues("3 4 other", "--group=billing")

	for _, wrong := range [][]string{
		{"a time is written as", "--until=1580428800"},
		{"the older place comes first", "--from=1h", "--until=2h"},
		{"--until or --follow", "--until=2", "--follow"},
		{"excludes --until", "--until=2", "--share-group=workers"},
		{"would lose the records", "--key=ann", "--group=billing"},
		{"would lose the records", "--grep=a", "--share-group=workers"},
		{"is not a regular expression", "--grep=(" + hostile},
		{"is not base64", "--key-base64=ann"},
	} {
		s.ann.wantFailure(wrong[0], append([]string{"consume", "orders"}, wrong[1:]...)...)
	}
}

func TestCLIShowsTheProgressOfALongSearchOnlyOnATerminal(t *testing.T) {
	s := newSearchScene(t)
	const records = 4000 // They take several fetches.
	s.fill(records)
	// The search is made long by a reader that is slow to begin. The first byte shows that the search has begun.
	const slowly = `"$0" consume orders --key filler | { dd bs=1 count=1 2>/dev/null; sleep 1; cat; } | wc -l`
	want(t, "the output without a terminal", strings.TrimSpace(s.ann.runScript(slowly)), fmt.Sprint(records))

	screen := s.ann.startOnTerminal(s.ann.script(slowly)).wantExit(0)
	wantText(t, screen, "Searching", "%")
	want(t, "what is left on the line", strings.TrimSpace(screen[strings.LastIndex(screen, "\r"):]), fmt.Sprint(records))
}

func TestCLIStopsFetchingAPartitionThatHasReachedItsEnd(t *testing.T) {
	s := newSearchScene(t)
	const long = 12 // So many fetches, since each takes one of these records from a partition.
	value := strings.Repeat(".", 600<<10)
	s.store(0, 0, "ann", "early")
	for range long {
		s.store(0, 2, "late", value)
		s.store(1, 0, "early", value)
	}
	s.wantValues("early", "--key=ann", "--until=2020-01-31 01:00")
	fetched := totalsOf(s.admin.top(1, "--principal=ann").Topics)["orders"].Fetch.Records
	if fetched < long || fetched > long+long/2 {
		t.Fatalf("%v records were fetched, of which %d are in the range", fetched, long+1)
	}
}
