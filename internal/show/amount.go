package show

import (
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/xhit/go-str2duration/v2"
)

var (
	// spelledUnit matches a unit with the spaces around it. Spaces between two digits are not matched, so "1 5m" is never 15m.
	spelledUnit = regexp.MustCompile(`\s*[a-z]+\s*`)
	shortUnits  = map[string]string{
		"week": "w", "day": "d", "hour": "h", "hr": "h", "minute": "m", "min": "m", "second": "s", "sec": "s", "millisecond": "ms",
	}
	perhapsMonths = regexp.MustCompile(`^[\d.]+\s*M$`)
	// thousands matches a number whose commas can only be there to group its digits.
	thousands = regexp.MustCompile(`^[1-9]\d{0,2}(,\d{3})+([^\d,][^,]*)?$`)
)

// ParseDuration reads a duration such as 250ms, 1h30m, 7d or "2 weeks", in any letter case. A day is 24 hours. Every number but 0
// needs a unit.
func ParseDuration(text string) (time.Duration, error) {
	trimmed := Trim(text)
	if perhapsMonths.MatchString(trimmed) {
		return 0, fmt.Errorf("%q could be minutes or months; write minutes as in 5m, and months in days, as in 30d", text)
	}
	d, err := str2duration.ParseDuration(spelledUnit.ReplaceAllStringFunc(strings.ToLower(trimmed), func(unit string) string {
		unit = strings.TrimSpace(unit)
		if short, ok := shortUnits[strings.TrimSuffix(unit, "s")]; ok {
			return short
		}
		return unit
	}))
	if err != nil {
		return 0, fmt.Errorf("%q is not a duration such as 30s or 7d; the units are ms, s, m, h, d and w", text)
	}
	return d, nil
}

// ParseSize reads a number of bytes such as 4096, 10GiB or "1.5 GB", in any letter case. KiB, MiB and so on are powers of 1024, and
// kB, MB and so on are powers of 1000. The B may be left out.
func ParseSize(text string) (int64, error) {
	trimmed := Trim(text)
	if strings.Contains(trimmed, ",") && !thousands.MatchString(trimmed) { // The library drops commas, and would read 1,5GiB as 15GiB.
		return 0, fmt.Errorf("%q is not a size such as 128MiB; write a fraction with a point, as in 1.5GiB", text)
	}
	n, err := humanize.ParseBytes(trimmed)
	if err != nil || n > math.MaxInt64 {
		return 0, fmt.Errorf("%q is not a size such as 128MiB", text)
	}
	return int64(n), nil
}

// Trim drops the spaces, line ends and byte order mark that a value brings along when it comes from a file.
func Trim(text string) string { return strings.TrimSpace(strings.TrimPrefix(text, "\ufeff")) }
