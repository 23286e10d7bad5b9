package topicconfig_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/configdef"
	"github.com/silt/silt/internal/topicconfig"
)

func TestEveryDescribedDefaultCanBeSetUnchanged(t *testing.T) {
	var names []string
	raw, want := map[string]*string{}, topicconfig.Overrides{}
	for _, entry := range topicconfig.Overrides(nil).Describe() {
		if entry.Source != kmsg.ConfigSourceDefaultConfig || entry.Documentation == "" {
			t.Errorf("got %+v, want a documented default", entry)
		}
		names = append(names, entry.Name)
		raw[entry.Name], want[entry.Name] = &entry.Value, entry.Value
	}
	if len(names) != 37 || !slices.IsSorted(names) {
		t.Errorf("got %v, want Kafka's 37 names in order", names)
	}
	if got, err := topicconfig.New(raw); err != nil || !maps.Equal(got, want) {
		t.Errorf("got %v (%v), want %v", got, err, want)
	}
}

func find(o topicconfig.Overrides, name string) (configdef.Entry, bool) {
	for _, entry := range o.Describe() {
		if entry.Name == name {
			return entry, true
		}
	}
	return configdef.Entry{}, false
}

func TestOverrideIsDescribedAheadOfItsDefault(t *testing.T) {
	entry, _ := find(topicconfig.Overrides{"max.message.bytes": "9"}, "max.message.bytes")
	want := []configdef.Synonym{
		{Name: "max.message.bytes", Value: "9", Source: kmsg.ConfigSourceDynamicTopicConfig},
		{Name: "message.max.bytes", Value: "1048588", Source: kmsg.ConfigSourceDefaultConfig},
	}
	if entry.Value != "9" || entry.Source != want[0].Source || entry.Type != kmsg.ConfigTypeInt ||
		!slices.Equal(entry.Synonyms, want) {
		t.Errorf("got %+v", entry)
	}
}

func TestDurabilityIsDescribedOnlyWhereSet(t *testing.T) {
	if _, described := find(nil, "durability"); described {
		t.Error("described by default")
	}
	if entry, _ := find(topicconfig.Overrides{"durability": "object"}, "durability"); entry.Value != "object" {
		t.Errorf("got %+v", entry)
	}
}
