package report

import (
	"image/color"

	"github.com/dustin/go-humanize"
	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// A Chart shows one column of a table. A sweep, which has Across set, is drawn as one line for Silt and one for Kafka. Any other
// table is drawn with a bar for each row.
type Chart struct {
	Name   string
	Column int
	Title  string
	Across string // What a sweep varies, which labels the x axis.
}

var colors = map[string]color.Color{"Silt": color.RGBA{0xa8, 0x64, 0x1c, 0xff}, "Kafka": color.RGBA{0x55, 0x66, 0x77, 0xff}}

func (c Chart) draw(results []Result, path string) error {
	plot.DefaultFont = font.Font{Typeface: "Liberation", Variant: "Sans"}
	p := plot.New()
	p.Title.Text = c.Title
	add := c.addBars
	if c.Across != "" {
		add = c.addLines
	}
	if err := add(p, results); err != nil {
		return err
	}
	return p.Save(4*vg.Inch, 2.6*vg.Inch, path)
}

func (c Chart) addLines(p *plot.Plot, results []Result) error {
	p.X.Label.Text, p.X.Scale, p.Legend.Top, p.Legend.Left = c.Across, plot.LogScale{}, true, true
	var ticks plot.ConstantTicks
	for x := int64(1); x <= 100_000; x *= 10 {
		ticks = append(ticks, plot.Tick{Value: float64(x), Label: humanize.Comma(x)})
	}
	p.X.Tick.Marker = ticks
	for _, family := range []string{"Silt", "Kafka"} {
		var points plotter.XYs
		for _, r := range results {
			if r.Family == family {
				points = append(points, plotter.XY{X: r.X, Y: r.spreads(totals)[c.Column].median})
			}
		}
		line, dots, err := plotter.NewLinePoints(points)
		if err != nil {
			return err
		}
		line.Color, line.Width, dots.Color, dots.Shape = colors[family], 2, colors[family], draw.CircleGlyph{}
		p.Add(line, dots)
		p.Legend.Add(family, line)
	}
	p.X.Max, p.Y.Min, p.Y.Max = 2*p.X.Max, 0, 1.25*p.Y.Max // The last label and the legend need room.
	return nil
}

func (c Chart) addBars(p *plot.Plot, results []Result) error {
	names := make([]string, len(results))
	for i, r := range results {
		bar, err := plotter.NewBarChart(plotter.Values{r.spreads(totals)[c.Column].median}, 20)
		if err != nil {
			return err
		}
		row := len(results) - 1 - i
		bar.Horizontal, bar.XMin, bar.Color, bar.LineStyle.Width, names[row] = true, float64(row), colors[r.Family], 0, r.Name
		p.Add(bar)
	}
	p.NominalY(names...)
	p.X.Max *= 1.1 // The last label needs room.
	return nil
}
