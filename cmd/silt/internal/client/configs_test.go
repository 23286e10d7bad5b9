package client

import (
	"strings"
	"testing"
)

func TestConfigsTakeTimesAndSizesAndShowThemAgain(t *testing.T) {
	for _, c := range [][4]string{
		{"retention.ms", "7d", "604800000", "7d"},
		{"retention.ms", "90 minutes", "5400000", "90m"},
		{"retention.ms", "Forever", "-1", "unlimited"},
		{"retention.ms", "0", "0", "0ms"},
		{"retention.bytes", "10GiB", "10737418240", "10GiB"},
		{"retention.bytes", "1.5GB", "1500000000", "1500MB"},
		{"max.message.bytes", "1048588", "1048588", "1048588B"},
		{"errors.deadletterqueue.topic.name", "7d", "7d", "7d"},
	} {
		plain, err := plainValue(c[0], c[1])
		if shown := readableValue(c[0], plain); err != nil || plain != c[2] || shown != c[3] {
			t.Errorf("%q: got %s, shown as %s, %v", c, plain, shown, err)
		}
	}
	for _, value := range []string{"", "10GiB", "1M", "1.5", "-1ms", "500us", "1d,segment.ms=1d"} {
		if plain, err := plainValue("retention.ms", value); err == nil {
			t.Errorf("%q is taken for %s", value, plain)
		}
	}
}

func TestOnlyAChangeThatCanRemoveRecordsNeedsConsent(t *testing.T) {
	before := map[string]config{"retention.ms": {"1000", true}, "retention.bytes": {"-1", false}, "cleanup.policy": {"compact", true}}
	for change, removes := range map[string]bool{
		"retention.ms=999": true, "retention.ms=1000": false, "retention.ms=-1": false, "retention.ms": true,
		"retention.bytes=5": true, "retention.bytes": false, "max.message.bytes=1": false,
		"cleanup.policy=compact": false, "cleanup.policy=": false, "cleanup.policy=compact, delete": true, "cleanup.policy": true,
	} {
		name, value, set := strings.Cut(change, "=")
		c := configChange{before: before, after: map[string]*string{name: nil}}
		if set {
			c.after[name] = &value
		}
		if c.removesRecords() != removes {
			t.Errorf("%s: want %v", change, removes)
		}
	}
}
