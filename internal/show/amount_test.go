package show

import (
	"testing"
	"time"
)

func TestDurationsAsPeopleTypeThem(t *testing.T) {
	const day = 24 * time.Hour
	for _, c := range []struct {
		text string
		want time.Duration
	}{
		{"0", 0},
		{"250ms", 250 * time.Millisecond},
		{"5µs", 5 * time.Microsecond},
		{"1H30M", 90 * time.Minute},
		{"7d", 7 * day},
		{"1.5d", 36 * time.Hour},
		{"\ufeff 7D\r\n", 7 * day},
		{"2 Weeks", 14 * day},
		{"1 day 12 hrs", 36 * time.Hour},
		{"10min", 10 * time.Minute},
	} {
		if got, err := ParseDuration(c.text); err != nil || got != c.want {
			t.Errorf("%q is %v, %v, not %v", c.text, got, err, c.want)
		}
	}
	for _, text := range []string{"", "7", "d", "1 5m", "1,5h", "1M", "1 month", "1y", "999999999w", "106751d106751d", "7d ago"} {
		if got, err := ParseDuration(text); err == nil {
			t.Errorf("%q is taken for %v", text, got)
		}
	}
}

func TestSizesAsPeopleTypeThem(t *testing.T) {
	for _, c := range []struct {
		text string
		want int64
	}{
		{"4096", 4096},
		{"10GiB", 10 << 30},
		{"10Gi", 10 << 30},
		{"\ufeff 10 gib\r\n", 10 << 30},
		{"1.5 GB", 1_500_000_000},
		{"1,048,576", 1 << 20},
		{"1,024 KiB", 1 << 20},
	} {
		if got, err := ParseSize(c.text); err != nil || got != c.want {
			t.Errorf("%q is %d, %v, not %d", c.text, got, err, c.want)
		}
	}
	for _, text := range []string{"", "GiB", "-1", "1,5GiB", "0,500GiB", "1,0000", "10 gigs", "9EiB"} {
		if got, err := ParseSize(text); err == nil {
			t.Errorf("%q is taken for %d", text, got)
		}
	}
}
