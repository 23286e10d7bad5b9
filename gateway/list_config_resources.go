package gateway

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// ListConfigResources, v0-1. v0 lists only subscriptions to client metrics. Silt has none, nor any broker loggers.

var configResourceTypes = []kmsg.ConfigResourceType{
	kmsg.ConfigResourceTypeTopic, kmsg.ConfigResourceTypeBroker, kmsg.ConfigResourceTypeBrokerLogger,
	kmsg.ConfigResourceTypeClientMetrics, kmsg.ConfigResourceTypeGroupConfig,
}

func (c *conn) listConfigResources(ctx context.Context, req *kmsg.ListConfigResourcesRequest) kmsg.Response {
	resp := responseTo[*kmsg.ListConfigResourcesResponse](req)
	err := permitOf(ctx).cluster()
	if err == nil && req.Version > 0 {
		resp.ConfigResources, err = c.configResources(ctx, req.ResourceTypes)
	}
	resp.ErrorCode = adminCodes.code(err)
	return resp
}

func (c *conn) configResources(ctx context.Context, kinds []int8) (all []kmsg.ListConfigResourcesResponseConfigResource, _ error) {
	if slices.ContainsFunc(kinds, func(kind int8) bool { return !slices.Contains(configResourceTypes, kmsg.ConfigResourceType(kind)) }) {
		return nil, kerr.UnsupportedVersion
	}
	ctx, cancel := context.WithTimeout(ctx, adminPatience)
	defer cancel()
	add := func(kind kmsg.ConfigResourceType, name string) {
		if allows(kinds, int8(kind)) {
			all = append(all, kmsg.ListConfigResourcesResponseConfigResource{Name: name, Type: int8(kind)})
		}
	}
	l := c.confirmTopics(ctx)
	groups, err := c.store.ConfiguredGroups(ctx)
	if err = cmp.Or(l.err, err); err != nil {
		return nil, err
	}
	for _, id := range groups {
		add(kmsg.ConfigResourceTypeGroupConfig, id)
	}
	for _, g := range c.routes().Gateways {
		add(kmsg.ConfigResourceTypeBroker, strconv.Itoa(int(g.NodeID)))
	}
	for _, t := range l.all() {
		add(kmsg.ConfigResourceTypeTopic, t.Name)
	}
	return all, nil
}
