package behavior

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"mvdan.cc/sh/v3/syntax"

	"github.com/minicp-dev/minicp/internal/delay"
	"github.com/minicp-dev/minicp/internal/quantity"
)

const (
	// MaxSteps bounds a timeline, and a list of exit codes.
	MaxSteps = 100
	// OOM is the exit code of a container that runs out of memory.
	OOM = -1
	// Forever is the RunFor of a container that runs until it is stopped.
	Forever time.Duration = -1
)

// Script is all that one container does.
type Script struct {
	Readiness, Liveness, Startup  Timeline
	StartDelay, RunFor, StopDelay time.Duration
	// PostStart and PreStop are how long the lifecycle hooks take.
	PostStart, PreStop time.Duration
	// ExitCodes has the exit code of each attempt. The last one repeats, and an empty list means 0.
	ExitCodes []int32
	PullFails bool
	PullTime  time.Duration
	// ImageUser is nil if it is not known.
	ImageUser   *User
	CPU, Memory *resource.Quantity
	Log         string

	// Shell is a script that replaces the command. Command is what the container starts with, if that is known.
	Shell   string
	Command []string
	// Live says that the process is really run, and decides when and how the container ends. Program says that it is a Go function.
	Live, Program, Endless bool
	// Predicted says that RunFor, ExitCodes and Output are all the command's own.
	Predicted bool
	Output    []Output
	// Checks are the probes and hooks that are really run.
	Checks      Check
	Assumptions []Assumption
	// Eager lets probes pass without waiting for their delays.
	Eager bool
	HTTP  []HTTPReply
	Exec  []ExecReply

	completes bool // by default it exits at once
	timed     bool // RunFor was set by a command, a rule or an annotation
	// pod and container are the key by which durations are drawn, so that every sync and restart draws the same.
	pod       types.UID
	container string
}

// duration parses a duration, a range or a distribution, and draws from it. Each purpose draws independently.
func (s *Script) duration(purpose, text string) (time.Duration, error) {
	d, err := delay.Parse(text)
	return d.Draw(string(s.pod), s.container, purpose), err
}

// User is an image's USER: a name if Name is set, and a UID otherwise.
type User struct {
	Name string
	UID  int64
}

// ExitCode returns the exit code of an attempt. The first attempt is 0.
func (s Script) ExitCode(attempt int32) int32 {
	if len(s.ExitCodes) == 0 {
		return 0
	}
	return s.ExitCodes[min(int(attempt), len(s.ExitCodes)-1)]
}

// setting is one aspect of a container's behavior, which has both an annotation and a PodBehavior field.
type setting struct {
	annotation, field, example string
	of                         func(*PodBehaviorSpec) string
	apply                      func(script *Script, text string) error
}

const timelineExample = `"pass", "fail" or "fail:5s,pass"`

var settings = []setting{
	{"readiness-probe", "readinessProbe", timelineExample, func(s *PodBehaviorSpec) string { return s.ReadinessProbe },
		func(s *Script, text string) (err error) { s.Readiness, err = s.timeline("readiness", text); return err }},
	{"liveness-probe", "livenessProbe", timelineExample, func(s *PodBehaviorSpec) string { return s.LivenessProbe },
		func(s *Script, text string) (err error) { s.Liveness, err = s.timeline("liveness", text); return err }},
	{"startup-probe", "startupProbe", timelineExample, func(s *PodBehaviorSpec) string { return s.StartupProbe },
		func(s *Script, text string) (err error) { s.Startup, err = s.timeline("startup", text); return err }},
	{"start-delay", "startDelay", `"5s" or "1s..10s"`, func(s *PodBehaviorSpec) string { return s.StartDelay },
		func(s *Script, text string) (err error) { s.StartDelay, err = s.duration("start", text); return err }},
	{"run-for", "runFor", `"1m30s" or "exponential(1m)"`, func(s *PodBehaviorSpec) string { return s.RunFor },
		func(s *Script, text string) (err error) {
			s.timed = true
			s.RunFor, err = s.duration("run", text)
			return err
		}},
	{"stop-delay", "stopDelay", `"30s"`, func(s *PodBehaviorSpec) string { return s.StopDelay },
		func(s *Script, text string) (err error) { s.StopDelay, err = s.duration("stop", text); return err }},
	{"exit-code", "exitCode", `"1", "oom" or "1,1,0"`, func(s *PodBehaviorSpec) string { return textOf(s.ExitCode) },
		func(s *Script, text string) (err error) { s.ExitCodes, err = parseExitCodes(text); return err }},
	{"image-pull", "imagePull", `"fail" or "10s"`, func(s *PodBehaviorSpec) string { return s.ImagePull }, parsePull},
	{"image-user", "imageUser", `"0", "1000" or "nginx"`, func(s *PodBehaviorSpec) string { return textOf(s.ImageUser) },
		func(s *Script, text string) (err error) { s.ImageUser, err = parseUser(text); return err }},
	{"cpu-usage", "cpuUsage", `"250m"`, func(s *PodBehaviorSpec) string { return textOf(s.CPUUsage) },
		func(s *Script, text string) (err error) { s.CPU, err = parseUsage(text); return err }},
	{"memory-usage", "memoryUsage", `"64Mi"`, func(s *PodBehaviorSpec) string { return textOf(s.MemoryUsage) },
		func(s *Script, text string) (err error) { s.Memory, err = parseUsage(text); return err }},
	{"log", "log", "", func(s *PodBehaviorSpec) string { return s.Log },
		func(s *Script, text string) error { s.Log = text; return nil }},
	{"script", "script", `"echo hello; sleep 5"`, func(s *PodBehaviorSpec) string { return s.Script }, parseScript},
}

func textOf(value *intstr.IntOrString) string {
	if value == nil {
		return ""
	}
	return value.String()
}

func parseScript(s *Script, text string) error {
	if s.Shell = text; s.pod != "" {
		// Only validation, which has no pod, needs to know.
		return nil
	}
	const maxBytes = 256 << 10
	if len(text) > maxBytes {
		return errors.New("it has more than 256 KiB")
	}
	_, err := syntax.NewParser().Parse(strings.NewReader(text), "")
	return err
}

func parsePull(s *Script, text string) (err error) {
	s.PullFails, s.PullTime = strings.TrimSpace(text) == "fail", 0
	if !s.PullFails {
		s.PullTime, err = s.duration("pull", text)
	}
	return err
}

func parseUsage(text string) (*resource.Quantity, error) {
	usage, err := quantity.Parse(strings.TrimSpace(text))
	switch {
	case errors.Is(err, quantity.ErrRange):
		return nil, err
	case err != nil || usage.Sign() < 0:
		return nil, fmt.Errorf("%q is not a quantity of zero or more", text)
	}
	return &usage, nil
}

// userName is what useradd accepts.
var userName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_.-]{0,31}$`)

func parseUser(text string) (*User, error) {
	text = strings.TrimSpace(text)
	if uid, err := strconv.ParseUint(text, 10, 31); err == nil {
		return &User{UID: int64(uid)}, nil
	}
	if !userName.MatchString(text) {
		return nil, fmt.Errorf("%q is neither a UID nor a user name", text)
	}
	return &User{Name: text}, nil
}

// splitSteps splits at the commas that are not between the arguments of a distribution.
func splitSteps(text string) (steps []string, _ error) {
	start, inArguments := 0, false
	for i, c := range text {
		switch {
		case c == '(' || c == ')':
			inArguments = c == '('
		case c != ',' || inArguments:
		case len(steps)+1 == MaxSteps:
			return nil, fmt.Errorf("it has more than %d steps", MaxSteps)
		default:
			steps, start = append(steps, strings.TrimSpace(text[start:i])), i+1
		}
	}
	return append(steps, strings.TrimSpace(text[start:])), nil
}

func parseExitCodes(text string) (codes []int32, err error) {
	steps, err := splitSteps(text)
	for _, step := range steps {
		code, err := strconv.ParseUint(step, 10, 8)
		switch {
		case step == "oom":
			codes = append(codes, OOM)
		case err != nil:
			return nil, fmt.Errorf("%q is neither a number from 0 to 255 nor oom", step)
		default:
			codes = append(codes, int32(code))
		}
	}
	return codes, err
}
