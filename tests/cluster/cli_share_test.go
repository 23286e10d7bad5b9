package cluster

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestCLITakesEachRecordOfAQueueOnce(t *testing.T) {
	g := newCluster(t).start()
	g.connect().createTopic("orders", 1)
	g.begin("first", "a", "b", "c")(kgo.TryCommit)
	g.begin("second", "x")(kgo.TryAbort)
	sh, take := g.shell(), []string{"consume", "orders", "--share-group=packers"}
	sh.wantOutput("a\n", append(take, "--count=1")...)
	sh.wantOutput("b\nc\n", take...)
	sh.wantOutput("", take...)
	wantRow(t, sh.run("groups"), "packers", "share", "Empty", "0", "0")

	// The group's own config decides what it reads.
	sh.run("groups", "reset", "packers", "--to=start", "--yes")
	out, note, err := sh.try(append(take, "--isolation=read_uncommitted")...)
	must(t, err)
	want(t, "the records after a reset", out, "a\nb\nc\n")
	wantText(t, note, "overrides --isolation")
}

func TestCLIKeepsTheConfigsOfANewShareGroupAndRefusesOtherGroups(t *testing.T) {
	g := newCluster(t).start()
	client, sh := g.connect(), g.shell()
	client.createTopic("orders", 1)
	g.begin("first", "x")(kgo.TryAbort)
	client.configure(kmsg.ConfigResourceTypeGroupConfig, "packers", "share.isolation.level", "read_uncommitted")
	sh.wantOutput("x\n", "consume", "orders", "--share-group=packers")

	sh.run("groups", "reset", "billing", "--topic=orders", "--to=end", "--yes")
	sh.wantFailure("is a classic group", "consume", "orders", "--share-group=billing")
	sh.wantFailure("not a share group", "groups", "reset", "billing", "--share", "--to=end", "--yes")
	sh.wantFailure("there is no topic", "consume", "missing", "--share-group=packers")
	sh.wantFailure("needs a name", "consume", "orders", "--share-group=")
	for _, flag := range []string{"--group=billing", "--from=start", "--last=1", "--partition=0"} {
		sh.wantFailure("--share-group excludes", "consume", "orders", "--share-group=packers", flag)
	}
}

func TestCLIAcceptsOnlyWhatThePipesReaderTook(t *testing.T) {
	g := newCluster(t).start()
	g.connect().wantStored(g.connect().createTopic("orders", 1), batchOf("a", "b", "c"), 0)
	sh := g.shell()
	consume := sh.command("consume", "orders", "--share-group=packers", "--follow")
	var notes strings.Builder
	consume.Stderr = &notes
	pipe, err := consume.StdoutPipe()
	must(t, err)
	must(t, consume.Start())
	_, err = io.ReadFull(pipe, make([]byte, len("a\n")))
	must(t, err)
	if runtime.GOOS == "linux" { // Only on Linux can a writer see that its pipe still has lines.
		must(t, consume.Process.Signal(os.Interrupt))
	} else {
		must(t, pipe.Close())
	}
	must(t, consume.Wait())
	wantText(t, notes.String(), "are released")

	reader, closed, err := os.Pipe()
	must(t, err)
	must(t, reader.Close())
	defer closed.Close()
	unread := sh.command("consume", "orders", "--share-group=packers")
	unread.Stdout = closed
	must(t, unread.Run())
	sh.wantOutput("a\nb\nc\n", "consume", "orders", "--share-group=packers")
}

func TestCLIShowsAndResetsAShareGroup(t *testing.T) {
	g := newCluster(t).start()
	g.storeHours()
	sh := g.shell()
	wantText(t, sh.run("groups", "reset", "packers", "--share", "--topic=hours", "--to=2", "--yes"), "this creates it")
	wantRow(t, sh.run("groups"), "packers", "share", "Empty", "0", "3")
	wantRow(t, sh.run("groups", "describe", "packers"), "hours", "0", "2", "5", "3", "0")

	member := sh.onTerminal("consume", "hours", "--share-group=packers", "--follow", "--isolation=read_uncommitted")
	member.await("4\n")
	eventually(t, "the acceptance", func() bool { return decoded[shownLag](sh, "groups", "lag", "packers").Partitions[0].Committed == 5 })
	shown := decoded[shownLag](sh, "groups", "lag", "packers")
	want(t, "the member", fmt.Sprint(shown.Members[0].Client, " ", shown.Members[0].Partitions), "silt 3")
	wantRow(t, sh.run("groups", "lag", "packers"), "hours", "0", "5", "5", "0", "1")
	sh.wantFailure("is active", "groups", "reset", "packers", "--to=start", "--yes")
	must(t, member.cmd.Process.Signal(os.Interrupt))
	want(t, "the screen", member.wantExit(0), "2\n3\n4\n")

	wantRow(t, sh.run("groups", "reset", "packers", "--to=start", "--yes"), "hours", "0", "5", "0")
	wantRow(t, sh.run("groups"), "packers", "share", "Empty", "0", "6")
}

func TestCLIRenewsShortLocksWhileItsOutputIsNotRead(t *testing.T) {
	g := newCluster(t).start()
	admin := g.connect()
	admin.wantStored(admin.createTopic("orders", 1), batchOf(strings.Repeat("more than a pipe holds ", 20_000)), 0)
	events := func(name string) int { return g.metric(`silt_share_records_total{event="` + name + `"}`) }
	attempt := 0
	eventually(t, "two renewals", func() bool { // A busy machine can miss so short a lock, so each attempt has a new group.
		attempt++
		group, expired := fmt.Sprint("packers-", attempt), events("expired")
		admin.configure(kmsg.ConfigResourceTypeGroupConfig, group, "share.record.lock.duration.ms", "2000")
		consume := g.shell().command("consume", "orders", "--share-group", group)
		_, err := consume.StdoutPipe()
		must(t, err)
		must(t, consume.Start())
		eventually(t, "the lock to be renewed or lost", func() bool { return events("renewed") >= 2 || events("expired") > expired })
		must(t, consume.Process.Kill())
		_ = consume.Wait()
		return events("renewed") >= 2
	})
}
