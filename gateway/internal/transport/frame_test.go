package transport

import (
	"bytes"
	"encoding/binary"
	"errors"
	"maps"
	"reflect"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/dispatch"
	"github.com/silt/silt/internal/testkit/wire"
)

var apis = dispatch.Table(dispatch.Handlers{})

// populate gives each list an item and each string some text, so that a fuzzing seed has every field.
func populate(v reflect.Value) {
	switch {
	case !v.CanSet():
	case v.Kind() == reflect.String:
		v.SetString("name")
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		populate(v.Elem())
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		populate(v.Index(0))
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			populate(v.Field(i))
		}
	}
}

// decodeFrame decodes the bytes that follow a frame's size.
func decodeFrame(frame []byte) (*call, error) {
	c := &call{key: kmsg.Key(binary.BigEndian.Uint16(frame))}
	var known bool
	c.spec, known = apis[c.key]
	if !known {
		return nil, errBadFrame
	}
	return c, c.decode(frame[2:])
}

func FuzzFrame(f *testing.F) {
	for _, key := range slices.Sorted(maps.Keys(apis)) {
		for version := apis[key].Min; version <= apis[key].Max; version++ {
			req := key.Request()
			populate(reflect.ValueOf(req).Elem())
			req.SetVersion(version)
			seed := wire.Frame(req, 1, "fuzz")[4:]
			if _, err := decodeFrame(seed); err != nil {
				f.Fatal(err)
			}
			f.Add(seed)
		}
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		if len(frame) < minFrame {
			return
		}
		c, err := decodeFrame(frame)
		if err != nil {
			if !errors.Is(err, errBadFrame) {
				t.Fatalf("refused with %v", err)
			}
			return
		}
		if version := c.request.GetVersion(); version < c.spec.Min || version > c.spec.Max {
			if c.key != kmsg.ApiVersions {
				t.Fatalf("%s v%d was let through", c.key.Name(), version)
			}
			return
		}
		encoded := wire.Frame(c.request, c.correlationID, c.clientID)
		again, err := decodeFrame(encoded[4:])
		if err != nil || !bytes.Equal(wire.Frame(again.request, again.correlationID, again.clientID), encoded) {
			t.Fatalf("%x was understood as %x, and that as something else (%v)", frame, encoded, err)
		}
	})
}
