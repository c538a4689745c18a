package cptest_test

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/controlplane/cptest"
	"github.com/minicp-dev/minicp/internal/features"
)

var gateProfile = flag.String("gates", "", `the process that TestGates has started: a minor version and whether its gates are switched, such as "34 true"`)

// gateCase is something that a client sees, with a gate off and on. What the API stores and rejects is in the parity tests.
type gateCase struct {
	gate features.Gate
	// minor is a version in which the gate can be switched.
	minor   features.Minor
	observe func(*testing.T, *cptest.Cluster) string
	off, on string
}

// TestGates runs each version with its defaults and with all its cases' gates switched. Each of these takes a process.
func TestGates(t *testing.T) {
	t.Parallel()
	cases := slices.Concat(serverGates(), podGates())
	if *gateProfile != "" {
		observeGates(t, cases)
		return
	}
	for _, profile := range []string{"34 false", "34 true", "37 false", "37 true"} {
		t.Run(profile, func(t *testing.T) {
			t.Parallel()
			if out, err := exec.CommandContext(t.Context(), os.Args[0], "-test.run", "^TestGates$", "-gates", profile).CombinedOutput(); err != nil {
				t.Errorf("%v\n%s", err, out)
			}
		})
	}
}

func observeGates(t *testing.T, cases []gateCase) {
	var (
		minor    features.Minor
		switched bool
	)
	if _, err := fmt.Sscan(*gateProfile, &minor, &switched); err != nil {
		t.Fatal(err)
	}
	cases = slices.DeleteFunc(cases, func(c gateCase) bool { return c.minor != minor })
	config := controlplane.Config{Nodes: 1, KubernetesVersion: minor.String(), FeatureGates: map[string]bool{}}
	for _, c := range cases {
		config.FeatureGates[c.gate.String()] = c.gate.In(minor).Default() != switched
	}
	for _, c := range cases {
		t.Run(c.gate.String(), func(t *testing.T) {
			t.Parallel()
			want := c.off
			if config.FeatureGates[c.gate.String()] {
				want = c.on
			}
			if got := strings.TrimSpace(c.observe(t, cptest.Start(t, config))); got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

// value is for calls that only a broken cluster fails.
func value[T any](result T, err error) T {
	if err != nil {
		panic(err)
	}
	return result
}
