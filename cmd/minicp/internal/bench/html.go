package bench

import (
	"cmp"
	_ "embed"
	"fmt"
	htmltemplate "html/template"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
)

//go:embed report.html
var pageTemplate string

// The plots' area, inside a picture of 520 by 280.
const plotLeft, plotRight, plotTop, plotBottom = 62.0, 500.0, 14.0, 236.0

// colours is how many the page's style sheet has.
const colours = 6

type plot struct {
	Title, XLabel, YLabel string
	X, Y                  []tick
	Curves                []curve
}

type tick struct {
	At    float64
	Label string
}

// curve has a colour and a pattern of dashes of its own within its plot.
type curve struct {
	Label, Points string
	Style         int
	xs, ys        []float64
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
			sections = append(sections, r.section(result.Workload))
		}
	}
	// The long tables of requests go after the plots.
	tables := r.tables(true)
	short := slices.IndexFunc(tables, func(t table) bool { return t.Title == requestsTitle })
	if short < 0 {
		short = len(tables)
	}
	return page.Execute(w, struct {
		Provenance       []string
		Tables, Requests []table
		Sections         []section
	}{r.provenance(), tables[:short], tables[short:], sections})
}

// section has plots whose curves differ in one thing only: those of a single run by stage, and otherwise by run.
func (r Report) section(workload string) section {
	runs := slices.DeleteFunc(slices.Clone(r.Results), func(result Result) bool { return result.Workload != workload })
	var plots []plot
	add := func(like plot, label string, style int, xs, ys []float64) {
		i := slices.IndexFunc(plots, func(p plot) bool { return p.Title == like.Title })
		if i < 0 {
			i, plots = len(plots), append(plots, like)
		}
		plots[i].Curves = append(plots[i].Curves, curve{Label: label, Style: style % colours, xs: xs, ys: ys})
	}
	for run, result := range runs {
		name := result.Cluster
		if slices.ContainsFunc(slices.Concat(runs[:run], runs[run+1:]), func(other Result) bool { return other.Cluster == name }) {
			name = fmt.Sprintf("%s (run %d, %d %s)", name, run+1, result.Size, result.Unit)
		}
		for i, s := range result.Stages {
			progress := plot{Title: "Progress", XLabel: "seconds", YLabel: result.Unit}
			latency := plot{Title: "Latency from creation", XLabel: "percentile", YLabel: "milliseconds"}
			label, style := s.Name, i
			if len(runs) > 1 {
				progress.Title, latency.Title, label, style = "Progress: "+s.Name, "Latency from creation until "+s.Name, name, run
			}
			if len(runs) > 1 && stage(s.Name) == created {
				continue
			}
			if len(s.Arrival) == curvePoints {
				add(progress, label, style, s.Arrival, ramp(float64(cmp.Or(s.Count, result.Size))))
			}
			if len(s.Latency) == curvePoints && stage(s.Name) != created {
				add(latency, label, style, ramp(100), s.Latency)
			}
		}
	}
	for run, result := range runs {
		if result.Placement != nil && result.Nodes > 1 && len(result.Placement.PodsByNode) <= result.Nodes {
			xs, ys := podsByNode(result)
			add(plot{Title: "Pods on each node", XLabel: "nodes, fullest first", YLabel: "pods"}, result.Cluster, run, xs, ys)
		}
	}
	for i := range plots {
		plots[i] = plots[i].scaled()
	}
	return section{workload, plots}
}

// podsByNode is a staircase, with a step for each number of pods.
func podsByNode(result Result) (xs, ys []float64) {
	counts := slices.Sorted(maps.Values(result.Placement.PodsByNode))
	slices.Reverse(counts)
	for i, count := range counts {
		if i == 0 || count != counts[i-1] {
			xs, ys = append(xs, float64(i), 0), append(ys, float64(count), float64(count))
		}
		xs[len(xs)-1] = float64(i + 1)
	}
	return append(xs, float64(len(counts)), float64(result.Nodes)), append(ys, 0, 0)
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
