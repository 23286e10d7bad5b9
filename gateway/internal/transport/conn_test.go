package transport

import (
	"errors"
	"net"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/internal/testkit/wire"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestClosedClientIsNoticedBehindUnreadRequests(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	client, err := net.Dial("tcp", l.Addr().String())
	check(t, err)
	socket, err := l.Accept()
	check(t, errors.Join(err, l.Close()))
	defer func() { check(t, socket.Close()) }()
	c := &conn{server: New(Config{Drain: api.NewDrain()}), socket: socket.(*net.TCPConn)}

	_, err = client.Write([]byte("a request that nobody reads"))
	check(t, err)
	if c.clientGone() {
		t.Fatal("a client that is there counts as gone")
	}
	check(t, client.Close())
	for deadline := time.Now().Add(time.Minute); !c.clientGone(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the close went unnoticed")
		}
	}
}

func TestProduceWithTooManyPartitionsIsRefusedBeforeItIsDecoded(t *testing.T) {
	for _, version := range []int16{0, 3, 9, 13} {
		for partitions, want := range map[int]error{maxItems/2 - 1: nil, maxItems / 2: errBadFrame} {
			topic := kmsg.ProduceRequestTopic{Topic: "t", Partitions: make([]kmsg.ProduceRequestTopicPartition, partitions)}
			req := &kmsg.ProduceRequest{Version: version, Topics: []kmsg.ProduceRequestTopic{topic, topic}}
			if err := (&call{key: kmsg.Produce, spec: apis[kmsg.Produce]}).decode(wire.Frame(req, 1, "test")[6:]); !errors.Is(err, want) {
				t.Errorf("v%d with twice %d partitions: got %v, want %v", version, partitions, err, want)
			}
		}
	}
}

func TestTaggedFieldsAndListsOfAnyRequestCountAsItems(t *testing.T) {
	for items, want := range map[int]error{maxItems: nil, maxItems + 1: errBadFrame} {
		produce, heartbeat := &kmsg.ProduceRequest{Version: 9}, &kmsg.HeartbeatRequest{Version: 4}
		for tag := range uint32(items) {
			produce.UnknownTags.Set(tag, nil)
		}
		heartbeat.UnknownTags = produce.UnknownTags
		nested := &kmsg.OffsetFetchRequest{Topics: []kmsg.OffsetFetchRequestTopic{{Partitions: make([]int32, items-1)}}}
		for _, req := range []kmsg.Request{produce, heartbeat, nested} {
			if _, err := decodeFrame(wire.Frame(req, 1, "test")[4:]); !errors.Is(err, want) {
				t.Errorf("%T with %d items: got %v, want %v", req, items, err, want)
			}
		}
	}
}
