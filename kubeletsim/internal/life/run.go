package life

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/saturate"
	"github.com/minicp-dev/minicp/internal/stopsignal"
	"github.com/minicp-dev/minicp/kubeletsim/behavior"
)

const (
	exitKilled = 137
)

// Stop is a kubelet's request that a container stop.
type Stop struct {
	At time.Time `json:"at"`
	// Deadline is when the grace period ends, and the container is killed.
	Deadline time.Time `json:"deadline"`
	Cause    Cause     `json:"cause"`
	// HookEnded is when a live preStop hook did.
	HookEnded time.Time `json:"hookEnded,omitzero"`
}

// Cause is why a container is stopped.
type Cause string

const (
	podTerminating Cause = "pod"
	probeFailed    Cause = "probe"
	specChanged    Cause = "spec"
	resizing       Cause = "resize"
)

// run advances a running container of a pod that is not stopping.
func (p *pod) run(c *container) {
	if c.Next.IsZero() || c.Next.After(p.at) {
		if c.Stop.Cause == "" && (c.status.Image != c.spec.Image || c.process.Superseded) {
			p.stop(c, specChanged, nil, fmt.Sprintf("Container %s definition changed, will be restarted", c.spec.Name))
		}
		p.drive(c, time.Time{})
		p.probe(c)
		c.Next = c.end(time.Time{})
		if c.Next.IsZero() || c.Next.After(p.at) {
			return
		}
		c.Next = p.at
	}
	before := c.ContainerCheckpoint
	p.exit(c, c.Next, time.Time{})
	p.restart(c, before)
}

func (p *pod) stop(c *container, cause Cause, grace *int64, message string) {
	if c.Stop.Cause != "" {
		c.Stop.Cause = cause
		return
	}
	seconds := ptr.Deref(cmp.Or(grace, p.Spec.TerminationGracePeriodSeconds), corev1.DefaultTerminationGracePeriodSeconds)
	c.Stop = Stop{At: p.at, Deadline: p.at.Add(saturate.Seconds(seconds)), Cause: cause}
	p.event(c, corev1.EventTypeNormal, "Killing", message)
	p.markChanged()
}

// terminate stops all containers of a terminating pod. A sidecar is signalled only after the containers that started
// later have stopped, and the status is updated only after the last one.
//
// For example, if a main container and two sidecars each take 5s to stop, all three show as terminated at 15s.
func (p *pod) terminate() {
	type ending struct {
		*container
		at, signalAt time.Time
	}
	var endings []ending
	var last time.Time
	for _, c := range slices.Backward(p.containers) {
		if !c.running() {
			p.setFinalState(c)
			continue
		}
		if c.Stop.Cause != podTerminating {
			p.stop(c, podTerminating, p.DeletionGracePeriodSeconds, "Stopping container "+c.spec.Name)
		}
		p.probe(c)
		e := ending{container: c}
		if c.role == behavior.Sidecar {
			e.signalAt = last
		}
		p.drive(c, e.signalAt)
		e.at = c.end(e.signalAt)
		endings, last = append(endings, e), later(last, e.at)
	}
	for _, e := range endings {
		e.Next = last
		if !last.After(p.at) {
			p.exit(e.container, e.at, e.signalAt)
		}
	}
}

func (c *container) naturalEnd() time.Time {
	if c.script.Live {
		return c.process.Ended
	} else if c.script.RunFor == behavior.Forever {
		return time.Time{}
	}
	return c.Since.Add(c.script.RunFor)
}

// signalTime returns when a container that was told to stop reacts to SIGTERM: after its preStop hook and its stop delay, and
// not before signalAt.
func (c *container) signalTime(signalAt time.Time) time.Time {
	return later(later(c.Stop.At.Add(c.script.PreStop), c.Stop.HookEnded), signalAt).Add(c.script.StopDelay)
}

// gracefulEnd returns when such a container exits by itself. It is zero while that cannot be foreseen.
func (c *container) gracefulEnd(signalAt time.Time) time.Time {
	if c.script.Live {
		return c.process.Ended
	} else if c.awaitsPreStop() {
		return time.Time{}
	}
	return c.signalTime(signalAt)
}

func (c *container) end(signalAt time.Time) time.Time {
	if c.Stop.Cause == "" {
		return c.naturalEnd()
	}
	return earlier(c.naturalEnd(), earlier(c.gracefulEnd(signalAt), c.Stop.Deadline))
}

func (p *pod) exitCode(c *container, at, signalAt time.Time) int32 {
	natural, graceful := c.naturalEnd(), c.gracefulEnd(signalAt)
	if c.process.Signalled {
		natural = time.Time{}
	}
	switch ended := !natural.IsZero() && !natural.After(at); {
	case c.script.Live && (ended || c.Stop.Cause == ""):
		return c.process.ExitCode
	case ended || c.Stop.Cause == "":
		return c.script.ExitCode(c.status.RestartCount)
	case c.Stop.Cause == probeFailed || stopsignal.Of(c.spec) == stopsignal.Kill || graceful.IsZero() || graceful.After(at):
		return exitKilled
	case natural.IsZero() && (p.Spec.RestartPolicy == corev1.RestartPolicyAlways || c.role != behavior.Main):
		// A long-running server exits cleanly on SIGTERM. A task that is interrupted does not.
		return 0
	}
	return int32(stopsignal.Of(c.spec).ExitCode())
}

// exit turns a running container into a terminated one.
func (p *pod) exit(c *container, at, signalAt time.Time) {
	ended := &corev1.ContainerStateTerminated{
		ExitCode: p.exitCode(c, at, signalAt), Reason: "Error", ContainerID: c.status.ContainerID,
		StartedAt: c.status.State.Running.StartedAt, FinishedAt: *timestamp(at),
	}
	switch ended.ExitCode {
	case 0:
		ended.Reason = "Completed"
	case behavior.OOM:
		ended.ExitCode, ended.Reason = exitKilled, "OOMKilled"
	}
	ended.Message = c.terminationMessage(ended.ExitCode, at.Sub(c.Since))
	c.ContainerCheckpoint, c.signalDue = ContainerCheckpoint{}, time.Time{}
	c.status.State, c.status.Ready = corev1.ContainerState{Terminated: ended}, c.role == behavior.Init && ended.ExitCode == 0
	c.setStarted(false)
	p.markChanged()
}

// setFinalState sets the last state of a container that is not running when its pod terminates.
func (p *pod) setFinalState(c *container) {
	c.ContainerCheckpoint = ContainerCheckpoint{}
	switch last := c.status.LastTerminationState; {
	case c.status.State.Waiting == nil:
	case last.Terminated != nil:
		c.status.State, c.status.LastTerminationState = last, corev1.ContainerState{}
		p.markChanged()
	case !c.isInit() && p.initialized() && (p.DeletionTimestamp != nil || p.killed()):
		c.status.State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
			ExitCode: exitKilled, Reason: "ContainerStatusUnknown", Message: "The container could not be located when the pod was terminated",
		}}
		p.markChanged()
	}
}
