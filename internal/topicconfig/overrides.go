// Package topicconfig knows the configs of a topic: their names, defaults, valid values and normal forms.
//
// It takes every name that Kafka does, even those without effect in Silt, because mirroring tools copy all of a
// topic's configs and give up on the topic if one is refused.
package topicconfig

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/configdef"
)

// Overrides are the configs that were set on a topic, in normal form. Nil means none.
// Names and values are bounded, printable ASCII.
type Overrides map[string]string

var schema = configdef.Schema{
	Resource:      "topic",
	Source:        kmsg.ConfigSourceDynamicTopicConfig,
	Definitions:   definitions,
	CheckTogether: checkCompactionLags,
}

// New validates the configs of a new topic. Every error is a *configdef.Error.
//
// New does not suit AlterConfigs, which must refuse a null value or a repeated name as an invalid request.
// For that request, call Apply on empty Overrides with every config as a SET.
func New(raw map[string]*string) (Overrides, error) { return schema.New(raw) }

// Apply returns a copy of o with all the changes made, or a *configdef.Error.
func (o Overrides) Apply(changes []configdef.Change) (Overrides, error) {
	return schema.Apply(o, changes)
}

// Describe lists the topic's configs, set or not, sorted by name.
func (o Overrides) Describe() []configdef.Entry { return schema.Describe(o) }

// checkCompactionLags checks the only rule that involves more than one config. Kafka's other such rules apply only with tiered storage.
func checkCompactionLags(s configdef.Schema, o map[string]string) error {
	if least, most := s.Number(o, minCompactionLagMs), s.Number(o, maxCompactionLagMs); least > most {
		return configdef.Refuse(kerr.InvalidConfig,
			"%s (%d) exceeds %s (%d)", minCompactionLagMs, least, maxCompactionLagMs, most)
	}
	return nil
}
