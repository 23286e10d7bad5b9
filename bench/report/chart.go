package report

import (
	"image/color"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
)

// A Chart shows one column of a table, with a bar for each row.
type Chart struct {
	Name   string
	Column int
	Title  string
}

var colors = map[string]color.Color{"Silt": color.RGBA{0xa8, 0x64, 0x1c, 0xff}, "Kafka": color.RGBA{0x55, 0x66, 0x77, 0xff}}

func (c Chart) draw(results []Result, path string) error {
	plot.DefaultFont = font.Font{Typeface: "Liberation", Variant: "Sans"}
	p := plot.New()
	p.Title.Text = c.Title
	if err := c.addBars(p, results); err != nil {
		return err
	}
	return p.Save(4*vg.Inch, 2.6*vg.Inch, path)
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
