package conformance

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// topicSpec describes a topic to create. Each config is "name=value", or "name" for a null value.
func topicSpec(name string, partitions int32, configs ...string) kmsg.CreateTopicsRequestTopic {
	spec := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: 1}
	for _, config := range configs {
		name, value := splitConfig(config)
		spec.Configs = append(spec.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: value})
	}
	return spec
}

func splitConfig(config string) (name string, value *string) {
	if name, value, ok := strings.Cut(config, "="); ok {
		return name, &value
	}
	return config, nil
}

// assignedSpec gives the replicas of each partition in place of the counts.
func assignedSpec(replicas map[int32][]int32) kmsg.CreateTopicsRequestTopic {
	spec := kmsg.CreateTopicsRequestTopic{Topic: newName(), NumPartitions: -1, ReplicationFactor: -1}
	for partition, nodes := range replicas {
		spec.ReplicaAssignment = append(spec.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: partition, Replicas: nodes})
	}
	return spec
}

func createRequest(specs ...kmsg.CreateTopicsRequestTopic) *kmsg.CreateTopicsRequest {
	return &kmsg.CreateTopicsRequest{Topics: specs, TimeoutMillis: math.MaxInt32}
}

func (c *client) create(spec kmsg.CreateTopicsRequestTopic) kmsg.CreateTopicsResponseTopic {
	c.t.Helper()
	return only(c.t, ask(c, createRequest(spec)).Topics)
}

// validate asks what creating a topic would do.
func (c *client) validate(spec kmsg.CreateTopicsRequestTopic) kmsg.CreateTopicsResponseTopic {
	c.t.Helper()
	req := createRequest(spec)
	req.ValidateOnly = true
	return only(c.t, ask(c, req).Topics)
}

func TestCreateTopicsCreatesATopicOnce(t *testing.T) {
	forEachVersion(t, kmsg.CreateTopics, func(t *testing.T, c *client, version int16) {
		spec := topicSpec(newName(), 3, "retention.ms=1000")
		created := c.create(spec)
		wantCode(t, created.ErrorCode, noError)
		want(t, "name", created.Topic, spec.Topic)
		want(t, "error message", created.ErrorMessage, nil)
		want(t, "partitions", created.NumPartitions, since[int32](version, 5, 3, -1))
		want(t, "replication factor", created.ReplicationFactor, since[int16](version, 5, 1, -1))
		c.wantPartitions(spec.Topic, 3)
		want(t, "overrides", c.overrides(spec.Topic), settings{"retention.ms": "1000"})
		id := c.describeTopic(spec.Topic).TopicID
		want(t, "has an id", id != topicID{}, true)
		want(t, "id", created.TopicID, since(version, 7, id, topicID{}))

		again := c.create(spec)
		wantCode(t, again.ErrorCode, kerr.TopicAlreadyExists)
		want(t, `the message says "already exists"`, strings.Contains(show(again.ErrorMessage), "already exists"), version >= 1)
		want(t, "id", again.TopicID, topicID{})
		want(t, "partitions", again.NumPartitions, -1)
		want(t, "replication factor", again.ReplicationFactor, -1)
	})
}

func TestCreateTopicsRepliesWithTheTopicsConfigs(t *testing.T) {
	c := connect(t)
	created := c.create(topicSpec(newName(), 1, "cleanup.policy=compact,delete"))
	wantCode(t, created.ErrorCode, noError)
	wantCode(t, created.ConfigErrorCode, noError)
	c.settle()

	described := c.configs(created.Topic)
	want(t, "number of configs", len(created.Configs), len(described))
	for _, config := range created.Configs {
		want(t, config.Name, config.Value, described[config.Name].Value)
		want(t, "source of "+config.Name, kmsg.ConfigSource(config.Source), described[config.Name].Source)
		want(t, config.Name+" is read-only or sensitive", config.ReadOnly || config.IsSensitive, false)
	}
}

func TestCreateTopicsTakesMinusOneForTheDefaults(t *testing.T) {
	c := connect(t)
	created := c.create(kmsg.CreateTopicsRequestTopic{Topic: newName(), NumPartitions: -1, ReplicationFactor: -1})
	wantCode(t, created.ErrorCode, noError)
	want(t, "partitions", created.NumPartitions, 1)
	want(t, "the replication factor is resolved", created.ReplicationFactor >= 1, true)
	c.wantPartitions(created.Topic, 1)
}

func TestCreateTopicsWithMoreReplicasThanBrokers(t *testing.T) {
	c := connect(t)
	for _, factor := range []int16{2, 3} {
		created := c.create(kmsg.CreateTopicsRequestTopic{Topic: newName(), NumPartitions: 1, ReplicationFactor: factor})
		wantCode(t, created.ErrorCode, pick(anyReplicas, kerr.InvalidReplicationFactor, noError))
		want(t, "replication factor", created.ReplicationFactor, pick(anyReplicas, -1, factor))
	}
	wantCode(t, c.create(kmsg.CreateTopicsRequestTopic{Topic: newName(), NumPartitions: 1, ReplicationFactor: 17}).ErrorCode,
		kerr.InvalidReplicationFactor)
	created := c.create(assignedSpec(map[int32][]int32{0: {7, 8}}))
	wantCode(t, created.ErrorCode, pick(anyReplicas, kerr.InvalidReplicaAssignment, noError))
}

func TestATopicHasAsManyReplicasAsItWasCreatedWith(t *testing.T) {
	c := connect(t)
	for _, factor := range pick(anyReplicas, []int16{1}, []int16{1, 3, 16}) {
		name, replicas := newName(), slices.Repeat([]int32{nodeID}, int(factor))
		wantCode(t, c.create(kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: 1, ReplicationFactor: factor}).ErrorCode, noError)
		c.wantPartitions(name, 1)
		listed := only(t, c.describeTopic(name).Partitions)
		req := &kmsg.DescribeTopicPartitionsRequest{Topics: []kmsg.DescribeTopicPartitionsRequestTopic{{Topic: name}}, ResponsePartitionLimit: 1}
		paged := only(t, only(t, ask(c, req).Topics).Partitions)
		want(t, "replicas, and those in sync", [][]int32{listed.Replicas, listed.ISR, paged.Replicas, paged.ISR},
			[][]int32{replicas, replicas, replicas, replicas})
		wantCode(t, only(t, only(t, ask(c, reassignRequest(topic{name: name}.partition(0), replicas)).Topics).Partitions).ErrorCode, noError)
	}
}

func TestCreateTopicsCountsThePartitionsOfAnAssignment(t *testing.T) {
	c := connect(t)
	created := c.create(assignedSpec(map[int32][]int32{0: {nodeID}, 1: {nodeID}}))
	wantCode(t, created.ErrorCode, noError)
	want(t, "partitions", created.NumPartitions, 2)
	want(t, "replication factor", created.ReplicationFactor, 1)
	c.wantPartitions(created.Topic, 2)
}

func TestCreateTopicsRefusesImpossibleShapes(t *testing.T) {
	counts := func(partitions int32, factor int16, spec kmsg.CreateTopicsRequestTopic) kmsg.CreateTopicsRequestTopic {
		spec.NumPartitions, spec.ReplicationFactor = partitions, factor
		return spec
	}
	plain, assigned := topicSpec(newName(), 1), assignedSpec(map[int32][]int32{0: {nodeID}})
	twice := assigned
	twice.ReplicaAssignment = append(twice.ReplicaAssignment, twice.ReplicaAssignment[0])

	for name, tc := range map[string]struct {
		spec kmsg.CreateTopicsRequestTopic
		want *kerr.Error
	}{
		"no partitions":              {counts(0, 1, plain), kerr.InvalidPartitions},
		"negative partitions":        {counts(-2, 1, plain), kerr.InvalidPartitions},
		"billions of partitions":     {counts(math.MaxInt32, 1, plain), kerr.PolicyViolation},
		"no replicas":                {counts(1, 0, plain), kerr.InvalidReplicationFactor},
		"negative replicas":          {counts(1, -2, plain), kerr.InvalidReplicationFactor},
		"neither":                    {counts(0, 0, plain), kerr.InvalidReplicationFactor},
		"neither, and a bad config":  {counts(0, 0, topicSpec(newName(), 1, "no.such=1")), kerr.InvalidConfig},
		"assignment and partitions":  {counts(1, -1, assigned), kerr.InvalidRequest},
		"assignment and factor":      {counts(-1, 1, assigned), kerr.InvalidRequest},
		"a partition assigned twice": {twice, kerr.InvalidReplicaAssignment},
		"assignment with a gap":      {assignedSpec(map[int32][]int32{0: {nodeID}, 2: {nodeID}}), kerr.InvalidReplicaAssignment},
		"assignment to nobody":       {assignedSpec(map[int32][]int32{0: {}}), kerr.InvalidReplicaAssignment},
		"a replica named twice":      {assignedSpec(map[int32][]int32{0: {nodeID, nodeID}}), kerr.InvalidReplicaAssignment},
	} {
		t.Run(name, func(t *testing.T) {
			c := connect(t)
			wantCode(t, c.validate(tc.spec).ErrorCode, tc.want)
			wantCode(t, c.create(tc.spec).ErrorCode, tc.want)
			c.wantNoTopic(tc.spec.Topic)
		})
	}
}

func TestCreateTopicsRefusesIllegalNamesBeforeAnythingElse(t *testing.T) {
	for label, name := range illegalNames {
		t.Run(label, func(t *testing.T) {
			wantCode(t, connect(t).create(topicSpec(name, 0, "no.such=1")).ErrorCode, kerr.InvalidTopicException)
		})
	}
}

func TestCreateTopicsAcceptsEveryLegalName(t *testing.T) {
	c := connect(t)
	name := newName()
	for _, name := range []string{name, strings.ToUpper(name), "..." + name, "__" + name, name + strings.Repeat("x", 249-len(name))} {
		c.newTopicNamed(name, 1)
	}
}

func TestCreateTopicsRefusesANameThatDiffersOnlyByDotsAndUnderscores(t *testing.T) {
	c := connect(t)
	prefix := newName()
	c.newTopicNamed(prefix+".a_b", 1)
	wantCode(t, c.validate(topicSpec(prefix+"_a.b", 1)).ErrorCode, kerr.InvalidTopicException)
	wantCode(t, c.create(topicSpec(prefix+"_a.b", 1)).ErrorCode, kerr.InvalidTopicException)

	wantCode(t, c.deleteTopic(prefix+".a_b").ErrorCode, noError)
	wantCode(t, c.create(topicSpec(prefix+"_a.b", 1)).ErrorCode, noError)
}

func TestExistingNameOutranksABadShapeOrConfig(t *testing.T) {
	c := connect(t)
	spec := topicSpec(c.newTopic(1).name, 0, "no.such=1")
	wantCode(t, c.validate(spec).ErrorCode, kerr.TopicAlreadyExists)
	wantCode(t, c.create(spec).ErrorCode, kerr.TopicAlreadyExists)
}

func TestEachTopicOfACreateHasItsOwnOutcome(t *testing.T) {
	c := connect(t)
	good, twice, bad := newName(), newName(), newName()
	resp := ask(c, createRequest(topicSpec(twice, 1), topicSpec(good, 1), topicSpec(bad, 0), topicSpec(twice, 2)))

	codes := map[string][]int16{}
	for _, created := range resp.Topics {
		codes[created.Topic] = append(codes[created.Topic], created.ErrorCode)
	}
	want(t, "codes", codes, map[string][]int16{good: {0}, twice: {kerr.InvalidRequest.Code}, bad: {kerr.InvalidPartitions.Code}})
	c.wantPartitions(good, 1)
	c.wantNoTopic(twice)
}

func TestValidateOnlyCreatesNothing(t *testing.T) {
	c := connect(t)
	validated := c.validate(topicSpec(newName(), 3))
	wantCode(t, validated.ErrorCode, noError)
	want(t, "partitions", validated.NumPartitions, 3)
	want(t, "number of configs", len(validated.Configs), len(topicConfigs))
	c.wantNoTopic(validated.Topic)
}

func TestOneOfManyConcurrentCreatesWins(t *testing.T) {
	name := newName()
	var racers []*client
	for range 8 {
		racers = append(racers, connect(t))
	}
	for _, c := range racers {
		c.send(createRequest(topicSpec(name, 1)))
	}
	outcomes := map[int16]int{}
	for _, c := range racers {
		outcomes[only(t, receive[*kmsg.CreateTopicsResponse](c).Topics).ErrorCode]++
	}
	want(t, "outcomes", outcomes, map[int16]int{0: 1, kerr.TopicAlreadyExists.Code: 7})
}
