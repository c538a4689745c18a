// Package life is the life of a hollow pod, as a pure function.
//
// The pod's status is the main state. Memory holds the rest: probe counts,
// backoffs and exact times. Every step starts from those two alone, so a kubelet
// that restarts is in no other position than one that never stopped.
package life

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/recorder"
	"github.com/minicp-dev/minicp/internal/saturate"
	"github.com/minicp-dev/minicp/kubeletsim/behavior"
	"github.com/minicp-dev/minicp/kubeletsim/internal/allocation"
)

// Cluster is what a step reads besides its pod and node. No method changes anything.
type Cluster interface {
	// Allocated is what the other pods on the pod's node hold.
	Allocated(pod *corev1.Pod) allocation.Allocation
	// Admitted lists the pods that hold resources on a node.
	Admitted(node *corev1.Node) []*corev1.Pod
	// Pulled tells whether the node has spent the time to pull an image.
	Pulled(node *corev1.Node, image string) bool
	// These return nil for an object that does not exist.
	ConfigMap(namespace, name string) *corev1.ConfigMap
	Secret(namespace, name string) *corev1.Secret
	Claim(namespace, name string) *corev1.PersistentVolumeClaim
}

// Input is all that a step depends on.
type Input struct {
	Now time.Time
	// Since is when the kubelet last started. It did nothing while it was down.
	Since   time.Time
	Pod     *corev1.Pod
	Node    *corev1.Node
	HostIP  string
	Memory  Memory
	Rules   *behavior.Rules
	Cluster Cluster
	// ForgetProbes loses the probe results, as kubelets once did on restart.
	ForgetProbes bool
	// Preempted says that a critical pod needs this one's resources.
	Preempted bool
}

// Output is what the kubelet should do.
type Output struct {
	// Reserve, if set, is the pod's new allocation. If it no longer fits, drop the output and step again.
	Reserve *allocation.Allocation
	// NeedsIP says that the pod has got its sandbox, and that Status lacks the address for it.
	NeedsIP bool
	Status  corev1.PodStatus
	// Memory goes with Status: keep it only once that has been written.
	Memory Memory
	Events []recorder.Event
	// Pulled lists the images whose pull has taken time, and is done.
	Pulled []string
	// Preempt lists the pods that must stop before this one is admitted.
	Preempt []*corev1.Pod
	// NeedsObject says that the pod waits for a ConfigMap, a Secret or a claim.
	NeedsObject bool
	// NeedsResources says that the pod or its resize waits for resources on the node.
	NeedsResources bool
}

// Memory is what a pod's status does not tell. The zero value is always safe.
type Memory struct {
	// Wake is when something next happens by itself.
	Wake time.Time `json:"wake,omitzero"`
	// Stopping is when the containers were told to stop.
	Stopping time.Time `json:"stopping,omitzero"`
	// Failure is the reason with which the pod fails once they have stopped.
	Failure string `json:"failure,omitempty"`
	// Sandbox is when a pod with probes got its sandbox. Their periods count from it.
	Sandbox time.Time `json:"sandbox,omitzero"`
	// Unmounted is the mount failure that has been reported.
	Unmounted  string                     `json:"unmounted,omitempty"`
	Containers map[string]ContainerMemory `json:"containers,omitempty"`
}

// IsZero tells whether there is nothing to keep.
func (m Memory) IsZero() bool {
	return m.Wake.IsZero() && m.Stopping.IsZero() && m.Sandbox.IsZero() && m.Unmounted == "" && len(m.Containers) == 0
}

// pod is the working state of one step.
type pod struct {
	Input
	*corev1.Pod
	status     corev1.PodStatus
	containers []*container // init containers first, ephemeral ones last
	// at is the moment being played, and changedAt the latest at which anything happened.
	at, changedAt time.Time
	// changed is about one pass over the containers, and synced about all passes at one moment.
	changed, synced bool
	stopping        time.Time
	failure         string
	unmounted       string
	// sandbox is when the pod got its sandbox, or zero.
	sandbox       time.Time
	resizePending *rejection
	out           Output
}

// Step brings a pod's status up to now. All that happens in no time gives one status.
func Step(in Input) Output {
	if podstate.Finished(in.Pod) {
		return Output{Status: in.Pod.Status}
	}
	p := &pod{
		Input: in, Pod: in.Pod, status: in.Pod.Status, at: in.Now, changedAt: in.Now,
		stopping: in.Memory.Stopping, failure: cmp.Or(in.Memory.Failure, in.Pod.Status.Reason), unmounted: in.Memory.Unmounted,
	}
	// A kubelet that is stopping a pod does not look at its spec again.
	if p.stopping.IsZero() {
		p.status.ObservedGeneration = p.Generation
	}
	if p.status.StartTime == nil && !p.admit() {
		return p.out
	}
	p.recoverContainers()

	// What fell due since the last step is played at its own time, so that lateness changes nothing.
	for wake := in.Memory.Wake; !wake.IsZero() && !wake.After(in.Now); {
		p.play(earlier(later(wake, in.Since), in.Now), false)
		wake = p.wake()
	}
	p.play(in.Now, p.Status.ObservedGeneration != p.Generation)
	return p.output()
}

// play makes every transition that is due at a moment.
func (p *pod) play(at time.Time, specChanged bool) {
	p.at, p.synced = at, specChanged
	for p.changed = true; p.changed; {
		p.changed = false
		p.checkEnd()
		if !p.stopping.IsZero() {
			p.terminate()
			continue
		}
		p.mount()
		p.resize()
		hasSandbox, initialized := !p.sandbox.IsZero(), p.initialized()
		mayStart := hasSandbox
		for _, c := range p.containers {
			p.advance(c, mayStart || c.role == behavior.Ephemeral && hasSandbox)
			if c.isInit() && !c.letsNextStart() && (!initialized || c.removed()) {
				mayStart = false
			}
		}
	}
}

func (p *pod) change() { p.changed, p.synced, p.changedAt = true, true, p.at }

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
		return p.status.StartTime.Add(saturate.Seconds(*seconds))
	}
	return time.Time{}
}

// The reasons for which a kubelet fails a pod that it has admitted.
const (
	deadlineExceeded = "DeadlineExceeded"
	preempting       = "Preempting"
)

// killed tells whether the kubelet has decided to fail the pod.
func (p *pod) killed() bool { return p.failure == deadlineExceeded || p.failure == preempting }

func (p *pod) failureMessage() string {
	if p.failure == preempting {
		return "Preempted in order to admit critical pod"
	}
	return "Pod was active on the node longer than the specified deadline"
}

// initFailed tells whether an init container has failed and will not be retried.
func (p *pod) initFailed() bool {
	return slices.ContainsFunc(p.containers, func(c *container) bool {
		return c.role == behavior.Init && p.finished(c) && c.status.State.Terminated.ExitCode != 0
	})
}

// checkEnd starts to stop the pod if it has done its work, or is deleted, preempted or past its deadline.
func (p *pod) checkEnd() {
	if !p.stopping.IsZero() {
		return
	}
	working := slices.ContainsFunc(p.containers, func(c *container) bool { return c.role == behavior.Main && !p.finished(c) })
	switch deadline := p.deadline(); {
	case !working || p.initFailed() || p.killed():
	case !deadline.IsZero() && !deadline.After(p.at):
		p.failure = deadlineExceeded
		p.out.Events = append(p.out.Events, recorder.Normal(p.Pod, p.failure, "%s", p.failureMessage()))
	case p.DeletionTimestamp != nil:
	case p.Preempted:
		p.failure = preempting
		p.out.Events = append(p.out.Events, recorder.Warning(p.Pod, p.failure, "%s", p.failureMessage()))
	default:
		return
	}
	p.stopping = p.at
	p.change()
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
	out := p.out
	out.Status = p.status
	if p.status.Phase == corev1.PodSucceeded || p.status.Phase == corev1.PodFailed {
		return out
	}
	out.Memory = Memory{Wake: p.wake(), Stopping: p.stopping, Unmounted: p.unmounted}
	if p.killed() {
		out.Memory.Failure = p.failure
	}
	for _, c := range p.containers {
		if c.spec.StartupProbe != nil || c.spec.LivenessProbe != nil {
			out.Memory.Sandbox = p.sandbox
		}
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
