package main

import (
	"context"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// awaitCoordinator returns once a group can be served. Kafka creates and loads its offsets topic at the first use.
func awaitCoordinator(ctx context.Context, admin *kadm.Client, group string) error {
	return await(ctx, func() error {
		_, err := admin.FetchOffsets(ctx, group)
		return err
	})
}

// prepareGroup also sets the heartbeat interval, which members under KIP-848 take from the server.
func prepareGroup(ctx context.Context, client *kgo.Client, group string) error {
	req := kmsg.NewPtrIncrementalAlterConfigsRequest()
	req.Resources = []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeGroupConfig,
		ResourceName: group,
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{
			{Name: "consumer.heartbeat.interval.ms", Value: new(millis(heartbeatInterval))},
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
