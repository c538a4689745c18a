package life

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/saturate"
	"github.com/minicp-dev/minicp/kubeletsim/behavior"
)

const (
	exitKilled     = 137
	exitTerminated = 143
	// A container that has run this long starts its backoff anew.
	healthyRun = 10 * time.Minute
)

// Stop is a kubelet's order to a container.
type Stop struct {
	At time.Time `json:"at"`
	// Deadline is when the container is killed if it is still there.
	Deadline time.Time `json:"deadline"`
	Cause    Cause     `json:"cause"`
}

// Cause is why a container is stopped.
type Cause string

const (
	podEnds     Cause = "pod"
	probeFailed Cause = "probe"
	specChanged Cause = "spec"
)

// run advances a running container.
func (p *pod) run(c *container) {
	if !c.Next.IsZero() && !c.Next.After(p.at) {
		p.exit(c)
		return
	}
	if c.Stop.Cause != podEnds && !p.stopping.IsZero() && !p.mustOutlast(c) {
		p.stop(c, podEnds, nil, "Stopping container "+c.spec.Name)
	}
	if c.Stop.Cause == "" && c.status.Image != c.spec.Image && p.stopping.IsZero() {
		p.stop(c, specChanged, nil, fmt.Sprintf("Container %s definition changed, will be restarted", c.spec.Name))
	}
	p.probe(c)
	if c.Next = c.end(p.killTime(c)); !c.Next.IsZero() && !c.Next.After(p.at) {
		c.Next = p.at
		p.exit(c)
	}
}

// mustOutlast keeps a sidecar running until the containers that started after it have stopped.
func (p *pod) mustOutlast(c *container) bool {
	return c.role == behavior.Sidecar && slices.ContainsFunc(p.containers[slices.Index(p.containers, c)+1:], func(other *container) bool {
		return other.running() && other.role != behavior.Ephemeral
	})
}

func (p *pod) stop(c *container, cause Cause, grace *int64, message string) {
	if c.Stop.Cause != "" {
		c.Stop.Cause = cause
		return
	}
	from := p.at
	if cause == podEnds {
		from = p.stopping
	}
	seconds := ptr.Deref(grace, ptr.Deref(p.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds))
	c.Stop = Stop{At: p.at, Deadline: from.Add(saturate.Seconds(seconds)), Cause: cause}
	p.event(c, corev1.EventTypeNormal, "Killing", message)
	p.change()
}

// killTime follows the deletion's grace period, which a second deletion may shorten.
func (p *pod) killTime(c *container) time.Time {
	if grace := p.DeletionGracePeriodSeconds; grace != nil && c.Stop.Cause == podEnds {
		return p.stopping.Add(saturate.Seconds(*grace))
	}
	return c.Stop.Deadline
}

func (c *container) naturalEnd() time.Time {
	if c.script.RunFor == behavior.Forever {
		return time.Time{}
	}
	return c.Since.Add(c.script.RunFor)
}

// obeys is when a container that has been told to stop does so by itself.
func (c *container) obeys() time.Time {
	delay := c.script.StopDelay
	if hooks := c.spec.Lifecycle; hooks != nil && hooks.PreStop != nil && hooks.PreStop.Sleep != nil {
		delay = saturate.Add(delay, saturate.Seconds(hooks.PreStop.Sleep.Seconds))
	}
	return c.Stop.At.Add(delay)
}

func (c *container) end(killed time.Time) time.Time {
	if c.Stop.Cause == "" {
		return c.naturalEnd()
	}
	return earlier(c.naturalEnd(), earlier(c.obeys(), killed))
}

func (p *pod) exitCode(c *container) int32 {
	switch natural := c.naturalEnd(); {
	case c.Stop.Cause == "" || !natural.IsZero() && !natural.After(c.Next):
		return c.script.ExitCode(c.status.RestartCount)
	case c.Stop.Cause == probeFailed || c.obeys().After(c.Next):
		return exitKilled
	case natural.IsZero() && (p.Spec.RestartPolicy == corev1.RestartPolicyAlways || c.role != behavior.Main):
		// A server shuts down cleanly. Work that is cut short has not succeeded.
		return 0
	}
	return exitTerminated
}

func (p *pod) exit(c *container) {
	defer p.change()
	ended := &corev1.ContainerStateTerminated{
		ExitCode: p.exitCode(c), Reason: "Error", ContainerID: c.status.ContainerID,
		StartedAt: c.status.State.Running.StartedAt, FinishedAt: *stamp(c.Next),
	}
	switch ended.ExitCode {
	case 0:
		ended.Reason = "Completed"
	case behavior.OOM:
		ended.ExitCode, ended.Reason = exitKilled, "OOMKilled"
	}
	finished, cause, backoff := c.Next, c.Stop.Cause, c.Backoff
	if cause == specChanged || finished.Sub(c.Since) > healthyRun {
		backoff = 0
	}
	c.ContainerMemory = ContainerMemory{}
	c.status.Started, c.status.Ready = new(false), c.role == behavior.Init && ended.ExitCode == 0
	if !p.stopping.IsZero() || cause != specChanged && !p.restarts(c, ended.ExitCode) {
		c.status.State = corev1.ContainerState{Terminated: ended}
		return
	}
	c.status.LastTerminationState = corev1.ContainerState{Terminated: ended}
	c.Backoff, c.Next = backoff, later(finished.Add(backoff), p.at)
	pod := fmt.Sprintf("%s_%s(%s)", p.Name, p.Namespace, p.UID)
	c.wait(crashLoopBackOff, fmt.Sprintf("back-off %s restarting failed container=%s pod=%s", backoff, c.spec.Name, pod))
	if c.Next.After(p.at) {
		p.event(c, corev1.EventTypeWarning, "BackOff", fmt.Sprintf("Back-off restarting failed container %s in pod %s", c.spec.Name, pod))
	}
}

func (p *pod) restarts(c *container, code int32) bool {
	if c.role == behavior.Ephemeral || c.role == behavior.Init && code == 0 {
		return false
	}
	for _, rule := range c.spec.RestartPolicyRules {
		if codes := rule.ExitCodes; codes != nil && slices.Contains(codes.Values, code) == (codes.Operator == corev1.ContainerRestartRuleOnExitCodesOpIn) {
			return true
		}
	}
	policy := corev1.RestartPolicy(ptr.Deref(c.spec.RestartPolicy, corev1.ContainerRestartPolicy(p.Spec.RestartPolicy)))
	return policy == corev1.RestartPolicyAlways || policy == corev1.RestartPolicyOnFailure && code != 0
}

// abandon gives a waiting container of a pod that is ending its final state.
func (p *pod) abandon(c *container) {
	c.ContainerMemory = ContainerMemory{}
	if last := c.status.LastTerminationState; last.Terminated != nil {
		c.status.State, c.status.LastTerminationState = last, corev1.ContainerState{}
		p.change()
	} else if p.DeletionTimestamp != nil || p.killed() {
		c.status.State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
			ExitCode: exitKilled, Reason: "ContainerStatusUnknown", Message: "The container could not be located when the pod was terminated",
		}}
		p.change()
	}
}
