package load

import (
	"errors"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestCheckerRefusesWhatALogMustNotDo(t *testing.T) {
	sent := NewRecords(3, 100)
	from := func(partition int32, n int64) *kgo.Record {
		r := sent.Record(n)
		r.Partition = partition
		return r
	}
	for name, test := range map[string]struct {
		read      []*kgo.Record
		complaint string
	}{
		"nothing wrong":            {[]*kgo.Record{from(0, 1), from(1, 0), from(0, 2)}, ""},
		"twice":                    {[]*kgo.Record{from(0, 1), from(0, 1)}, "came twice"},
		"reordered":                {[]*kgo.Record{from(0, 1), from(0, 0)}, "came after"},
		"past the end":             {[]*kgo.Record{from(0, 3)}, "never sent"},
		"somebody else's":          {[]*kgo.Record{{Key: []byte("key")}}, "never sent"},
		"changed":                  {[]*kgo.Record{{Key: sent.Record(2).Key, Value: sent.value(0)}}, "another value"},
		"lost":                     {[]*kgo.Record{from(0, 0), from(0, 1)}, "are not the 3"},
		"one lost, another copied": {[]*kgo.Record{from(0, 0), from(0, 1), from(1, 1)}, "came twice"},
		"one in three partitions":  {[]*kgo.Record{from(0, 1), from(1, 1), from(2, 1)}, "came twice"},
	} {
		c := NewChecker(sent)
		var err error
		for i := 0; i < len(test.read) && err == nil; i++ {
			err = c.Check(test.read[i])
		}
		if err == nil {
			err = c.Finish(sent.Count)
		}
		if (err == nil) != (test.complaint == "") || err != nil && !strings.Contains(err.Error(), test.complaint) {
			t.Errorf("%s: got %v, want %q", name, err, test.complaint)
		}
	}
}

func TestCheckerForgetsOnlyWhatHasAllCome(t *testing.T) {
	sent := NewRecords(1000, 1)
	c := NewChecker(sent)
	check := func(partition int32, n int64) error {
		r := sent.Record(n)
		r.Partition = partition
		return c.Check(r)
	}
	for n := int64(1); n <= 200; n++ {
		if err := check(0, n); err != nil {
			t.Fatal(err)
		}
	}
	if c.Finish(200) == nil {
		t.Error("records 1 to 200 were taken for the first 200")
	}
	if err := errors.Join(check(1, 0), c.Finish(201)); err != nil || len(c.seen) != 1 {
		t.Errorf("got %v, with %d words kept", err, len(c.seen))
	}
	if check(2, 100) == nil {
		t.Error("a record came twice unnoticed")
	}
}
