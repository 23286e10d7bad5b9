package cluster

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestCLIProducesLinesHoweverTheyWereSaved(t *testing.T) {
	g := newCluster(t).start()
	sh, long := g.shell(), strings.Repeat("x", 900<<10)
	for topic, c := range map[string]struct {
		input  string
		values []string
	}{
		"crlf":     {"a\r\nb\r\n", []string{"a", "b"}},
		"unended":  {"a\nb", []string{"a", "b"}},
		"one-byte": {"a", []string{"a"}},
		"blank":    {"\n a \n\n", []string{"", " a ", ""}},
		"marked":   {"\ufeffé\n", []string{"é"}},
		"utf-16":   {"\xff\xfe\xe9\x00\r\x00\n\x00b\x00", []string{"é", "b"}},
		"joined":   {"\ufeffa\n\ufeff\ufeffb\ufeff\n\ufeff\r\n\ufeff", []string{"a", "b\ufeff", ""}},
		"joined16": {"\xff\xfea\x00\n\x00\xff\xfeb\x00", []string{"a", "b"}},
		"binary":   {"\xff\x00\r\x1b\n", []string{"\xff\x00\r\x1b"}},
		"long":     {long + "\nb\n", []string{long, "b"}},
		"nothing":  {"", nil},
	} {
		sh.piping(c.input).run("produce", topic)
		g.connect().wantLog(partition{topic, 0}, c.values...)
	}
	sh.piping("a\rb\r").wantFailure("carriage returns and no newline", "produce", "cr")
	sh.run("produce", "file", writeTemp(t, []byte("from a file")))
	g.connect().wantLog(partition{"file", 0}, "from a file")
	want(t, "an empty line's value", g.records("blank", 1)[0].Value, []byte{})
}

func TestCLIProducesKeysHeadersAndPartitions(t *testing.T) {
	g := newCluster(t).start("--default-partitions=8")
	sh := g.shell()
	sh.piping("paid\n").run("produce", "flags", "--key=ann", "--header", "a=1,2", "--header", "a==", "--partition=5")
	r := g.records("flags", 1)[0]
	want(t, "the key and partition", fmt.Sprintf("%s %d", r.Key, r.Partition), "ann 5")
	want(t, "the headers", r.Headers, []kgo.RecordHeader{{Key: "a", Value: []byte("1,2")}, {Key: "a", Value: []byte("=")}})

	sh.piping("ann\ttea\tmilk\n\nbob\t\n").run("produce", "keyed", `--key-separator=\t`)
	values := map[string]string{}
	for _, r := range g.records("keyed", 2) {
		values[string(r.Key)] = string(r.Value)
		want(t, "the partition of "+string(r.Key), int(r.Partition), kgo.StickyKeyPartitioner(nil).ForTopic("").Partition(r, 8))
	}
	want(t, "the values", values, map[string]string{"ann": "tea\tmilk", "bob": ""})
}

func TestCLISpreadsLinesWithoutKeys(t *testing.T) {
	const lines = 4000 // Several batches.
	g := newCluster(t).start("--default-partitions=8")
	g.shell().piping(strings.Repeat(strings.Repeat("x", 1000)+"\n", lines)).run("produce", "spread")
	used := map[int32]bool{}
	for _, r := range g.records("spread", lines) {
		used[r.Partition] = true
	}
	want(t, "more than one partition was used", len(used) > 1, true)
}

func TestCLIStopsAtABadLineAndKeepsThoseBefore(t *testing.T) {
	g := newCluster(t).start()
	sh := g.shell()
	const good = `{"value":"good"}`
	for i, c := range [][]string{
		{"line 2: it is too long", "good", strings.Repeat("x", 2<<20)},
		{"max.message.bytes", "good", strings.Repeat("x", 8<<20)},
		{`line 2: it has no ":"`, "k:good", "no key", "--key-separator=:"},
		{"line 2: invalid character", good, hostile, "--json"},
		{`unknown field "price"`, good, `{"price":1}`, "--json"},
		{"it has no value", good, `{"key":"k"}`, "--json"},
		{"array; jq -c '.[]'", good, "[" + good + "]", "--json"},
		{"array; jq -c '.[]'", good, "\ufeff [", "--json"},
		{"array; jq -c '.[]'", good, "[" + strings.Repeat(good+",", 1<<19) + good + "]", "--json"},
		{"does not end on this line", good, "{", "--json"},
		{"the record cannot be this number", good, "1", "--json"},
		{"half of a surrogate pair", good, `{"key":"\ud83d","value":""}`, "--json"},
		{"more follows", good, good + good, "--json"},
		{"the value must be a string", good, `{"value":{"price":1}}`, "--json"},
		{"illegal base64", good, `{"value":{"base64":"?"}}`, "--json"},
		{"not UTF-8", good, "{\"value\":\"\xff\"}", "--json"},
		{"not a time", good, `{"value":"","timestamp":"9999-01-01T00:00:00Z"}`, "--json"},
		{"pass --partition", good, `{"value":"","partition":1}`, "--json"},
	} {
		topic := fmt.Sprint("topic-", i)
		sh.piping(c[1]+"\n"+c[2]+"\n"+c[1]+"\n").wantFailure(c[0], append([]string{"produce", topic}, c[3:]...)...)
		g.connect().wantLog(partition{topic, 0}, "good")
	}

	sh.run("topics", "create", "large", "--config=max.message.bytes=3000000")
	sh.piping(strings.Repeat("x", 2<<20)).run("produce", "large")
	want(t, "the bytes of a record that the topic allows", len(sh.run("consume", "large")), 2<<20+1)
	sh.run("topics", "create", "compacted", "--config=cleanup.policy=compact")
	sh.piping("no key\n").wantFailure("which a compacted topic needs", "produce", "compacted")
}

func TestCLISendsATypedLineAtOnce(t *testing.T) {
	g := newCluster(t).start()
	client := g.connect()
	p := client.createTopic("chat", 1)
	for i, end := range []func(*terminal){
		func(tty *terminal) { tty.press("\x04") },
		func(tty *terminal) { must(t, tty.cmd.Process.Signal(os.Interrupt)) },
	} {
		tty := g.shell().onTerminal("produce", "chat")
		tty.press("a\n")
		eventually(t, "the record", func() bool { return client.head(p) == i+1 })
		end(tty)
		wantText(t, tty.wantExit(0), "Sent 1 record")
	}
}

func TestCLIGivesUpOnAClusterThatHasGone(t *testing.T) {
	g := newCluster(t).start()
	client := g.connect()
	p := client.createTopic("orders", 1)
	var complaints bytes.Buffer
	produce := g.shell().command("produce", "orders")
	input, err := produce.StdinPipe()
	must(t, err)
	produce.Stderr = &complaints
	must(t, produce.Start())
	_, err = io.WriteString(input, "stored\n")
	must(t, err)
	eventually(t, "the first record", func() bool { return client.head(p) == 1 })

	g.Kill()
	_, err = io.WriteString(input, "lost\n") // The input stays open, so nothing but the failure ends the command.
	must(t, err)
	_ = produce.Wait()
	want(t, "the exit status", produce.ProcessState.ExitCode(), 1)
	wantText(t, complaints.String(), "nothing was acknowledged for 30s", "Not acknowledged")
}

func TestCLITakesBackTheJSONThatItPrints(t *testing.T) {
	g := newCluster(t).start()
	sh, then := g.shell(), time.UnixMilli(someTime+1)
	g.connect().createTopic("original", 2)
	g.connect().createTopic("copy", 2)
	records := []*kgo.Record{
		{},
		{Key: []byte{}, Value: []byte{}},
		{Key: []byte("\xff\x00"), Value: []byte(hostile + "\xc3")},
		{Key: []byte(hostile), Value: []byte(`{"base64":"<日本\ufffd>"}`), Headers: []kgo.RecordHeader{
			{Key: "a"}, {Key: "a", Value: []byte{}}, {Key: "\xfe", Value: []byte("\xfd")},
		}},
	}
	for _, r := range records {
		r.Partition, r.Timestamp = 1, then
	}
	g.store("original", records...)

	printed := sh.run("consume", "original", "--json")
	wantHarmless(t, printed)
	wantText(t, printed, `{"topic":"original","partition":1,"offset":0,"timestamp":"2023-11-14T22:13:20.001Z","key":null,"value":null,"headers":[]}`+"\n")
	sh.piping(printed).run("produce", "copy", "--json")
	essence := func(r *kgo.Record) []any {
		return []any{r.Partition, r.Timestamp.UnixMilli(), r.Key, r.Value, append([]kgo.RecordHeader{}, r.Headers...)}
	}
	for i, copied := range g.records("copy", len(records)) {
		want(t, fmt.Sprint("record ", i), essence(copied), essence(records[i]))
	}
}

func TestCLICompressesOnlyWhenAsked(t *testing.T) {
	g := newCluster(t).start()
	line := strings.Repeat("tea ", 1000)
	sh := g.shell().piping(line)
	sh.run("produce", "default")
	want(t, "the default codec", g.records("default", 1)[0].Attrs.CompressionType(), 0)
	for number, codec := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
		sh.run("produce", codec, "--compression", codec)
		r := g.records(codec, 1)[0]
		want(t, "the number of "+codec, int(r.Attrs.CompressionType()), number)
		want(t, "the value", string(r.Value), line)
	}
}

func TestCLITakesAnEmptyVariableAsUnset(t *testing.T) {
	g := newCluster(t).start()
	sh := g.shell("SILT_CA=", "SILT_KEY=", "SILT_PARTITION=", "SILT_GROUP=", "SILT_JSON=", "SILT_ISOLATION=", "SILT_LOG_LEVEL=")
	sh.piping(`{"key":"ann","value":"tea"}`).run("produce", "orders", "--json")
	sh.wantOutput("ann:tea\n", "consume", "orders", "--key-separator=:")
}

func TestCLICopiesATopicAsTheDocsShow(t *testing.T) {
	g := newCluster(t).start()
	sh := g.shell("PATH=" + filepath.Dir(binary) + string(filepath.ListSeparator) + os.Getenv("PATH"))
	sh.run("topics", "create", "orders", "--partitions=3", "--config=cleanup.policy=compact;max.message.bytes=3000000")
	input := "large:" + strings.Repeat("x", 2<<20) + "\n"
	for key := range 30 {
		input += fmt.Sprintf(`%d:{"partition":1,"n":%[1]d}`+"\n", key)
	}
	sh.piping(input).run("produce", "orders", "--key-separator=:")

	_, section, _ := strings.Cut(string(readWhole(t, "../../docs/use/commands.md")), "### Copying a topic\n")
	section, _, _ = strings.Cut(section, "\n#")
	sh.runScript(strings.Join(regexp.MustCompile(`(?m)^    .*`).FindAllString(section, -1), "\n"))

	sh.wantOutput(sh.run("topics", "describe", "orders"), "topics", "describe", "copy")
	for _, topic := range []string{"copy", "wider"} {
		want(t, "the records of "+topic, slices.Equal(sortedLines(sh.run("consume", topic, "--key-separator=:")), sortedLines(input)), true)
	}
	for _, r := range g.records("wider", 31) {
		want(t, "the partition of "+string(r.Key), int(r.Partition), kgo.StickyKeyPartitioner(nil).ForTopic("").Partition(r, 12))
	}
	sh.run("topics", "create", "other", "--like=orders", "--config= cleanup.policy =delete")
	described := sh.run("topics", "describe", "other")
	wantRow(t, described, "cleanup.policy", "delete")
	wantRow(t, described, "max.message.bytes", "3000000")
	sh.wantFailure(`there is no topic "absent"`, "topics", "create", "another", "--like=absent")
}
