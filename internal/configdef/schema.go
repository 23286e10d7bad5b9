// Package configdef validates, changes and describes the configs of any kind of Kafka resource.
//
// A resource's overrides are the configs that were set on it, by name and in normal form. Nil means none.
package configdef

import (
	"maps"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Schema is all the configs of one kind of resource.
type Schema struct {
	Resource    string            // Its name in messages, such as "topic".
	Source      kmsg.ConfigSource // The source that DescribeConfigs reports for an override.
	Definitions map[string]Definition

	// CheckTogether checks the rules that involve more than one config.
	CheckTogether func(s Schema, overrides map[string]string) error
}

// Definition is one config.
type Definition struct {
	Kind         Kind
	Default      string
	BrokerName   string // The broker config that Kafka lists as the default's synonym, if any.
	Doc          string
	OnlyWhereSet bool // Describe leaves the config out unless it has an override.
}

// New validates the configs of a new resource. Every error is an *Error.
func (s Schema) New(raw map[string]*string) (map[string]string, error) {
	overrides := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(raw)) { // Sorted, so that the same request gets the same error.
		if raw[name] == nil {
			return nil, Refuse(kerr.InvalidConfig, "%s config %.100q cannot be null", s.Resource, name)
		}
		if err := s.set(overrides, name, *raw[name]); err != nil {
			return nil, err
		}
	}
	if err := s.CheckTogether(s, overrides); err != nil {
		return nil, err
	}
	return overrides, nil
}

func (s Schema) set(overrides map[string]string, name, value string) error {
	def, known := s.Definitions[name]
	if !known {
		return Refuse(kerr.InvalidConfig, "unknown %s config %.100q", s.Resource, name)
	}
	normal, err := def.Kind.normalize(value)
	if err != nil {
		return Refuse(kerr.InvalidConfig, "invalid value %.100q for %s: %v", value, name, err)
	}
	overrides[name] = normal
	return nil
}

// Value is the override, or else the default.
func (s Schema) Value(overrides map[string]string, name string) string {
	if value, set := overrides[name]; set {
		return value
	}
	return s.Definitions[name].Default
}

// Number is the Value of a config that is a whole number.
func (s Schema) Number(overrides map[string]string, name string) int64 {
	n, _ := strconv.ParseInt(s.Value(overrides, name), 10, 64) // A value in normal form always parses.
	return n
}
