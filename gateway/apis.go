package gateway

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// An api is one Kafka API as Silt serves it.
type api struct {
	min, max int16
	// begin runs before the next request is read, and finish once the earlier ones are answered.
	// A nil response is not sent.
	begin func(ctx context.Context, c *conn, call *call) (finish func() kmsg.Response)
}

// apis is both the dispatch table and the answer to ApiVersions.
var apis map[kmsg.Key]api

// The table refers to the handler that reads it, which a plain initializer may not.
func init() {
	apis = map[kmsg.Key]api{
		kmsg.Produce:                 {0, 13, beginProduce},
		kmsg.Fetch:                   {4, 18, handle((*conn).fetch)},
		kmsg.ListOffsets:             {0, 11, handle((*conn).listOffsets)},
		kmsg.Metadata:                {0, 13, handle((*conn).metadata)},
		kmsg.OffsetCommit:            {0, 10, handle((*conn).offsetCommit)},
		kmsg.OffsetFetch:             {0, 10, handle((*conn).offsetFetch)},
		kmsg.FindCoordinator:         {0, 6, handle((*conn).findCoordinator)},
		kmsg.JoinGroup:               {0, 9, handle((*conn).joinGroup)},
		kmsg.Heartbeat:               {0, 4, handle((*conn).heartbeat)},
		kmsg.LeaveGroup:              {0, 5, handle((*conn).leaveGroup)},
		kmsg.SyncGroup:               {0, 5, handle((*conn).syncGroup)},
		kmsg.DescribeGroups:          {0, 6, handle((*conn).describeGroups)},
		kmsg.ListGroups:              {0, 5, handle((*conn).listGroups)},
		kmsg.ApiVersions:             {0, 5, handle((*conn).apiVersions)},
		kmsg.CreateTopics:            {0, 7, handle((*conn).createTopics)},
		kmsg.DeleteTopics:            {0, 6, handle((*conn).deleteTopics)},
		kmsg.DeleteRecords:           {0, 2, handle((*conn).deleteRecords)},
		kmsg.InitProducerID:          {0, 5, handle((*conn).initProducerID)},
		kmsg.OffsetForLeaderEpoch:    {0, 4, handle((*conn).offsetForLeaderEpoch)},
		kmsg.AddPartitionsToTxn:      {0, 5, handle((*conn).addPartitionsToTxn)},
		kmsg.AddOffsetsToTxn:         {0, 4, handle((*conn).addOffsetsToTxn)},
		kmsg.EndTxn:                  {0, 5, beginEndTxn},
		kmsg.TxnOffsetCommit:         {0, 6, beginTxnOffsetCommit},
		kmsg.DescribeConfigs:         {0, 4, handle((*conn).describeConfigs)},
		kmsg.AlterConfigs:            {0, 2, handle((*conn).alterConfigs)},
		kmsg.CreatePartitions:        {0, 3, handle((*conn).createPartitions)},
		kmsg.DeleteGroups:            {0, 3, handle((*conn).deleteGroups)},
		kmsg.IncrementalAlterConfigs: {0, 1, handle((*conn).incrementalAlterConfigs)},
		kmsg.OffsetDelete:            {0, 0, handle((*conn).offsetDelete)},
		kmsg.DescribeCluster:         {0, 2, handle((*conn).describeCluster)},
		kmsg.DescribeProducers:       {0, 0, handle((*conn).describeProducers)},
		kmsg.DescribeTransactions:    {0, 0, handle((*conn).describeTransactions)},
		kmsg.ListTransactions:        {0, 2, handle((*conn).listTransactions)},
		kmsg.ConsumerGroupHeartbeat:  {0, 1, handle((*conn).consumerGroupHeartbeat)},
		kmsg.ConsumerGroupDescribe:   {0, 1, handle((*conn).consumerGroupDescribe)},
		kmsg.DescribeTopicPartitions: {0, 0, handle((*conn).describeTopicPartitions)},
	}
}

// handle serves a request all at once, in its turn.
func handle[R kmsg.Request](serve func(*conn, context.Context, R) kmsg.Response) func(context.Context, *conn, *call) func() kmsg.Response {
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
