package bench

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/minicp-dev/minicp/internal/requestcount"
)

// measure is a figure of a result. Less is better.
type measure struct {
	name, unit string
	of         func(Result) (value float64, known bool)
}

func measures() []measure {
	ofPlacement := func(count func(*Placement) int) func(Result) (float64, bool) {
		return func(r Result) (float64, bool) {
			if r.Placement == nil {
				return 0, false
			}
			return float64(count(r.Placement)), true
		}
	}
	return []measure{
		{"time", " s", func(r Result) (float64, bool) { return r.figure(), true }},
		{"cpu", " ms", func(r Result) (float64, bool) { return r.CPUMillisPerUnit, r.CPUMillisPerUnit > 0 }},
		{"memory", " MiB", func(r Result) (float64, bool) { return float64(r.PeakMemoryBytes >> 20), r.PeakMemoryBytes > 0 }},
		{"nodes", "", ofPlacement(func(p *Placement) int { return p.NodesUsed })},
		{"pending", "", ofPlacement((*Placement).pendingPods)},
		{"writes", "", func(r Result) (writes float64, known bool) {
			for _, row := range r.Requests {
				// How many Events and heartbeats are written by the end depends on timing.
				if requestcount.IsWrite(row.Verb) && !strings.HasPrefix(row.Resource, "events") && row.Resource != "leases.coordination.k8s.io" && row.Resource != "nodes/status" {
					writes += float64(row.Count)
				}
			}
			return writes, len(r.Requests) > 0
		}},
	}
}

// median returns the measure's median over a result's repeats.
func (m measure) median(r Result) (float64, bool) {
	if r.Repeats == nil {
		return m.of(r)
	}
	spread, known := r.Repeats.Measures[m.name]
	return spread.Median, known
}

func (m measure) format(value float64) string {
	if m.unit == "" {
		return strconv.FormatFloat(value, 'f', -1, 64)
	}
	return short(value) + m.unit
}

// Threshold is by how much a measure may exceed the baseline's.
type Threshold struct {
	measure measure
	percent float64
}

// ParseThreshold reads "MEASURE=PERCENT%", or "PERCENT%" for the time.
func ParseThreshold(text string) (Threshold, error) {
	name, amount, named := strings.Cut(text, "=")
	if !named {
		name, amount = "time", text
	}
	all := measures()
	i := slices.IndexFunc(all, func(m measure) bool { return m.name == name })
	percent, err := strconv.ParseFloat(strings.TrimSuffix(amount, "%"), 64)
	if i < 0 || err != nil || math.IsNaN(percent) || percent < 0 {
		return Threshold{}, fmt.Errorf("--threshold %s: write for example 10%% or nodes=0%%; the measures are time, cpu, memory, nodes, pending and writes", text)
	}
	return Threshold{all[i], percent}, nil
}

// ErrRegression is wrapped by the error for a result that exceeds a threshold.
var ErrRegression = errors.New("worse than the baseline")

// Check compares each result with the baseline's of the same workload and size, and of the same label if there are several.
func (r Report) Check(baseline Report, thresholds []Threshold) error {
	var exceeded []string
	for _, result := range r.Results {
		i := slices.IndexFunc(baseline.Results, func(old Result) bool { return result.comparableTo(old) && old.Cluster == result.Cluster })
		if i < 0 {
			i = slices.IndexFunc(baseline.Results, result.comparableTo)
		}
		if i < 0 {
			return fmt.Errorf("the baseline has no finished run of %s with %d %s", result.Workload, result.Size, result.Unit)
		}
		for _, t := range thresholds {
			m := t.measure
			now, known := m.median(result)
			was, wasKnown := m.median(baseline.Results[i])
			if !known || !wasKnown {
				return fmt.Errorf("%s: %s was not measured both in this run and in the baseline", result.Workload, m.name)
			}
			if now > was*(1+t.percent/100) {
				exceeded = append(exceeded, fmt.Sprintf("%s on %s: %s is %s and was %s, and may grow by %g%%", result.Workload, result.Cluster, m.name, m.format(now), m.format(was), t.percent))
			}
		}
	}
	if exceeded != nil {
		return fmt.Errorf("%w: %s", ErrRegression, strings.Join(exceeded, "; "))
	}
	return nil
}
