// Package core has what the state machines of all kinds of group are built from: their view of the world, timers, refusals,
// limits, and the parts of their stored formats. Like them, it does no I/O and reads no clock.
package core

import (
	"crypto/sha256"
	"encoding/binary"
	"time"

	"github.com/silt/silt/internal/groupconfig"
)

// Topic is what a group needs to know of a topic.
type Topic struct {
	ID         [16]byte
	Name       string
	Partitions int32
}

// Digest is the same on every coordinator, and changes when the topic grows or is created again.
func (t Topic) Digest() uint64 {
	hash := sha256.Sum256(binary.BigEndian.AppendUint32(t.ID[:], uint32(t.Partitions)))
	return binary.BigEndian.Uint64(hash[:])
}

// Topics is the cluster's list of topics.
type Topics interface {
	// Version changes whenever a topic changes, or the ACLs that say who may see one.
	Version() int64
	ByName(name string) (Topic, bool)
	All() []Topic
	Visible(principal, host, name string) bool
}

// Env is all that a group knows of the world during one call.
type Env struct {
	Now          time.Time
	Topics       Topics
	Settings     groupconfig.Settings
	InitialDelay time.Duration // How long an empty classic group waits for more members.
	NewID        func() string // Returns a fresh UUID.
}

// Client is the sender of a request.
type Client struct {
	ID, Host  string
	Principal string // Empty if ACLs hide no topic from the client.
}

// Size is what a client counts against a member's limit.
func (c Client) Size() int { return len(c.ID) + len(c.Host) + len(c.Principal) }

// An Owner is a member and the partitions that it has, by topic.
type Owner struct {
	ID         string
	Client     Client
	Partitions map[string][]int32

	// Only a member of a streams group has these fields. A task is named as in Kafka Streams' logs, such as 0_3.
	Process, Endpoint         string
	ActiveTasks, StandbyTasks []string
}
