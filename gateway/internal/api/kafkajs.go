package api

import "github.com/twmb/franz-go/pkg/kmsg"

// KafkaJS splits a send among the partitions' leaders. If one leader fails, it splits all the records again, and sends them only
// to the brokers that have not answered. So when a partition moves, its records are lost if the new leader has already answered,
// and repeated if the old one has. Sequence numbers do not help, because the retry gets new ones. Since any gateway serves any
// partition, KafkaJS is told that one gateway leads them all. Each send is then a single request.

// KafkaJS never names itself, so it is recognized by its versions. These are the highest that it has, and so the ones that it
// uses.
const (
	kafkaJSMetadata = 6
	kafkaJSProduce  = 7
)

// MayBeKafkaJS reports whether a request looks like one from KafkaJS. A few other clients of the same age match too, and being
// treated as KafkaJS does them no harm.
func (c *Conn) MayBeKafkaJS(req kmsg.Request) bool {
	key, version := kmsg.Key(req.Key()), req.GetVersion()
	return c.Software == "" && (key == kmsg.Metadata && version == kafkaJSMetadata || key == kmsg.Produce && version == kafkaJSProduce)
}
