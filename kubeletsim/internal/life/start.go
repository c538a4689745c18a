package life

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/controllers/reconcile"
	"github.com/minicp-dev/minicp/kubeletsim/behavior"
)

const (
	firstBackoff = 10 * time.Second
	maxBackoff   = 5 * time.Minute
	// pullErrorShown is how long a status says ErrImagePull before it says ImagePullBackOff.
	pullErrorShown = time.Second

	crashLoopBackOff = "CrashLoopBackOff"
	errImagePull     = "ErrImagePull"
	imagePullBackOff = "ImagePullBackOff"
	errNeverPull     = "ErrImageNeverPull"
	invalidImageName = "InvalidImageName"
	configError      = "CreateContainerConfigError"
)

func stamp(t time.Time) *metav1.Time { return new(metav1.NewTime(t.Truncate(time.Second))) }

func doubled(backoff time.Duration) time.Duration {
	return min(max(2*backoff, firstBackoff), maxBackoff)
}

func (c *container) wait(reason, message string) {
	c.status.State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}}
}

// creating is why a container waits when nothing is wrong.
func (p *pod) creating() string {
	if len(p.Spec.InitContainers) > 0 {
		return "PodInitializing"
	}
	return "ContainerCreating"
}

func (p *pod) event(c *container, kind, reason, message string) {
	list := "containers"
	if c.isInit() {
		list = "initContainers"
	} else if c.role == behavior.Ephemeral {
		list = "ephemeralContainers"
	}
	p.out.Events = append(p.out.Events, reconcile.Event{
		About: p.Pod, Type: kind, Reason: reason, Message: message, FieldPath: "spec." + list + "{" + c.spec.Name + "}",
	})
}

// advance makes a container's next transition, if it is due.
func (p *pod) advance(c *container, mayStart bool) {
	switch waiting := c.status.State.Waiting; {
	case c.running():
		p.run(c)
	case waiting == nil:
	case !p.stopping.IsZero():
		p.abandon(c)
	case mayStart:
		p.bringUp(c, waiting.Reason)
	case waiting.Reason != crashLoopBackOff || !c.Next.After(p.at):
		// It is not this container's turn, so there is nothing for it to wake up for.
		c.Next = time.Time{}
	}
}

func (p *pod) bringUp(c *container, reason string) {
	sameImage, due := c.status.Image == c.spec.Image, !c.Next.After(p.at)
	stillFails := sameImage && c.script.PullFails
	switch {
	case reason == crashLoopBackOff && sameImage && !due, reason == errNeverPull && stillFails, reason == invalidImageName && sameImage:
	case (reason == errImagePull || reason == imagePullBackOff) && stillFails && !due:
	case reason == errImagePull && stillFails:
		c.wait(imagePullBackOff, fmt.Sprintf("Back-off pulling image %q", c.spec.Image))
		c.Next = p.at.Add(max(c.PullBackoff, firstBackoff) - pullErrorShown)
		p.event(c, corev1.EventTypeNormal, "BackOff", c.status.State.Waiting.Message)
		p.event(c, corev1.EventTypeWarning, "Failed", "Error: "+imagePullBackOff)
		p.change()
	case reason == configError && sameImage:
		p.create(c)
	case reason == p.creating() && sameImage && !c.Since.IsZero() && !c.script.PullFails:
		// The delay is read again each time, as it may have been changed meanwhile.
		if c.Next = c.Since.Add(p.pullTime(c) + c.script.StartDelay); !c.Next.After(p.at) {
			if p.pulls(c) {
				p.event(c, corev1.EventTypeNormal, "Pulled", fmt.Sprintf("Successfully pulled image %q in %s", c.spec.Image, p.pullTime(c)))
			} else {
				p.event(c, corev1.EventTypeNormal, "Pulled", "Container image "+strconv.Quote(c.spec.Image)+" already present on machine")
			}
			p.create(c)
		}
	default:
		p.pull(c, sameImage)
	}
}

// pullTime is spent once for each image.
func (p *pod) pullTime(c *container) time.Duration {
	if c.status.ImageID != "" {
		return 0
	}
	return c.script.PullTime
}

func (p *pod) pulls(c *container) bool {
	return c.spec.ImagePullPolicy == corev1.PullAlways || p.pullTime(c) > 0 || c.script.PullFails
}

func (p *pod) pull(c *container, sameImage bool) {
	defer p.change()
	if !sameImage {
		c.status.Image, c.status.ImageID, c.PullBackoff = c.spec.Image, "", 0
	}
	c.Since, c.Next = p.at, time.Time{}
	if problem := imageNameProblem(c.spec.Image); problem != "" {
		c.wait(invalidImageName, problem)
		p.event(c, corev1.EventTypeWarning, "InspectFailed", problem)
		p.event(c, corev1.EventTypeWarning, "Failed", "Error: "+invalidImageName)
		return
	}
	if c.script.PullFails && c.spec.ImagePullPolicy == corev1.PullNever {
		c.wait(errNeverPull, fmt.Sprintf("Container image %q is not present with pull policy of Never", c.spec.Image))
		p.event(c, corev1.EventTypeWarning, errNeverPull, c.status.State.Waiting.Message)
		return
	}
	if p.pulls(c) {
		p.event(c, corev1.EventTypeNormal, "Pulling", "Pulling image "+strconv.Quote(c.spec.Image))
	}
	if !c.script.PullFails {
		c.wait(p.creating(), "")
		return
	}
	c.wait(errImagePull, fmt.Sprintf("failed to pull image %q: the pull is simulated to fail", c.spec.Image))
	c.PullBackoff, c.Next = doubled(c.PullBackoff), p.at.Add(pullErrorShown)
	p.event(c, corev1.EventTypeWarning, "Failed", fmt.Sprintf("Failed to pull image %q: the pull is simulated to fail", c.spec.Image))
	p.event(c, corev1.EventTypeWarning, "Failed", "Error: "+errImagePull)
}

func (p *pod) create(c *container) {
	if problem := p.configProblem(c.spec); problem != "" {
		p.out.NeedsObject, c.Next = true, time.Time{}
		if c.status.State.Waiting.Message != problem {
			c.wait(configError, problem)
			p.event(c, corev1.EventTypeWarning, "Failed", "Error: "+problem)
			p.change()
		}
		return
	}
	backoff := time.Duration(0)
	if c.status.LastTerminationState.Terminated != nil {
		c.status.RestartCount++
		backoff = doubled(c.Backoff)
	}
	c.ContainerMemory = ContainerMemory{Since: p.at, Backoff: backoff}
	c.status.State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: *stamp(p.at)}}
	c.status.ContainerID = "minicp://" + digest(string(p.UID)+c.spec.Name+strconv.Itoa(int(c.status.RestartCount)))
	c.status.ImageID = ImageID(c.spec.Image)
	if c.status.Resources == nil && c.role != behavior.Ephemeral {
		c.allocate()
	}
	c.status.Started = new(c.spec.StartupProbe == nil)
	c.status.Ready = c.readyWithoutProbe()
	for _, probe := range c.probes() {
		probe.plan(p.at.Add(-1))
	}
	p.event(c, corev1.EventTypeNormal, "Created", "Created container: "+c.spec.Name)
	p.event(c, corev1.EventTypeNormal, "Started", "Started container "+c.spec.Name)
	p.change()
}

func (c *container) readyWithoutProbe() bool {
	return c.started() && c.spec.ReadinessProbe == nil && (c.role == behavior.Main || c.role == behavior.Sidecar)
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}
