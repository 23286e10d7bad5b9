package console

import (
	"fmt"
	"html/template"
	"reflect"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/silt/silt/internal/show"
)

// maxName is how many bytes of an id are shown. Clients can make an id 32 KiB long.
const maxName = 300

var formats = template.FuncMap{
	"name": func(s string) string {
		if len(s) > maxName {
			return show.Line(s[:maxName]) + "…"
		}
		return show.Line(s)
	},
	"count":       func(n any) string { return humanize.Comma(int64(number(n))) },
	"bytes":       func(n any) string { return humanize.IBytes(uint64(max(number(n), 0))) },
	"percent":     func(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) },
	"dollars":     func(amount float64) string { return "$" + humanize.FormatFloat("#,###.##", amount) },
	"span":        func(d time.Duration) string { return d.Round(time.Second).String() },
	"second":      func(ms int64) string { return time.UnixMilli(ms).UTC().Format(time.DateTime) },
	"clock":       func(ms int64) string { return time.UnixMilli(ms).UTC().Format(time.TimeOnly) },
	"roughly":     roughly,
	"scope":       scopeName,
	"word":        func(constant any) string { return strings.ToLower(fmt.Sprint(constant)) },
	"words":       func(constant string) string { return strings.ToLower(strings.ReplaceAll(constant, "_", " ")) },
	"first":       func(list []string) []string { return list[:min(len(list), maxInCell)] },
	"beyondFirst": func(list []string) int { return max(0, len(list)-maxInCell) },
	"rate":        show.Rate,
	"moment": func(ms int64) string {
		if ms < 0 {
			return "none"
		}
		return time.UnixMilli(ms).UTC().Format("2006-01-02 15:04:05.000")
	},
}

func number(n any) float64 { return reflect.ValueOf(n).Convert(reflect.TypeFor[float64]()).Float() }

// roughly rounds a time to one unit, so that an estimate does not look exact.
func roughly(d time.Duration) string {
	switch {
	case d < 90*time.Second:
		return fmt.Sprintf("%.0f s", max(d.Seconds(), 1))
	case d < 90*time.Minute:
		return fmt.Sprintf("%.0f min", d.Minutes())
	case d < 48*time.Hour:
		return fmt.Sprintf("%.0f hours", d.Hours())
	}
	return fmt.Sprintf("%.0f days", d.Hours()/24)
}

func perSecond(rate float64) string {
	if rate < 10 {
		return humanize.FtoaWithDigits(rate, 2)
	}
	return humanize.Comma(int64(rate + 0.5))
}
