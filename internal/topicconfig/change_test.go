package topicconfig_test

import (
	"maps"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/configdef"
	"github.com/silt/silt/internal/topicconfig"
)

func set(name, value string) configdef.Change {
	return configdef.Change{Name: name, Op: kmsg.IncrementalAlterConfigOpSet, Value: &value}
}

func unset(name string) configdef.Change {
	return configdef.Change{Name: name, Op: kmsg.IncrementalAlterConfigOpDelete}
}

func add(name, items string) configdef.Change {
	return configdef.Change{Name: name, Op: kmsg.IncrementalAlterConfigOpAppend, Value: &items}
}

func subtract(name, items string) configdef.Change {
	return configdef.Change{Name: name, Op: kmsg.IncrementalAlterConfigOpSubtract, Value: &items}
}

func TestChangesBuildOnEachOther(t *testing.T) {
	const policy = "cleanup.policy"
	var o topicconfig.Overrides
	for i, step := range []struct {
		change configdef.Change
		want   topicconfig.Overrides
	}{
		{unset("unknown"), nil},
		{add(policy, "compact"), topicconfig.Overrides{policy: "delete,compact"}},
		{add(policy, "compact,"), topicconfig.Overrides{policy: "delete,compact"}},
		{subtract(policy, "absent,delete"), topicconfig.Overrides{policy: "compact"}},
		{subtract(policy, "compact"), topicconfig.Overrides{policy: ""}},
		{add(policy, "compact, delete"), topicconfig.Overrides{policy: "compact,delete"}},
		{set("retention.ms", "05"), topicconfig.Overrides{policy: "compact,delete", "retention.ms": "5"}},
		{unset(policy), topicconfig.Overrides{"retention.ms": "5"}},
	} {
		before := maps.Clone(o)
		got, err := o.Apply([]configdef.Change{step.change})
		if err != nil || !maps.Equal(got, step.want) {
			t.Fatalf("step %d: got %v (%v), want %v", i, got, err, step.want)
		}
		if !maps.Equal(o, before) {
			t.Fatalf("step %d changed the original to %v", i, o)
		}
		o = got
	}
}

func TestRefusesBadChanges(t *testing.T) {
	type changes = []configdef.Change
	for name, c := range map[string]struct {
		changes changes
		want    *kerr.Error
	}{
		"a name twice":       {changes{set("retention.ms", "1"), unset("retention.ms")}, kerr.InvalidRequest},
		"null value":         {changes{{Name: "retention.ms"}}, kerr.InvalidRequest},
		"unknown operation":  {changes{{Name: "retention.ms", Op: 7, Value: new("1")}}, kerr.InvalidRequest},
		"unknown name":       {changes{set("unknown", "1")}, kerr.InvalidConfig},
		"append to a number": {changes{add("retention.ms", "1")}, kerr.InvalidConfig},
		"unknown list":       {changes{subtract("unknown", "1")}, kerr.InvalidConfig},
		"invalid item":       {changes{add("cleanup.policy", "zip")}, kerr.InvalidConfig},
		"too many items":     {changes{add(throttled, strings.Repeat("1:1,", 9000))}, kerr.InvalidConfig},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := topicconfig.Overrides{}.Apply(c.changes)
			wantRefusal(t, err, c.want)
		})
	}
}
