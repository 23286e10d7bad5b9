package conformance

import (
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// patience bounds every wait for something that should happen.
const patience = 30 * time.Second

// noError is error code 0.
var noError = &kerr.Error{Message: "NONE"}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// want checks that two values are equal. Nil and empty differ, as they do in the protocol.
func want[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %s, want %s", what, show(got), show(want))
	}
}

func show(value any) string {
	if v := reflect.ValueOf(value); (v.Kind() == reflect.Pointer || v.Kind() == reflect.Slice) && v.IsNil() {
		return "null"
	} else if v.Kind() == reflect.Pointer {
		value = v.Elem()
	}
	return fmt.Sprintf("%.1000s", fmt.Sprintf("%+v", value))
}

// wantCode ends the case on a mismatch, since the other fields of the answer then mean little.
func wantCode(t *testing.T, got int16, want *kerr.Error) {
	t.Helper()
	if got != want.Code {
		t.Fatalf("got error %d (%v), want %d (%s)", got, kerr.ErrorForCode(got), want.Code, want.Message)
	}
}

// only returns the one element of a list that must hold exactly one.
func only[T any](t *testing.T, list []T) T {
	t.Helper()
	if len(list) != 1 {
		t.Fatalf("got %d of %T, want 1: %s", len(list), *new(T), show(list))
	}
	return list[0]
}

// each returns one field of every element.
func each[T, F any](list []T, field func(T) F) []F {
	var fields []F
	for _, element := range list {
		fields = append(fields, field(element))
	}
	return fields
}

// eventually polls until done returns true. It is for changes of which the protocol cannot notify a client.
func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	poll := time.NewTicker(2 * time.Millisecond)
	defer poll.Stop()
	for deadline := time.Now().Add(patience); !done(); <-poll.C {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for %s", patience, what)
		}
	}
}
