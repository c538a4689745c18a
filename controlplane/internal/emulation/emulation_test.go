package emulation

import (
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/minicp-dev/minicp/internal/features"
)

func TestParseVersion(t *testing.T) {
	for text, want := range map[string]features.Minor{
		"": features.Newest, "1.34": 34, "v1.35": 35, "1.36.x": 36, "v1.35.2-eks-1234": 35, "  1.37\r\n": 37,
		"1.33": 0, "1.99": 0, "35": 0, "1.3": 0, "2.35": 0, "latest": 0, "1.35.": 0,
	} {
		if got, err := ParseVersion(text); got != want || (err != nil) != (want == 0) {
			t.Errorf("%q is %d (%v), want %d", text, got, err, want)
		}
	}
}

func TestResolveRejects(t *testing.T) {
	for _, c := range []struct {
		minor features.Minor
		gate  string
		on    bool
		want  string
	}{
		{37, "ImageVolumes", true, `unknown feature gate "ImageVolumes": did you mean ImageVolume?`},
		{37, "hpascaletozero", true, "did you mean HPAScaleToZero?"},
		{37, "ImageVolume", false, "locked to true in Kubernetes 1.37 (it can be switched in 1.34, 1.35); the nearest name that is not locked is ImageVolumeWithDigest"},
		{34, "HPAGeneration", true, "Kubernetes 1.34 has no feature gate HPAGeneration (it can be switched in 1.37)"},
		{36, "ContainerRestartRules", false, "RestartAllContainersOnContainerExits is on and needs ContainerRestartRules, which is off"},
	} {
		if _, _, err := Resolve(c.minor, map[string]bool{c.gate: c.on}); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s=%t in %s: got %v, want %s", c.gate, c.on, c.minor, err, c.want)
		}
	}
}

func TestResolveSwitchesWhatItCanAndNamesTheRest(t *testing.T) {
	set, warnings, err := Resolve(35, map[string]bool{
		"MaxUnavailableStatefulSet": true, "EnvFiles": false, "CSIVolumeHealth": true, "MemoryQoS": true,
		"JobManagedBy": true, "QOSReserved": false, // These two ask for what is so already.
	})
	want := features.Defaults(35).With(features.MaxUnavailableStatefulSet, true).With(features.EnvFiles, false).With(features.CSIVolumeHealth, true)
	if err != nil || set != want {
		t.Errorf("got other gates than were asked for, with error %v", err)
	}
	if len(warnings) != 2 || !strings.HasSuffix(warnings[0], "ignores them: MemoryQoS") || !strings.HasSuffix(warnings[1], "act on them: CSIVolumeHealth") {
		t.Errorf("the warnings are %q", warnings)
	}
}

func TestAGateOverridesItsStage(t *testing.T) {
	set, _, err := Resolve(34, map[string]bool{"AllAlpha": true, "EnvFiles": false})
	if err != nil || !set.Enabled(features.HostnameOverride) || set.Enabled(features.EnvFiles) || set.Enabled(features.ImageVolume) {
		t.Errorf("AllAlpha should switch HostnameOverride, and neither EnvFiles nor the beta ImageVolume: %v", err)
	}
}

func switchable(gate features.Gate) bool { return switchableIn(gate) != "" }

func TestSupportMatchesTheCode(t *testing.T) {
	root, mention, mentioned := os.DirFS("../../.."), regexp.MustCompile(`\b(?:features|gates)\.([A-Z]\w+)`), map[string]bool{}
	err := fs.WalkDir(root, ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		text, err := fs.ReadFile(root, path)
		for _, match := range mention.FindAllSubmatch(text, -1) {
			mentioned[string(match[1])] = true
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	for gate := range features.Gates() {
		asked := mentioned[gate.String()] || readByLibraries(gate)
		if supported := SupportOf(gate) != Unsupported; switchable(gate) && asked != supported {
			t.Errorf("%s: supported is %t, but asked about is %t", gate, supported, asked)
		}
	}
}

func TestTheManualListsEveryGate(t *testing.T) {
	text, err := os.ReadFile("../../../docs/versions.md")
	if err != nil {
		t.Fatal(err)
	}
	for support, heading := range map[Support]string{Honoured: "Honoured", FieldsOnly: "Fields only", Unsupported: "Ignored"} {
		_, section, _ := strings.Cut(string(text), "\n### "+heading+"\n")
		section, _, _ = strings.Cut(section, "\n#")
		for gate := range features.Gates() {
			want := switchable(gate) && SupportOf(gate) == support
			if listed := strings.Contains(section, "`"+gate.String()+"`"); listed != want {
				t.Errorf("under %q in docs/versions.md, %s: listed is %t, want %t", heading, gate, listed, want)
			}
		}
	}
}
