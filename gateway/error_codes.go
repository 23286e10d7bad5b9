package gateway

import (
	"reflect"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// countErrors counts each code once for a response, however many of its partitions have it.
func (m metrics) countErrors(key kmsg.Key, resp kmsg.Response) {
	var codes codeSet
	if fetch, ok := resp.(*fetchResponse); ok {
		for _, t := range fetch.targets {
			codes.add(readCodes.code(t.err))
		}
	} else {
		whole := reflect.ValueOf(resp).Elem()
		codeFieldsOf(whole.Type()).collect(whole, &codes)
	}
	for _, code := range codes {
		m.errors.WithLabelValues(key.Name(), kerr.TypedErrorForCode(code).Message).Inc()
	}
}

type codeSet []int16

func (s *codeSet) add(code int16) {
	if code != 0 && !slices.Contains(*s, code) {
		*s = append(*s, code)
	}
}

// codeFields says where a type of response has its error codes, so that no API can forget to count its own.
type codeFields []codeField

// A codeField is a code, or a list of structs that have some.
type codeField struct {
	index  int
	inList codeFields
}

var knownCodeFields sync.Map // By reflect.Type.

func codeFieldsOf(t reflect.Type) (fields codeFields) {
	if known, ok := knownCodeFields.Load(t); ok {
		return known.(codeFields)
	}
	for i := range t.NumField() {
		switch f := t.Field(i); {
		case f.Name == "ErrorCode":
			fields = append(fields, codeField{index: i})
		case f.Type.Kind() == reflect.Slice && f.Type.Elem().Kind() == reflect.Struct:
			if inList := codeFieldsOf(f.Type.Elem()); inList != nil {
				fields = append(fields, codeField{i, inList})
			}
		}
	}
	knownCodeFields.Store(t, fields)
	return fields
}

func (fields codeFields) collect(v reflect.Value, into *codeSet) {
	for _, f := range fields {
		field := v.Field(f.index)
		if f.inList == nil {
			into.add(int16(field.Int()))
			continue
		}
		for i := range field.Len() {
			f.inList.collect(field.Index(i), into)
		}
	}
}
