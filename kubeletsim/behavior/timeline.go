package behavior

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Timeline gives a probe's result as a function of its container's age. The zero value always passes.
//
// For example, "fail:5s,pass:10s,fail" fails until age 5s, passes until 15s, and fails from then on.
type Timeline []Step

// Step is an outcome that lasts until an age. The last one lasts for ever.
type Step struct {
	Pass  bool
	Until time.Duration
}

// Passes returns the probe's result at an age.
func (t Timeline) Passes(age time.Duration) bool {
	for i, step := range t {
		if age < step.Until || i == len(t)-1 {
			return step.Pass
		}
	}
	return true
}

// Next returns the first age, at or after the given one, at which the result equals pass. It returns false if there is
// none.
func (t Timeline) Next(age time.Duration, pass bool) (time.Duration, bool) {
	if t.Passes(age) == pass {
		return age, true
	}
	for _, step := range t[:max(len(t)-1, 0)] {
		if step.Until > age && t.Passes(step.Until) == pass {
			return step.Until, true
		}
	}
	return 0, false
}

func (s *Script) timeline(probe, text string) (timeline Timeline, err error) {
	steps, err := splitSteps(text)
	var until time.Duration
	for i, step := range steps {
		outcome, length, timed := strings.Cut(step, ":")
		switch last := i == len(steps)-1; {
		case outcome != "pass" && outcome != "fail":
			return nil, fmt.Errorf("%q is neither pass nor fail", outcome)
		case last && timed:
			return nil, fmt.Errorf("the last step lasts for ever, so %q must be followed by another", step)
		case !last && !timed:
			return nil, fmt.Errorf("%q is followed by another step, so it needs a duration", step)
		case timed:
			d, err := s.duration(probe+strconv.Itoa(i), length)
			if err != nil {
				return nil, err
			}
			until += d
		}
		timeline = append(timeline, Step{outcome == "pass", until})
	}
	return timeline, err
}
