package workloads

import (
	"context"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/bench/rig"
)

// awaitCoordinator returns once a group's coordinator answers. That takes a while on Kafka, which creates and loads its offsets
// topic on first use.
func awaitCoordinator(ctx context.Context, admin *kadm.Client, group string) error {
	return rig.Await(ctx, func() error {
		_, err := admin.FetchOffsets(ctx, group)
		return err
	})
}

// prepareGroup sets a group's heartbeat interval, and waits for its coordinator. Under KIP-848, members take that interval from the
// server.
func prepareGroup(ctx context.Context, client *kgo.Client, group string) error {
	req := kmsg.NewPtrIncrementalAlterConfigsRequest()
	req.Resources = []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeGroupConfig,
		ResourceName: group,
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{
			{Name: "consumer.heartbeat.interval.ms", Value: new(rig.Millis(rig.HeartbeatInterval))},
		},
	}}
	resp, err := req.RequestWith(ctx, client)
	if err != nil {
		return err
	}
	for _, resource := range resp.Resources {
		if err := kerr.ErrorForCode(resource.ErrorCode); err != nil {
			return err
		}
	}
	return awaitCoordinator(ctx, kadm.NewClient(client), group)
}
