package topicconfig

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Entry is one config as DescribeConfigs reports it.
type Entry struct {
	Name, Value   string
	Type          kmsg.ConfigType
	Source        kmsg.ConfigSource
	Documentation string
	Synonyms      []Synonym // The strongest first.
}

// Synonym is one of the places that a config's value can come from.
type Synonym struct {
	Name, Value string
	Source      kmsg.ConfigSource
}

// Describe lists the topic's configs, set or not, sorted by name.
func (o Overrides) Describe() []Entry {
	entries := make([]Entry, 0, len(definitions))
	for _, name := range sortedNames {
		def := definitions[name]
		entry := Entry{
			Name:          name,
			Value:         o.value(name),
			Type:          def.kind.configType,
			Source:        kmsg.ConfigSourceDefaultConfig,
			Documentation: def.doc,
		}
		if _, set := o[name]; set {
			entry.Source = kmsg.ConfigSourceDynamicTopicConfig
			entry.Synonyms = append(entry.Synonyms, Synonym{name, entry.Value, entry.Source})
		} else if def.onlyWhereSet {
			continue
		}
		if def.brokerName != "" {
			entry.Synonyms = append(entry.Synonyms, Synonym{def.brokerName, def.byDefault, kmsg.ConfigSourceDefaultConfig})
		}
		entries = append(entries, entry)
	}
	return entries
}

var sortedNames = slices.Sorted(maps.Keys(definitions))
