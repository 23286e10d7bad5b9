package show

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

const atEnd = math.MaxInt64

// A Place is the start, the end, an offset or a time, in a partition. The zero Place is the start.
type Place struct {
	Offset int64 // Beyond any, for the end.
	Time   *time.Time
}

// zoneJoiner removes the space that some programs put before a zone.
var zoneJoiner = strings.NewReplacer(" UTC", "Z", " +", "+", " -", "-")

// ParseTime reads a date, with or without a time of day and a zone. Without a zone it is in local.
// The year comes first, since no other order of a date means the same everywhere.
func ParseTime(text string, local *time.Location) (time.Time, bool) {
	text = zoneJoiner.Replace(strings.Replace(strings.ToUpper(strings.TrimSpace(text)), " ", "T", 1))
	for _, layout := range []string{"2006-01-02T15:04:05", "2006-01-02T15:04"} {
		for _, zone := range []string{"Z07:00", "Z0700", "Z07", ""} {
			if t, err := time.ParseInLocation(layout+zone, text, local); err == nil {
				return t, true
			}
		}
	}
	t, err := time.ParseInLocation(time.DateOnly, text, local)
	return t, err == nil
}

// ParsePlace takes a duration as that long before now, and a time without a zone to be in now's.
func ParsePlace(text string, now time.Time) (Place, error) {
	word := strings.ToLower(strings.TrimSpace(text))
	switch word {
	case "start", "earliest":
		return Place{}, nil
	case "end", "latest":
		return Place{Offset: atEnd}, nil
	}
	if offset, err := strconv.ParseInt(word, 10, 64); err == nil && offset >= 0 {
		return Place{Offset: offset}, nil
	}
	if ago, err := time.ParseDuration(word); err == nil && ago >= 0 {
		return Place{Time: new(now.Add(-ago))}, nil
	}
	if t, ok := ParseTime(word, now.Location()); ok {
		return Place{Time: &t}, nil
	}
	return Place{}, fmt.Errorf("%q is not start, end, an offset, a time such as 2026-01-31T09:30:00Z, or a time ago such as 15m or 48h", text)
}

// UnmarshalText is for a flag, whose times are local.
func (p *Place) UnmarshalText(text []byte) (err error) {
	*p, err = ParsePlace(string(text), time.Now())
	return err
}

// IsEnd reports whether p is the end.
func (p Place) IsEnd() bool { return p.Offset == atEnd }

// Millis is its time as the protocol takes it, in which negative times are codes.
func (p Place) Millis() int64 { return max(0, p.Time.UnixMilli()) }
