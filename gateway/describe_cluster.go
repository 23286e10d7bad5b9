package gateway

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// DescribeCluster, v0-2.

const (
	brokerEndpoints     = 1
	controllerEndpoints = 2
)

func (c *conn) describeCluster(ctx context.Context, req *kmsg.DescribeClusterRequest) kmsg.Response {
	resp := responseTo[*kmsg.DescribeClusterResponse](req)
	switch req.EndpointType {
	case brokerEndpoints:
	case controllerEndpoints:
		resp.ErrorCode, resp.ErrorMessage = adminCodes.explain(refuse(kerr.MismatchedEndpointType, "Silt has no controllers"))
		return resp
	default:
		resp.ErrorCode, resp.ErrorMessage = adminCodes.explain(kerr.UnsupportedEndpointType)
		return resp
	}
	routes := c.routes()
	resp.ClusterID, resp.ControllerID = c.clusterID, routes.Controller()
	for _, b := range c.brokers(routes) {
		resp.Brokers = append(resp.Brokers, kmsg.DescribeClusterResponseBroker{NodeID: b.NodeID, Host: b.Host, Port: b.Port, Rack: b.Rack})
	}
	if req.IncludeClusterAuthorizedOperations {
		resp.ClusterAuthorizedOperations = permitOf(ctx).clusterOperations()
	}
	return resp
}
