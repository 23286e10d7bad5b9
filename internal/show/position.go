package show

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// A Position is a place in a partition: a time if that is set, and else an offset.
type Position struct {
	Time    time.Time
	Offset  int64
	FromEnd bool // Offset is then 0 or less.
}

// ParsePosition takes a time without a zone to be in now's.
func ParsePosition(text string, now time.Time) (Position, error) {
	typed := strings.ToLower(strings.TrimSpace(text))
	switch typed {
	case "start", "earliest", "beginning":
		return Position{}, nil
	case "end", "latest":
		return Position{FromEnd: true}, nil
	}
	if n, err := strconv.ParseInt(typed, 10, 64); err == nil {
		return Position{Offset: n, FromEnd: typed[0] == '-'}, nil
	}
	if ago, err := time.ParseDuration(typed); err == nil {
		return Position{Time: now.Add(-ago.Abs())}, nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if at, err := time.ParseInLocation(layout, strings.ToUpper(strings.Replace(typed, " ", "t", 1)), now.Location()); err == nil && !at.IsZero() {
			return Position{Time: at}, nil
		}
	}
	return Position{}, fmt.Errorf("%q is not start, end, an offset, -N for the last N, an age such as 15m, or a time such as 2026-01-31 09:30", text)
}

// Within returns the nearest offset from start to end. It is not for a time.
func (p Position) Within(start, end int64) int64 {
	if p.FromEnd {
		return max(end+p.Offset, start)
	}
	return min(max(p.Offset, start), end)
}
