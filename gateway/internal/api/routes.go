package api

import (
	"fmt"
	"net"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/routing"
)

// Routes returns the routes for the zone that the request's client is in.
func (r *Request) Routes(members *routing.Membership) *routing.Routes {
	routes := members.Routes()
	return routes.In(routes.ZoneOf(r.ClientID))
}

// Brokers lists the gateways for this connection's client. A client of the nth listener gets each gateway's nth address, or its
// first address if it has fewer.
func (c *Conn) Brokers(routes *routing.Routes) []kmsg.MetadataResponseBroker {
	brokers := make([]kmsg.MetadataResponseBroker, len(routes.Gateways))
	for i, g := range routes.Gateways {
		address := g.Addresses[0]
		if c.Listener < len(g.Addresses) {
			address = g.Addresses[c.Listener]
		}
		host, port, _ := SplitAddress(address) // The gateway that advertises it has checked it.
		brokers[i] = kmsg.MetadataResponseBroker{NodeID: g.NodeID, Host: host, Port: port}
		if g.Zone != "" {
			brokers[i].Rack = &g.Zone
		}
	}
	return brokers
}

// SplitAddress parses HOST:PORT.
func SplitAddress(address string) (host string, port int32, err error) {
	host, digits, err := net.SplitHostPort(address)
	if err != nil {
		return "", 0, err
	}
	n, err := strconv.ParseUint(digits, 10, 16)
	if err != nil {
		return "", 0, fmt.Errorf("address %s: the port is not a number up to 65535", address)
	}
	return host, int32(n), nil
}
