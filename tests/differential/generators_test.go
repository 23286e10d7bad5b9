//go:build compat

package differential

import "github.com/twmb/franz-go/pkg/kmsg"

// A generator takes a sequence one step further with a request of its API.
type generator struct {
	weight    int
	onlyReads bool // After a mismatch in a read, the sequence can go on.
	step      func(*sequence)
}

var generators map[kmsg.Key]generator

const (
	reads  = true
	writes = false
)

// The table refers to functions that read it, which a plain initializer may not.
func init() {
	generators = map[kmsg.Key]generator{
		kmsg.Produce:              {20, writes, (*sequence).produce},
		kmsg.Fetch:                {10, reads, (*sequence).fetch},
		kmsg.ListOffsets:          {6, reads, (*sequence).listOffsets},
		kmsg.DeleteRecords:        {2, writes, (*sequence).deleteRecords},
		kmsg.OffsetForLeaderEpoch: {1, reads, (*sequence).offsetForLeaderEpoch},

		kmsg.Metadata:                   {3, reads, (*sequence).metadata},
		kmsg.DescribeTopicPartitions:    {2, reads, (*sequence).describeTopicPartitions},
		kmsg.CreateTopics:               {3, writes, (*sequence).createTopics},
		kmsg.DeleteTopics:               {1, writes, (*sequence).deleteTopics},
		kmsg.CreatePartitions:           {1, writes, (*sequence).createPartitions},
		kmsg.DescribeLogDirs:            {1, reads, (*sequence).describeLogDirs},
		kmsg.ElectLeaders:               {1, reads, (*sequence).electLeaders},
		kmsg.AlterPartitionAssignments:  {1, reads, (*sequence).alterReassignments},
		kmsg.ListPartitionReassignments: {1, reads, (*sequence).listReassignments},

		kmsg.DescribeConfigs:         {3, reads, (*sequence).describeConfigs},
		kmsg.AlterConfigs:            {1, writes, (*sequence).alterConfigs},
		kmsg.IncrementalAlterConfigs: {2, writes, (*sequence).incrementalAlterConfigs},
		kmsg.ListConfigResources:     {1, reads, (*sequence).listConfigResources},

		kmsg.InitProducerID:       {2, writes, (*sequence).initProducerID},
		kmsg.AddPartitionsToTxn:   {2, writes, (*sequence).addPartitionsToTxn},
		kmsg.AddOffsetsToTxn:      {1, writes, (*sequence).addOffsetsToTxn},
		kmsg.TxnOffsetCommit:      {3, writes, (*sequence).txnOffsetCommit},
		kmsg.EndTxn:               {6, writes, (*sequence).endTxn},
		kmsg.DescribeProducers:    {2, reads, (*sequence).describeProducers},
		kmsg.DescribeTransactions: {2, reads, (*sequence).describeTransactions},
		kmsg.ListTransactions:     {1, reads, (*sequence).listTransactions},

		kmsg.JoinGroup:              {5, writes, (*sequence).joinGroup},
		kmsg.SyncGroup:              {4, writes, (*sequence).syncGroup},
		kmsg.Heartbeat:              {3, reads, (*sequence).heartbeat},
		kmsg.LeaveGroup:             {2, writes, (*sequence).leaveGroup},
		kmsg.ConsumerGroupHeartbeat: {12, writes, (*sequence).consumerGroupHeartbeat},
		kmsg.ConsumerGroupDescribe:  {2, reads, (*sequence).consumerGroupDescribe},
		kmsg.DescribeGroups:         {2, reads, (*sequence).describeGroups},
		kmsg.ListGroups:             {1, reads, (*sequence).listGroups},
		kmsg.DeleteGroups:           {1, writes, (*sequence).deleteGroups},
		kmsg.OffsetCommit:           {6, writes, (*sequence).offsetCommit},
		kmsg.OffsetFetch:            {5, reads, (*sequence).offsetFetch},
		kmsg.OffsetDelete:           {2, writes, (*sequence).offsetDelete},

		kmsg.StreamsGroupHeartbeat: {5, writes, (*sequence).streamsGroupHeartbeat},
		kmsg.StreamsGroupDescribe:  {2, reads, (*sequence).streamsGroupDescribe},

		kmsg.ShareGroupHeartbeat:       {3, writes, (*sequence).shareGroupHeartbeat},
		kmsg.ShareGroupDescribe:        {1, reads, (*sequence).shareGroupDescribe},
		kmsg.ShareFetch:                {5, writes, (*sequence).shareFetch},
		kmsg.ShareAcknowledge:          {3, writes, (*sequence).shareAcknowledge},
		kmsg.DescribeShareGroupOffsets: {1, reads, (*sequence).describeShareOffsets},
		kmsg.AlterShareGroupOffsets:    {1, writes, (*sequence).alterShareOffsets},
		kmsg.DeleteShareGroupOffsets:   {1, writes, (*sequence).deleteShareOffsets},

		kmsg.ApiVersions:                  {1, reads, (*sequence).apiVersions},
		kmsg.DescribeCluster:              {1, reads, (*sequence).describeCluster},
		kmsg.DescribeQuorum:               {1, reads, (*sequence).describeQuorum},
		kmsg.FindCoordinator:              {1, reads, (*sequence).findCoordinator},
		kmsg.SASLHandshake:                {1, reads, (*sequence).saslHandshake},
		kmsg.SASLAuthenticate:             {1, reads, (*sequence).saslAuthenticate},
		kmsg.DescribeACLs:                 {1, reads, (*sequence).describeACLs},
		kmsg.CreateACLs:                   {1, reads, (*sequence).createACLs},
		kmsg.DeleteACLs:                   {1, reads, (*sequence).deleteACLs},
		kmsg.DescribeClientQuotas:         {1, reads, (*sequence).describeClientQuotas},
		kmsg.AlterClientQuotas:            {1, writes, (*sequence).alterClientQuotas},
		kmsg.DescribeUserSCRAMCredentials: {1, reads, (*sequence).describeCredentials},
		kmsg.AlterUserSCRAMCredentials:    {1, writes, (*sequence).alterCredentials},
	}
}

// needSecurity are the APIs that can only be refused here, where neither broker has logins or ACLs.
var needSecurity = []kmsg.Key{kmsg.SASLHandshake, kmsg.SASLAuthenticate, kmsg.DescribeACLs, kmsg.CreateACLs, kmsg.DeleteACLs}

// themes are APIs that work on the same state.
var themes = [][]kmsg.Key{
	{kmsg.Produce, kmsg.Fetch, kmsg.ListOffsets, kmsg.DeleteRecords, kmsg.DescribeProducers},
	{
		kmsg.Produce, kmsg.Fetch, kmsg.InitProducerID, kmsg.AddPartitionsToTxn, kmsg.AddOffsetsToTxn, kmsg.TxnOffsetCommit,
		kmsg.EndTxn, kmsg.DescribeTransactions, kmsg.ListTransactions, kmsg.OffsetFetch,
	},
	{kmsg.JoinGroup, kmsg.SyncGroup, kmsg.Heartbeat, kmsg.LeaveGroup, kmsg.DescribeGroups, kmsg.OffsetCommit, kmsg.OffsetDelete},
	{kmsg.ConsumerGroupHeartbeat, kmsg.ConsumerGroupDescribe, kmsg.OffsetCommit, kmsg.OffsetFetch, kmsg.ListGroups},
	{kmsg.StreamsGroupHeartbeat, kmsg.StreamsGroupDescribe, kmsg.CreatePartitions, kmsg.ListGroups},
	{
		kmsg.ShareGroupHeartbeat, kmsg.ShareGroupDescribe, kmsg.ShareFetch, kmsg.ShareAcknowledge,
		kmsg.DescribeShareGroupOffsets, kmsg.AlterShareGroupOffsets, kmsg.DeleteShareGroupOffsets,
	},
	{
		kmsg.DescribeConfigs, kmsg.AlterConfigs, kmsg.IncrementalAlterConfigs, kmsg.CreatePartitions, kmsg.DescribeClientQuotas,
		kmsg.AlterClientQuotas, kmsg.DescribeUserSCRAMCredentials, kmsg.AlterUserSCRAMCredentials,
	},
}
