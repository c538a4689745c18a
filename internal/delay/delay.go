// Package delay parses the durations of behaviors, which may be ranges or distributions.
package delay

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math"
	"strings"
	"time"
)

// Max keeps sums of delays far from overflow.
const Max = 1000 * 24 * time.Hour

// z99 is the 99th percentile of the standard normal distribution.
const z99 = 2.3263478740408408

// Delay is a fixed duration, or a distribution of durations. The zero value is no delay.
type Delay struct {
	fixed time.Duration
	// quantile maps (0, 1) to nanoseconds. It is nil for a fixed duration.
	quantile func(p float64) float64
}

// Parse reads "5s", the uniform range "5s..1m", "exponential(MEAN)", "normal(MEAN, STDDEV)" or "lognormal(MEDIAN, P99)".
func Parse(text string) (Delay, error) {
	text = strings.TrimSpace(text)
	name, arguments := "fixed", []string{text}
	if from, to, ok := strings.Cut(text, ".."); ok {
		name, arguments = "uniform", []string{from, to}
	} else if before, after, ok := strings.Cut(text, "("); ok && strings.HasSuffix(after, ")") {
		name, arguments = strings.TrimSpace(before), strings.SplitN(strings.TrimSuffix(after, ")"), ",", 3)
	}
	var durations [3]time.Duration
	for i, argument := range arguments {
		d, err := time.ParseDuration(strings.TrimSpace(argument))
		if err != nil {
			return Delay{}, fmt.Errorf("%q is not a duration with a unit", argument)
		} else if d < 0 || d > Max {
			return Delay{}, fmt.Errorf("%s is not between 0s and %s", d, Max)
		}
		durations[i] = d
	}
	a, b, count := float64(durations[0]), float64(durations[1]), len(arguments)
	normal := func(p float64) float64 { return math.Sqrt2 * math.Erfinv(2*p-1) }
	switch {
	case name == "fixed" && count == 1:
		return Delay{fixed: durations[0]}, nil
	case name == "uniform" && count == 2 && a <= b:
		return Delay{quantile: func(p float64) float64 { return a + p*(b-a) }}, nil
	case name == "exponential" && count == 1:
		return Delay{quantile: func(p float64) float64 { return -a * math.Log(1-p) }}, nil
	case name == "normal" && count == 2:
		return Delay{quantile: func(p float64) float64 { return a + b*normal(p) }}, nil
	case name == "lognormal" && count == 2 && a > 0 && a <= b:
		return Delay{quantile: func(p float64) float64 { return a * math.Pow(b/a, normal(p)/z99) }}, nil
	}
	return Delay{}, fmt.Errorf("%q is none of LOW..HIGH, exponential(MEAN), normal(MEAN, STDDEV) and lognormal(MEDIAN, P99)", text)
}

// Draw returns a duration between 0 and Max that depends on nothing but the key. A random one has whole milliseconds,
// so that the last bits of floating-point results, which differ between processors, do not show.
func (d Delay) Draw(key ...string) time.Duration {
	if d.quantile == nil {
		return d.fixed
	}
	hash := sha256.Sum256([]byte(strings.Join(key, "\x00")))
	p := (float64(binary.LittleEndian.Uint32(hash[:])) + 0.5) / (1 << 32)
	return time.Duration(min(max(d.quantile(p), 0), float64(Max))).Round(time.Millisecond)
}
