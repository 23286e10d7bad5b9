package workloads

import (
	"context"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/bench/rig"
	"github.com/silt/silt/internal/groupadmin"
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
	if err := groupadmin.Configure(ctx, client, group, map[string]string{"consumer.heartbeat.interval.ms": rig.Millis(rig.HeartbeatInterval)}); err != nil {
		return err
	}
	return awaitCoordinator(ctx, kadm.NewClient(client), group)
}
