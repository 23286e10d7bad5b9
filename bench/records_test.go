package main

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestCheckerRefusesWhatALogMustNotDo(t *testing.T) {
	sent := newRecords(3, 100)
	from := func(partition int32, n int64) *kgo.Record {
		r := sent.record(n)
		r.Partition = partition
		return r
	}
	for complaint, r := range map[string]*kgo.Record{
		"came twice":    from(1, 1),
		"came after":    from(0, 0),
		"never sent":    from(0, 3),
		"another value": {Key: sent.record(2).Key, Value: sent.value(0)},
	} {
		c := newChecker(sent)
		if err := c.check(from(0, 1)); err != nil {
			t.Fatal(err)
		}
		if err := c.check(r); err == nil || !strings.Contains(err.Error(), complaint) {
			t.Errorf("got %v, want an error with %q", err, complaint)
		}
	}
}
