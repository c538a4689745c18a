package behavior

import (
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
)

// Prefix starts every annotation that sets a behaviour.
const Prefix = "minicp.dev/"

// Rules holds the PodBehaviors of a cluster. The zero value has none.
type Rules struct {
	// Commands may be nil. Every command then has the default behavior.
	Commands Commands
	// EndlessJobs keeps the main containers of Jobs and hooks from completing by default.
	EndlessJobs bool

	mu     sync.Mutex
	byName atomic.Pointer[[]rule]
}

type rule struct {
	*PodBehavior
	selector labels.Selector
	images   *regexp.Regexp // nil for all
}

// Follow is the informer.Cache.OnChange handler that keeps the rules up to date.
func (r *Rules) Follow(old, current *PodBehavior) {
	r.mu.Lock()
	defer r.mu.Unlock()
	name := informer.Latest(old, current).Name
	rules := slices.DeleteFunc(slices.Clone(r.all()), func(r rule) bool { return r.Name == name })
	if current != nil {
		rules = append(rules, compile(current))
		slices.SortFunc(rules, func(a, b rule) int { return strings.Compare(a.Name, b.Name) })
	}
	r.byName.Store(&rules)
}

func (r *Rules) all() []rule {
	if rules := r.byName.Load(); rules != nil {
		return *rules
	}
	return nil
}

func compile(b *PodBehavior) rule {
	r := rule{PodBehavior: b, selector: labels.Everything()}
	if b.Spec.Selector != nil {
		r.selector = kube.Selector(b.Spec.Selector)
	}
	if len(b.Spec.Images) > 0 {
		r.images = ImagePattern(b.Spec.Images...)
	}
	return r
}

// Covers reports whether the pod is in one of the rule's namespaces.
func (b *PodBehavior) Covers(pod *corev1.Pod) bool {
	return len(b.Spec.Namespaces) == 0 || slices.Contains(b.Spec.Namespaces, pod.Namespace)
}

// Script returns what a container of the pod does.
func (r *Rules) Script(pod *corev1.Pod, container *corev1.Container, role Role) Script {
	script := Script{pod: pod.UID, container: container.Name, completes: role == Init || role == Main && !r.EndlessJobs && runsToCompletion(pod)}
	// Ignore parse errors. minicp validates these values when they are written, and on another cluster an invalid one
	// is skipped.
	for _, rule := range r.all() {
		if rule.Covers(pod) && rule.selector.Matches(labels.Set(pod.Labels)) && (rule.images == nil || rule.images.MatchString(container.Image)) {
			script.HTTP, script.Exec = slices.Concat(rule.Spec.HTTP, script.HTTP), slices.Concat(rule.Spec.Exec, script.Exec)
			for _, s := range settings {
				if text := s.of(&rule.Spec); text != "" && (role == Main || s.appliesToAllRoles() || rule.images != nil) {
					_ = s.apply(&script, text)
				}
			}
		}
	}
	if annotated(pod.Annotations) {
		for _, s := range settings {
			text, set := pod.Annotations[Prefix+s.annotation+"."+container.Name]
			if !set && (role == Main || s.appliesToAllRoles()) {
				text, set = pod.Annotations[Prefix+s.annotation]
			}
			if set {
				_ = s.apply(&script, text)
			}
		}
	}
	if r.Commands != nil {
		r.resolveCommand(&script, container)
		r.resolveProbe(&script, container, StartupProbe, container.StartupProbe, &script.Startup)
		r.resolveProbe(&script, container, ReadinessProbe, container.ReadinessProbe, &script.Readiness)
		r.resolveProbe(&script, container, LivenessProbe, container.LivenessProbe, &script.Liveness)
		if hooks := container.Lifecycle; hooks != nil {
			script.PostStart, script.PreStop = r.resolveHook(&script, container, PostStartHook, hooks.PostStart), r.resolveHook(&script, container, PreStopHook, hooks.PreStop)
		}
	}
	if !script.timed && script.ExitCodes == nil && !script.completes {
		script.RunFor = Forever
	}
	return script
}

// Role is the type of a container within its pod.
type Role int

// The roles.
const (
	Main Role = iota
	Init
	Sidecar
	Ephemeral
)

// appliesToAllRoles reports whether a setting that names no container or image also applies to init, sidecar and
// ephemeral containers. run-for, exit-code and script do not: a Job that should fail after ten seconds must not do so in its
// init container.
func (s setting) appliesToAllRoles() bool {
	return s.annotation != "run-for" && s.annotation != "exit-code" && s.annotation != "script"
}

func annotated(annotations map[string]string) bool {
	for key := range annotations {
		if strings.HasPrefix(key, Prefix) {
			return true
		}
	}
	return false
}

// runsToCompletion reports whether a pod's containers exit by default: those of a Job, a Helm test or a Helm hook.
func runsToCompletion(pod *corev1.Pod) bool {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && owner.Kind == "Job" {
		return true
	}
	return pod.Annotations["helm.sh/hook"] != "" && pod.Spec.RestartPolicy != corev1.RestartPolicyAlways
}
