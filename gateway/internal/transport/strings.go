package transport

import (
	"context"
	"fmt"
	"math"
	"reflect"
	"sync"

	"github.com/silt/silt/internal/text"
)

// Clients can send any bytes as a string. As on Kafka, each string is decoded as UTF-8 before a handler sees it. The exception
// is a name that the first release stored undecoded, which handlers see as it is stored. Such a name can come back in a
// response, so the strings of responses are decoded too.

// maxString is the most bytes that Kafka reads as a string, even in the versions that could encode more.
const maxString = math.MaxInt16

func (c *conn) decodeStrings(ctx context.Context, call *call) error {
	call.clientID = text.Decode(call.clientID)
	plain, longest := true, 0
	replaceStrings(call.request, func(s string) string {
		plain, longest = plain && text.Plain(s), max(longest, len(s))
		return s
	})
	if longest > maxString {
		return fmt.Errorf("%w: %s has a string of more than %d bytes", errBadFrame, call.key.Name(), maxString)
	}
	if plain {
		return nil
	}
	// Without the stored names, a group could seem to have no offsets. So if they cannot be read, the connection closes, and the
	// client tries again.
	names, err := c.server.StoredNames.Read(ctx)
	if err != nil {
		return err
	}
	replaceStrings(call.request, names.Resolve)
	return nil
}

// A stringWalk replaces every string within a value of one type.
type stringWalk func(v reflect.Value, replace func(string) string)

// stringWalks holds the walk for each type of message.
var stringWalks sync.Map

// replaceStrings replaces each string of a request or a response with what replace makes of it.
func replaceStrings(message any, replace func(string) string) {
	v := reflect.ValueOf(message)
	cached, ok := stringWalks.Load(v.Type())
	if !ok {
		cached, _ = stringWalks.LoadOrStore(v.Type(), walkOf(v.Type()))
	}
	if walk := cached.(stringWalk); walk != nil {
		walk(v, replace)
	}
}

// walkOf builds the walk for a type. It returns nil for a type without strings, so that lists of partitions cost nothing.
func walkOf(t reflect.Type) stringWalk {
	switch {
	case t.Kind() == reflect.String:
		return walkString
	case t == reflect.TypeFor[*string]():
		return walkNullableString
	case t.Kind() == reflect.Struct:
		return walkOfStruct(t)
	case t.Kind() != reflect.Pointer && t.Kind() != reflect.Slice:
		return nil
	}
	walk := walkOf(t.Elem())
	if walk == nil {
		return nil
	}
	return func(v reflect.Value, replace func(string) string) {
		if v.Kind() == reflect.Slice {
			for i := range v.Len() {
				walk(v.Index(i), replace)
			}
		} else if !v.IsNil() {
			walk(v.Elem(), replace)
		}
	}
}

func walkOfStruct(t reflect.Type) stringWalk {
	var fields []int
	var walks []stringWalk
	for i := range t.NumField() {
		if !t.Field(i).IsExported() {
			continue
		}
		if walk := walkOf(t.Field(i).Type); walk != nil {
			fields, walks = append(fields, i), append(walks, walk)
		}
	}
	if len(fields) == 0 {
		return nil
	}
	return func(v reflect.Value, replace func(string) string) {
		for i, walk := range walks {
			walk(v.Field(fields[i]), replace)
		}
	}
}

func walkString(v reflect.Value, replace func(string) string) {
	if s := replace(v.String()); s != v.String() {
		v.SetString(s)
	}
}

// walkNullableString replaces the pointer and leaves the old string alone, because a group or a topic may own that string.
func walkNullableString(v reflect.Value, replace func(string) string) {
	if v.IsNil() {
		return
	}
	if s := replace(v.Elem().String()); s != v.Elem().String() {
		v.Set(reflect.ValueOf(new(s)))
	}
}
