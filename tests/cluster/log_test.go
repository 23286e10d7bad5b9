package cluster

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// logLevels returns the level of each line of a log, all of which must be JSON.
func logLevels(t *testing.T, log string) (levels []string) {
	t.Helper()
	wantHarmless(t, log)
	for line := range strings.Lines(log) {
		var entry struct{ Time, Level, Msg string }
		if err := json.Unmarshal([]byte(line), &entry); err != nil || entry.Time == "" || entry.Msg == "" {
			t.Fatalf("%q is not a log's line in JSON: %v", line, err)
		}
		levels = append(levels, entry.Level)
	}
	return levels
}

func TestServersLogNothingButJSON(t *testing.T) {
	c := newCluster(t)
	env := []string{"SILT_POSTGRES=" + c.postgres, "SILT_BUCKET=" + c.bucket, "SILT_HTTP=127.0.0.1:0", "SILT_LOG_FORMAT= JSON\r\n"}
	g, addr := startSilt(t, regexp.MustCompile(`"msg":"gateway ready".*"kafka":"([^"]+)"`), env,
		"gateway", saslListener, "--admin-password", adminPassword, "--log-level=debug")
	compactor, _ := startSilt(t, regexp.MustCompile(`"msg":"compactor ready"`), env, "compactor", "--undelete-window=7d")
	connect(t, addr[0]).wantRefused(asPlain("admin", "wrong"))
	must(t, compactor.Stop(waitTimeout))
	must(t, g.Stop(waitTimeout))
	wantText(t, g.Log(), `"msg":"a login failed"`)
	want(t, "lines at INFO", slices.Contains(logLevels(t, g.Log()+compactor.Log()), "INFO"), true)

	// A gateway that cannot start, for a wrong flag or otherwise, says so in JSON too.
	sh := shell{t: t, env: env[:3]}
	for _, args := range [][]string{{"--cache-bytes=lots"}, {"--listen=127.0.0.1:0", "--zone-file=absent"}} {
		_, stderr, err := sh.try(slices.Concat([]string{"gateway"}, args, []string{"--log-format", "json"})...)
		want(t, "a failure", err != nil, true)
		want(t, "the levels", logLevels(t, stderr), []string{"ERROR"})
	}
	sh.wantFailure("is not text or json", "compactor", "--log-format=xml")
	sh.wantFailure("is not debug, info, warn or error", "compactor", "--log-level=loud")
}

func TestDevPrintsNoWelcomeAmongJSON(t *testing.T) {
	dev, addr := startSilt(t, regexp.MustCompile(`"msg":"gateway ready".*"kafka":"([^"]+)"`), nil,
		"dev", "--data", devFolder(t), "--listen=127.0.0.1:0", "--http=127.0.0.1:0", "--log-format=json")
	connect(t, addr[0]).createTopic("orders", 1)
	must(t, dev.Stop(waitTimeout))
	logLevels(t, dev.Log())
}

func TestTheLogLevelLeavesOutLesserLines(t *testing.T) {
	dev, _ := startDev(t, devFolder(t), "--log-level=Warning")
	must(t, dev.Stop(waitTimeout))
	want(t, "lines at INFO in "+dev.Log(), strings.Contains(dev.Log(), "level=INFO"), false)
}
