//go:build deploy

package deploy

import (
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.yaml.in/yaml/v3"

	"github.com/silt/silt/internal/testkit/pgtest"
	"github.com/silt/silt/internal/testkit/silttest"
)

const (
	alertsFile    = "deploy/chart/monitoring/alerts.yaml"
	dashboardFile = "deploy/chart/monitoring/dashboard.json"
)

type alert struct{ Alert, Expr string }

func alerts(t *testing.T) []alert { return parseAlerts(t, read(t, inRepo(alertsFile))) }

func parseAlerts(t *testing.T, text string) (all []alert) {
	t.Helper()
	var file struct{ Groups []struct{ Rules []alert } }
	must(t, yaml.Unmarshal([]byte(text), &file))
	for _, group := range file.Groups {
		all = append(all, group.Rules...)
	}
	want(t, "there are alerts", len(all) > 0, true)
	return all
}

func dashboardQueries(t *testing.T) (queries []string) {
	t.Helper()
	text := read(t, inRepo(dashboardFile))
	for _, panel := range decode[struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}](t, text).Panels {
		for _, target := range panel.Targets {
			queries = append(queries, strings.ReplaceAll(target.Expr, "$__rate_interval", "1m"))
		}
	}
	want(t, "queries outside folded rows", len(queries), strings.Count(text, `"expr"`))
	return append(queries, regexp.MustCompile(`label_values\((\w+)`).FindStringSubmatch(text)[1])
}

func wantValidQueries(t *testing.T, queries ...string) {
	t.Helper()
	rules := "groups:\n- name: queries\n  rules:\n"
	for i, query := range queries {
		rules += fmt.Sprintf("  - {record: query_%d, expr: %q}\n", i, query)
	}
	output(t, tool(t, "promtool", "check", "rules", write(t, "rules.yaml", rules)))
}

func TestDashboardQueriesAreValid(t *testing.T) {
	t.Parallel()
	wantValidQueries(t, dashboardQueries(t)...)
}

func TestEachAlertFiresWhenItShouldAndIsInTheManual(t *testing.T) {
	t.Parallel()
	output(t, tool(t, "promtool", "check", "rules", inRepo(alertsFile)))
	output(t, tool(t, "promtool", "test", "rules", "testdata/alerts.yaml"))
	cases, manual := read(t, "testdata/alerts.yaml"), read(t, inRepo("docs/operate/operations.md"))
	for _, a := range alerts(t) {
		want(t, a.Alert+" has a case", strings.Contains(cases, `alertname="`+a.Alert+`"`), true)
		want(t, a.Alert+" is in the manual", strings.Contains(manual, "| `"+a.Alert+"` |"), true)
	}
}

func TestEveryMetricOfTheAlertsAndTheDashboardExists(t *testing.T) {
	t.Parallel()
	cfg := silttest.Config{Binary: binary, Postgres: pgtest.Database(t), Bucket: "file://" + t.TempDir()}
	compactor, err := silttest.StartCompactor(t.Context(), cfg)
	must(t, err)
	t.Cleanup(compactor.Kill)
	processes, address := []*silttest.Process{compactor}, ""
	for range 2 {
		cfg.Args = []string{"--spool", t.TempDir(), "--group-initial-delay=0s"}
		gateway, err := silttest.StartGateway(t.Context(), cfg)
		must(t, err)
		t.Cleanup(gateway.Kill)
		processes, address = append(processes, gateway.Process), gateway.Addr()
	}
	processes = append(processes, startSource(t, nil).startMirror(t, cfg))

	// Some series appear only with the first use, error or dropped connection, so cause one of each.
	awaitGateways(t, []string{"", ""}, kgo.SeedBrokers(address))
	topic := roundTrip(t, kgo.SeedBrokers(address))
	_, err = kadm.NewClient(newClient(t, kgo.SeedBrokers(address))).CreateTopic(waitContext(t), 1, -1, nil, topic)
	want(t, "a topic is created twice", err == nil, false)
	processes = append(processes, startTables(t, cfg))
	awaitTable(t, topic, processes[1].HTTP(), kgo.SeedBrokers(address))
	conn, err := net.Dial("tcp", address)
	must(t, err)
	defer conn.Close()
	_, err = conn.Write([]byte("GET / HTTP/1.1\r\n\r\n"))
	must(t, err)

	queries := dashboardQueries(t)
	for _, a := range alerts(t) {
		queries = append(queries, a.Expr)
	}
	var served series
	eventually(t, func() (missing error) {
		var pages []string
		for _, p := range processes {
			page, err := p.Get(t.Context(), "/metrics")
			must(t, err)
			pages = append(pages, string(page))
		}
		served = parseSeries(pages...)
		for _, query := range queries {
			missing = errors.Join(missing, served.answers(query))
		}
		return missing
	})
	for _, wrong := range []string{
		`silt_connections / silt_nothing`, `silt_chunks_total{durable="tape"}`, `silt_chunks_total{kind=~"a|b"}`, `sum by (kind) (silt_chunks_total)`,
	} {
		want(t, wrong+" passes", served.answers(wrong) == nil, false)
	}
}

// series has the labels of each metric's series, as they are written: {a="b",c="d"}.
type series map[string][]string

var (
	sample   = regexp.MustCompile(`(?m)^(\w+)(\{.*\})? `)
	grouping = regexp.MustCompile(`\bby \(([^)]*)\)`)
	// This also matches functions and ranges, so that they are not taken for metrics.
	selector = regexp.MustCompile(`\[[\w:]+\]|([a-z_]\w*)(\(|\{[^}]*\})?`)
	matcher  = regexp.MustCompile(`(\w+)(=|=~|!=|!~)("[^"]*")`)
)

func parseSeries(pages ...string) series {
	s := series{}
	for _, m := range sample.FindAllStringSubmatch(strings.Join(pages, "\n"), -1) {
		s[m[1]] = append(s[m[1]], m[2])
	}
	return s
}

// answers returns an error if a query uses a metric, a label or a label's value that no process serves.
func (s series) answers(query string) error {
	var used []string
	for _, m := range selector.FindAllStringSubmatch(grouping.ReplaceAllString(query, ""), -1) {
		name, labels := m[1], m[2]
		if labels == "(" || slices.Contains([]string{"", "sum", "max", "min", "count", "or", "and", "unless"}, name) {
			continue
		}
		if s[name] == nil {
			return fmt.Errorf("%s: there is no %s", query, name)
		}
		used = append(used, s[name]...)
		for _, m := range matcher.FindAllStringSubmatch(labels, -1) {
			if !hasLabel(s[name], m[1], map[string]string{"=": m[3]}[m[2]]) {
				return fmt.Errorf("%s: %s has no %s", query, name, m[0])
			}
		}
	}
	for _, m := range grouping.FindAllStringSubmatch(query, -1) {
		for label := range strings.SplitSeq(m[1], ", ") {
			if !hasLabel(used, label, "") {
				return fmt.Errorf("%s: nothing has the label %s", query, label)
			}
		}
	}
	return nil
}

// hasLabel reports whether one of the series has the label with that value, or with any value if quotedValue
// is empty. The label job always counts as present, because Prometheus adds it.
func hasLabel(series []string, name, quotedValue string) bool {
	return name == "job" || slices.ContainsFunc(series, regexp.MustCompile(`[{,]`+regexp.QuoteMeta(name+"="+quotedValue)).MatchString)
}
