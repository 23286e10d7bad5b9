//go:build compat

package differential

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/testkit/wire"
)

// A node is an answer, or a part of one. A struct's children go by their fields' names, and a list's by "[key]".
type node struct {
	value    string
	children map[string]*node
	thinned  bool // It is a list from which other sequences' entries were removed.
}

const (
	absent = "absent"
	null   = "null"
)

// keyFields are the fields that identify an entry of a list. Entries that have one are matched by
// it, in any order. Entries that have none are matched by their index.
var keyFields = []string{
	"Topic", "TopicID", "Partition", "Group", "GroupID", "MemberID", "TransactionalID", "ProducerID", "FirstOffset", "ResourceType",
	"ResourceName", "Type", "Name", "Key", "ApiKey", "User", "Mechanism", "Entity",
}

// batches is a fetch's bytes, parsed.
type batches struct {
	Batches  []kmsg.RecordBatch
	Fragment int // How many bytes follow the last whole one.
}

func (s *sequence) treeOf(resp kmsg.Response) *node { return s.nodeOf(reflect.ValueOf(resp)) }

func (s *sequence) nodeOf(v reflect.Value) *node {
	switch kind := v.Kind(); {
	case (kind == reflect.Pointer || kind == reflect.Slice) && v.IsNil():
		return &node{value: null}
	case kind == reflect.Pointer:
		return s.nodeOf(v.Elem())
	case v.Type() == reflect.TypeFor[kmsg.Tags]():
		return &node{value: fmt.Sprint(v.Interface())}
	case kind == reflect.Struct:
		return s.structNode(v)
	case kind == reflect.String:
		return &node{value: strconv.Quote(v.String())}
	case v.CanInt():
		return &node{value: strconv.FormatInt(v.Int(), 10)}
	case kind != reflect.Slice && kind != reflect.Array:
		return &node{value: fmt.Sprint(v.Interface())}
	case v.Type().Elem().Kind() == reflect.Uint8:
		return &node{value: fmt.Sprintf("0x%x", v.Interface())}
	}
	return s.listNode(v)
}

func (s *sequence) structNode(v reflect.Value) *node {
	n := &node{children: map[string]*node{}}
	for field, value := range v.Fields() {
		shared := field.Name == "Records" && v.Type() == reflect.TypeFor[kmsg.ShareFetchResponseTopicPartition]()
		if (field.Name == "RecordBatches" || shared) && !value.IsNil() {
			whole, rest, err := wire.SplitBatches(value.Bytes())
			must(s.t, err)
			parsed := batches{Batches: []kmsg.RecordBatch{}, Fragment: len(rest)}
			for _, b := range whole {
				b.CRC = 0 // It has been verified, and so says nothing that the other fields do not.
				parsed.Batches = append(parsed.Batches, b.RecordBatch)
			}
			value = reflect.ValueOf(parsed)
		}
		n.children[field.Name] = s.nodeOf(value)
	}
	return n
}

func (s *sequence) listNode(v reflect.Value) *node {
	n := &node{children: map[string]*node{}}
	entries := make([]*node, v.Len())
	for i := range entries {
		entries[i] = s.nodeOf(v.Index(i))
	}
	if v.Type() == reflect.TypeFor[[]kmsg.DeleteTopicsResponseTopic]() { // Kafka shuffles these, and two can have one key.
		slices.SortFunc(entries, func(a, b *node) int { return strings.Compare(a.get("ErrorCode"), b.get("ErrorCode")) })
	}
	for _, entry := range entries {
		key := entry.value
		for _, name := range keyFields {
			if field := entry.children[name]; field != nil && field.value != noTopicID {
				key += field.String() + " "
			}
		}
		partOfKey := strings.HasSuffix(v.Type().Elem().Name(), "Entity")
		if !partOfKey && strings.Contains(key, namePrefix) && !strings.Contains(key, s.prefix) {
			n.thinned = true
			continue // A listing shows other sequences at whatever point they have reached.
		}
		key = "[" + strings.TrimSpace(key) + "]"
		for n.children[key] != nil {
			key += "'"
		}
		n.children[key] = entry
	}
	return n
}

var noTopicID = fmt.Sprintf("0x%x", topicID{})

func (n *node) String() string {
	if n == nil {
		return absent
	}
	if n.children == nil {
		return n.value
	}
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(n.children)) {
		if child := n.children[name]; name[0] == '[' {
			parts = append(parts, child.String())
		} else if name != "UnknownTags" {
			parts = append(parts, name+":"+child.String())
		}
	}
	return "{" + strings.Join(parts, " ") + "}"
}

func (n *node) emptied() bool { return n != nil && n.thinned && len(n.children) == 0 }

// get returns a struct's field as text.
func (n *node) get(field string) string {
	if n == nil {
		return absent
	}
	return n.children[field].String()
}

func (n *node) number(field string) int64 {
	value, _ := strconv.ParseInt(n.get(field), 10, 64) // It is 0 if absent.
	return value
}

// A mismatch is one field, or one entry of a list, in which two answers differ.
type mismatch struct {
	s               *sequence
	req             kmsg.Request
	field           string // Such as Fetch.Topics.Partitions.ErrorCode.
	path            string // The same, with the keys of the entries.
	kafka, silt     *node
	inKafka, inSilt *node // The structs that hold them.
	answer          *node // All of Kafka's.
	above           *node // The struct that holds inKafka.
}

func (m mismatch) String() string {
	return fmt.Sprintf("%s: Kafka %.400s, Silt %.400s", m.path, m.kafka, m.silt)
}

func (s *sequence) compare(req kmsg.Request, onKafka, onSilt kmsg.Response) []mismatch {
	if fetched, ok := onKafka.(*kmsg.FetchResponse); ok {
		fetched.Topics = joinTopics(fetched.Topics)
	}
	if fetched, ok := onKafka.(*kmsg.ShareFetchResponse); ok {
		s.joinAcquired(fetched)
		s.joinAcquired(onSilt.(*kmsg.ShareFetchResponse))
	}
	name := kmsg.NameForKey(req.Key())
	answer := s.treeOf(onKafka)
	return mismatch{s: s, req: req, field: name, path: name, answer: answer, kafka: answer, silt: s.treeOf(onSilt)}.narrow()
}

// narrow returns the smallest parts of m that differ.
func (m mismatch) narrow() (found []mismatch) {
	if m.kafka == nil || m.silt == nil || m.kafka.children == nil || m.silt.children == nil {
		if m.kafka.String() == m.silt.String() || m.kafka.emptied() && m.silt.String() == null || m.silt.emptied() && m.kafka.String() == null {
			return nil
		}
		return []mismatch{m}
	}
	names := maps.Clone(m.kafka.children)
	maps.Copy(names, m.silt.children)
	for _, name := range slices.Sorted(maps.Keys(names)) {
		part := m
		part.kafka, part.silt = m.kafka.children[name], m.silt.children[name]
		if name[0] == '[' {
			part.path += name
		} else {
			part.field, part.path, part.inKafka, part.inSilt = m.field+"."+name, m.path+"."+name, m.kafka, m.silt
			part.above = m.inKafka
		}
		found = append(found, part.narrow()...)
	}
	return found
}

// joinTopics merges the entries of one topic. Kafka lists unknown partitions last, under a second entry for their topic.
func joinTopics(topics []kmsg.FetchResponseTopic) (joined []kmsg.FetchResponseTopic) {
	for _, t := range topics {
		if i := slices.IndexFunc(joined, func(j kmsg.FetchResponseTopic) bool { return j.Topic == t.Topic && j.TopicID == t.TopicID }); i >= 0 {
			joined[i].Partitions = append(joined[i].Partitions, t.Partitions...)
		} else {
			joined = append(joined, t)
		}
	}
	return joined
}
