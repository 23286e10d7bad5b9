// Package groupconfig knows the configs of a group: their names, defaults and valid values.
//
// It takes every name that Kafka does, even those without effect in Silt, so that tools made for Kafka keep working.
package groupconfig

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/configdef"
)

// Overrides are the configs that were set on a group, in normal form. Nil means none.
// Names and values are bounded, printable ASCII.
type Overrides map[string]string

var schema = configdef.Schema{
	Resource:      "group",
	Source:        kmsg.ConfigSourceGroupConfig,
	Definitions:   definitions,
	CheckTogether: checkHeartbeat,
}

// Apply returns a copy of o with all the changes made, or a *configdef.Error.
func (o Overrides) Apply(changes []configdef.Change) (Overrides, error) {
	return schema.Apply(o, changes)
}

// Describe lists the group's configs, set or not, sorted by name.
func (o Overrides) Describe() []configdef.Entry { return schema.Describe(o) }

// checkHeartbeat checks that the heartbeat interval of each kind of group is less than its session timeout.
func checkHeartbeat(s configdef.Schema, o map[string]string) error {
	for _, kind := range []string{"consumer", "share", "streams"} {
		if heartbeat, session := s.Number(o, kind+heartbeatIntervalMs), s.Number(o, kind+sessionTimeoutMs); heartbeat >= session {
			return configdef.Refuse(kerr.InvalidConfig,
				"%s (%d) must be less than %s (%d)", kind+heartbeatIntervalMs, heartbeat, kind+sessionTimeoutMs, session)
		}
	}
	return nil
}
