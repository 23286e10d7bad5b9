// Package dispatch holds the table that routes each Kafka API to its handler.
package dispatch

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/adminapi"
	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/gateway/internal/groupapi"
	"github.com/silt/silt/gateway/internal/recordapi"
	"github.com/silt/silt/gateway/internal/txnapi"
)

// Short names for the ACL operations, so that each API fits on one line of the table.
const (
	read            = kmsg.ACLOperationRead
	write           = kmsg.ACLOperationWrite
	create          = kmsg.ACLOperationCreate
	remove          = kmsg.ACLOperationDelete
	alter           = kmsg.ACLOperationAlter
	describe        = kmsg.ACLOperationDescribe
	clusterAction   = kmsg.ACLOperationClusterAction
	describeConfigs = kmsg.ACLOperationDescribeConfigs
	alterConfigs    = kmsg.ACLOperationAlterConfigs
	idempotentWrite = kmsg.ACLOperationIdempotentWrite
)

// Handlers are the handlers of all APIs.
type Handlers struct {
	Records      *recordapi.Handlers
	Groups       *groupapi.Handlers
	Transactions *txnapi.Handlers
	Admin        *adminapi.Handlers
}

// Table returns every API with its versions, its size limit, the ACLs that it needs, and its handler.
func Table(h Handlers) api.Table {
	records, groups, txns, admin := h.Records, h.Groups, h.Transactions, h.Admin
	return api.Table{
		kmsg.Produce:                 spec(0, 13, api.Records, api.Needs{Topic: write, Transaction: write}, onArrival(records.Produce)),
		kmsg.Fetch:                   spec(4, 18, api.Lists, api.Needs{Topic: read}, inTurn(records.Fetch)),
		kmsg.ListOffsets:             spec(0, 11, api.Lists, api.Needs{Topic: describe}, inTurn(records.ListOffsets)),
		kmsg.Metadata:                spec(0, 13, api.Lists, api.Needs{Topic: describe}, inTurn(admin.Metadata)),
		kmsg.OffsetCommit:            spec(0, 10, api.Lists, api.Needs{Group: read, Topic: read}, inTurn(groups.OffsetCommit)),
		kmsg.OffsetFetch:             spec(0, 10, api.Lists, api.Needs{Group: describe, Topic: describe}, inTurn(groups.OffsetFetch)),
		kmsg.FindCoordinator:         spec(0, 6, api.Lists, api.Needs{Group: describe, Transaction: describe}, inTurn(groups.FindCoordinator)),
		kmsg.JoinGroup:               spec(0, 9, api.Lists, api.Needs{Group: read}, inTurn(groups.JoinGroup)),
		kmsg.Heartbeat:               spec(0, 4, api.Small, api.Needs{Group: read}, inTurn(groups.Heartbeat)),
		kmsg.LeaveGroup:              spec(0, 5, api.Lists, api.Needs{Group: read}, inTurn(groups.LeaveGroup)),
		kmsg.SyncGroup:               spec(0, 5, api.Lists, api.Needs{Group: read}, inTurn(groups.SyncGroup)),
		kmsg.DescribeGroups:          spec(0, 6, api.Lists, api.Needs{Group: describe}, inTurn(groups.DescribeGroups)),
		kmsg.ListGroups:              spec(0, 5, api.Small, api.Needs{Group: describe, Instead: describe}, inTurn(groups.ListGroups)),
		kmsg.ApiVersions:             spec(0, 5, api.Small, api.Needs{}, inTurn(admin.APIVersions)),
		kmsg.CreateTopics:            spec(0, 7, api.Lists, api.Needs{Topic: create, Instead: create}, inTurn(admin.CreateTopics)),
		kmsg.DeleteTopics:            spec(0, 6, api.Lists, api.Needs{Topic: remove, Instead: remove}, inTurn(admin.DeleteTopics)),
		kmsg.DeleteRecords:           spec(0, 2, api.Lists, api.Needs{Topic: remove}, inTurn(records.DeleteRecords)),
		kmsg.InitProducerID:          spec(0, 5, api.Small, api.Needs{Transaction: write, Cluster: idempotentWrite}, inTurn(txns.InitProducerID)),
		kmsg.OffsetForLeaderEpoch:    spec(0, 4, api.Lists, api.Needs{Topic: describe, Instead: clusterAction}, inTurn(records.OffsetForLeaderEpoch)),
		kmsg.AddPartitionsToTxn:      spec(0, 5, api.Lists, api.Needs{Transaction: write, Topic: write, Cluster: clusterAction}, inTurn(txns.AddPartitionsToTxn)),
		kmsg.AddOffsetsToTxn:         spec(0, 4, api.Small, api.Needs{Transaction: write, Group: read}, inTurn(txns.AddOffsetsToTxn)),
		kmsg.EndTxn:                  spec(0, 5, api.Small, api.Needs{Transaction: write}, onArrival(txns.EndTxn)),
		kmsg.TxnOffsetCommit:         spec(0, 6, api.Lists, api.Needs{Transaction: write, Group: read, Topic: read}, onArrival(txns.TxnOffsetCommit)),
		kmsg.DescribeConfigs:         spec(0, 4, api.Lists, onConfigs(describeConfigs), inTurn(admin.DescribeConfigs)),
		kmsg.AlterConfigs:            spec(0, 2, api.Lists, onConfigs(alterConfigs), inTurn(admin.AlterConfigs)),
		kmsg.CreatePartitions:        spec(0, 3, api.Lists, api.Needs{Topic: alter}, inTurn(admin.CreatePartitions)),
		kmsg.DeleteGroups:            spec(0, 3, api.Lists, api.Needs{Group: remove}, inTurn(groups.DeleteGroups)),
		kmsg.IncrementalAlterConfigs: spec(0, 1, api.Lists, onConfigs(alterConfigs), inTurn(admin.IncrementalAlterConfigs)),
		kmsg.OffsetDelete:            spec(0, 0, api.Lists, api.Needs{Group: remove, Topic: read}, inTurn(groups.OffsetDelete)),
		kmsg.DescribeCluster:         spec(0, 2, api.Small, api.Needs{Cluster: describe, Topic: describe}, inTurn(admin.DescribeCluster)),
		kmsg.DescribeProducers:       spec(0, 0, api.Lists, api.Needs{Topic: read}, inTurn(txns.DescribeProducers)),
		kmsg.DescribeTransactions:    spec(0, 0, api.Lists, api.Needs{Transaction: describe, Topic: describe}, inTurn(txns.DescribeTransactions)),
		kmsg.ListTransactions:        spec(0, 2, api.Lists, api.Needs{Transaction: describe}, inTurn(txns.ListTransactions)),
		kmsg.ConsumerGroupHeartbeat:  spec(0, 1, api.Lists, api.Needs{Group: read, Topic: describe}, inTurn(groups.ConsumerGroupHeartbeat)),
		kmsg.ConsumerGroupDescribe:   spec(0, 1, api.Lists, api.Needs{Group: describe, Topic: describe}, inTurn(groups.ConsumerGroupDescribe)),
		kmsg.DescribeTopicPartitions: spec(0, 0, api.Lists, api.Needs{Topic: describe}, inTurn(admin.DescribeTopicPartitions)),

		kmsg.ShareGroupHeartbeat: spec(1, 1, api.Lists, api.Needs{Group: read, Topic: describe}, inTurn(groups.ShareGroupHeartbeat)),
		kmsg.ShareGroupDescribe:  spec(1, 1, api.Lists, api.Needs{Group: describe, Topic: describe}, inTurn(groups.ShareGroupDescribe)),
		kmsg.ShareFetch:          spec(1, 2, api.Lists, api.Needs{Group: read, Topic: read}, inTurn(records.ShareFetch)),
		kmsg.ShareAcknowledge:    spec(1, 2, api.Lists, api.Needs{Group: read, Topic: read}, inTurn(records.ShareAcknowledge)),

		kmsg.DescribeShareGroupOffsets: spec(0, 1, api.Lists, api.Needs{Group: describe, Topic: describe}, inTurn(groups.DescribeShareGroupOffsets)),
		kmsg.AlterShareGroupOffsets:    spec(0, 0, api.Lists, api.Needs{Group: read, Topic: read}, inTurn(groups.AlterShareGroupOffsets)),
		kmsg.DeleteShareGroupOffsets:   spec(0, 0, api.Lists, api.Needs{Group: remove, Topic: read}, inTurn(groups.DeleteShareGroupOffsets)),

		kmsg.StreamsGroupHeartbeat: spec(0, 1, api.Lists, api.Needs{Group: read, Topic: describe}, inTurn(groups.StreamsGroupHeartbeat)),
		kmsg.StreamsGroupDescribe:  spec(0, 1, api.Lists, api.Needs{Group: describe, Topic: describe}, inTurn(groups.StreamsGroupDescribe)),

		kmsg.DescribeQuorum:             spec(0, 2, api.Small, api.Needs{Cluster: describe}, inTurn(admin.DescribeQuorum)),
		kmsg.DescribeLogDirs:            spec(0, 5, api.Lists, overCluster(describe), inTurn(admin.DescribeLogDirs)),
		kmsg.ElectLeaders:               spec(0, 2, api.Lists, overCluster(alter), inTurn(admin.ElectLeaders)),
		kmsg.AlterPartitionAssignments:  spec(0, 1, api.Lists, overCluster(alter), inTurn(admin.AlterPartitionReassignments)),
		kmsg.ListPartitionReassignments: spec(0, 0, api.Lists, api.Needs{Cluster: describe}, inTurn(admin.ListPartitionReassignments)),
		kmsg.ListConfigResources:        spec(0, 1, api.Small, overCluster(describeConfigs), inTurn(admin.ListConfigResources)),

		kmsg.SASLHandshake:                spec(0, 1, api.Small, api.Needs{}, nil),
		kmsg.SASLAuthenticate:             spec(0, 2, api.Small, api.Needs{}, nil),
		kmsg.DescribeACLs:                 spec(0, 3, api.Small, api.Needs{Cluster: describe}, inTurn(admin.DescribeACLs)),
		kmsg.CreateACLs:                   spec(0, 3, api.Lists, api.Needs{Cluster: alter}, inTurn(admin.CreateACLs)),
		kmsg.DeleteACLs:                   spec(0, 3, api.Lists, api.Needs{Cluster: alter}, inTurn(admin.DeleteACLs)),
		kmsg.DescribeClientQuotas:         spec(0, 1, api.Small, api.Needs{Cluster: describeConfigs}, inTurn(admin.DescribeClientQuotas)),
		kmsg.AlterClientQuotas:            spec(0, 1, api.Lists, api.Needs{Cluster: alterConfigs}, inTurn(admin.AlterClientQuotas)),
		kmsg.DescribeUserSCRAMCredentials: spec(0, 0, api.Lists, api.Needs{Cluster: describe}, inTurn(admin.DescribeUserSCRAMCredentials)),
		kmsg.AlterUserSCRAMCredentials:    spec(0, 0, api.Lists, api.Needs{Cluster: alter}, inTurn(admin.AlterUserSCRAMCredentials)),
	}
}

func spec(lowest, highest int16, frame api.FrameKind, needs api.Needs, begin api.BeginFunc) api.Spec {
	return api.Spec{Min: lowest, Max: highest, Frame: frame, Needs: needs, Begin: begin}
}

// overCluster is for an API that needs an operation on the cluster, and then reaches every topic.
func overCluster(op kmsg.ACLOperation) api.Needs {
	return api.Needs{Cluster: op, Topic: op, Instead: op}
}

// onConfigs is for an API that needs the same operation on each topic, group or broker whose configs it names.
func onConfigs(op kmsg.ACLOperation) api.Needs { return api.Needs{Topic: op, Group: op, Cluster: op} }

// inTurn adapts a handler that does all its work once the connection's earlier requests are answered.
func inTurn[R kmsg.Request](serve func(context.Context, *api.Request, R) kmsg.Response) api.BeginFunc {
	return func(ctx context.Context, r *api.Request, req kmsg.Request) func() kmsg.Response {
		return func() kmsg.Response { return serve(ctx, r, req.(R)) }
	}
}

// onArrival adapts a handler that begins as soon as its request is read, and returns the rest of its work.
func onArrival[R kmsg.Request](begin func(context.Context, *api.Request, R) func() kmsg.Response) api.BeginFunc {
	return func(ctx context.Context, r *api.Request, req kmsg.Request) func() kmsg.Response {
		return begin(ctx, r, req.(R))
	}
}
