package conformance

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// apis holds the versions that are really served, for every API that Silt advertises.
var apis = map[kmsg.Key]struct{ siltMin, kafkaMin, max int16 }{
	kmsg.Produce:                 {0, 3, 13},
	kmsg.Fetch:                   {4, 4, 18},
	kmsg.ListOffsets:             {0, 1, 11},
	kmsg.Metadata:                {0, 0, 13},
	kmsg.OffsetCommit:            {0, 2, 10},
	kmsg.OffsetFetch:             {0, 1, 10},
	kmsg.FindCoordinator:         {0, 0, 6},
	kmsg.JoinGroup:               {0, 0, 9},
	kmsg.Heartbeat:               {0, 0, 4},
	kmsg.LeaveGroup:              {0, 0, 5},
	kmsg.SyncGroup:               {0, 0, 5},
	kmsg.DescribeGroups:          {0, 0, 6},
	kmsg.ListGroups:              {0, 0, 5},
	kmsg.ApiVersions:             {0, 0, 5},
	kmsg.CreateTopics:            {0, 2, 7},
	kmsg.DeleteTopics:            {0, 1, 6},
	kmsg.DeleteRecords:           {0, 0, 2},
	kmsg.InitProducerID:          {0, 0, 5},
	kmsg.OffsetForLeaderEpoch:    {0, 2, 4},
	kmsg.AddPartitionsToTxn:      {0, 0, 5},
	kmsg.AddOffsetsToTxn:         {0, 0, 4},
	kmsg.EndTxn:                  {0, 0, 5},
	kmsg.TxnOffsetCommit:         {0, 0, 6},
	kmsg.DescribeConfigs:         {0, 1, 4},
	kmsg.AlterConfigs:            {0, 0, 2},
	kmsg.CreatePartitions:        {0, 0, 3},
	kmsg.DeleteGroups:            {0, 0, 3},
	kmsg.IncrementalAlterConfigs: {0, 0, 1},
	kmsg.OffsetDelete:            {0, 0, 0},
	kmsg.DescribeCluster:         {0, 0, 2},
	kmsg.DescribeProducers:       {0, 0, 0},
	kmsg.DescribeTransactions:    {0, 0, 0},
	kmsg.ListTransactions:        {0, 0, 2},
	kmsg.ConsumerGroupHeartbeat:  {0, 0, 1},
	kmsg.ConsumerGroupDescribe:   {0, 0, 1},
	kmsg.DescribeTopicPartitions: {0, 0, 0},

	kmsg.ShareGroupHeartbeat:       {1, 1, 1},
	kmsg.ShareGroupDescribe:        {1, 1, 1},
	kmsg.ShareFetch:                {1, 1, 2},
	kmsg.ShareAcknowledge:          {1, 1, 2},
	kmsg.DescribeShareGroupOffsets: {0, 0, 1},
	kmsg.AlterShareGroupOffsets:    {0, 0, 0},
	kmsg.DeleteShareGroupOffsets:   {0, 0, 0},

	kmsg.StreamsGroupHeartbeat: {0, 0, 1},
	kmsg.StreamsGroupDescribe:  {0, 0, 1},

	kmsg.DescribeQuorum:             {0, 0, 2},
	kmsg.DescribeLogDirs:            {0, 1, 5},
	kmsg.ElectLeaders:               {0, 0, 2},
	kmsg.AlterPartitionAssignments:  {0, 0, 1},
	kmsg.ListPartitionReassignments: {0, 0, 0},
	kmsg.ListConfigResources:        {0, 0, 1},

	kmsg.SASLHandshake:                {0, 0, 1},
	kmsg.SASLAuthenticate:             {0, 0, 2},
	kmsg.DescribeACLs:                 {0, 1, 3},
	kmsg.CreateACLs:                   {0, 1, 3},
	kmsg.DeleteACLs:                   {0, 1, 3},
	kmsg.DescribeClientQuotas:         {0, 0, 1},
	kmsg.AlterClientQuotas:            {0, 0, 1},
	kmsg.DescribeUserSCRAMCredentials: {0, 0, 0},
	kmsg.AlterUserSCRAMCredentials:    {0, 0, 0},
}

// versionRange includes both of its ends, as in ApiVersions.
type versionRange struct{ min, max int16 }

func servedVersions(key kmsg.Key) versionRange {
	api := apis[key]
	return versionRange{pick(oldVersions, api.kafkaMin, api.siltMin), api.max}
}

// siltVersions is what Silt should advertise.
func siltVersions() map[kmsg.Key]versionRange {
	ranges := map[kmsg.Key]versionRange{}
	for key, api := range apis {
		ranges[key] = versionRange{api.siltMin, api.max}
	}
	return ranges
}

func advertisedVersions(resp *kmsg.ApiVersionsResponse) map[kmsg.Key]versionRange {
	ranges := map[kmsg.Key]versionRange{}
	for _, api := range resp.ApiKeys {
		ranges[kmsg.Key(api.ApiKey)] = versionRange{api.MinVersion, api.MaxVersion}
	}
	return ranges
}

// forEachVersion runs a case for each served version of an API, with a client that is pinned to it.
func forEachVersion(t *testing.T, key kmsg.Key, run func(t *testing.T, c *client, version int16)) {
	t.Helper()
	served := servedVersions(key)
	for version := served.min; version <= served.max; version++ {
		t.Run(fmt.Sprint("v", version), func(t *testing.T) { run(t, connect(t).pin(key, version), version) })
	}
}

// since returns what a field should hold at a version: value if the version is added or later, and absent otherwise.
func since[T any](version, added int16, value, absent T) T {
	if version >= added {
		return value
	}
	return absent
}
