package life

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/internal/saturate"
	"github.com/minicp-dev/minicp/kubeletsim/behavior"
)

// Probe is the state of one probe. Its result is in the container's status.
type Probe struct {
	// Streak counts the consecutive results toward the success or failure threshold.
	Streak int32 `json:"streak,omitempty"`
	// Due is the next run that can change the state. Runs that would only confirm the current result are skipped, so a
	// stable pod needs no timer.
	Due time.Time `json:"due,omitzero"`
}

// prober is a probe that is being run.
type prober struct {
	*Probe
	check    behavior.Check
	spec     *corev1.Probe
	timeline behavior.Timeline
	c        *container
	// sandbox is when the pod got its sandbox.
	sandbox time.Time
	// eager makes the probe pass as soon as its timeline does. Failures are still counted once a period.
	eager bool
}

const (
	startup, readiness, liveness = behavior.StartupProbe, behavior.ReadinessProbe, behavior.LivenessProbe

	probeFailure = "the probe is simulated to fail"
)

func unhealthyMessage(check behavior.Check, failure string) string {
	return check.String() + " probe failed: " + failure
}

// live reports whether the probe is really sent. Its results cannot be foreseen, so it runs in every period.
func (p prober) live() bool { return p.c.script.Checks&p.check != 0 }

// probes returns the probes that now apply to a running container, and resets the others.
func (p *pod) probes(c *container) (active []prober) {
	if c.spec.StartupProbe == nil && c.spec.ReadinessProbe == nil && c.spec.LivenessProbe == nil || c.AwaitsPostStart {
		return nil
	}
	stopping, eager := c.Stop.Cause != "", p.SkipProbeDelays || c.script.Eager
	for _, probe := range []prober{
		{&c.Startup, startup, c.spec.StartupProbe, c.script.Startup, c, p.sandbox, eager},
		{&c.Readiness, readiness, c.spec.ReadinessProbe, c.script.Readiness, c, p.sandbox, eager},
		{&c.Liveness, liveness, c.spec.LivenessProbe, c.script.Liveness, c, p.sandbox, false},
	} {
		if probe.spec != nil && c.started() != (probe.check == startup) && (!stopping || probe.check == readiness) {
			active = append(active, probe)
		} else {
			*probe.Probe = Probe{}
		}
	}
	return active
}

// nextRun returns the time of the probe's first run after t. Startup and liveness probes run once a period, counted
// from the creation of the sandbox. A readiness probe runs as soon as its container has started, and once a period from
// then. Runs within the initial delay are skipped, so a delay of 5s and a period of 10s give 10s, 20s, ...
func (p prober) nextRun(t time.Time) time.Time {
	origin, notBefore := p.sandbox, later(p.c.Since, p.c.StartedUp).Add(1)
	if p.check == readiness {
		origin = later(p.c.Since, p.c.StartedUp)
		notBefore = origin
	}
	notBefore = later(later(notBefore, p.c.Since.Add(saturate.Seconds(p.spec.InitialDelaySeconds))), t.Add(1))
	period := saturate.Seconds(max(p.spec.PeriodSeconds, 1))
	return notBefore.Add((period - notBefore.Sub(origin)%period) % period)
}

// flippingResult returns the result that counts toward a threshold: a pass for the readiness probe of an unready
// container, and a failure otherwise.
func (p prober) flippingResult() (pass bool) { return p.check == readiness && !p.c.status.Ready }

// schedule sets Due to the first run after t that can change the state.
//
// For example, a liveness probe with a period of 10s and the timeline "pass:1m,fail" is next due at 60s. With the
// timeline "pass", it is never due.
func (p prober) schedule(t time.Time) {
	p.scheduleOnPeriod(t)
	switch first := later(p.c.Since, p.c.StartedUp); {
	case !p.eager || p.check != startup && p.c.status.Ready:
	case p.live() && t.Before(first):
		p.Due = first
	case !p.live():
		if age, ever := p.timeline.Next(max(t.Add(1).Sub(p.c.Since), 0), true); ever {
			p.Due = earlier(p.Due, p.c.Since.Add(age))
		}
	}
}

func (p prober) scheduleOnPeriod(t time.Time) {
	p.Due = p.nextRun(t)
	if p.Streak > 0 || p.check == startup || p.live() {
		return
	}
	for p.timeline.Passes(p.Due.Sub(p.c.Since)) != p.flippingResult() {
		age, ever := p.timeline.Next(p.Due.Sub(p.c.Since), p.flippingResult())
		if !ever {
			p.Due = time.Time{}
			return
		}
		p.Due = p.nextRun(p.c.Since.Add(age - 1))
	}
}

// probe runs the probes that are due, and schedules their next runs.
func (p *pod) probe(c *container) {
	for _, probe := range p.probes(c) {
		if !probe.Due.IsZero() && probe.Due.Before(p.Since) {
			// No probe ran while the kubelet was down.
			probe.schedule(earlier(p.Since, p.at).Add(-1))
		}
		switch {
		case !probe.Due.IsZero() && !probe.Due.After(p.at):
			if failure, done := p.probeResult(probe); done {
				p.applyProbe(probe, failure)
				probe.schedule(p.at)
			}
		case probe.Due.IsZero() || probe.Due.Equal(probe.nextRun(probe.Due.Add(-1))):
			// Reschedule, because the timeline may have changed. A run that invalidateProbeResults scheduled off the
			// period is kept.
			probe.schedule(p.at)
		}
	}
	p.probes(c)
}

// probeResult returns why a probe that is due fails, or "". A live one may not be done yet.
func (p *pod) probeResult(probe prober) (failure string, done bool) {
	switch {
	case probe.live():
		result, done := p.result(probe.c, probe.check, probe.Due)
		return result.Failure, done
	case !probe.timeline.Passes(p.at.Sub(probe.c.Since)):
		return probeFailure, true
	}
	return "", true
}

func (p *pod) applyProbe(probe prober, failure string) {
	c, pass := probe.c, failure == ""
	if !pass {
		p.event(c, corev1.EventTypeWarning, "Unhealthy", unhealthyMessage(probe.check, failure))
	}
	if probe.check == startup && pass {
		c.status.Started, c.StartedUp = new(true), p.at
		c.status.Ready = c.readyWithoutProbe()
		for _, next := range p.probes(c) {
			next.schedule(p.at.Add(-1))
		}
		p.markChanged()
		return
	}
	if pass != probe.flippingResult() {
		probe.Streak = 0
		return
	}
	threshold := probe.spec.FailureThreshold
	if pass {
		threshold = probe.spec.SuccessThreshold
	}
	probe.Streak++
	if probe.Streak < threshold && (!pass || !probe.eager) {
		return
	}
	probe.Streak = 0
	if probe.check == readiness {
		c.status.Ready = pass
		p.markChanged()
		return
	}
	message, grace := fmt.Sprintf("Container %s failed %s probe", c.spec.Name, strings.ToLower(probe.check.String())), probe.spec.TerminationGracePeriodSeconds
	if p.restarts(c, exitKilled) {
		message += ", will be restarted"
	} else if !slices.ContainsFunc(p.containers, func(other *container) bool { return other != c && other.role == behavior.Main && !p.finished(other) }) {
		// Nothing is left to run, so the kubelet stops the whole pod, with the pod's grace period.
		message, grace = "Stopping container "+c.spec.Name, nil
	}
	p.stop(c, probeFailed, grace, message)
}
