package mirror

import (
	"slices"
	"strings"

	"github.com/silt/silt/internal/topicconfig"
	"github.com/silt/silt/mirror/internal/source"
)

// The configs whose names begin like this describe the source's replicas and tiers, and not its data.
var notAdopted = []string{"min.insync.replicas", "unclean.leader.", "leader.replication.", "follower.replication.", "remote.", "local."}

// A topic is not mirrored if one of these has a value that Silt refuses. Any other such config is left out.
var vitalConfigs = []string{"cleanup.policy", "retention.ms", "retention.bytes", "message.timestamp.type"}

// adoptConfigs returns the overrides under which a topic behaves as the source's does. Those are the configs that were set on it,
// and those for which the source's default is not Silt's.
func adoptConfigs(described source.Configs) (topicconfig.Overrides, error) {
	if described.Err != nil {
		return nil, described.Err
	}
	adopted := map[string]*string{}
	for _, ours := range topicconfig.Overrides(nil).Describe() {
		theirs, has := described.Values[ours.Name]
		if !has || slices.ContainsFunc(notAdopted, func(prefix string) bool { return strings.HasPrefix(ours.Name, prefix) }) {
			continue
		}
		normal, err := topicconfig.New(map[string]*string{ours.Name: &theirs.Value})
		if err != nil && slices.Contains(vitalConfigs, ours.Name) {
			return nil, err
		}
		if err == nil && (theirs.Own || normal[ours.Name] != ours.Value) {
			adopted[ours.Name] = &theirs.Value
		}
	}
	return topicconfig.New(adopted)
}
