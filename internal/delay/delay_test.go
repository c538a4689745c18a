package delay

import (
	"math"
	"slices"
	"strconv"
	"testing"
)

func TestDrawsFollowTheDistribution(t *testing.T) {
	for text, want := range map[string][3]float64{ // the 10th, 50th and 99th percentile, in seconds
		"5s":                 {5, 5, 5},
		" 10s .. 20s ":       {11, 15, 19.9},
		"exponential(10s)":   {1.054, 6.931, 46.05},
		"normal(10s, 2s)":    {7.437, 10, 14.65},
		"normal(1s,1s)":      {0, 1, 3.326},
		"lognormal(10s, 1m)": {3.727, 10, 60},
	} {
		d, err := Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		draws := make([]float64, 50_000)
		for i := range draws {
			draws[i] = d.Draw(strconv.Itoa(i)).Seconds()
		}
		slices.Sort(draws)
		for i, percentile := range []int{10, 50, 99} {
			if got := draws[len(draws)*percentile/100]; math.Abs(got-want[i]) > want[i]*0.05 {
				t.Errorf("%s: percentile %d is %g s, want %g", text, percentile, got, want[i])
			}
		}
	}
}

func TestBadTextIsRejected(t *testing.T) {
	for _, text := range []string{"", "5", "-1s", "9s..1s", "1s..", "1s..2s..3s", "normal(1s)", "normal(1s,1s,1s)", "lognormal(0s,1s)", "pareto(1s)", "exponential(1s", "0s..25000h"} {
		if _, err := Parse(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}
