package show

import (
	"math"
	"strconv"

	"github.com/dustin/go-humanize"
)

// Rate writes how often something happens in a second. What happens at all is never written as 0.
func Rate(perSecond float64) string {
	switch {
	case perSecond <= 0:
		return "0"
	case perSecond < 9.95:
		return strconv.FormatFloat(max(perSecond, 0.1), 'f', 1, 64)
	}
	return humanize.Comma(int64(math.Round(perSecond)))
}
