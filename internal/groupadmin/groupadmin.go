// Package groupadmin asks a Kafka cluster those things about groups for which kadm has no single call.
package groupadmin

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Configure sets some of a group's configs, and leaves the others as they are. The group need not exist.
func Configure(ctx context.Context, client kmsg.Requestor, group string, configs map[string]string) error {
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: group}
	for name, value := range configs {
		resource.Configs = append(resource.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: name, Value: &value})
	}
	req := kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{resource}}
	resp, err := req.RequestWith(ctx, client)
	if err != nil {
		return err
	}
	for _, answer := range resp.Resources {
		if err := kerr.ErrorForCode(answer.ErrorCode); err != nil {
			return fmt.Errorf("%w %s", err, *cmp.Or(answer.ErrorMessage, new("")))
		}
	}
	return nil
}

// Configs returns the configs that were set for a group, without those that have their defaults.
func Configs(ctx context.Context, client kmsg.Requestor, group string) (map[string]string, error) {
	req := kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: group,
	}}}
	resp, err := req.RequestWith(ctx, client)
	if err != nil {
		return nil, err
	}
	configs := map[string]string{}
	for _, answer := range resp.Resources {
		if err := kerr.ErrorForCode(answer.ErrorCode); err != nil {
			return nil, err
		}
		for _, config := range answer.Configs {
			if config.Value != nil && config.Source != kmsg.ConfigSourceDefaultConfig {
				configs[config.Name] = *config.Value
			}
		}
	}
	return configs, nil
}

// ShareProgress returns an offset before which a share group has finished every record so far, for each partition of a topic in
// which the group has begun. It is the start offset, or math.MaxInt64 if there is no lag: Kafka's start offset can be out of date.
func ShareProgress(ctx context.Context, admin *kadm.Client, group, topic string) (map[int32]int64, error) {
	described, err := admin.DescribeShareGroupOffsets(ctx, group)
	if err = cmp.Or(err, described[group].Err); err != nil {
		return nil, err
	}
	starts := map[int32]int64{}
	for p, offset := range described[group].Offsets[topic] {
		if offset.Err != nil {
			return nil, offset.Err
		}
		if offset.Lag == 0 {
			starts[p] = math.MaxInt64
		} else if offset.StartOffset >= 0 {
			starts[p] = offset.StartOffset
		}
	}
	return starts, nil
}

// CheckDrained returns an error unless a share group has finished every record of a topic.
func CheckDrained(ctx context.Context, admin *kadm.Client, group, topic string) error {
	ends, err := admin.ListEndOffsets(ctx, topic)
	if err = cmp.Or(err, ends.Error()); err != nil {
		return err
	}
	starts, err := ShareProgress(ctx, admin, group, topic)
	if err != nil {
		return err
	}
	for p, end := range ends[topic] {
		if starts[p] < end.Offset {
			return fmt.Errorf("share group %s is at %d of %d in %s[%d]", group, starts[p], end.Offset, topic, p)
		}
	}
	return nil
}

// ShareAssignments returns how many partitions each member of a share group has been given.
func ShareAssignments(ctx context.Context, admin *kadm.Client, group string) (counts []int, err error) {
	described, err := admin.DescribeShareGroups(ctx, group)
	for _, m := range described[group].Members {
		count := 0
		m.Assignment.Each(func(string, int32) { count++ })
		counts = append(counts, count)
	}
	return counts, cmp.Or(err, described.Error())
}
