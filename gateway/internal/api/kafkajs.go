package api

import "github.com/twmb/franz-go/pkg/kmsg"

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
func (c *Conn) MayBeKafkaJS(req kmsg.Request) bool {
	key, version := kmsg.Key(req.Key()), req.GetVersion()
	return c.Software == "" && (key == kmsg.Metadata && version == kafkaJSMetadata || key == kmsg.Produce && version == kafkaJSProduce)
}
