package gateway

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/metadata"
)

// FindCoordinator, v0-6. From v4 it takes many keys. The answer follows from the routes, so it needs no Postgres.

const (
	groupKey       = 0
	transactionKey = 1
)

func (c *conn) findCoordinator(_ context.Context, req *kmsg.FindCoordinatorRequest) kmsg.Response {
	resp := responseTo[*kmsg.FindCoordinatorResponse](req)
	if req.Version < 4 {
		req.CoordinatorKeys = []string{req.CoordinatorKey}
	}
	routes := c.members.Routes()
	brokers := c.brokers(routes)
	for _, key := range fewRepeats(req.CoordinatorKeys, func(key string) string { return key }) {
		found := kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: -1, Port: -1}
		if req.CoordinatorType == groupKey || req.CoordinatorType == transactionKey {
			leader := routes.Leader(metadata.SlotOf(key))
			b := brokers[slices.IndexFunc(brokers, func(b kmsg.MetadataResponseBroker) bool { return b.NodeID == leader })]
			found.NodeID, found.Host, found.Port = b.NodeID, b.Host, b.Port
		} else {
			found.ErrorCode, found.ErrorMessage = groupCodes.explain(
				refuse(kerr.InvalidRequest, "keys of type %d have no coordinator", req.CoordinatorType))
		}
		resp.Coordinators = append(resp.Coordinators, found)
		resp.ErrorCode, resp.ErrorMessage = found.ErrorCode, found.ErrorMessage
		resp.NodeID, resp.Host, resp.Port = found.NodeID, found.Host, found.Port
	}
	return resp
}
