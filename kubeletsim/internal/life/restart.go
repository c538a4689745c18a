package life

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/kubeletsim/behavior"
)

const (
	// A container that has run this long has its restart backoff reset.
	backoffResetAfter = 10 * time.Minute
	// resyncEvery is how often a real kubelet syncs a pod that has no events.
	resyncEvery = time.Minute

	restartingAll        = "RestartingAllContainers"
	restartingAllMessage = "The container is removed because RestartAllContainers in place"
)

// restartAction returns the action of the first restartPolicyRule that matches the exit code, or "".
func (c *container) restartAction(code int32) corev1.ContainerRestartRuleAction {
	for _, rule := range c.spec.RestartPolicyRules {
		if codes := rule.ExitCodes; codes != nil && slices.Contains(codes.Values, code) == (codes.Operator == corev1.ContainerRestartRuleOnExitCodesOpIn) {
			return rule.Action
		}
	}
	return ""
}

func (c *container) mayRestartAll() bool {
	return slices.ContainsFunc(c.spec.RestartPolicyRules, func(rule corev1.ContainerRestartRule) bool {
		return rule.Action == corev1.ContainerRestartRuleActionRestartAllContainers
	})
}

func (p *pod) restarts(c *container, code int32) bool {
	if c.role == behavior.Ephemeral || c.role == behavior.Init && code == 0 {
		return false
	}
	policy := corev1.RestartPolicy(ptr.Deref(c.spec.RestartPolicy, corev1.ContainerRestartPolicy(p.Spec.RestartPolicy)))
	return c.restartAction(code) != "" || policy == corev1.RestartPolicyAlways || policy == corev1.RestartPolicyOnFailure && code != 0
}

// restart decides whether and when to restart a container that has exited. run is the checkpoint of the run that ended.
func (p *pod) restart(c *container, run ContainerCheckpoint) {
	ran, code := run.Next.Sub(run.Since), c.status.State.Terminated.ExitCode
	switch {
	case run.Stop.Cause == specChanged:
		p.awaitRestart(c, p.at)
	case run.Stop.Cause == resizing:
		p.awaitRestart(c, p.at)
		p.finishResize(c)
	case c.restartAction(code) == corev1.ContainerRestartRuleActionRestartAllContainers:
		c.Backoff = run.Backoff
		// Without a backoff, a container that exits at once would restart the pod for ever in no time.
		if ran < time.Second {
			p.restartAll(p.at.Add(run.Backoff))
		} else {
			p.restartAll(p.at)
		}
	case p.restarts(c, code):
		c.Since = run.Next
		if ran <= backoffResetAfter {
			c.Backoff = run.Backoff
		}
		if c.Since.Add(c.Backoff).After(p.at) {
			p.event(c, corev1.EventTypeWarning, "BackOff", fmt.Sprintf("Back-off restarting failed container %s in pod %s", c.spec.Name, p.fullName()))
		}
		p.backOff(c)
	}
}

// backOff handles a container that waits for a restart. Like a real kubelet, it leaves the status at Terminated until
// the pod's next sync, and only then shows CrashLoopBackOff. That sync comes when anything else in the pod changes,
// after a minute, or a second before the restart.
func (p *pod) backOff(c *container) {
	restartAt := c.Since.Add(c.Backoff)
	c.Next = earlier(c.Since.Add(resyncEvery), restartAt.Add(-time.Second))
	if !c.Next.After(p.at) || p.synced && p.at.After(c.Since) || c.status.Image != c.spec.Image || c.process.Superseded {
		p.awaitRestart(c, later(restartAt, p.at))
	}
}

func (p *pod) awaitRestart(c *container, at time.Time) {
	c.status.LastTerminationState, c.Next = c.status.State, at
	c.wait(crashLoopBackOff, fmt.Sprintf("back-off %s restarting failed container=%s pod=%s", c.Backoff, c.spec.Name, p.fullName()))
	p.markChanged()
}

// restartAll kills and removes the pod's containers, which start again in order at a given time.
func (p *pod) restartAll(at time.Time) {
	for _, c := range p.containers {
		if c.role == behavior.Ephemeral || !c.hasRun() {
			continue
		}
		if c.running() {
			p.event(c, corev1.EventTypeNormal, "Killing", "killing")
		}
		c.ContainerCheckpoint = ContainerCheckpoint{Backoff: c.Backoff}
		c.status = corev1.ContainerStatus{
			Name: c.status.Name, Image: c.status.Image, VolumeMounts: c.status.VolumeMounts, Started: new(false), RestartCount: c.status.RestartCount + 1,
			LastTerminationState: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
				ExitCode: exitKilled, Reason: restartingAll, Message: restartingAllMessage,
			}},
		}
		c.wait(p.creating(), "")
		if at.After(p.at) {
			c.wait(restartingAll, restartingAllMessage)
			c.Next = at
		}
	}
}
