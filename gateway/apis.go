package gateway

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// An api is one Kafka API as Silt serves it.
type api struct {
	min, max int16
	frame    frameKind
	needs    needs
	begin    beginFunc
}

// A beginFunc runs before the next request is read, and finish once the earlier ones are answered. A nil response is not sent.
type beginFunc func(ctx context.Context, c *conn, call *call) (finish func() kmsg.Response)

// apis is both the dispatch table and the answer to ApiVersions.
var apis map[kmsg.Key]api

// The table refers to the handler that reads it, which a plain initializer may not.
func init() {
	apis = map[kmsg.Key]api{
		kmsg.Produce:                 {0, 13, records, needs{topic: write, transaction: write}, beginProduce},
		kmsg.Fetch:                   {4, 18, lists, needs{topic: read}, handle((*conn).fetch)},
		kmsg.ListOffsets:             {0, 11, lists, needs{topic: describe}, handle((*conn).listOffsets)},
		kmsg.Metadata:                {0, 13, lists, needs{topic: describe}, handle((*conn).metadata)},
		kmsg.OffsetCommit:            {0, 10, lists, needs{group: read, topic: read}, handle((*conn).offsetCommit)},
		kmsg.OffsetFetch:             {0, 10, lists, needs{group: describe, topic: describe}, handle((*conn).offsetFetch)},
		kmsg.FindCoordinator:         {0, 6, lists, needs{group: describe, transaction: describe}, handle((*conn).findCoordinator)},
		kmsg.JoinGroup:               {0, 9, lists, needs{group: read}, handle((*conn).joinGroup)},
		kmsg.Heartbeat:               {0, 4, small, needs{group: read}, handle((*conn).heartbeat)},
		kmsg.LeaveGroup:              {0, 5, lists, needs{group: read}, handle((*conn).leaveGroup)},
		kmsg.SyncGroup:               {0, 5, lists, needs{group: read}, handle((*conn).syncGroup)},
		kmsg.DescribeGroups:          {0, 6, lists, needs{group: describe}, handle((*conn).describeGroups)},
		kmsg.ListGroups:              {0, 5, small, needs{group: describe, instead: describe}, handle((*conn).listGroups)},
		kmsg.ApiVersions:             {0, 5, small, needs{}, handle((*conn).apiVersions)},
		kmsg.CreateTopics:            {0, 7, lists, needs{topic: create, instead: create}, handle((*conn).createTopics)},
		kmsg.DeleteTopics:            {0, 6, lists, needs{topic: remove, instead: remove}, handle((*conn).deleteTopics)},
		kmsg.DeleteRecords:           {0, 2, lists, needs{topic: remove}, handle((*conn).deleteRecords)},
		kmsg.InitProducerID:          {0, 5, small, needs{transaction: write, cluster: idempotentWrite}, handle((*conn).initProducerID)},
		kmsg.OffsetForLeaderEpoch:    {0, 4, lists, needs{topic: describe, instead: clusterAction}, handle((*conn).offsetForLeaderEpoch)},
		kmsg.AddPartitionsToTxn:      {0, 5, lists, needs{transaction: write, topic: write, cluster: clusterAction}, handle((*conn).addPartitionsToTxn)},
		kmsg.AddOffsetsToTxn:         {0, 4, small, needs{transaction: write, group: read}, handle((*conn).addOffsetsToTxn)},
		kmsg.EndTxn:                  {0, 5, small, needs{transaction: write}, beginEndTxn},
		kmsg.TxnOffsetCommit:         {0, 6, lists, needs{transaction: write, group: read, topic: read}, beginTxnOffsetCommit},
		kmsg.DescribeConfigs:         {0, 4, lists, onConfigs(describeConfigs), handle((*conn).describeConfigs)},
		kmsg.AlterConfigs:            {0, 2, lists, onConfigs(alterConfigs), handle((*conn).alterConfigs)},
		kmsg.CreatePartitions:        {0, 3, lists, needs{topic: alter}, handle((*conn).createPartitions)},
		kmsg.DeleteGroups:            {0, 3, lists, needs{group: remove}, handle((*conn).deleteGroups)},
		kmsg.IncrementalAlterConfigs: {0, 1, lists, onConfigs(alterConfigs), handle((*conn).incrementalAlterConfigs)},
		kmsg.OffsetDelete:            {0, 0, lists, needs{group: remove, topic: read}, handle((*conn).offsetDelete)},
		kmsg.DescribeCluster:         {0, 2, small, needs{}, handle((*conn).describeCluster)},
		kmsg.DescribeProducers:       {0, 0, lists, needs{topic: read}, handle((*conn).describeProducers)},
		kmsg.DescribeTransactions:    {0, 0, lists, needs{transaction: describe, topic: describe}, handle((*conn).describeTransactions)},
		kmsg.ListTransactions:        {0, 2, lists, needs{transaction: describe}, handle((*conn).listTransactions)},
		kmsg.ConsumerGroupHeartbeat:  {0, 1, lists, needs{group: read, topic: describe}, handle((*conn).consumerGroupHeartbeat)},
		kmsg.ConsumerGroupDescribe:   {0, 1, lists, needs{group: describe, topic: describe}, handle((*conn).consumerGroupDescribe)},
		kmsg.DescribeTopicPartitions: {0, 0, lists, needs{topic: describe}, handle((*conn).describeTopicPartitions)},

		kmsg.DescribeLogDirs:            {0, 5, lists, overCluster(describe), handle((*conn).describeLogDirs)},
		kmsg.ElectLeaders:               {0, 2, lists, overCluster(alter), handle((*conn).electLeaders)},
		kmsg.AlterPartitionAssignments:  {0, 1, lists, overCluster(alter), handle((*conn).alterReassignments)},
		kmsg.ListPartitionReassignments: {0, 0, lists, needs{cluster: describe}, handle((*conn).listReassignments)},
		kmsg.ListConfigResources:        {0, 1, small, overCluster(describeConfigs), handle((*conn).listConfigResources)},

		kmsg.SASLHandshake:                {0, 1, small, needs{}, beginHandshake},
		kmsg.SASLAuthenticate:             {0, 2, small, needs{}, beginAuthenticate},
		kmsg.DescribeACLs:                 {0, 3, small, needs{cluster: describe}, handle((*conn).describeACLs)},
		kmsg.CreateACLs:                   {0, 3, lists, needs{cluster: alter}, handle((*conn).createACLs)},
		kmsg.DeleteACLs:                   {0, 3, lists, needs{cluster: alter}, handle((*conn).deleteACLs)},
		kmsg.DescribeClientQuotas:         {0, 1, small, needs{cluster: describeConfigs}, handle((*conn).describeClientQuotas)},
		kmsg.AlterClientQuotas:            {0, 1, lists, needs{cluster: alterConfigs}, handle((*conn).alterClientQuotas)},
		kmsg.DescribeUserSCRAMCredentials: {0, 0, lists, needs{cluster: describe}, handle((*conn).describeSCRAMCredentials)},
		kmsg.AlterUserSCRAMCredentials:    {0, 0, lists, needs{cluster: alter}, handle((*conn).alterSCRAMCredentials)},
	}
	for key, a := range apis {
		a.begin = answeringInUTF8(a.begin)
		apis[key] = a
	}
}

// overCluster is for an API that needs an operation on the cluster, and then reaches every topic.
func overCluster(op kmsg.ACLOperation) needs { return needs{cluster: op, topic: op, instead: op} }

func onConfigs(op kmsg.ACLOperation) needs { return needs{topic: op, group: op, cluster: op} }

// handle serves a request all at once, in its turn.
func handle[R kmsg.Request](serve func(*conn, context.Context, R) kmsg.Response) beginFunc {
	return func(ctx context.Context, c *conn, call *call) func() kmsg.Response {
		c.clientID = call.clientID
		return func() kmsg.Response { return serve(c, ctx, call.request.(R)) }
	}
}

// responseTo returns a request's empty response, at its version and with the protocol's defaults.
func responseTo[R kmsg.Response](req kmsg.Request) R { return req.ResponseKind().(R) }

// distinct keeps one item for each key, as Kafka does: in the first one's place, with the last one's value.
// It also says which keys were repeated.
func distinct[T any, K comparable](items []T, key func(T) K) (kept []T, repeated map[K]bool) {
	if len(items) < 2 {
		return items, nil
	}
	kept, repeated = make([]T, 0, len(items)), map[K]bool{}
	places := make(map[K]int, len(items))
	for _, item := range items {
		k := key(item)
		if i, ok := places[k]; ok {
			kept[i], repeated[k] = item, true
			continue
		}
		places[k] = len(kept)
		kept = append(kept, item)
	}
	return kept, repeated
}

// fewRepeats is for what Kafka answers as often as it is named. It keeps a small request from getting a huge answer that way.
func fewRepeats[T any, K comparable](items []T, key func(T) K) []T {
	const maxRepeats = 4
	seen := map[K]int{}
	return slices.DeleteFunc(items, func(item T) bool {
		seen[key(item)]++
		return seen[key(item)] > maxRepeats
	})
}
