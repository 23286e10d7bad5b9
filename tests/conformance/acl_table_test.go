package conformance

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A need is one ACL that a request cannot do without.
type need struct {
	op   kmsg.ACLOperation
	kind kmsg.ACLResourceType
	// lacking is the error that a caller without this ACL gets. noError means that the answer leaves things out instead.
	lacking *kerr.Error
}

func topicOp(op kmsg.ACLOperation) need { return need{op, onTopic, kerr.TopicAuthorizationFailed} }
func groupOp(op kmsg.ACLOperation) need { return need{op, onGroup, kerr.GroupAuthorizationFailed} }
func clusterOp(op kmsg.ACLOperation) need {
	return need{op, onCluster, kerr.ClusterAuthorizationFailed}
}

func transactionOp(op kmsg.ACLOperation) need {
	return need{op, onTransaction, kerr.TransactionalIDAuthorizationFailed}
}

func (n need) String() string { return n.op.String() + " on the " + n.kind.String() }

func (n need) orElse(answer *kerr.Error) need { n.lacking = answer; return n }

func needs(all ...need) []need { return all }

// An effect is what shows that a request was served, if anything does besides the absence of errors.
type effect int

const (
	changes effect = iota + 1 // The scene is different afterwards.
	reveals                   // The response tells something of the scene.
)

// A guardedRequest is one row of the table.
type guardedRequest struct {
	key      kmsg.Key
	variant  string
	from, to int16  // They narrow the versions. 0 is no limit.
	needs    []need // In the order in which they are checked.
	effect   effect
	served   *kerr.Error // If an authorized caller gets an error too.
	prepare  func(*scene)
	request  func(*scene) kmsg.Request
}

// guardedRequests has a row for every API, and one for each other way in which an API can be authorized.
// Versions that name topics by id are covered with the rest, since the requests have the fields of every version.
var guardedRequests = []guardedRequest{
	{key: kmsg.ApiVersions, request: func(*scene) kmsg.Request { return apiVersionsRequest() }},
	{key: kmsg.DescribeCluster, request: func(*scene) kmsg.Request { return kmsg.NewPtrDescribeClusterRequest() }},
	{key: kmsg.SASLHandshake, served: kerr.IllegalSaslState, request: func(*scene) kmsg.Request { return kmsg.NewPtrSASLHandshakeRequest() }},
	{key: kmsg.SASLAuthenticate, served: kerr.IllegalSaslState, request: func(*scene) kmsg.Request { return kmsg.NewPtrSASLAuthenticateRequest() }},

	// Records.
	{key: kmsg.Produce, from: 3, needs: needs(topicOp(opWrite)), effect: changes, request: func(s *scene) kmsg.Request {
		return produceRequest(s.p, batchOf("v").Bytes())
	}},
	{key: kmsg.Produce, variant: "in a transaction", from: 3, needs: needs(transactionOp(opWrite), topicOp(opWrite)), effect: changes, request: func(s *scene) kmsg.Request {
		batch := batchOf("v").From(s.x.id, s.x.epoch, 0)
		batch.Attributes |= transactionalBit
		req := produceRequest(s.p, batch.Bytes())
		req.TransactionID = &s.x.name
		return req
	}},
	{key: kmsg.Fetch, needs: needs(topicOp(opRead)), effect: reveals, request: func(s *scene) kmsg.Request { return fetchRequest(s.p.from(0)) }},
	{key: kmsg.ListOffsets, needs: needs(topicOp(opDescribe)), effect: reveals, request: func(s *scene) kmsg.Request { return listOffsetsRequest(s.p, latest) }},
	{key: kmsg.OffsetForLeaderEpoch, needs: needs(topicOp(opDescribe)), effect: reveals, request: askForEpoch},
	{key: kmsg.OffsetForLeaderEpoch, variant: "as a broker", needs: needs(clusterOp(opClusterAction).orElse(kerr.TopicAuthorizationFailed)), effect: reveals, request: askForEpoch},
	{key: kmsg.DescribeProducers, needs: needs(topicOp(opRead)), effect: reveals, request: func(s *scene) kmsg.Request { return describeProducersRequest(s.p) }},
	{key: kmsg.DeleteRecords, needs: needs(topicOp(opDelete)), effect: changes, request: func(s *scene) kmsg.Request { return deleteRecordsRequest(s.p, 1) }},

	// Topics.
	{key: kmsg.Metadata, needs: needs(topicOp(opDescribe)), request: func(s *scene) kmsg.Request { return metadataRequest(s.p.name) }},
	{key: kmsg.Metadata, variant: "by id", from: 12, needs: needs(topicOp(opDescribe)), effect: reveals, request: func(s *scene) kmsg.Request {
		return &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{TopicID: s.p.id}}}
	}},
	{key: kmsg.Metadata, variant: "of all", needs: needs(topicOp(opDescribe).orElse(noError)), effect: reveals, request: func(*scene) kmsg.Request {
		return kmsg.NewPtrMetadataRequest()
	}},
	{key: kmsg.DescribeTopicPartitions, needs: needs(topicOp(opDescribe)), effect: reveals, request: func(s *scene) kmsg.Request {
		return describePartitionsRequest(s.p.name)
	}},
	{key: kmsg.DescribeTopicPartitions, variant: "of all", needs: needs(topicOp(opDescribe).orElse(noError)), effect: reveals, request: func(*scene) kmsg.Request {
		return describePartitionsRequest()
	}},
	{key: kmsg.CreateTopics, needs: needs(topicOp(opCreate)), effect: changes, request: askToCreate},
	{key: kmsg.CreateTopics, variant: "for the cluster", needs: needs(clusterOp(opCreate).orElse(kerr.TopicAuthorizationFailed)), effect: changes, request: askToCreate},
	{key: kmsg.CreatePartitions, needs: needs(topicOp(opAlter)), effect: changes, request: func(s *scene) kmsg.Request { return growRequest(growth(s.p.name, 3)) }},
	{key: kmsg.DeleteTopics, to: 5, needs: needs(topicOp(opDelete)), effect: changes, request: func(s *scene) kmsg.Request {
		return &kmsg.DeleteTopicsRequest{TimeoutMillis: longTimeoutMillis, TopicNames: list(s.p.name)}
	}},
	{key: kmsg.DeleteTopics, variant: "by id", from: 6, needs: needs(topicOp(opDelete)), effect: changes, request: func(s *scene) kmsg.Request {
		return &kmsg.DeleteTopicsRequest{TimeoutMillis: longTimeoutMillis, Topics: []deletion{{TopicID: s.p.id}}}
	}},
	{key: kmsg.DeleteTopics, variant: "for the cluster", from: 6, needs: needs(clusterOp(opDelete).orElse(kerr.TopicAuthorizationFailed)), effect: changes, request: func(s *scene) kmsg.Request {
		return &kmsg.DeleteTopicsRequest{TimeoutMillis: longTimeoutMillis, Topics: []deletion{{Topic: &s.p.name}}}
	}},

	// Configs.
	{key: kmsg.DescribeConfigs, needs: needs(topicOp(opDescribeConfigs)), effect: reveals, request: func(s *scene) kmsg.Request {
		return describeConfigsRequest(kmsg.ConfigResourceTypeTopic, s.p.name)
	}},
	{key: kmsg.DescribeConfigs, variant: "of a group", needs: needs(groupOp(opDescribeConfigs)), effect: reveals, prepare: (*scene).configureGroup, request: func(s *scene) kmsg.Request {
		return describeConfigsRequest(kmsg.ConfigResourceTypeGroupConfig, s.group)
	}},
	{key: kmsg.DescribeConfigs, variant: "of a broker", needs: needs(clusterOp(opDescribeConfigs)), request: func(*scene) kmsg.Request {
		return describeConfigsRequest(kmsg.ConfigResourceTypeBroker, "1", "node.id")
	}},
	{key: kmsg.AlterConfigs, needs: needs(topicOp(opAlterConfigs)), effect: changes, request: func(s *scene) kmsg.Request { return alterRequest(s.p.name, keepForever) }},
	{key: kmsg.AlterConfigs, variant: "of a group", needs: needs(groupOp(opAlterConfigs)), effect: changes, request: func(s *scene) kmsg.Request {
		req := alterRequest(s.group, sessionTimeoutConfig+"=50000")
		req.Resources[0].ResourceType = kmsg.ConfigResourceTypeGroupConfig
		return req
	}},
	{key: kmsg.IncrementalAlterConfigs, needs: needs(topicOp(opAlterConfigs)), effect: changes, request: func(s *scene) kmsg.Request {
		return incrementalAlterRequest(s.p.name, unset("retention.bytes"))
	}},
	{key: kmsg.IncrementalAlterConfigs, variant: "of a group", needs: needs(groupOp(opAlterConfigs)), effect: changes, request: func(s *scene) kmsg.Request {
		req := incrementalAlterRequest(s.group, set(sessionTimeoutConfig, "50000"))
		req.Resources[0].ResourceType = kmsg.ConfigResourceTypeGroupConfig
		return req
	}},
	{key: kmsg.IncrementalAlterConfigs, variant: "of a broker", needs: needs(clusterOp(opAlterConfigs)), request: func(*scene) kmsg.Request {
		req := incrementalAlterRequest("1", unset("leader.replication.throttled.rate"))
		req.Resources[0].ResourceType = kmsg.ConfigResourceTypeBroker
		return req
	}},
	{key: kmsg.ListConfigResources, needs: needs(clusterOp(opDescribeConfigs)), request: func(*scene) kmsg.Request {
		return configResourcesRequest(kmsg.ConfigResourceTypeClientMetrics)
	}},
	{key: kmsg.ListConfigResources, variant: "of all", from: 1, needs: needs(clusterOp(opDescribeConfigs)), effect: reveals, prepare: (*scene).configureGroup, request: func(*scene) kmsg.Request {
		return configResourcesRequest()
	}},

	// Placement.
	{key: kmsg.DescribeQuorum, needs: needs(clusterOp(opDescribe)), request: func(*scene) kmsg.Request { return quorumRequest(metadataLog) }},
	{key: kmsg.DescribeLogDirs, to: 2, needs: needs(clusterOp(opDescribe).orElse(noError)), effect: reveals, request: askForLogDirs},
	{key: kmsg.DescribeLogDirs, from: 3, needs: needs(clusterOp(opDescribe)), effect: reveals, request: askForLogDirs},
	{key: kmsg.ElectLeaders, needs: needs(clusterOp(opAlter)), served: kerr.ElectionNotNeeded, request: func(s *scene) kmsg.Request { return electionRequest(s.p) }},
	{key: kmsg.ElectLeaders, variant: "of all", from: 1, needs: needs(clusterOp(opAlter)), effect: reveals, request: func(*scene) kmsg.Request { return electionRequest() }},
	{key: kmsg.AlterPartitionAssignments, needs: needs(clusterOp(opAlter)), request: func(s *scene) kmsg.Request { return reassignRequest(s.p, []int32{nodeID}) }},
	{key: kmsg.ListPartitionReassignments, needs: needs(clusterOp(opDescribe)), request: func(*scene) kmsg.Request {
		return kmsg.NewPtrListPartitionReassignmentsRequest()
	}},

	// Groups.
	{key: kmsg.FindCoordinator, needs: needs(groupOp(opDescribe)), request: func(s *scene) kmsg.Request {
		return &kmsg.FindCoordinatorRequest{CoordinatorKey: s.group, CoordinatorKeys: list(s.group)}
	}},
	{key: kmsg.JoinGroup, needs: needs(groupOp(opRead)), effect: changes, request: func(s *scene) kmsg.Request {
		return &kmsg.JoinGroupRequest{
			Group: s.group, InstanceID: new("i"), SessionTimeoutMillis: longTimeoutMillis, RebalanceTimeoutMillis: longTimeoutMillis,
			ProtocolType: "consumer", Protocols: offer(subscription(), "range"),
		}
	}},
	{key: kmsg.SyncGroup, needs: needs(groupOp(opRead)), effect: changes, prepare: (*scene).addJoiningMember, request: func(s *scene) kmsg.Request {
		return &kmsg.SyncGroupRequest{Group: s.group, Generation: s.generation, MemberID: s.memberID, ProtocolType: new("consumer"), Protocol: new("range")}
	}},
	{key: kmsg.Heartbeat, needs: needs(groupOp(opRead)), prepare: (*scene).addMember, request: func(s *scene) kmsg.Request {
		return &kmsg.HeartbeatRequest{Group: s.group, Generation: s.generation, MemberID: s.memberID}
	}},
	{key: kmsg.LeaveGroup, needs: needs(groupOp(opRead)), effect: changes, prepare: (*scene).addMember, request: func(s *scene) kmsg.Request {
		return &kmsg.LeaveGroupRequest{Group: s.group, MemberID: s.memberID, Members: []kmsg.LeaveGroupRequestMember{{MemberID: s.memberID}}}
	}},
	{key: kmsg.ConsumerGroupHeartbeat, needs: needs(groupOp(opRead), topicOp(opDescribe)), effect: changes, request: func(s *scene) kmsg.Request {
		return &kmsg.ConsumerGroupHeartbeatRequest{
			Group: s.group, MemberID: "m", RebalanceTimeoutMillis: longTimeoutMillis, SubscribedTopicNames: list(s.p.name), Topics: []ownedTopic{},
		}
	}},
	{key: kmsg.DescribeGroups, needs: needs(groupOp(opDescribe)), effect: reveals, prepare: (*scene).addMember, request: func(s *scene) kmsg.Request {
		return &kmsg.DescribeGroupsRequest{Groups: list(s.group)}
	}},
	{key: kmsg.ConsumerGroupDescribe, needs: needs(groupOp(opDescribe), topicOp(opDescribe)), effect: reveals, prepare: (*scene).addConsumer, request: func(s *scene) kmsg.Request {
		return &kmsg.ConsumerGroupDescribeRequest{Groups: list(s.group)}
	}},
	{key: kmsg.ListGroups, needs: needs(groupOp(opDescribe).orElse(noError)), effect: reveals, request: askForGroups},
	{key: kmsg.ListGroups, variant: "for the cluster", needs: needs(clusterOp(opDescribe).orElse(noError)), effect: reveals, request: askForGroups},
	{key: kmsg.DeleteGroups, needs: needs(groupOp(opDelete)), effect: changes, request: func(s *scene) kmsg.Request {
		return &kmsg.DeleteGroupsRequest{Groups: list(s.group)}
	}},

	// Streams groups.
	{key: kmsg.StreamsGroupHeartbeat, needs: needs(groupOp(opRead), topicOp(opDescribe)), effect: changes, request: func(s *scene) kmsg.Request {
		return streamsJoinRequest(s.group, reading(s.p.name))
	}},
	{key: kmsg.StreamsGroupDescribe, needs: needs(groupOp(opDescribe), topicOp(opDescribe)), effect: reveals, prepare: (*scene).addStreamThread, request: func(s *scene) kmsg.Request {
		return &kmsg.StreamsGroupDescribeRequest{Groups: list(s.group)}
	}},

	// Offsets.
	{key: kmsg.OffsetCommit, needs: needs(groupOp(opRead), topicOp(opRead)), effect: changes, request: func(s *scene) kmsg.Request {
		return commitRequest(s.group, s.p.at(1))
	}},
	{key: kmsg.OffsetFetch, needs: needs(groupOp(opDescribe), topicOp(opDescribe)), effect: reveals, request: func(s *scene) kmsg.Request {
		return offsetFetchRequest(offsetQuery(s.group, s.p))
	}},
	{key: kmsg.OffsetFetch, variant: "of all", from: 2, needs: needs(groupOp(opDescribe), topicOp(opDescribe).orElse(noError)), effect: reveals, request: func(s *scene) kmsg.Request {
		return offsetFetchRequest(offsetQuery(s.group))
	}},
	{key: kmsg.OffsetDelete, needs: needs(groupOp(opDelete), topicOp(opRead)), effect: changes, request: func(s *scene) kmsg.Request {
		return offsetDeleteRequest(s.group, s.p)
	}},

	// Share groups.
	{key: kmsg.ShareGroupHeartbeat, needs: needs(groupOp(opRead), topicOp(opDescribe)), effect: changes, prepare: (*scene).addShareGroup, request: func(s *scene) kmsg.Request {
		return &kmsg.ShareGroupHeartbeatRequest{GroupID: s.group, MemberID: "m", SubscribedTopicNames: list(s.p.name)}
	}},
	{key: kmsg.ShareGroupDescribe, needs: needs(groupOp(opDescribe), topicOp(opDescribe)), effect: reveals, prepare: (*scene).addShareMember, request: func(s *scene) kmsg.Request {
		return &kmsg.ShareGroupDescribeRequest{GroupIDs: list(s.group)}
	}},
	{key: kmsg.ShareFetch, needs: needs(groupOp(opRead), topicOp(opRead)), effect: reveals, prepare: (*scene).addReleasedRecords, request: func(s *scene) kmsg.Request {
		return shareFetchRequest(s.group, s.memberID, s.p)
	}},
	// The topic is checked only within a session, which TestAcknowledgingNeedsTheRightToReadTheTopic opens.
	{key: kmsg.ShareAcknowledge, needs: needs(groupOp(opRead)), served: kerr.ShareSessionNotFound, prepare: (*scene).addShareMember, request: func(s *scene) kmsg.Request {
		return shareAcknowledgeRequest(s.group, s.memberID, 1, s.p, ackOf(0, 0, ackAccept))
	}},
	{key: kmsg.DescribeShareGroupOffsets, needs: needs(groupOp(opDescribe), topicOp(opDescribe)), effect: reveals, prepare: (*scene).addShareGroup, request: func(s *scene) kmsg.Request {
		return shareOffsetsRequest(s.group, s.p)
	}},
	{key: kmsg.DescribeShareGroupOffsets, variant: "of all", needs: needs(groupOp(opDescribe), topicOp(opDescribe).orElse(noError)), effect: reveals, prepare: (*scene).addShareGroup, request: func(s *scene) kmsg.Request {
		return shareOffsetsRequest(s.group)
	}},
	{key: kmsg.AlterShareGroupOffsets, needs: needs(groupOp(opRead), topicOp(opRead)), effect: changes, prepare: (*scene).addShareGroup, request: func(s *scene) kmsg.Request {
		return alterShareOffsetsRequest(s.group, s.p.at(1))
	}},
	{key: kmsg.DeleteShareGroupOffsets, needs: needs(groupOp(opDelete), topicOp(opRead)), effect: changes, prepare: (*scene).addShareGroup, request: func(s *scene) kmsg.Request {
		return deleteShareOffsetsRequest(s.group, s.p.name)
	}},

	// Producers and transactions.
	{key: kmsg.InitProducerID, needs: needs(clusterOp(opIdempotentWrite)), request: askForProducerID},
	{key: kmsg.InitProducerID, variant: "for a writer", needs: needs(topicOp(opWrite).orElse(kerr.ClusterAuthorizationFailed)), request: askForProducerID},
	{key: kmsg.InitProducerID, variant: "for a transaction", needs: needs(transactionOp(opWrite)), effect: changes, request: func(s *scene) kmsg.Request {
		return &kmsg.InitProducerIDRequest{TransactionalID: &s.x.name, TransactionTimeoutMillis: longTimeoutMillis, ProducerID: -1, ProducerEpoch: -1}
	}},
	{key: kmsg.FindCoordinator, variant: "of a transaction", from: 1, needs: needs(transactionOp(opDescribe)), request: func(s *scene) kmsg.Request {
		return &kmsg.FindCoordinatorRequest{CoordinatorType: transactionCoordinator, CoordinatorKey: s.x.name, CoordinatorKeys: list(s.x.name)}
	}},
	{key: kmsg.AddPartitionsToTxn, to: 3, needs: needs(transactionOp(opWrite), topicOp(opWrite)), effect: changes, request: askToEnrol},
	{key: kmsg.AddPartitionsToTxn, variant: "as a broker", from: 4, needs: needs(clusterOp(opClusterAction)), effect: changes, request: askToEnrol},
	{key: kmsg.AddOffsetsToTxn, needs: needs(transactionOp(opWrite), groupOp(opRead)), effect: changes, request: func(s *scene) kmsg.Request {
		return &kmsg.AddOffsetsToTxnRequest{TransactionalID: s.x.name, ProducerID: s.x.id, ProducerEpoch: s.x.epoch, Group: s.group}
	}},
	{key: kmsg.TxnOffsetCommit, needs: needs(transactionOp(opWrite), groupOp(opRead), topicOp(opRead)), effect: changes, prepare: (*scene).enrolGroup, request: func(s *scene) kmsg.Request {
		return s.x.offsetsRequest(s.group, s.p.at(1))
	}},
	{key: kmsg.EndTxn, needs: needs(transactionOp(opWrite)), effect: changes, request: func(s *scene) kmsg.Request {
		return &kmsg.EndTxnRequest{TransactionalID: s.x.name, ProducerID: s.x.id, ProducerEpoch: s.x.epoch}
	}},
	{key: kmsg.DescribeTransactions, needs: needs(transactionOp(opDescribe), topicOp(opDescribe).orElse(noError)), effect: reveals, request: func(s *scene) kmsg.Request {
		return &kmsg.DescribeTransactionsRequest{TransactionalIDs: list(s.x.name)}
	}},
	{key: kmsg.ListTransactions, needs: needs(transactionOp(opDescribe).orElse(noError)), effect: reveals, request: func(*scene) kmsg.Request {
		return kmsg.NewPtrListTransactionsRequest()
	}},

	// The security settings.
	{key: kmsg.DescribeACLs, needs: needs(clusterOp(opDescribe)), effect: reveals, prepare: (*scene).addSubject, request: func(s *scene) kmsg.Request {
		return describeACLsRequest(s.subject.filter())
	}},
	{key: kmsg.CreateACLs, needs: needs(clusterOp(opAlter)), effect: changes, request: func(s *scene) kmsg.Request {
		return createACLsRequest(s.subject.may(opRead, onTopic, s.p.name))
	}},
	{key: kmsg.DeleteACLs, needs: needs(clusterOp(opAlter)), effect: changes, prepare: (*scene).addSubject, request: func(s *scene) kmsg.Request {
		return &kmsg.DeleteACLsRequest{Filters: []aclFilter{s.subject.filter()}}
	}},
	{key: kmsg.DescribeClientQuotas, needs: needs(clusterOp(opDescribeConfigs)), effect: reveals, prepare: (*scene).addSubject, request: func(*scene) kmsg.Request {
		return kmsg.NewPtrDescribeClientQuotasRequest()
	}},
	{key: kmsg.AlterClientQuotas, needs: needs(clusterOp(opAlterConfigs)), effect: changes, request: func(s *scene) kmsg.Request {
		return &kmsg.AlterClientQuotasRequest{Entries: []quotaChange{quota("user="+string(s.subject), limit(fetchRate, 1000))}}
	}},
	{key: kmsg.DescribeUserSCRAMCredentials, needs: needs(clusterOp(opDescribe)), effect: reveals, prepare: (*scene).addSubject, request: func(*scene) kmsg.Request {
		// An empty list asks for all users. So does null, but Kafka then never answers a caller whom it refuses.
		return &kmsg.DescribeUserSCRAMCredentialsRequest{Users: []kmsg.DescribeUserSCRAMCredentialsRequestUser{}}
	}},
	{key: kmsg.AlterUserSCRAMCredentials, needs: needs(clusterOp(opAlter)), effect: changes, request: func(s *scene) kmsg.Request {
		return &kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: []upsertion{credential(string(s.subject), scramSHA256, minIterations)}}
	}},
}

func askForEpoch(s *scene) kmsg.Request    { return endOfEpochRequest(s.p, 0, -1) }
func askToCreate(s *scene) kmsg.Request    { return createRequest(topicSpec(s.spare, 1)) }
func askForGroups(*scene) kmsg.Request     { return kmsg.NewPtrListGroupsRequest() }
func askForLogDirs(*scene) kmsg.Request    { return logDirsRequest() }
func askForProducerID(*scene) kmsg.Request { return kmsg.NewPtrInitProducerIDRequest() }
func askToEnrol(s *scene) kmsg.Request     { return s.x.enrolRequest(s.p.partition(1)) }
