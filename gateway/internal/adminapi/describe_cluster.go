package adminapi

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
)

const (
	brokerEndpoints     = 1
	controllerEndpoints = 2
)

// DescribeCluster serves v0-2. It needs no ACL, unless a tagged field of Silt's own asks for more than Kafka would tell.
func (h *Handlers) DescribeCluster(ctx context.Context, r *api.Request, req *kmsg.DescribeClusterRequest) kmsg.Response {
	resp := api.ResponseTo[*kmsg.DescribeClusterResponse](req)
	switch req.EndpointType {
	case brokerEndpoints:
	case controllerEndpoints:
		resp.ErrorCode, resp.ErrorMessage = api.AdminCodes.Explain(api.Refuse(kerr.MismatchedEndpointType, "Silt has no controllers"))
		return resp
	default:
		resp.ErrorCode, resp.ErrorMessage = api.AdminCodes.Explain(kerr.UnsupportedEndpointType)
		return resp
	}
	routes := r.Routes(h.Members)
	resp.ClusterID, resp.ControllerID = h.ClusterID, routes.Controller()
	for _, b := range r.Conn.Brokers(routes) {
		resp.Brokers = append(resp.Brokers, kmsg.DescribeClusterResponseBroker{NodeID: b.NodeID, Host: b.Host, Port: b.Port, Rack: b.Rack})
	}
	if req.IncludeClusterAuthorizedOperations {
		resp.ClusterAuthorizedOperations = r.Permit.ClusterOperations()
	}
	h.addSite(req, resp)
	h.addTraffic(ctx, r, req, resp)
	return resp
}
