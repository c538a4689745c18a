package behavior

import (
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/saturate"
)

// Prefix starts every annotation that sets a behaviour.
const Prefix = "minicp.dev/"

// Rules is the PodBehaviors of a cluster. The zero value has none.
type Rules struct {
	mu     sync.Mutex
	byName atomic.Pointer[[]rule]
}

type rule struct {
	*PodBehavior
	selector labels.Selector
	images   *regexp.Regexp // nil for all
}

// Follow takes a change of a PodBehavior, as informer.Cache.OnChange reports it.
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
	var patterns []string
	for _, image := range b.Spec.Images {
		patterns = append(patterns, strings.ReplaceAll(regexp.QuoteMeta(strings.ToValidUTF8(image, "")), `\*`, ".*"))
	}
	if patterns != nil {
		r.images = regexp.MustCompile(`^(docker\.io/(library/)?)?(` + strings.Join(patterns, "|") + ")([:@][^/]*)?$")
	}
	return r
}

// Covers tells whether the pod is in one of the rule's namespaces.
func (b *PodBehavior) Covers(pod *corev1.Pod) bool {
	return len(b.Spec.Namespaces) == 0 || slices.Contains(b.Spec.Namespaces, pod.Namespace)
}

// Script returns what a container of the pod does.
func (r *Rules) Script(pod *corev1.Pod, container *corev1.Container, role Role) Script {
	script := Script{
		Readiness: probeCommand(container.ReadinessProbe), Liveness: probeCommand(container.LivenessProbe), Startup: probeCommand(container.StartupProbe),
	}
	if hooks := container.Lifecycle; hooks != nil {
		script.PostStart, script.PreStop = hookTime(hooks.PostStart), hookTime(hooks.PreStop)
	}
	var commanded []int32
	if result, ok := interpret(slices.Concat(container.Command, container.Args)); ok {
		script.RunFor, script.timed, commanded = result.takes, true, []int32{result.code}
	}
	// What is stored has been validated, and a pod from elsewhere keeps what could be parsed.
	for _, rule := range r.all() {
		if rule.Covers(pod) && rule.selector.Matches(labels.Set(pod.Labels)) && (rule.images == nil || rule.images.MatchString(container.Image)) {
			for _, s := range settings {
				if text := s.of(&rule.Spec); text != "" && (role == Main || s.forAll() || rule.images != nil) {
					_ = s.apply(&script, text)
				}
			}
		}
	}
	if annotated(pod.Annotations) {
		for _, s := range settings {
			text, set := pod.Annotations[Prefix+s.annotation+"."+container.Name]
			if !set && (role == Main || s.forAll()) {
				text, set = pod.Annotations[Prefix+s.annotation]
			}
			if set {
				_ = s.apply(&script, text)
			}
		}
	}
	if !script.timed && script.ExitCodes == nil && role != Init && (role != Main || !finishes(pod)) {
		script.RunFor = Forever
	}
	if script.ExitCodes == nil {
		script.ExitCodes = commanded
	}
	return script
}

// Role is a container's place in its pod.
type Role int

// The roles.
const (
	Main Role = iota
	Init
	Sidecar
	Ephemeral
)

// forAll tells whether the setting, without a container's name or image, reaches beyond
// the main containers. How a pod ends is about those alone: a Job that runs for
// ten seconds and fails should not do so in its init container.
func (s setting) forAll() bool { return s.annotation != "run-for" && s.annotation != "exit-code" }

func annotated(annotations map[string]string) bool {
	for key := range annotations {
		if strings.HasPrefix(key, Prefix) {
			return true
		}
	}
	return false
}

// finishes tells whether a pod is there to run to its end: a Job's, or one of Helm's tests and hooks.
func finishes(pod *corev1.Pod) bool {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && owner.Kind == "Job" {
		return true
	}
	return pod.Annotations["helm.sh/hook"] != "" && pod.Spec.RestartPolicy != corev1.RestartPolicyAlways
}

func probeCommand(probe *corev1.Probe) Timeline {
	if probe != nil && probe.Exec != nil {
		result, ok := interpret(probe.Exec.Command)
		if timeout := time.Duration(max(probe.TimeoutSeconds, 1)) * time.Second; ok && (result.code != 0 || result.takes == Forever || result.takes > timeout) {
			return Timeline{{Pass: false}}
		}
	}
	return nil
}

// hookTime is how long a lifecycle hook sleeps, by its sleep action or its command.
func hookTime(hook *corev1.LifecycleHandler) time.Duration {
	switch {
	case hook == nil:
	case hook.Sleep != nil:
		return min(saturate.Seconds(hook.Sleep.Seconds), maxDuration)
	case hook.Exec != nil:
		if result, ok := interpret(hook.Exec.Command); ok && result.takes == Forever {
			return maxDuration
		} else if ok {
			return result.takes
		}
	}
	return 0
}
