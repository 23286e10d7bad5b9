package cluster

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

const (
	// waitTimeout bounds every wait. It is there to catch a hang, not to test speed.
	waitTimeout = 90 * time.Second
	pollPace    = 20 * time.Millisecond

	leaseTerm = 5 * time.Second
)

var noError = &kerr.Error{Message: "NONE"}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func want[T any](t *testing.T, what string, got, wanted T) {
	t.Helper()
	if !reflect.DeepEqual(got, wanted) {
		t.Fatalf("%s: got %.200s, want %.200s", what, fmt.Sprint(got), fmt.Sprint(wanted))
	}
}

func wantCode(t *testing.T, got int16, allowed ...*kerr.Error) {
	t.Helper()
	if !slices.ContainsFunc(allowed, func(e *kerr.Error) bool { return e.Code == got }) {
		t.Fatalf("got code %d (%v), want one of %v", got, kerr.ErrorForCode(got), allowed)
	}
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is not in:\n%s", part, text)
		}
	}
}

func eventually(t *testing.T, what string, happened func() bool) {
	t.Helper()
	for began := time.Now(); !happened(); time.Sleep(pollPace) {
		if time.Since(began) > waitTimeout {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// throughout repeats a check for a span of time. Callers choose a span that outlasts one of the gateway's timers.
func throughout(span time.Duration, check func()) {
	for began := time.Now(); time.Since(began) < span; time.Sleep(pollPace) {
		check()
	}
}
