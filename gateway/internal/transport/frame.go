package transport

import (
	"cmp"
	"fmt"
	"reflect"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
)

const (
	// maxItems is the most topics, partitions, tagged fields and the like that a request may have. Once decoded, each item takes
	// far more memory than it does in the frame.
	maxItems = 1 << 18
	// minFrame is the size of the smallest frame: a key, a version, a correlation id and a null client id.
	minFrame = 10
)

// A call is one request, with what is needed to send its response.
type call struct {
	key           kmsg.Key
	spec          api.Spec
	correlationID int32
	clientID      string
	request       kmsg.Request
	size          int
	items         int           // The items in all its lists. They are counted only for a Produce, or a frame larger than freeFrame.
	timeout       time.Duration // How long the client may go without taking any of the response.
	arrived       time.Time
	// release gives a Produce's frame back for reuse, once nothing points into it. served gives back the rest of the request's
	// memory, once the handler has finished.
	release, served func()
}

func (c *call) decode(frame []byte) error {
	r := kbin.Reader{Src: frame}
	version := r.Int16()
	c.correlationID = r.Int32()
	c.request = c.key.Request()
	c.request.SetVersion(version)
	if version < c.spec.Min || version > c.spec.Max {
		if c.key == kmsg.ApiVersions {
			return nil // A newer client has to be told which versions there are.
		}
		return fmt.Errorf("%w: %s v%d is not served", errBadFrame, c.key.Name(), version)
	}
	c.clientID = *cmp.Or(r.NullableString(), new(string))
	if c.request.IsFlexible() {
		kmsg.SkipTags(&r)
	}
	produce, isProduce := c.request.(*kmsg.ProduceRequest)
	if isProduce {
		c.items = countProduce(r, produce)
	}
	if c.items <= maxItems && (!r.Ok() || c.request.ReadFrom(r.Src) != nil) {
		return fmt.Errorf("%w: %s v%d is malformed", errBadFrame, c.key.Name(), version)
	}
	if !isProduce && len(frame) > freeFrame {
		c.items = countItems(reflect.ValueOf(c.request).Elem())
	}
	if c.items > maxItems {
		return fmt.Errorf("%w: %s lists more than %d items", errBadFrame, c.key.Name(), maxItems)
	}
	return nil
}

// countItems counts the items in all lists of a decoded request. Byte strings do not count as lists.
func countItems(v reflect.Value) (items int) {
	switch {
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			items += countItems(v.Field(i))
		}
	case v.Kind() == reflect.Map: // Tagged fields.
		items = v.Len()
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() != reflect.Uint8:
		items = v.Len()
		for i := 0; i < v.Len() && items <= maxItems; i++ {
			items += countItems(v.Index(i))
		}
	}
	return items
}

// countProduce counts the items in the body of a Produce without decoding it. A Produce may be far larger than other requests,
// so it has to be checked before any memory is spent on its items.
func countProduce(r kbin.Reader, req *kmsg.ProduceRequest) (items int) {
	each := func(n int, skip func()) {
		for items += min(max(n, 0), maxItems+1); n > 0 && items <= maxItems && r.Ok(); n-- {
			skip()
		}
	}
	text, count, records, tags := r.UnsafeNullableString, r.ArrayLen, r.NullableBytes, func() {}
	if req.IsFlexible() {
		text, count, records = r.UnsafeCompactNullableString, r.CompactArrayLen, r.CompactNullableBytes
		tags = func() {
			each(int(r.Uvarint()), func() {
				r.Uvarint()
				r.Span(int(r.Uvarint()))
			})
		}
	}
	if req.Version >= 3 {
		text() // The transactional id.
	}
	r.Span(2 + 4) // Acks and the timeout.
	each(int(count()), func() {
		if req.Version >= 13 {
			r.Uuid()
		} else {
			text()
		}
		each(int(count()), func() {
			r.Int32()
			records()
			tags()
		})
		tags()
	})
	tags()
	return items
}
