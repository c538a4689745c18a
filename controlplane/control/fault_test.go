package control

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
)

func TestAFaultsDurationsHaveUnitsInJSON(t *testing.T) {
	for text, want := range map[string]FaultSpec{
		`{"verb":"get","latency":"200ms"}`: {Verb: "get", Latency: 200 * time.Millisecond},
		`{"times":2,"watchDelay":"2s"}`:    {Times: 2, WatchDelay: 2 * time.Second},
		`{"status":500}`:                   {Status: 500},
	} {
		var got FaultSpec
		if err := json.Unmarshal([]byte(text), &got); err != nil || got != want || want.String() != text {
			t.Errorf("%s: got %s and %v, want %s", text, got, err, want)
		}
	}
	for text, want := range map[string]string{
		`{"latency":"5"}`:       "spec.latency: time: missing unit",
		`{"watchDelay":"soon"}`: "spec.watchDelay: time: invalid duration",
		`{"verbs":"get"}`:       `unknown field "verbs"`,
	} {
		if err := json.Unmarshal([]byte(text), new(FaultSpec)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
