package configdef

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
	Synonyms      []Synonym // In order of precedence, highest first.
}

// Synonym is one source of a config's value: the override, or the broker config that gives the default.
type Synonym struct {
	Name, Value string
	Source      kmsg.ConfigSource
}

// Describe lists a resource's configs, set or not, sorted by name.
func (s Schema) Describe(overrides map[string]string) []Entry {
	entries := make([]Entry, 0, len(s.Definitions))
	for _, name := range slices.Sorted(maps.Keys(s.Definitions)) {
		def := s.Definitions[name]
		entry := Entry{
			Name:          name,
			Value:         s.Value(overrides, name),
			Type:          def.Kind.Type,
			Source:        kmsg.ConfigSourceDefaultConfig,
			Documentation: def.Doc,
		}
		if _, set := overrides[name]; set {
			entry.Source = s.Source
			entry.Synonyms = append(entry.Synonyms, Synonym{name, entry.Value, entry.Source})
		} else if def.OnlyWhereSet {
			continue
		}
		if def.BrokerName != "" {
			entry.Synonyms = append(entry.Synonyms, Synonym{def.BrokerName, def.Default, kmsg.ConfigSourceDefaultConfig})
		}
		entries = append(entries, entry)
	}
	return entries
}
