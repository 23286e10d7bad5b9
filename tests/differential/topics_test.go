//go:build compat

package differential

import (
	"reflect"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	timeoutMillis = 60_000
	offsetsTopic  = "__consumer_offsets"
)

type topicID = [16]byte

// A topic is a name, which may or may not exist at the moment.
type topic struct {
	name string
	id   topicID // Its last one, or one that never existed.
	ends []int64 // For each partition, the end after its last produce. It is empty unless the topic exists.
}

// A place is a partition that a request names, and that need not exist.
type place struct {
	*topic
	index int32
}

func (p place) exists() bool { return p.index >= 0 && int(p.index) < len(p.ends) }

func (s *sequence) setUpTopics() {
	for i, name := range []string{"a", "b", "c", "d.d", "d_d"} { // The last two collide.
		s.topics = append(s.topics, &topic{name: s.prefix + name, id: topicID{0: 1, 15: byte(i)}})
	}
	for _, t := range s.topics[:2] {
		ask(s, &kmsg.CreateTopicsRequest{TimeoutMillis: timeoutMillis, Topics: []kmsg.CreateTopicsRequestTopic{
			{Topic: t.name, NumPartitions: 1 + s.Int32N(3), ReplicationFactor: 1},
		}})
	}
	s.reviewTopics()
}

// tearDownTopics keeps the listings of later sequences short.
func (s *sequence) tearDownTopics() {
	req := &kmsg.DeleteTopicsRequest{TimeoutMillis: timeoutMillis}
	for _, t := range append(s.topics, s.queue.topic) {
		if len(t.ends) > 0 {
			req.TopicNames = append(req.TopicNames, t.name)
		}
	}
	askAt(s, 5, req)
}

// reviewTopics asks which topics exist after a change, and for their ids, because answers at old versions have no ids.
func (s *sequence) reviewTopics() {
	s.settle()
	changed := 0
	defer func() { s.noticeTopics(changed) }()
	for i, t := range s.topics {
		onKafka := describeTopic(s.main.kafka, t.name)
		if i < subscribable && len(onKafka.Partitions) != len(t.ends) {
			changed++
		}
		if onKafka.ErrorCode != 0 {
			t.ends = nil
			continue
		}
		if t.id != onKafka.TopicID {
			// Kafka would write the marker of a transaction that has the deleted topic into the new one.
			s.parted = s.parted || slices.ContainsFunc(s.producers, func(p *producer) bool { return s.hasTopic(p, t.name) })
			t.id, t.ends = onKafka.TopicID, nil
			bind(s.ids, t.id, describeTopic(s.main.silt, t.name).TopicID, topicID{})
		}
		t.ends = append(t.ends, make([]int64, len(onKafka.Partitions)-len(t.ends))...)
	}
}

func describeTopic(l *link, name string) kmsg.MetadataResponseTopic {
	return query(l, &kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{{Topic: &name}}}).Topics[0]
}

// topic returns one of the sequence's topics, usually one that exists.
func (s *sequence) topic() *topic {
	existing := slices.DeleteFunc(slices.Clone(s.topics), func(t *topic) bool { return len(t.ends) == 0 })
	if len(existing) == 0 || s.oneIn(14) {
		return s.anyTopic()
	}
	return oneOf(s, existing...)
}

func (s *sequence) anyTopic() *topic {
	return mostly(s, oneOf(s, s.topics...), &topic{name: "", id: topicID{2}}, &topic{name: s.prefix + "not legal", id: topicID{3}})
}

func (s *sequence) place() place {
	t := s.topic()
	n := int32(len(t.ends))
	return place{t, mostly(s, s.Int32N(max(n, 1)), 0, n, -1)}
}

// places returns some partitions for a request. None comes twice, and those of one topic are next to each other.
func (s *sequence) places() (places []place) {
	for _, p := range some(s, s.place) {
		if !slices.ContainsFunc(places, func(q place) bool { return q.name == p.name && q.index == p.index }) {
			at := slices.IndexFunc(places, func(q place) bool { return q.name == p.name })
			places = slices.Insert(places, max(at, 0), p)
		}
	}
	return places
}

// aim fills a request's list of topics, whose shape is the same in every API, and calls fill for each partition.
func aim[Topic, Partition any](topics *[]Topic, places []place, fill func(*Partition, place)) {
	*topics = []Topic{}
	for i, at := range places {
		if i == 0 || at.name != places[i-1].name {
			*topics = append(*topics, *new(Topic))
		}
		t := reflect.ValueOf(&(*topics)[len(*topics)-1]).Elem()
		t.FieldByName("Topic").SetString(at.name)
		if id := t.FieldByName("TopicID"); id.IsValid() {
			id.Set(reflect.ValueOf(at.id))
		}
		p := new(Partition)
		if fields, ok := any(p).(interface{ Default() }); ok {
			fields.Default()
			reflect.ValueOf(p).Elem().FieldByName("Partition").SetInt(int64(at.index))
		}
		fill(p, at)
		partitions := t.FieldByName("Partitions").Addr().Interface().(*[]Partition)
		*partitions = append(*partitions, *p)
	}
}

// byIndex fills a partition that is only a number.
func byIndex(p *int32, at place) { *p = at.index }

func (s *sequence) metadata() {
	version, byID := s.version(kmsg.Metadata), s.oneIn(3)
	req := &kmsg.MetadataRequest{
		AllowAutoTopicCreation: s.oneIn(4), IncludeClusterAuthorizedOperations: s.oneIn(2), IncludeTopicAuthorizedOperations: s.oneIn(2),
	}
	if !s.oneIn(8) {
		req.Topics = some(s, func() kmsg.MetadataRequestTopic {
			t := s.topic()
			if byID && version >= 12 {
				return kmsg.MetadataRequestTopic{TopicID: t.id}
			}
			return kmsg.MetadataRequestTopic{Topic: &t.name}
		})
	}
	// Kafka creates a topic in the background, and gives no sign if that fails, as it does for names that collide.
	creates := version < 4 || req.AllowAutoTopicCreation
	req.Topics = slices.DeleteFunc(req.Topics, func(t kmsg.MetadataRequestTopic) bool {
		return creates && t.Topic != nil && (*t.Topic == s.topics[3].name || *t.Topic == s.topics[4].name)
	})
	created := false
	for _, t := range askAt(s, version, req).Topics {
		if creates && t.Topic != nil && t.ErrorCode == 3 {
			eventually(s.t, "Kafka to create a topic", func() bool { return describeTopic(s.main.kafka, *t.Topic).ErrorCode == 0 })
			created = true
		}
	}
	if created {
		s.reviewTopics()
	}
}

func (s *sequence) describeTopicPartitions() {
	req := &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: mostly(s, oneOf[int32](s, 1, 2, 3, 2000), 0, -1)}
	for range 1 + s.IntN(3) { // A request for all topics would fill the page with other sequences'.
		req.Topics = append(req.Topics, kmsg.DescribeTopicPartitionsRequestTopic{Topic: s.topic().name})
	}
	if s.oneIn(3) {
		req.Cursor = &kmsg.DescribeTopicPartitionsRequestCursor{
			Topic: mostly(s, oneOf(s, req.Topics...).Topic, s.topic().name), Partition: mostly(s, s.Int32N(2), 9, -1),
		}
	}
	ask(s, req)
}

func (s *sequence) createTopics() {
	ask(s, &kmsg.CreateTopicsRequest{TimeoutMillis: timeoutMillis, ValidateOnly: s.oneIn(5), Topics: some(s, s.newTopic)})
	s.reviewTopics()
}

func (s *sequence) newTopic() kmsg.CreateTopicsRequestTopic {
	t := kmsg.CreateTopicsRequestTopic{
		Topic: s.anyTopic().name, NumPartitions: mostly(s, 1+s.Int32N(3), -1, 0, -2), ReplicationFactor: mostly[int16](s, 1, -1, 0, -2),
	}
	if s.oneIn(6) {
		t.NumPartitions, t.ReplicationFactor = mostly[int32](s, -1, 1), mostly[int16](s, -1, 1)
		for i := range 1 + s.Int32N(2) {
			t.ReplicaAssignment = append(t.ReplicaAssignment,
				kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: mostly(s, i, 0, 5), Replicas: s.replicas()})
		}
	}
	for range s.IntN(3) {
		name, value := s.setting(topicSettings)
		t.Configs = append(t.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: value})
	}
	return t
}

// replicas returns an assignment that names only broker 1. Kafka would refuse any other broker, whereas Silt accepts any.
func (s *sequence) replicas() []int32 { return mostly(s, []int32{1}, []int32{}, []int32{1, 1}) }

func (s *sequence) deleteTopics() {
	req := &kmsg.DeleteTopicsRequest{TimeoutMillis: timeoutMillis}
	for _, t := range some(s, s.anyTopic) {
		type ref = kmsg.DeleteTopicsRequestTopic
		req.TopicNames = append(req.TopicNames, t.name)
		req.Topics = append(req.Topics, mostly(s, oneOf(s, ref{Topic: &t.name}, ref{TopicID: t.id}), ref{}, ref{Topic: &t.name, TopicID: t.id}))
	}
	ask(s, req)
	s.reviewTopics()
}

func (s *sequence) createPartitions() {
	ask(s, &kmsg.CreatePartitionsRequest{
		TimeoutMillis: timeoutMillis, ValidateOnly: s.oneIn(5),
		Topics: some(s, func() kmsg.CreatePartitionsRequestTopic {
			t := s.topic()
			growth := kmsg.CreatePartitionsRequestTopic{Topic: t.name, Count: int32(len(t.ends) + mostly(s, 1, 2, 0, -1, -9))}
			if s.oneIn(4) {
				growth.Assignment = some(s, func() kmsg.CreatePartitionsRequestTopicAssignment {
					return kmsg.CreatePartitionsRequestTopicAssignment{Replicas: s.replicas()}
				})
			}
			return growth
		}),
	})
	s.reviewTopics()
}

func (s *sequence) describeLogDirs() {
	req := &kmsg.DescribeLogDirsRequest{}
	if !s.oneIn(4) {
		aim(&req.Topics, s.places(), byIndex)
	}
	ask(s, req)
}

func (s *sequence) electLeaders() {
	req := &kmsg.ElectLeadersRequest{ElectionType: oneOf[int8](s, 0, 1), TimeoutMillis: timeoutMillis}
	if !s.oneIn(4) {
		aim(&req.Topics, s.places(), byIndex)
	}
	ask(s, req)
}

func (s *sequence) alterReassignments() {
	req := &kmsg.AlterPartitionAssignmentsRequest{TimeoutMillis: timeoutMillis, AllowReplicationFactorChange: s.oneIn(2)}
	aim(&req.Topics, s.places(), func(p *kmsg.AlterPartitionAssignmentsRequestTopicPartition, _ place) {
		p.Replicas = oneOf(s, s.replicas(), s.replicas(), nil)
	})
	ask(s, req)
}

func (s *sequence) listReassignments() {
	req := &kmsg.ListPartitionReassignmentsRequest{TimeoutMillis: timeoutMillis}
	if !s.oneIn(4) {
		aim(&req.Topics, s.places(), byIndex)
	}
	ask(s, req)
}
