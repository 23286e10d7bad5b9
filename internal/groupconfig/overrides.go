// Package groupconfig knows the configs of a group: their names, defaults and valid values.
//
// It takes every name that Kafka does, even those without effect in Silt, so that tools made for Kafka keep working.
package groupconfig

import (
	"time"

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

// Settings are the configs that a KIP-848 group obeys. The members of a classic group bring their own.
type Settings struct {
	SessionTimeout     time.Duration
	HeartbeatInterval  time.Duration
	AssignmentInterval time.Duration // The least time between two computations of the target assignment.
}

// Settings parses the overrides on every call, so callers should keep the result with the group.
func (o Overrides) Settings() Settings {
	duration := func(name string) time.Duration { return time.Duration(schema.Number(o, name)) * time.Millisecond }
	return Settings{
		SessionTimeout:     duration(sessionTimeoutMs),
		HeartbeatInterval:  duration(heartbeatIntervalMs),
		AssignmentInterval: duration(assignmentIntervalMs),
	}
}

// checkHeartbeat checks that a consumer group's heartbeat interval is less than its session timeout.
// Share and streams groups need no such check, because the bounds on their two configs already ensure it.
func checkHeartbeat(s configdef.Schema, o map[string]string) error {
	if heartbeat, session := s.Number(o, heartbeatIntervalMs), s.Number(o, sessionTimeoutMs); heartbeat >= session {
		return configdef.Refuse(kerr.InvalidConfig,
			"%s (%d) must be less than %s (%d)", heartbeatIntervalMs, heartbeat, sessionTimeoutMs, session)
	}
	return nil
}
