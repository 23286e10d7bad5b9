package conformance

import (
	"fmt"
	"net"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestDescribeClusterAgreesWithMetadata(t *testing.T) {
	forEachVersion(t, kmsg.DescribeCluster, func(t *testing.T, c *client, _ int16) {
		req := kmsg.NewPtrDescribeClusterRequest()
		resp := ask(c, req)
		wantCode(t, resp.ErrorCode, noError)
		want(t, "cluster id", &resp.ClusterID, ask(c, metadataRequest()).ClusterID)
		want(t, "controller", resp.ControllerID, nodeID)
		want(t, "endpoint type", resp.EndpointType, req.EndpointType)
		want(t, "operations", resp.ClusterAuthorizedOperations, operationsNotAsked)
		node := only(t, resp.Brokers)
		want(t, "node id", node.NodeID, nodeID)
		want(t, "address", net.JoinHostPort(node.Host, fmt.Sprint(node.Port)), broker.addr)
		want(t, "rack", node.Rack, nil)
		want(t, "fenced", node.IsFenced, false)

		req.IncludeClusterAuthorizedOperations = true
		want(t, "operations on request", ask(c, req).ClusterAuthorizedOperations, allClusterOperations)
	})
}

func TestDescribeClusterDescribesOnlyBrokers(t *testing.T) {
	const controllers, unknown = 2, 9
	c := connect(t)
	wantCode(t, ask(c, &kmsg.DescribeClusterRequest{EndpointType: controllers}).ErrorCode, kerr.MismatchedEndpointType)
	wantCode(t, ask(c, &kmsg.DescribeClusterRequest{EndpointType: unknown}).ErrorCode, kerr.UnsupportedEndpointType)
}
