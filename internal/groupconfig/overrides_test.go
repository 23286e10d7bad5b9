package groupconfig_test

import (
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/configdef"
	"github.com/silt/silt/internal/groupconfig"
)

func set(name, value string) []configdef.Change {
	return []configdef.Change{{Name: name, Op: kmsg.IncrementalAlterConfigOpSet, Value: &value}}
}

func TestEveryDescribedDefaultCanBeSetUnchanged(t *testing.T) {
	var defaults groupconfig.Overrides
	entries := defaults.Describe()
	if len(entries) != 21 {
		t.Errorf("got %d configs, want Kafka's 21", len(entries))
	}
	for i, entry := range entries {
		if entry.Source != kmsg.ConfigSourceDefaultConfig || entry.Documentation == "" || len(entry.Synonyms) != 1 {
			t.Errorf("got %+v, want a documented default with a synonym", entry)
		}
		o, err := defaults.Apply(set(entry.Name, entry.Value))
		if got := o.Describe()[i]; err != nil || got.Value != entry.Value || got.Source != kmsg.ConfigSourceGroupConfig {
			t.Errorf("after setting %s: got %+v (%v)", entry.Name, got, err)
		}
	}
}

func TestRefusesInvalidValues(t *testing.T) {
	for name, values := range map[string][]string{
		"retention.ms":                       {"1"},
		"consumer.session.timeout.ms":        {"", "5999", "60001"},
		"consumer.heartbeat.interval.ms":     {"99", "15001"},
		"consumer.assignment.interval.ms":    {"-1", "15001"},
		"share.auto.offset.reset":            {"EARLIEST", "by_duration:PT"},
		"streams.rack.aware.assignment.tags": {"a,,b", "\xff"},
		"errors.deadletterqueue.topic.name":  {"a\x00b"},
	} {
		for _, value := range values {
			if _, err := (groupconfig.Overrides{}).Apply(set(name, value)); !errors.Is(err, kerr.InvalidConfig) {
				t.Errorf("%s=%q: got %v, want an invalid config", name, value, err)
			}
		}
	}
}

func TestHeartbeatMustStayBelowTheSessionTimeout(t *testing.T) {
	o := groupconfig.Overrides{"consumer.session.timeout.ms": "6000"}
	if _, err := o.Apply(set("consumer.heartbeat.interval.ms", "5999")); err != nil {
		t.Error(err)
	}
	if _, err := o.Apply(set("consumer.heartbeat.interval.ms", "6000")); !errors.Is(err, kerr.InvalidConfig) {
		t.Errorf("got %v, want an invalid config", err)
	}
}

func TestSettingsMixOverridesAndDefaults(t *testing.T) {
	want := groupconfig.Timing{
		SessionTimeout: 45 * time.Second, HeartbeatInterval: 100 * time.Millisecond, AssignmentInterval: time.Second,
	}
	if got := (groupconfig.Overrides{"consumer.heartbeat.interval.ms": "100"}).Settings().Timing; got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestAResetByDurationIsReadInEveryUnit(t *testing.T) {
	for value, want := range map[string]time.Duration{
		"PT0S": 0, "PT1H": time.Hour, "p2dt3m1.5s": 48*time.Hour + 3*time.Minute + 1500*time.Millisecond,
		"P99999999999999999999D": groupconfig.MaxResetAge,
	} {
		o, err := (groupconfig.Overrides{}).Apply(set("share.auto.offset.reset", "by_duration:"+value))
		if got := o.Settings().Share; err != nil || got.Reset != groupconfig.ByDuration || got.ResetAge != want {
			t.Errorf("%s: got %+v (%v), want an age of %v", value, got, err, want)
		}
	}
}
