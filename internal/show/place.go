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
	Offset int64 // For the end, it is larger than any real offset.
	Time   *time.Time
}

// zoneJoiner removes the space that some programs put before a zone.
var zoneJoiner = strings.NewReplacer(" UTC", "Z", " +", "+", " -", "-")

// ParseTime reads a date, with or without a time of day and a zone. If the text has no zone, local is used.
// The year must come first, because no other order of a date means the same everywhere.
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

// ParsePlace reads "start", "end", an offset, a time or a duration. A duration means that long before now.
// A time without a zone is taken to be in the zone of now.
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
	if ago, err := ParseDuration(word); err == nil && ago >= 0 {
		return Place{Time: new(now.Add(-ago))}, nil
	}
	if t, ok := ParseTime(word, now.Location()); ok {
		return Place{Time: &t}, nil
	}
	return Place{}, fmt.Errorf("%q is not start, end, an offset, a time such as 2026-01-31T09:30:00Z, or a time ago such as 15m or 7d", text)
}

// UnmarshalText parses the value of a flag. A time without a zone is taken to be local.
func (p *Place) UnmarshalText(text []byte) (err error) {
	*p, err = ParsePlace(string(text), time.Now())
	return err
}

// IsEnd reports whether p is the end.
func (p Place) IsEnd() bool { return p.Offset == atEnd }

// After reports whether p is later than q. Between a time and an offset that depends on the partition, and it reports false.
func (p Place) After(q Place) bool {
	if p.Time != nil && q.Time != nil {
		return p.Time.After(*q.Time)
	}
	return p.Time == nil && q.Time == nil && p.Offset > q.Offset
}

// Millis returns the place's time in milliseconds, for a ListOffsets request.
// A time before 1970 becomes 0, because negative values have special meanings there.
func (p Place) Millis() int64 { return max(0, p.Time.UnixMilli()) }
