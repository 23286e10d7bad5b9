package groupapi

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/metadata/groups"
)

const (
	groupKey       = 0
	transactionKey = 1
)

// FindCoordinator serves v0-6. From v4 it takes many keys. The answer follows from the routes, so it does not need Postgres.
func (h *Handlers) FindCoordinator(_ context.Context, r *api.Request, req *kmsg.FindCoordinatorRequest) kmsg.Response {
	resp := api.ResponseTo[*kmsg.FindCoordinatorResponse](req)
	if req.Version < 4 {
		req.CoordinatorKeys = []string{req.CoordinatorKey}
	}
	routes := h.Members.Routes()
	brokers := r.Conn.Brokers(routes)
	for _, key := range api.FewRepeats(req.CoordinatorKeys, func(key string) string { return key }) {
		found := kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: -1, Port: -1}
		err := checkCoordinatorKey(r.Permit, req.CoordinatorType, key)
		found.ErrorCode, found.ErrorMessage = api.GroupCodes.Explain(err)
		if err == nil {
			leader := routes.Coordinator(groups.SlotOf(key))
			if req.CoordinatorType == transactionKey { // Any gateway serves a transaction, so it need not wait for a dead one's lease.
				leader = routes.Leader(groups.SlotOf(key))
			}
			b := brokers[slices.IndexFunc(brokers, func(b kmsg.MetadataResponseBroker) bool { return b.NodeID == leader })]
			found.NodeID, found.Host, found.Port = b.NodeID, b.Host, b.Port
		}
		resp.Coordinators = append(resp.Coordinators, found)
		resp.ErrorCode, resp.ErrorMessage = found.ErrorCode, found.ErrorMessage
		resp.NodeID, resp.Host, resp.Port = found.NodeID, found.Host, found.Port
	}
	return resp
}

func checkCoordinatorKey(p api.Permit, kind int8, key string) error {
	switch kind {
	case groupKey:
		return p.Group(key)
	case transactionKey:
		return p.Transaction(key)
	}
	return api.Refuse(kerr.InvalidRequest, "keys of type %d have no coordinator", kind)
}
