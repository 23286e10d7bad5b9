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

func (c *conn) findCoordinator(ctx context.Context, req *kmsg.FindCoordinatorRequest) kmsg.Response {
	resp := responseTo[*kmsg.FindCoordinatorResponse](req)
	if req.Version < 4 {
		req.CoordinatorKeys = []string{req.CoordinatorKey}
	}
	routes := c.members.Routes()
	brokers := c.brokers(routes)
	for _, key := range fewRepeats(req.CoordinatorKeys, func(key string) string { return key }) {
		found := kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: -1, Port: -1}
		err := checkCoordinatorKey(permitOf(ctx), req.CoordinatorType, key)
		if found.ErrorCode, found.ErrorMessage = groupCodes.explain(err); err == nil {
			leader := routes.Leader(metadata.SlotOf(key))
			b := brokers[slices.IndexFunc(brokers, func(b kmsg.MetadataResponseBroker) bool { return b.NodeID == leader })]
			found.NodeID, found.Host, found.Port = b.NodeID, b.Host, b.Port
		}
		resp.Coordinators = append(resp.Coordinators, found)
		resp.ErrorCode, resp.ErrorMessage = found.ErrorCode, found.ErrorMessage
		resp.NodeID, resp.Host, resp.Port = found.NodeID, found.Host, found.Port
	}
	return resp
}

func checkCoordinatorKey(p permit, kind int8, key string) error {
	switch kind {
	case groupKey:
		return p.group(key)
	case transactionKey:
		return p.transaction(key)
	}
	return refuse(kerr.InvalidRequest, "keys of type %d have no coordinator", kind)
}
