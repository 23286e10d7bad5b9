package show

import (
	"testing"
	"time"
)

func TestOnlyWhatCouldMisleadIsEscaped(t *testing.T) {
	for text, want := range map[string][2]string{
		`Zoë "東京" \ 👩‍🚀 ` + "\ufffd": {`Zoë "東京" \ 👩‍🚀 ` + "\ufffd", `Zoë "東京" \ 👩‍🚀 ` + "\ufffd"},
		"a\tb\r\n":                {"a\tb\\r\\n", "a\tb\\r\n"},
		"\x1b[2J\u009b\u202e\xff": {`\x1b[2J\u009b\u202e\xff`, `\x1b[2J\u009b\u202e\xff`},
	} {
		if got := [2]string{Line(text), Text(text)}; got != want {
			t.Errorf("%q is shown as %q, not %q", text, got, want)
		}
	}
}

func TestPlacesAsPeopleTypeThem(t *testing.T) {
	now := time.Date(2026, 1, 31, 12, 0, 0, 0, time.FixedZone("", 3600))
	for text, want := range map[string]int64{" Start\r": 0, "END": atEnd, "latest": atEnd, "20": 20} { //nolint:gocritic // As it may be typed.
		if p, err := ParsePlace(text, now); err != nil || p != (Place{Offset: want}) {
			t.Errorf("%q is %+v, %v, not offset %d", text, p, err, want)
		}
	}
	for text, ago := range map[string]time.Duration{
		"15m": 15 * time.Minute, "1H": time.Hour, "7d": 168 * time.Hour, "2026-01-31": 12 * time.Hour, "2026-01-31 11:30": 30 * time.Minute,
		"2026-01-31t10:00:00z": time.Hour, "2026-01-31 11:59:59.500": 500 * time.Millisecond, "2026-01-31T12:00+02:00": time.Hour,
		"2026-01-31 10:00:00.000+0000": time.Hour, "2026-01-31 10:00:00+00": time.Hour,
	} {
		if p, err := ParsePlace(text, now); err != nil || now.Sub(*p.Time) != ago {
			t.Errorf("%q is %+v, %v, not %v ago", text, p, err, ago)
		}
	}
	for _, text := range []string{"", "noon", "-5", "1.5", "31/01/2026", "99999999999999999999"} {
		if p, err := ParsePlace(text, now); err == nil {
			t.Errorf("%q is taken for %+v", text, p)
		}
	}
}
