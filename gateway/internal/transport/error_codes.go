package transport

import (
	"reflect"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
)

// countErrors adds a response's error codes to the metrics, and reports whether it has any. It counts each code once, however
// many partitions have it.
func (m Metrics) countErrors(key kmsg.Key, resp kmsg.Response) (failed bool) {
	var found codeSet
	if direct, ok := resp.(api.DirectResponse); ok {
		for code := range direct.ErrorCodes() {
			found.add(code)
		}
	} else {
		whole := reflect.ValueOf(resp).Elem()
		codeFieldsOf(whole.Type()).collect(whole, &found)
	}
	for _, code := range found {
		m.Errors.WithLabelValues(key.Name(), kerr.TypedErrorForCode(code).Message).Inc()
	}
	return len(found) > 0
}

type codeSet []int16

func (s *codeSet) add(code int16) {
	if code != 0 && !slices.Contains(*s, code) {
		*s = append(*s, code)
	}
}

// codeFields lists the fields in which a type of response has its error codes. They are found by reflection, so that no handler
// can forget to count its errors.
type codeFields []codeField

// A codeField is either an error code, or a list of structs that have error codes.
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
