package behavior

import (
	"math/bits"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/minicp-dev/minicp/internal/delay"
	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/saturate"
)

// Commands knows what a container's commands do.
type Commands interface {
	// Of returns the command that a container starts with, or nil if only its image knows.
	Of(container *corev1.Container) []string
	Predict(container *corev1.Container, args []string) Prediction
	// HasProgram reports whether a Go program stands in for an image.
	HasProgram(image string) bool
}

// Prediction is what a command does, as far as its text alone decides that.
type Prediction struct {
	// Live says that the command depends on its container, so it has to be run and cannot be predicted. Endless says that it then loops without changing anything.
	Live, Endless bool
	// Takes is the time until it exits with Code or reaches what is missing, or Forever.
	Takes time.Duration
	Code  int32
	// Missing names what it reaches and minicp lacks. MissingCommand says that this is a tool.
	Missing        string
	MissingCommand bool
	Output         []Output
}

// Output is a write, at some time after the start.
type Output struct {
	After  time.Duration
	Text   string
	Stderr bool
}

// Check is a probe or a lifecycle hook, or a set of them.
type Check uint8

// The checks.
const (
	StartupProbe Check = 1 << iota
	ReadinessProbe
	LivenessProbe
	PostStartHook
	PreStopHook
)

// String is the check's name in a kubelet's events.
func (c Check) String() string {
	return [...]string{"Startup", "Readiness", "Liveness", "PostStart", "PreStop"}[bits.TrailingZeros8(uint8(c))]
}

// Assumption is a probe or hook that counts as passed, because it needs something that minicp lacks. If Check is zero, it is
// the container's command that needs it.
type Assumption struct {
	Check   Check
	Missing string
}

// predict makes a command live if it needs a tool that a program or an exec reply may supply.
func (r *Rules) predict(s *Script, container *corev1.Container, args []string) Prediction {
	p := r.Commands.Predict(container, args)
	p.Live = p.Live || p.MissingCommand && (s.Program || len(s.Exec) > 0)
	return p
}

// resolveCommand decides how the container's own process goes, after the rules and annotations have had their say.
func (r *Rules) resolveCommand(s *Script, container *corev1.Container) {
	scripted := s.timed || s.ExitCodes != nil
	if s.Shell != "" {
		s.Command = []string{"sh", "-c", s.Shell}
	} else if s.Program = !scripted && r.Commands.HasProgram(container.Image); !s.Program {
		s.Command = r.Commands.Of(container)
	}
	if s.Command == nil {
		s.Live = s.Program || container.StdinOnce && !scripted && !s.completes
		return
	}
	p := r.predict(s, container, s.Command)
	if s.Live, s.Endless = (p.Live || container.Stdin) && !scripted, p.Endless; p.Live || s.Live {
		return
	}
	s.Output, s.Predicted = p.Output, p.Missing == "" && !scripted
	switch {
	case p.Missing != "":
		s.Assumptions = append(s.Assumptions, Assumption{Missing: p.Missing})
		if !s.timed {
			s.RunFor = p.Takes
		}
		return
	case !s.timed:
		s.RunFor, s.timed = p.Takes, true
	}
	if s.ExitCodes == nil {
		s.ExitCodes = []int32{p.Code}
	}
}

// resolveProbe leaves a timeline that a rule or an annotation has set.
func (r *Rules) resolveProbe(s *Script, container *corev1.Container, check Check, probe *corev1.Probe, timeline *Timeline) {
	switch {
	case probe == nil || *timeline != nil:
	case probe.Exec != nil:
		p, timeout := r.predict(s, container, probe.Exec.Command), saturate.Seconds(max(probe.TimeoutSeconds, 1))
		if s.note(check, p) && (p.Code != 0 || p.Takes == Forever || p.Takes > timeout && features.Enabled(features.ExecProbeTimeout)) {
			*timeline = Timeline{{Pass: false}}
		}
	case s.Program:
		s.Checks |= check
	case probe.HTTPGet != nil && len(s.HTTP) > 0:
		path, _, _ := strings.Cut(probe.HTTPGet.Path, "?")
		if reply := s.HTTPReply(PortNumber(container, probe.HTTPGet.Port), http.MethodGet, path); reply != nil {
			*timeline = Timeline{{Pass: reply.Status < http.StatusBadRequest}}
		}
	}
}

// note records a check that is live or assumed, and reports whether it is neither.
func (s *Script) note(check Check, p Prediction) (known bool) {
	if p.Live {
		s.Checks |= check
	} else if p.Missing != "" {
		s.Assumptions = append(s.Assumptions, Assumption{check, p.Missing})
	}
	return !p.Live && p.Missing == ""
}

// resolveHook returns how long a hook takes that need not be run.
func (r *Rules) resolveHook(s *Script, container *corev1.Container, check Check, hook *corev1.LifecycleHandler) time.Duration {
	switch {
	case hook == nil:
	case hook.Sleep != nil:
		return min(saturate.Seconds(hook.Sleep.Seconds), delay.Max)
	case hook.Exec != nil:
		p := r.predict(s, container, hook.Exec.Command)
		// A failure has effects, so such a hook is run.
		p.Live = p.Live || p.Missing == "" && p.Takes != Forever && p.Code != 0
		if known := s.note(check, p); known && p.Takes == Forever {
			return delay.Max
		} else if known {
			return p.Takes
		}
	case hook.HTTPGet != nil && (s.Program || hook.HTTPGet.Host != ""):
		s.Checks |= check
	}
	return 0
}

// PortNumber resolves the port of a probe or a hook. It is 0 for a name that the container lacks.
func PortNumber(container *corev1.Container, port intstr.IntOrString) int32 {
	if i := slices.IndexFunc(container.Ports, func(p corev1.ContainerPort) bool { return p.Name == port.StrVal }); i >= 0 && port.Type == intstr.String {
		return container.Ports[i].ContainerPort
	}
	return port.IntVal
}

// Assume gives a live container the default behavior, from an age on.
func (s *Script) Assume(age time.Duration) {
	if s.Live, s.RunFor = false, Forever; s.completes {
		s.RunFor = max(age, 0)
	}
}

// OnHost is the script of a container that minicp run has replaced. Its probes pass, so that a compiler or a debugger can take its time.
func (s *Script) OnHost() {
	*s = Script{Live: true, Eager: true, HTTP: s.HTTP, Exec: s.Exec}
}
