package transport

import (
	"bytes"
	"reflect"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestEveryStringOfEveryMessageIsReplaced(t *testing.T) {
	type message interface {
		SetVersion(int16)
		AppendTo([]byte) []byte
	}
	for key, spec := range apis {
		for _, m := range []message{key.Request(), key.Response()} {
			populate(reflect.ValueOf(m).Elem())
			for version := spec.Min; version <= spec.Max; version++ {
				m.SetVersion(version)
				replaceStrings(m, strings.ToLower)
				want := bytes.ReplaceAll(m.AppendTo(nil), []byte("name"), []byte("NAME"))
				replaceStrings(m, strings.ToUpper)
				if got := m.AppendTo(nil); !bytes.Equal(got, want) || bytes.Contains(got, []byte("name")) {
					t.Errorf("%T v%d: got %q, want %q", m, version, got, want)
				}
			}
		}
	}
}

func BenchmarkCheckingTheStringsOfAProduce(b *testing.B) {
	req := &kmsg.ProduceRequest{Topics: []kmsg.ProduceRequestTopic{
		{Topic: "orders", Partitions: make([]kmsg.ProduceRequestTopicPartition, 64)},
	}}
	c, produce := &conn{}, &call{key: kmsg.Produce, clientID: "producer-1", request: req}
	b.ReportAllocs()
	for b.Loop() {
		if err := c.decodeStrings(b.Context(), produce); err != nil {
			b.Fatal(err)
		}
	}
}
