package group

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"regexp"
	"slices"

	"github.com/silt/silt/gateway/internal/group/core"
)

// A subscription is the topics that a member of a consumer group wants: those it names and those its regex matches.
type subscription struct {
	topics []string // Sorted, without repeats.
	pattern
}

// A pattern is a member's regex. If ACLs may hide topics from the member, it also has the member's principal and host, and matches
// only the topics that they may see.
type pattern struct{ regex, principal, host string }

func patternOf(regex string, client Client) pattern {
	if regex == "" || client.Principal == "" {
		return pattern{regex: regex}
	}
	return pattern{regex, client.Principal, client.Host}
}

func (s *subscription) sameSubscription(other subscription) bool {
	return s.pattern == other.pattern && slices.Equal(s.topics, other.topics)
}

// Subscriptions returns the topics that any member subscribes to, sorted. Some may not exist.
func (g *Group) Subscriptions(topics Topics) (names []string) {
	if g.guest != nil {
		return g.guest.Subscriptions()
	}
	if g.kind == consumerGroup {
		g.census.interests.resolve(topics)
		return slices.Sorted(maps.Keys(g.census.interests.byName))
	}
	if g.classic.protocolType != consumerProtocolType {
		return nil
	}
	for _, m := range g.members {
		if metadata, ok := m.readMetadata(g.classic.protocol); ok {
			names = append(names, metadata.Topics...)
		}
	}
	return core.SortedSet(names)
}

// interests is the union of all subscriptions, resolved against the cluster's topics.
type interests struct {
	names    map[string]int // How many members name each topic.
	regexes  map[string]int // How many members use each regex.
	patterns map[pattern]int
	current  bool // No name or pattern has been added or removed since the last resolve.

	// resolve sets these fields.
	version int64
	matches map[string]map[string]Topic // By regex, then by name.
	visible map[pattern]map[string]Topic
	byName  map[string]Topic
	byID    map[[16]byte]Topic
	digest  uint64 // A digest of the topics. Unlike version, it is the same on every coordinator.
}

func newInterests() interests {
	return interests{names: map[string]int{}, regexes: map[string]int{}, patterns: map[pattern]int{}}
}

func (in *interests) count(s subscription, delta int) {
	for _, name := range s.topics {
		if tally(in.names, name, delta) {
			in.current = false
		}
	}
	if s.regex == "" {
		return
	}
	tally(in.regexes, s.regex, delta)
	if tally(in.patterns, s.pattern, delta) {
		in.current = false
	}
}

// resolve finds the topics that the names and patterns stand for. It does nothing unless the topics or the subscriptions have
// changed.
func (in *interests) resolve(topics Topics) {
	version := topics.Version()
	if in.current && in.version == version {
		return
	}
	known := in.matches
	if in.version != version {
		known = nil
	}
	in.current, in.version, in.digest = true, version, 0
	in.matches, in.byName, in.byID = map[string]map[string]Topic{}, map[string]Topic{}, map[[16]byte]Topic{}
	for name := range in.names {
		if topic, ok := topics.ByName(name); ok {
			in.include(topic)
		}
	}
	for regex := range in.regexes {
		matched, ok := known[regex]
		if !ok {
			matched = match(regex, topics.All())
		}
		in.matches[regex] = matched
	}
	in.visible = map[pattern]map[string]Topic{}
	for p := range in.patterns {
		in.visible[p] = in.hide(in.matches[p.regex], p, topics)
		for _, topic := range in.visible[p] {
			in.include(topic)
		}
	}
}

// hide returns the matched topics without those that the pattern's principal may not see. It adds who sees which topic to the
// digest. A change of ACLs can move a topic from one member to another while the group's set of topics stays the same, and that
// must still raise the group epoch.
func (in *interests) hide(matched map[string]Topic, p pattern, topics Topics) map[string]Topic {
	if p.principal == "" {
		return matched
	}
	visible := map[string]Topic{}
	for name, topic := range matched {
		if topics.Visible(p.principal, p.host, name) {
			hash := sha256.Sum256(slices.Concat(topic.ID[:], []byte(p.host+" "+p.principal)))
			visible[name], in.digest = topic, in.digest+binary.BigEndian.Uint64(hash[:])
		}
	}
	return visible
}

func (in *interests) include(topic Topic) {
	if _, ok := in.byName[topic.Name]; ok {
		return
	}
	in.byName[topic.Name], in.byID[topic.ID] = topic, topic
	in.digest += topic.Digest() // A sum does not depend on the order.
}

// match returns the topics whose whole name matches.
func match(regex string, topics []Topic) map[string]Topic {
	re, err := regexp.Compile(regex)
	if err != nil {
		return nil // The regex compiled when it was accepted, so this happens only if another release stored it.
	}
	// Compare the longest match with the whole name. Wrapping the regex in anchors would fail if it ends inside a \Q quotation.
	re.Longest()
	matched := map[string]Topic{}
	for _, topic := range topics {
		if re.FindString(topic.Name) == topic.Name {
			matched[topic.Name] = topic
		}
	}
	return matched
}

// wanted reports whether any member subscribes to the topic.
func (in *interests) wanted(name string) bool {
	_, exists := in.byName[name]
	return exists || in.names[name] > 0
}

// covers reports whether the topic exists and is part of s.
func (in *interests) covers(s subscription, id [16]byte) bool {
	topic, exists := in.byID[id]
	_, named := slices.BinarySearch(s.topics, topic.Name)
	_, matched := in.visible[s.pattern][topic.Name]
	return exists && (named || matched)
}

// topicIDs returns the existing topics of s, sorted.
func (in *interests) topicIDs(s subscription) [][16]byte {
	var ids [][16]byte
	for _, name := range s.topics {
		if topic, ok := in.byName[name]; ok {
			ids = append(ids, topic.ID)
		}
	}
	for _, topic := range in.visible[s.pattern] {
		ids = append(ids, topic.ID)
	}
	slices.SortFunc(ids, compareIDs)
	return slices.Compact(ids)
}

func compareIDs(a, b [16]byte) int { return bytes.Compare(a[:], b[:]) }
