package console

import (
	"fmt"
	"html/template"
	"reflect"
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
	"count":   func(n any) string { return humanize.Comma(int64(number(n))) },
	"bytes":   func(n any) string { return humanize.IBytes(uint64(max(number(n), 0))) },
	"percent": func(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) },
	"rate":    show.Rate,
	"dollars": func(amount float64) string { return "$" + humanize.FormatFloat("#,###.##", amount) },
	"span":    func(d time.Duration) string { return d.Round(time.Second).String() },
	"second":  func(ms int64) string { return time.UnixMilli(ms).UTC().Format(time.DateTime) },
	"clock":   func(ms int64) string { return time.UnixMilli(ms).UTC().Format(time.TimeOnly) },
	"moment": func(ms int64) string {
		if ms < 0 {
			return "none"
		}
		return time.UnixMilli(ms).UTC().Format("2006-01-02 15:04:05.000")
	},
}

func number(n any) float64 { return reflect.ValueOf(n).Convert(reflect.TypeFor[float64]()).Float() }
