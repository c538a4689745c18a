// Package life computes the lifecycle of a simulated pod, as a pure function. Step is the equivalent of the kubelet's
// SyncPod.
//
// The pod's status is the main state. A Checkpoint holds the rest: probe counts, backoffs and exact times. Every step
// starts from those two alone, so a restarted kubelet behaves exactly like one that never stopped.
package life

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/recorder"
	"github.com/minicp-dev/minicp/internal/saturate"
	"github.com/minicp-dev/minicp/kubeletsim/behavior"
	"github.com/minicp-dev/minicp/kubeletsim/internal/allocation"
)

// Cluster is what a step reads besides its pod and node. All its methods are read-only.
type Cluster interface {
	// Allocated is what the other pods on the pod's node hold.
	Allocated(pod *corev1.Pod) allocation.Allocation
	// Admitted lists the pods that hold resources on a node.
	Admitted(node *corev1.Node) []*corev1.Pod
	// Pulled reports whether the node has already pulled an image.
	Pulled(node *corev1.Node, image string) bool
	// These return nil for an object that does not exist.
	ConfigMap(namespace, name string) *corev1.ConfigMap
	Secret(namespace, name string) *corev1.Secret
	Claim(namespace, name string) *corev1.PersistentVolumeClaim
	// DeviceProblem returns why the pod may not use its ResourceClaims, or nil.
	DeviceProblem(pod *corev1.Pod) error
	// HasTrustBundle reports whether any ClusterTrustBundle matches.
	HasTrustBundle(source *corev1.ClusterTrustBundleProjection) bool
	// Attached reports whether a bound claim's volume is attached to the node, or needs no attachment.
	Attached(node *corev1.Node, claim *corev1.PersistentVolumeClaim) bool
}

// Input is all that a step depends on.
type Input struct {
	Now time.Time
	// Since is when the kubelet last started. Whatever fell due before then is handled at that time.
	Since      time.Time
	Pod        *corev1.Pod
	Node       *corev1.Node
	HostIP     string
	Checkpoint Checkpoint
	Rules      *behavior.Rules
	Cluster    Cluster
	// Runtime is nil if nothing can be run.
	Runtime Runtime
	// ForgetProbes discards the probe results, as older kubelets did on restart.
	ForgetProbes bool
	// Preempted says that a critical pod needs this one's resources.
	Preempted bool
	// Lenient, SkipProbeDelays and IgnoreReadinessGates are as in kubeletsim.Config.
	Lenient, SkipProbeDelays, IgnoreReadinessGates bool
}

// Output is what the kubelet should do.
type Output struct {
	// Reserve, if set, is the allocation that the caller must reserve for the pod. If it no longer fits, the caller
	// discards the output and calls Step again.
	Reserve *allocation.Allocation
	// NeedsIP asks the caller to allocate a pod IP and set it in Status.
	NeedsIP bool
	Status  corev1.PodStatus
	// Checkpoint belongs to Status. Save it only after Status has been written.
	Checkpoint Checkpoint
	Events     []recorder.Event
	Tasks      []Task
	// Pulled lists the images whose slow pull finished in this step.
	Pulled []string
	// Preempt lists the pods that must stop before this one is admitted.
	Preempt []*corev1.Pod
	// NeedsObject says that the pod waits for a ConfigMap, a Secret or a claim.
	NeedsObject bool
	// NeedsResources says that the pod or its resize waits for resources on the node.
	NeedsResources bool
}

// pod is the working state of one step.
type pod struct {
	Input
	*corev1.Pod
	status     corev1.PodStatus
	containers []*container // init containers first, ephemeral ones last
	// at is the time being simulated, and changedAt is the time of the latest transition.
	at, changedAt time.Time
	// changed is set by a transition in the current pass over the containers, and synced by one in any pass at this
	// time.
	changed, synced bool
	stopping        time.Time
	failure         string
	unmounted       string
	// sandbox is when the pod got its sandbox, or zero.
	sandbox       time.Time
	resizePending *rejection
	out           Output
}

// Step computes a pod's status at in.Now. Transitions that take no time are merged into one status.
//
// For example, take a new pod with a readiness probe of period 10s and the timeline "fail:5s,pass". The first Step
// admits it, creates its sandbox, starts the container and fails the probe. It returns a Running, unready status, and a
// NextSync in 10s. The Step at that time passes the probe and returns a Ready status. No later probe can change the
// result, so there is no NextSync.
func Step(in Input) Output {
	if podstate.Finished(in.Pod) {
		return Output{Status: in.Pod.Status}
	}
	p := &pod{
		Input: in, Pod: in.Pod, status: in.Pod.Status, at: in.Now, changedAt: in.Now,
		stopping: in.Checkpoint.Stopping, failure: cmp.Or(in.Checkpoint.Failure, in.Pod.Status.Reason), unmounted: in.Checkpoint.Unmounted,
	}
	// A kubelet ignores spec changes to a pod that it is stopping.
	if p.stopping.IsZero() && tracksGeneration() {
		p.status.ObservedGeneration = p.Generation
	}
	if p.status.StartTime == nil && !p.admit() {
		return p.out
	}
	p.restoreContainers()

	// Replay each overdue transition at the time it was due, so that a late sync gives the same result as a punctual
	// one.
	for nextSync := in.Checkpoint.NextSync; !nextSync.IsZero() && !nextSync.After(in.Now); {
		p.syncAt(earlier(later(nextSync, in.Since), in.Now), false)
		nextSync = p.nextSync()
	}
	p.syncAt(in.Now, tracksGeneration() && p.Status.ObservedGeneration != p.Generation)
	return p.output()
}

func tracksGeneration() bool { return features.Enabled(features.PodObservedGenerationTracking) }

// syncAt applies every transition that is due at the given time.
func (p *pod) syncAt(at time.Time, specChanged bool) {
	p.at, p.synced = at, specChanged
	for p.changed = true; p.changed; {
		p.changed = false
		p.checkTermination()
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
			if c.isInit() && !c.unblocksNext() && (!initialized || c.removed()) {
				mayStart = false
			}
		}
	}
}

func (p *pod) markChanged() { p.changed, p.synced, p.changedAt = true, true, p.at }

// initialized stays true once a main container has run, also while a sidecar restarts.
func (p *pod) initialized() bool {
	done := true
	for _, c := range p.containers {
		if c.role == behavior.Main && c.hasRun() {
			return true
		}
		done = done && (!c.isInit() || c.unblocksNext())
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

// killed reports whether the kubelet has decided to fail the pod.
func (p *pod) killed() bool { return p.failure == deadlineExceeded || p.failure == preempting }

func (p *pod) failureMessage() string {
	if p.failure == preempting {
		return "Preempted in order to admit critical pod"
	}
	return "Pod was active on the node longer than the specified deadline"
}

// initFailed reports whether an init container has failed and will not be retried.
func (p *pod) initFailed() bool {
	return slices.ContainsFunc(p.containers, func(c *container) bool {
		return c.role == behavior.Init && p.finished(c) && c.status.State.Terminated.ExitCode != 0
	})
}

// checkTermination starts terminating the pod if it has completed, is deleted, is preempted or is past its deadline.
func (p *pod) checkTermination() {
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
	p.markChanged()
}

func (p *pod) nextSync() (at time.Time) {
	if p.stopping.IsZero() {
		at = p.deadline()
	}
	for _, c := range p.containers {
		at = earlier(at, earlier(c.Next, c.signalDue))
		for _, t := range []time.Time{c.Startup.Due, c.Readiness.Due, c.Liveness.Due} {
			// A live probe that is overdue is under way, and its result causes a sync.
			if c.script.Checks == 0 || t.After(p.at) {
				at = earlier(at, t)
			}
		}
	}
	return at
}

func (p *pod) output() Output {
	p.generateStatus()
	out := p.out
	out.Status = p.status
	if p.status.Phase == corev1.PodSucceeded || p.status.Phase == corev1.PodFailed {
		return out
	}
	out.Checkpoint = Checkpoint{NextSync: p.nextSync(), Stopping: p.stopping, Unmounted: p.unmounted}
	if p.killed() {
		out.Checkpoint.Failure = p.failure
	}
	for _, c := range p.containers {
		if c.spec.StartupProbe != nil || c.spec.LivenessProbe != nil {
			out.Checkpoint.Sandbox = p.sandbox
		}
		if c.needsCheckpoint() {
			if out.Checkpoint.Containers == nil {
				out.Checkpoint.Containers = map[string]ContainerCheckpoint{}
			}
			c.Of = c.identity()
			out.Checkpoint.Containers[c.spec.Name] = c.ContainerCheckpoint
		}
	}
	return out
}

// earlier returns the earlier of two times, where the zero time means never.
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
