// Package life is the life of a hollow pod, as a pure function.
//
// The pod's status is the main state. Memory holds the rest: probe counts,
// backoffs and exact times. Every step starts from those two alone, so a kubelet
// that restarts is in no other position than one that never stopped.
package life

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/controllers/podstate"
	"github.com/minicp-dev/minicp/controllers/reconcile"
	"github.com/minicp-dev/minicp/kubeletsim/behavior"
)

// Node is what a pod's life depends on besides the pod.
type Node interface {
	// Admit takes room on the node for a new pod, or says why there is none.
	Admit(pod *corev1.Pod) *Refusal
	// Resize takes room for a pod's changed requests, or says why there is none.
	Resize(pod *corev1.Pod) *Refusal
	HostIP() string
	// PodIP gives the same answer for as long as the pod exists.
	PodIP(pod *corev1.Pod) string
	// These return nil for an object that does not exist.
	ConfigMap(namespace, name string) *corev1.ConfigMap
	Secret(namespace, name string) *corev1.Secret
	Claim(namespace, name string) *corev1.PersistentVolumeClaim
}

// Refusal is a kubelet's no.
type Refusal struct{ Reason, Message string }

// Input is all that a step depends on.
type Input struct {
	Now time.Time
	// Since is when the kubelet last started. It did nothing while it was down.
	Since  time.Time
	Pod    *corev1.Pod
	Memory Memory
	Rules  *behavior.Rules
	Node   Node
	// ForgetProbes loses the probe results, as kubelets once did on restart.
	ForgetProbes bool
}

// Output is what the kubelet should do.
type Output struct {
	Status corev1.PodStatus
	// Memory goes with Status: keep it only once that has been written.
	Memory Memory
	Events []reconcile.Event
	// Blocked says that the pod waits for a ConfigMap, a Secret or a claim.
	Blocked bool
}

// Memory is what a pod's status does not tell. The zero value is always safe.
type Memory struct {
	// Wake is when something next happens by itself.
	Wake time.Time `json:"wake,omitzero"`
	// Stopping is when the containers were told to stop.
	Stopping time.Time `json:"stopping,omitzero"`
	// Unmounted is the mount failure that has been reported.
	Unmounted  string                     `json:"unmounted,omitempty"`
	Containers map[string]ContainerMemory `json:"containers,omitempty"`
}

// IsZero tells whether there is nothing to keep.
func (m Memory) IsZero() bool {
	return m.Wake.IsZero() && m.Stopping.IsZero() && m.Unmounted == "" && len(m.Containers) == 0
}

// pod is the working state of one step.
type pod struct {
	Input
	*corev1.Pod
	status     corev1.PodStatus
	containers []*container // init containers first, ephemeral ones last
	// at is the moment being played, and changedAt the latest at which anything happened.
	at, changedAt time.Time
	changed       bool
	stopping      time.Time
	unmounted     string
	sandbox       bool
	resizeWaits   *Refusal
	blocked       bool
	events        []reconcile.Event
}

// Step brings a pod's status up to now. All that happens in no time gives one status.
func Step(in Input) Output {
	if podstate.Finished(in.Pod) {
		return Output{Status: in.Pod.Status}
	}
	p := &pod{Input: in, Pod: in.Pod, status: in.Pod.Status, at: in.Now, changedAt: in.Now, stopping: in.Memory.Stopping, unmounted: in.Memory.Unmounted}
	p.status.ObservedGeneration = p.Generation
	if p.status.StartTime == nil {
		p.status.StartTime = stamp(in.Now)
		if refusal := in.Node.Admit(in.Pod); refusal != nil {
			p.status.Phase, p.status.Reason, p.status.Message = corev1.PodFailed, refusal.Reason, "Pod was rejected: "+refusal.Message
			return Output{Status: p.status, Events: []reconcile.Event{reconcile.Warning(in.Pod, refusal.Reason, "%s", refusal.Message)}}
		}
	}
	p.recoverContainers()

	// What fell due since the last step is played at its own time, so that lateness changes nothing.
	for wake := in.Memory.Wake; !wake.IsZero() && !wake.After(in.Now); {
		p.play(earlier(later(wake, in.Since), in.Now))
		wake = p.wake()
	}
	p.play(in.Now)
	return p.output()
}

// play makes every transition that is due at a moment.
func (p *pod) play(at time.Time) {
	p.at = at
	for p.changed = true; p.changed; {
		p.changed = false
		p.checkEnd()
		if p.stopping.IsZero() {
			p.mount()
			p.resize()
		}
		mayStart := p.sandbox && p.stopping.IsZero()
		initialized := p.initialized()
		for _, c := range p.containers {
			p.advance(c, mayStart || c.role == behavior.Ephemeral && p.sandbox && p.stopping.IsZero())
			if !initialized && c.isInit() && !c.letsNextStart() {
				mayStart = false
			}
		}
	}
}

func (p *pod) change() { p.changed, p.changedAt = true, p.at }

// initialized stays true once a main container has run, also while a sidecar restarts.
func (p *pod) initialized() bool {
	done := true
	for _, c := range p.containers {
		if c.role == behavior.Main && c.hasRun() {
			return true
		}
		done = done && (!c.isInit() || c.letsNextStart())
	}
	return done
}

func (p *pod) deadline() time.Time {
	if seconds := p.Spec.ActiveDeadlineSeconds; seconds != nil {
		return p.status.StartTime.Add(time.Duration(*seconds) * time.Second)
	}
	return time.Time{}
}

const deadlineExceeded = "DeadlineExceeded"

// checkEnd starts to stop the pod if it is deleted, past its deadline, or has done its work.
func (p *pod) checkEnd() {
	if !p.stopping.IsZero() {
		return
	}
	done := true
	for _, c := range p.containers {
		if ended := c.status.State.Terminated; c.role == behavior.Init && ended != nil && ended.ExitCode != 0 {
			done = true
			break
		}
		done = done && (c.role != behavior.Main || c.status.State.Terminated != nil)
	}
	if deadline := p.deadline(); !done && !deadline.IsZero() && !deadline.After(p.at) {
		done = true
		p.status.Reason, p.status.Message = deadlineExceeded, "Pod was active on the node longer than the specified deadline"
		p.events = append(p.events, reconcile.Normal(p.Pod, p.status.Reason, "%s", p.status.Message))
	}
	if done || p.DeletionTimestamp != nil {
		p.stopping = p.at
		p.change()
	}
}

func (p *pod) wake() (at time.Time) {
	if p.stopping.IsZero() {
		at = p.deadline()
	}
	for _, c := range p.containers {
		for _, t := range []time.Time{c.Next, c.Startup.Due, c.Readiness.Due, c.Liveness.Due} {
			at = earlier(at, t)
		}
	}
	return at
}

func (p *pod) output() Output {
	p.report()
	out := Output{Status: p.status, Events: p.events, Blocked: p.blocked}
	if p.status.Phase == corev1.PodSucceeded || p.status.Phase == corev1.PodFailed {
		return out
	}
	out.Memory = Memory{Wake: p.wake(), Stopping: p.stopping, Unmounted: p.unmounted}
	for _, c := range p.containers {
		if c.worthRemembering() {
			if out.Memory.Containers == nil {
				out.Memory.Containers = map[string]ContainerMemory{}
			}
			c.Of = c.identity()
			out.Memory.Containers[c.spec.Name] = c.ContainerMemory
		}
	}
	return out
}

// earlier takes the zero time for never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
