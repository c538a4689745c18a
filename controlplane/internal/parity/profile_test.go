package parity

import (
	"flag"
	"os"
	"os/exec"
	"strconv"
	"testing"
)

const defaultProfile = "default"

var profileName = flag.String("profile", defaultProfile, "an entry of testdata/profiles.json to replay or record, instead of the default version and gates")

// profile is a version with gates. Its answers are stored as differences from the default's.
type profile struct {
	Version string          `json:"version"`
	Gates   map[string]bool `json:"gates"`
	// Seeds is a regular expression for the seeds to mutate. Empty is all.
	Seeds string `json:"seeds"`
	// Skip names files of cases to leave out.
	Skip []string `json:"skip"`
}

func readProfiles(t *testing.T) map[string]profile {
	return readYAML[map[string]profile](t, "testdata/profiles.json")
}

func currentProfile(t *testing.T) profile {
	p, found := readProfiles(t)[*profileName]
	if !found && *profileName != defaultProfile {
		t.Fatalf("there is no profile %q", *profileName)
	}
	return p
}

// TestProfiles replays each profile in a process of its own, since the version and the gates are the process's.
func TestProfiles(t *testing.T) {
	t.Parallel()
	for name := range readProfiles(t) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// There are many profiles, so each gets a smaller sample.
			sample := (*sampleSize + 2) / 3
			out, err := exec.CommandContext(t.Context(), os.Args[0], "-test.run", "^Test(Cases|Discovery|DefaultRoles|Mutations)$",
				"-profile", name, "-mutations", strconv.Itoa(sample), "-seed", strconv.FormatUint(*sampleSeed, 10)).CombinedOutput()
			if err != nil {
				t.Errorf("%v\n%s", err, out)
			}
		})
	}
}
