// Package topicconfig knows the configs of a topic: their names, defaults, valid values and normal forms.
//
// It takes every name that Kafka does, even those without effect in Silt, because mirroring tools copy all of a
// topic's configs and give up on the topic if one is refused.
package topicconfig

import (
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Overrides are the configs that were set on a topic, in normal form. Nil means none.
// Names and values are bounded, printable ASCII.
type Overrides map[string]string

// Error is why configs were refused, in the terms of a Kafka response.
type Error struct {
	Code    *kerr.Error
	Message string
}

func (e *Error) Error() string { return e.Message }

// Unwrap lets errors.Is match the code.
func (e *Error) Unwrap() error { return e.Code }

func refuse(code *kerr.Error, format string, args ...any) error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// New validates the configs of a new topic. Every error is an *Error.
//
// The AlterConfigs request differs: it refuses a null value and a repeated name as an invalid request.
// Apply on empty Overrides, with every config as a SET, does that.
func New(raw map[string]*string) (Overrides, error) {
	o := Overrides{}
	for _, name := range slices.Sorted(maps.Keys(raw)) { // Sorted, so that the same request gets the same error.
		if raw[name] == nil {
			return nil, refuse(kerr.InvalidConfig, "topic config %.100q cannot be null", name)
		}
		if err := o.set(name, *raw[name]); err != nil {
			return nil, err
		}
	}
	if err := o.checkTogether(); err != nil {
		return nil, err
	}
	return o, nil
}

func (o Overrides) set(name, value string) error {
	def, known := definitions[name]
	if !known {
		return refuse(kerr.InvalidConfig, "unknown topic config %.100q", name)
	}
	normal, err := def.kind.normalize(value)
	if err != nil {
		return refuse(kerr.InvalidConfig, "invalid value %.100q for %s: %v", value, name, err)
	}
	o[name] = normal
	return nil
}

// checkTogether holds the rules that span configs. Kafka's others apply only with tiered storage.
func (o Overrides) checkTogether() error {
	if least, most := o.number(minCompactionLagMs), o.number(maxCompactionLagMs); least > most {
		return refuse(kerr.InvalidConfig, "%s (%d) exceeds %s (%d)", minCompactionLagMs, least, maxCompactionLagMs, most)
	}
	return nil
}

// value is the override, or else the default.
func (o Overrides) value(name string) string {
	if value, set := o[name]; set {
		return value
	}
	return definitions[name].byDefault
}
