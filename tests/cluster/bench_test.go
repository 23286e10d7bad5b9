package cluster

import (
	"encoding/json"
	"fmt"
	"regexp"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	generator "github.com/silt/silt/internal/load"
	"github.com/silt/silt/internal/testkit/authtest"
	"github.com/silt/silt/internal/testkit/child"
)

type benchFigures struct {
	Records int64
	P50     float64 `json:"p50_ms"`
	Max     float64 `json:"max_ms"`
}

func (c *client) wantNoTopic(name string) {
	c.t.Helper()
	wantCode(c.t, c.describe(name).ErrorCode, kerr.UnknownTopicOrPartition)
}

func TestBenchReadsAllThatItSentAndLeavesNoTopic(t *testing.T) {
	c, ca := newCluster(t), authtest.NewAuthority(t)
	g := c.startWithLogins(serving(ca.Issue(named("gateway")), "--listen=sasl_ssl://127.0.0.1:0")...)
	bench := silt(t.Context(), []string{"SILT_PASSWORD=" + adminPassword + "\r\n"}, "bench", "-b", " "+g.listener(1)+" ,", "--ca", ca.File,
		"--user=admin", "--mechanism=scram-sha-256", "--topic=trial", "--config", "durability = object", "--duration=1s", "--rate=200", "--json")
	bench.Stderr = t.Output()
	out, err := bench.Output()
	must(t, err)
	var report struct{ Acknowledged, Read benchFigures }
	must(t, json.Unmarshal(out, &report))
	sent := report.Acknowledged
	if sent.Records < 1 || sent.Records > 201 || sent.P50 <= 0 || sent.P50 > sent.Max {
		t.Errorf("these are not the figures of a second at 200 records: %s", out)
	}
	want(t, "the records read", report.Read.Records, sent.Records)
	g.loggedIn(asAdmin).wantNoTopic("trial")
}

func TestALoadNoticesARecordThatItDidNotSend(t *testing.T) {
	g := newCluster(t).start("--default-partitions=2")
	g.shell().piping("a:1\nb:2\nd:3\n").run("produce", "counted", "--key-separator=:")
	must(t, generator.CheckLength(t.Context(), g.newFranz(), "counted", 3))
	wantText(t, fmt.Sprint(generator.CheckLength(t.Context(), g.newFranz(), "counted", 2)), "holds 3 records, but 2 were sent")
}

func TestAnInterruptedBenchGivesItsFiguresAndLeavesNoTopic(t *testing.T) {
	g := newCluster(t).start()
	bench, err := child.Start(silt(t.Context(), nil, "bench", "-b", g.Addr(), "--topic=trial", "--duration=1h", "--rate=100"))
	must(t, err)
	t.Cleanup(bench.Kill)
	_, err = bench.AwaitLog(t.Context(), regexp.MustCompile(`s  acknowledged +[1-9]`))
	must(t, err)
	must(t, bench.Stop(waitTimeout))
	wantText(t, bench.Log(), "p99.9 ms", " read ")
	g.connect().wantNoTopic("trial")
}

func TestBenchSaysWhatIsWrongAndSparesATopicThatExists(t *testing.T) {
	g := newCluster(t).startWithLogins("--listen=127.0.0.1:0")
	admin := g.loggedIn(asAdmin)
	p := admin.createTopic("orders", 1)
	admin.wantStored(p, batchOf("precious"), 0)
	guarded, open := "--brokers="+g.listener(0), "--brokers="+g.listener(1)
	for complaint, args := range map[string][]string{
		"give --topic a new name":    {open, "--topic=orders"},
		"sometimes":                  {open, "--config=durability=sometimes"},
		"from 1 to 976 KiB":          {open, "--record-bytes=1GiB"},
		"no protocol before it":      {"--brokers=ssl://" + g.listener(1)},
		"whether they need --tls":    {open, "--tls"},
		"has no PEM certificate":     {open, "--ca", writeTemp(t, []byte("text"))},
		"need --tls or --user":       {guarded},
		"the login was refused":      {guarded, "--user=admin", "--password=wrong"},
		"both --user and --password": {guarded, "--user=admin"},
		`or PLAIN, not "kerberos"`:   {guarded, "--user=admin", "--password=wrong", "--mechanism=kerberos"},
	} {
		out, err := silt(t.Context(), nil, append([]string{"bench"}, args...)...).CombinedOutput()
		if wantText(t, string(out), complaint); err == nil {
			t.Errorf("%q succeeded", args)
		}
	}
	admin.wantLog(p, "precious")
}
