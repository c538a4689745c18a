package bench

import (
	_ "embed"
	"fmt"
	htmltemplate "html/template"
	"io"
	"math"
	"slices"
	"strings"
)

//go:embed report.html
var pageTemplate string

// The plots' area, inside a picture of 520 by 280.
const plotLeft, plotRight, plotTop, plotBottom = 56.0, 500.0, 14.0, 236.0

type plot struct {
	Title, XLabel, YLabel string
	X, Y                  []tick
	Curves                []curve
}

type tick struct {
	At    float64
	Label string
}

type curve struct {
	Label, Points string
	// Run picks the colour, and Stage the dashes.
	Run, Stage int
	xs, ys     []float64
}

type section struct {
	Workload string
	Plots    []plot
}

func (r Report) html(w io.Writer) error {
	page, err := htmltemplate.New("report").Parse(pageTemplate)
	if err != nil {
		return err
	}
	var sections []section
	for _, result := range r.Results {
		if !slices.ContainsFunc(sections, func(s section) bool { return s.Workload == result.Workload }) {
			sections = append(sections, r.section(result.Workload, result.Unit))
		}
	}
	rows := r.rows()
	return page.Execute(w, struct {
		Header   []string
		Rows     [][]string
		Sections []section
	}{rows[0], rows[1:], sections})
}

func (r Report) section(workload, unit string) section {
	progress := plot{Title: "Progress", XLabel: "seconds", YLabel: unit}
	latency := plot{Title: "Latency from creation", XLabel: "percentile", YLabel: "milliseconds"}
	runs := slices.DeleteFunc(slices.Clone(r.Results), func(result Result) bool { return result.Workload != workload })
	for run, result := range runs {
		for i, s := range result.Stages {
			c := curve{Label: result.Cluster + ": " + s.Name, Run: run % 6, Stage: min(len(result.Stages)-1-i, 3)}
			if len(s.Arrival) == curvePoints {
				progress.Curves = append(progress.Curves, c.through(s.Arrival, ramp(float64(result.Size))))
			}
			if len(s.Latency) == curvePoints && stage(s.Name) != created {
				latency.Curves = append(latency.Curves, c.through(ramp(100), s.Latency))
			}
		}
	}
	s := section{Workload: workload}
	for _, p := range []plot{progress, latency} {
		if len(p.Curves) > 0 {
			s.Plots = append(s.Plots, p.scaled())
		}
	}
	return s
}

func (c curve) through(xs, ys []float64) curve {
	c.xs, c.ys = xs, ys
	return c
}

func ramp(to float64) []float64 {
	values := make([]float64, curvePoints)
	for i := range values {
		values[i] = to * float64(i) / (curvePoints - 1)
	}
	return values
}

func (p plot) scaled() plot {
	var maxX, maxY float64
	for _, c := range p.Curves {
		maxX, maxY = max(maxX, slices.Max(c.xs)), max(maxY, slices.Max(c.ys))
	}
	var x, y func(float64) float64
	x, p.X = axis(maxX, plotLeft, plotRight)
	y, p.Y = axis(maxY, plotBottom, plotTop)
	for i, c := range p.Curves {
		var points strings.Builder
		for j := range c.xs {
			fmt.Fprintf(&points, "%.1f,%.1f ", x(c.xs[j]), y(c.ys[j]))
		}
		p.Curves[i].Points = points.String()
	}
	return p
}

// axis returns a scale from zero to a round number, with at most five steps between its ticks.
func axis(most, from, to float64) (place func(float64) float64, ticks []tick) {
	most = max(most, 0.001)
	step := math.Pow(10, math.Floor(math.Log10(most/5)))
	for _, factor := range []float64{1, 2, 5, 10} {
		if most/(step*factor) <= 5 {
			step *= factor
			break
		}
	}
	steps := math.Ceil(most/step - 1e-9)
	place = func(value float64) float64 { return from + (to-from)*value/(steps*step) }
	for i := 0.0; i <= steps; i++ {
		ticks = append(ticks, tick{math.Round(place(i * step)), fmt.Sprintf("%.7g", i*step)})
	}
	return place, ticks
}
