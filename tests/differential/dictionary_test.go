//go:build compat

package differential

import (
	"reflect"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/testkit/wire"
)

// A dictionary has Silt's id for each of Kafka's. An id that it lacks stands for itself.
type dictionary struct {
	clusterID string            // Kafka's.
	names     map[any]any       // Topic, member, producer and cluster ids, and the port.
	skipped   map[int64][]int16 // By producer, the epochs that Kafka spent on an abort before it gave out the next.
}

// idFields are the fields whose values a broker makes up.
var idFields = map[string]bool{
	"TopicID": true, "MemberID": true, "LeaderID": true, "ProducerID": true, "ProducerIDFilters": true, "ClusterID": true, "Port": true,
}

// learn pairs the ids that two answers hand out. A pair never changes, so a broker that changes an id is caught.
func (d dictionary) learn(onKafka, onSilt kmsg.Response, aborted bool) {
	switch k := onKafka.(type) {
	case *kmsg.CreateTopicsResponse:
		for _, kt := range k.Topics {
			for _, st := range onSilt.(*kmsg.CreateTopicsResponse).Topics {
				if kt.Topic == st.Topic {
					bind(d, kt.TopicID, st.TopicID, topicID{})
				}
			}
		}
	case *kmsg.InitProducerIDResponse:
		bind(d, k.ProducerID, onSilt.(*kmsg.InitProducerIDResponse).ProducerID, -1)
		if aborted && k.ErrorCode == 0 && d.epoch(k.ProducerID, k.ProducerEpoch) == onSilt.(*kmsg.InitProducerIDResponse).ProducerEpoch+1 {
			d.skipped[k.ProducerID] = append(d.skipped[k.ProducerID], k.ProducerEpoch-1) // See atomicEnds.
		}
	case *kmsg.JoinGroupResponse:
		bind(d, k.MemberID, onSilt.(*kmsg.JoinGroupResponse).MemberID, "")
	case *kmsg.ConsumerGroupHeartbeatResponse:
		if s := onSilt.(*kmsg.ConsumerGroupHeartbeatResponse); k.MemberID != nil && s.MemberID != nil {
			bind(d, *k.MemberID, *s.MemberID, "")
		}
	}
}

func bind[ID comparable](d dictionary, onKafka, onSilt, none ID) {
	if onKafka == none || onSilt == none || d.names[onKafka] != nil {
		return
	}
	for _, taken := range d.names {
		if taken == any(onSilt) {
			return
		}
	}
	d.names[onKafka] = onSilt
}

func (d dictionary) epoch(producer int64, onKafka int16) int16 {
	onSilt := onKafka
	for _, skipped := range d.skipped[producer] {
		if skipped < onKafka {
			onSilt--
		}
	}
	return onSilt
}

// translate replaces Kafka's ids in a message with Silt's.
func (d dictionary) translate(message any) {
	eachStruct(reflect.ValueOf(message), func(v reflect.Value) {
		if epoch := v.FieldByName("ProducerEpoch"); epoch.IsValid() {
			epoch.SetInt(int64(d.epoch(v.FieldByName("ProducerID").Int(), int16(epoch.Int()))))
		}
		for field, value := range v.Fields() {
			if idFields[field.Name] {
				d.replace(value)
			} else if _, isBatch := message.(*wire.Batch); !isBatch && (field.Name == "Records" || field.Name == "RecordBatches") {
				value.SetBytes(d.translateBatches(value.Bytes()))
			}
		}
	})
}

func (d dictionary) replace(v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() {
			d.replace(v.Elem())
		}
	case reflect.Slice:
		for i := range v.Len() {
			d.replace(v.Index(i))
		}
	default:
		if onSilt, ok := d.names[v.Interface()]; ok {
			v.Set(reflect.ValueOf(onSilt))
		}
	}
}

func (d dictionary) translateBatches(raw []byte) (translated []byte) {
	batches, rest, err := wire.SplitBatches(raw)
	if err != nil || len(batches) == 0 {
		return raw // It was damaged on purpose.
	}
	for _, b := range batches {
		d.translate(&b)
		translated = append(translated, b.Bytes()...)
	}
	return append(translated, rest...)
}

// eachStruct visits every struct of a message.
func eachStruct(v reflect.Value, visit func(reflect.Value)) {
	switch v.Kind() {
	case reflect.Pointer:
		eachStruct(v.Elem(), visit)
	case reflect.Slice:
		for i := 0; i < v.Len() && v.Type().Elem().Kind() == reflect.Struct; i++ {
			eachStruct(v.Index(i), visit)
		}
	case reflect.Struct:
		if v.Type() == reflect.TypeFor[wire.Batch]() {
			v = v.Field(0)
		}
		visit(v)
		for field, value := range v.Fields() {
			if field.IsExported() {
				eachStruct(value, visit)
			}
		}
	}
}

// errorCodes returns an answer's codes other than 0. Its request has succeeded if there are none.
func errorCodes(resp kmsg.Response) (codes []int16) {
	eachStruct(reflect.ValueOf(resp), func(v reflect.Value) {
		if code := v.FieldByName("ErrorCode"); code.IsValid() && code.Int() != 0 {
			codes = append(codes, int16(code.Int()))
		}
	})
	return codes
}
