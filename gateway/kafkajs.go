package gateway

import (
	"net"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/routing"
)

// KafkaJS splits a send among the partitions' leaders. If one of them fails, it deals all the records out again, and sends
// only to the brokers that have not answered. So when a partition moves, its records are lost if the new leader has answered,
// and repeated if the old one has. Sequence numbers do not help, because the retry gets new ones.
// Any gateway serves any partition, so KafkaJS is told that one leads them all. Each send is then a single request.

// KafkaJS never names itself. These are the highest versions that it has, and so those that it uses.
const (
	kafkaJSMetadata = 6
	kafkaJSProduce  = 7
)

// mayBeKafkaJS also holds for a few clients of the same age, which it does no harm.
func (c *conn) mayBeKafkaJS(req kmsg.Request) bool {
	key, version := kmsg.Key(req.Key()), req.GetVersion()
	return c.software == "" && (key == kmsg.Metadata && version == kafkaJSMetadata || key == kmsg.Produce && version == kafkaJSProduce)
}

// metadataRoutes are the routes that a Metadata request is told of.
func (c *conn) metadataRoutes(req *kmsg.MetadataRequest) *routing.Routes {
	if !c.mayBeKafkaJS(req) {
		return c.routes()
	}
	// The address spreads the instances of a program over the gateways, though they share a client id.
	return c.routes().AllToOne(c.socket.RemoteAddr().(*net.TCPAddr).IP.String() + " " + c.clientID)
}
