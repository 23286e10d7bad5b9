package group

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/silt/silt/gateway/internal/group/core"
)

// A guest is the state machine of a share or streams group. Its methods do what those of Group with the same names do.
type guest interface {
	Empty() bool
	Tick(Env)
	RestartTimers(Env)
	Dirty() bool
	Changes() Changes
	Subscriptions() []string
	Owners(topicName func(id [16]byte) string, partitions func(topic string) int) []Owner

	State() string
	Epoch() int32
	// Jump moves a group that a recovery has emptied to the epoch that the recovery gave it.
	Jump(epoch int32)
}

// host makes an empty or absent group one of another kind.
func (g *Group) host(k core.Kind, machine guest) {
	g.switchTo(k)
	g.guest = machine
}

// dropGuest forgets an empty guest. The rows of its last members may still have to be deleted.
func (g *Group) dropGuest() {
	if g.guest == nil {
		return
	}
	for id := range g.guest.Changes().Members {
		g.unsaved[id] = struct{}{}
	}
	g.guest = nil
}

// notA refuses a request that is for another kind of group than this.
func (g *Group) notA(k core.Kind) *core.Refusal {
	if !g.Exists() {
		return core.Refuse(kerr.GroupIDNotFound, "Group %s not found.", g.id)
	}
	return core.Refuse(kerr.GroupIDNotFound, "Group %s is not a %s group.", g.id, k)
}

func (g *Group) cannotDescribeAs(k core.Kind) (code int16, message *string) {
	if g.id == "" {
		return kerr.InvalidGroupID.Code, nil
	}
	return g.notA(k).Explain()
}
