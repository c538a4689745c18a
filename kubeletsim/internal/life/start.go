package life

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/recorder"
	"github.com/minicp-dev/minicp/internal/stopsignal"
	"github.com/minicp-dev/minicp/kubeletsim/behavior"
)

const (
	firstBackoff = 10 * time.Second
	maxBackoff   = 5 * time.Minute
	// retryEvery is how often, on average, a real kubelet retries a pod that it could not start. So it is also how long
	// a status shows ErrImagePull before ImagePullBackOff.
	retryEvery = 12500 * time.Millisecond

	crashLoopBackOff = "CrashLoopBackOff"
	errImagePull     = "ErrImagePull"
	imagePullBackOff = "ImagePullBackOff"
	errNeverPull     = "ErrImageNeverPull"
	invalidImageName = "InvalidImageName"
	configError      = "CreateContainerConfigError"
)

func timestamp(t time.Time) *metav1.Time { return new(metav1.NewTime(t.Truncate(time.Second))) }

// restartBackoffs returns the first and the longest wait of a container that keeps ending.
func restartBackoffs() (first, longest time.Duration) {
	if features.Enabled(features.ReduceDefaultCrashLoopBackOffDecay) {
		return time.Second, time.Minute
	}
	return firstBackoff, maxBackoff
}

func doubled(backoff time.Duration) time.Duration {
	return min(max(2*backoff, firstBackoff), maxBackoff)
}

func (c *container) wait(reason, message string) {
	c.status.State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}}
}

// creating returns the waiting reason of a container that is starting normally.
func (p *pod) creating() string {
	if len(p.Spec.InitContainers) > 0 {
		return "PodInitializing"
	}
	return "ContainerCreating"
}

func (p *pod) event(c *container, kind, reason, message string) {
	p.out.Events = append(p.out.Events, recorder.Event{About: p.Pod, Type: kind, Reason: reason, Message: message, FieldPath: fieldPath(c.spec, c.role)})
}

func fieldPath(spec *corev1.Container, role behavior.Role) string {
	list := "containers"
	switch role {
	case behavior.Init, behavior.Sidecar:
		list = "initContainers"
	case behavior.Ephemeral:
		list = "ephemeralContainers"
	case behavior.Main:
	}
	return "spec." + list + "{" + spec.Name + "}"
}

// advance applies a container's next transition, if it is due.
func (p *pod) advance(c *container, mayStart bool) {
	switch waiting := c.status.State.Waiting; {
	case c.running():
		p.run(c)
	case p.finished(c):
	case waiting == nil:
		p.backOff(c)
	case mayStart:
		p.start(c, waiting.Reason)
	case waiting.Reason != crashLoopBackOff || !c.Next.After(p.at):
		// The container waits for the sandbox or an init container, so it needs no timer.
		c.Since, c.Next = time.Time{}, time.Time{}
	}
}

// start takes a waiting container one stage further: backoff, pull, creation.
func (p *pod) start(c *container, reason string) {
	sameImage, due := c.status.Image == c.spec.Image, !c.Next.After(p.at) || c.process.Superseded
	stillFails := sameImage && c.script.PullFails
	switch {
	case (reason == crashLoopBackOff || reason == restartingAll) && sameImage && !due:
	case reason == errNeverPull && stillFails, reason == invalidImageName && sameImage:
	case (reason == errImagePull || reason == imagePullBackOff) && stillFails && !due:
	case reason == errImagePull && stillFails:
		c.wait(imagePullBackOff, fmt.Sprintf("Back-off pulling image %q: %s: %s", c.spec.Image, errImagePull, pullError(c.spec.Image)))
		c.Next = p.at.Add(max(c.PullBackoff-retryEvery, retryEvery))
		p.markChanged()
	case reason == configError && sameImage:
		p.create(c, p.at)
	case p.beingCreated(c):
		p.createSerially(c)
	default:
		p.pull(c, sameImage)
	}
}

func (p *pod) beingCreated(c *container) bool {
	waiting := c.status.State.Waiting
	return waiting != nil && waiting.Reason == p.creating() && c.status.Image == c.spec.Image && !c.Since.IsZero() && !c.script.PullFails
}

// createSerially creates a container, along with the other main containers that began starting at the same time. A
// kubelet starts them one after another, and updates the status only after the last.
//
// For example, with two pulls of 5s each, the first container starts at 5s and the second at 10s, and both show as
// running at 10s. The durations are read again at each step, because an annotation may have changed them.
func (p *pod) createSerially(first *container) {
	type creation struct {
		*container
		pull   time.Duration
		starts time.Time
	}
	var creations []creation
	end := first.Since
	for _, c := range p.containers {
		if c != first && (c.role != behavior.Main || first.role != behavior.Main || !p.beingCreated(c) || !c.Since.Equal(first.Since)) {
			continue
		}
		t := creation{container: c, pull: p.pullTime(c)}
		if slices.ContainsFunc(creations, func(before creation) bool { return before.pull > 0 && before.spec.Image == c.spec.Image }) {
			t.pull = 0
		}
		t.starts = end.Add(t.pull + c.script.StartDelay)
		creations, end = append(creations, t), t.starts.Add(c.script.PostStart)
	}
	for _, t := range creations {
		t.Next = end
		if !end.After(p.at) {
			p.pulled(t.container, t.pull)
			if end.Equal(t.starts) {
				t.starts = p.at
			}
			p.create(t.container, t.starts)
		}
	}
}

func (p *pod) create(c *container, startedAt time.Time) {
	user, problem := p.user(c)
	problem = cmp.Or(p.configProblem(c.spec), problem)
	if problem != "" {
		p.out.NeedsObject, c.Next = true, time.Time{}
		if c.status.State.Waiting.Message != problem {
			c.wait(configError, problem)
			p.event(c, corev1.EventTypeWarning, "Failed", "Error: "+problem)
			p.markChanged()
		}
		return
	}
	backoff := time.Duration(0)
	if c.status.LastTerminationState.Terminated != nil {
		first, longest := restartBackoffs()
		backoff = min(max(2*c.Backoff, first), longest)
		if !c.removed() {
			c.status.RestartCount++
		}
	}
	c.ContainerCheckpoint = ContainerCheckpoint{Since: startedAt, Backoff: backoff}
	c.status.State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: *timestamp(startedAt)}}
	c.status.ContainerID = "minicp://" + digest(string(p.UID)+c.spec.Name+strconv.Itoa(int(c.status.RestartCount)))
	c.status.ImageID = ImageID(c.spec.Image)
	if features.Enabled(features.SupplementalGroupsPolicy) {
		c.status.User = user
	}
	if features.Enabled(features.ContainerStopSignals) {
		c.status.StopSignal = new(stopsignal.Name(c.spec))
	}
	if features.Enabled(features.ImageVolumeWithDigest) {
		c.status.VolumeMounts = p.withImageDigests(c.status.VolumeMounts)
	}
	if c.status.Resources == nil {
		c.allocate()
	}
	if p.Runtime != nil && c.status.RestartCount > 0 {
		p.observe(c)
	}
	if c.AwaitsPostStart = c.script.Checks&behavior.PostStartHook != 0; !c.AwaitsPostStart {
		p.beginProbes(c)
	}
	created, started := "Container created", "Container started"
	if !features.Since(35) {
		created, started = "Created container: "+c.spec.Name, "Started container "+c.spec.Name
	}
	p.event(c, corev1.EventTypeNormal, "Created", created)
	p.event(c, corev1.EventTypeNormal, "Started", started)
	p.markChanged()
}

func (p *pod) beginProbes(c *container) {
	c.setStarted(c.spec.StartupProbe == nil)
	c.status.Ready = c.readyWithoutProbe()
	if c.spec.ReadinessProbe != nil && c.started() {
		c.StartedUp = p.at
	}
	for _, probe := range p.probes(c) {
		probe.schedule(p.at.Add(-1))
	}
}

func (c *container) readyWithoutProbe() bool {
	return c.started() && c.spec.ReadinessProbe == nil && (c.role == behavior.Main || c.role == behavior.Sidecar)
}

// fullName returns the pod's name in the format of kubelet messages.
func (p *pod) fullName() string { return fmt.Sprintf("%s_%s(%s)", p.Name, p.Namespace, p.UID) }

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}
